// The BigQuery double in a process of its own, with one table that holds the rows of a Parquet file.
import { startDouble } from '../../test/support/double/index.ts';
import { concatRows } from '../../test/support/double/values/rows.ts';
import { withDuckDb } from '../support/shop.ts';

/** With the same port and times, a gateway can go on using the copy that it made in an earlier run. */
const CREATED_AT = '2026-01-01T00:00:00.000000Z';
const DECODED_CHUNKS = 16;

const { name, path, port, spec } = JSON.parse(process.argv[2]);
const double = await startDouble({ port }).catch(() => startDouble());
const table = double.addTable(name, { ...spec, createdAt: CREATED_AT });

function cellOf(value) {
  if (typeof value !== 'object' || value === null) return value;
  if (value.items) return value.items.map(cellOf);
  if (value.entries) return Object.values(value.entries).map(cellOf);
  return value.micros ?? value.value * 10n ** BigInt(9 - value.scale);
}

// The rows stay in DuckDB's memory, and only the chunks that are being sent are JavaScript values.
const decoded = new Map();
function rowsOf(chunk) {
  if (!decoded.has(chunk))
    decoded.set(
      chunk,
      chunk.getRows().map((row) => row.map(cellOf)),
    );
  if (decoded.size > DECODED_CHUNKS) decoded.delete(decoded.keys().next().value);
  return decoded.get(chunk);
}

await withDuckDb(async (duckDb) => {
  const { fields } = table.current;
  const sizes = new Map();
  const parts = [];
  for await (const chunk of await duckDb.stream(`FROM '${path}'`)) {
    const count = chunk.rowCount;
    // A part of one period is sent as one batch, and the size of the first stands for them all.
    parts.push({
      fields,
      count,
      row: (index) => rowsOf(chunk)[index],
      replay: { period: count, idColumns: [], sizes },
    });
  }
  const added = concatRows(fields, parts);
  table.commit(added, { added }, CREATED_AT);

  const { project, apiEndpoint, grpcEndpoint, accessToken } = double;
  console.log(JSON.stringify({ project, apiEndpoint, grpcEndpoint, accessToken }));
  await new Promise((resolve) => process.once('SIGTERM', resolve));
});
await double.close();
process.exit();

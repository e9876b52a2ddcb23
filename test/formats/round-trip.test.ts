import { buffer } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { exportRows } from '../../src/formats/write/index.ts';
import { streamOf } from '../../src/duckdb/relation.ts';
import { everyTypeFields as fields, everyTypeRows } from '../support/every-type.ts';
import { useLoader } from './support.ts';

const loader = useLoader();

test.each(['CSV', 'PLAIN_CSV', 'NDJSON', 'PARQUET', 'ARROW'])(
  'every type survives an export to %s and a load',
  async (format) => {
    const { engine, database, load } = loader;
    // Arrow's intervals cannot hold the longest.
    const rows = everyTypeRows.map((row) => (format === 'ARROW' ? { ...row, span: '1-2 3 4:5:6.789' } : row));
    await load('a.json', JSON.stringify(rows), { fields });
    const stream = streamOf({ database, query: { sql: 'FROM loaded' }, fields });
    const file = await buffer(exportRows(stream, format, { engine, signal: new AbortController().signal }));
    expect(
      (await load('export', file, { format: format.replace('PLAIN_', '') }, { tableFields: fields })).rows,
    ).toEqual(rows);
  },
);

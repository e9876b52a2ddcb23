import { readdirSync, writeFileSync, rmSync } from 'node:fs';
import * as arrow from 'apache-arrow';
import { afterAll, afterEach, describe, expect, it } from 'vitest';
import { parseConfig } from '../../src/config.ts';
import { Engine } from '../../src/duckdb/engine.ts';
import { csvLines } from '../../src/formats/write/csv.ts';
import { EXPORT_FORMATS, exportRows } from '../../src/formats/write/index.ts';
import { startEngine } from '../support/engine.ts';
import { everyTypeFields, everyTypeRows } from '../support/every-type.ts';
import { collect, field, relationOfRows, withArrowIntervals } from '../duckdb/arrow-support.ts';

const { engine, dataDir, stop } = await startEngine();
const database = await engine.scratch();
afterAll(stop);
afterEach(() => expect(readdirSync(engine.tempDir)).toEqual([]));

function exported(format, fields, relations, options = {}) {
  const parts = (async function* () {
    yield* relations;
  })();
  return exportRows({ fields, parts }, format, { engine, signal: new AbortController().signal, ...options });
}
const bytesOf = async (...args) => Buffer.concat(await collect(exported(...args)));
const fileOf = (format, fields, ...parts) =>
  bytesOf(
    format,
    fields,
    parts.map((rows) => relationOfRows(database, fields, rows)),
  );

async function readBack(bytes, sqlFor) {
  const path = engine.tempFiles().newPath();
  writeFileSync(path, bytes);
  return database.all(sqlFor(`'${path}'`)).finally(() => rmSync(path));
}
const fromParquet = (bytes, select) => readBack(bytes, (path) => `${select} FROM read_parquet(${path})`);
const RFC_4180 = `header = true, delim = ',', quote = '"', escape = '"', all_varchar = true, allow_quoted_nulls = false`;
const csvRecords = (bytes) => readBack(bytes, (path) => `FROM read_csv(${path}, ${RFC_4180})`);

describe('every type', () => {
  it('survives NDJSON', async () => {
    const lines = String(await fileOf('NDJSON', everyTypeFields, everyTypeRows))
      .trimEnd()
      .split('\n');
    expect(lines.map((line) => JSON.parse(line))).toEqual(everyTypeRows);
  });

  it('survives CSV', async () => {
    const cellOf = (name, value) => {
      if (value === null) return null;
      if (value === '-Infinity' || (name === 'span' && value.startsWith('-'))) return `'${value}`;
      if (typeof value === 'number') return expect.toSatisfy((text) => Number(text) === value);
      return typeof value === 'string' && name !== 'doc' ? value : JSON.stringify(value);
    };
    expect(await csvRecords(await fileOf('CSV', everyTypeFields, everyTypeRows))).toEqual(
      everyTypeRows.map((row) => Object.fromEntries(Object.entries(row).map(([name, v]) => [name, cellOf(name, v)]))),
    );
  });

  it.each([1, 2])('survives Parquet in native types, from %i parts', async (count) => {
    const parts = count === 1 ? [everyTypeRows] : [everyTypeRows.slice(0, 1), everyTypeRows.slice(1)];
    const file = await fileOf('PARQUET', everyTypeFields, ...parts);
    const [types] = await fromParquet(file, 'SELECT typeof(COLUMNS(*))');
    expect(types).toMatchObject({
      money: 'DECIMAL(38,9)',
      price: 'DECIMAL(10,2)',
      blob: 'BLOB',
      clock: 'TIME',
      civil: 'TIMESTAMP',
      instant: 'TIMESTAMP WITH TIME ZONE',
      doc: 'JSON',
    });
    const rows = await fromParquet(file, 'SELECT *');
    for (const name of [
      'id',
      'flag',
      'whole',
      'real',
      'huge',
      'text',
      'day',
      'span',
      'days',
      'place',
      'wholes',
      'owner',
    ]) {
      expect(rows.map((row) => row[name])).toEqual(everyTypeRows.map((row) => row[name]));
    }
    expect(rows[0]).toMatchObject({
      money: '99999999999999999999999999999.999999999',
      blob: String.raw`\x00\xFF\x10\x80`,
      clock: '23:59:59.999999',
      civil: '9999-12-31 23:59:59.999999',
      doc: JSON.stringify(everyTypeRows[0].doc),
      items: [
        { sku: 'x', size: { width: 'NaN' } },
        { sku: null, size: null },
      ],
    });
    const [, second] = await fromParquet(file, 'SELECT epoch_us(instant) AS micros');
    expect(second.micros).toBe('-62135596800000000');
  });

  it('writes a narrow BIGNUMERIC to Parquet as a decimal', async () => {
    const n = '99999999999999999999.000000000000000001';
    const file = await fileOf('PARQUET', [field('n', 'BIGNUMERIC', { precision: 38, scale: 18 })], [{ n }]);
    expect(await fromParquet(file, 'SELECT n, typeof(n) AS type')).toEqual([{ n, type: 'DECIMAL(38,18)' }]);
  });

  it('survives Arrow', async () => {
    const table = arrow.tableFromIPC(await fileOf('ARROW', everyTypeFields, withArrowIntervals(everyTypeRows)));
    const column = (name) => [...table.getChild(name)];
    const buffer = (name) => [...table.getChild(name).data[0].values];
    for (const name of ['flag', 'text', 'place']) expect(column(name)).toEqual(everyTypeRows.map((row) => row[name]));
    expect(column('whole')).toEqual(everyTypeRows.map(({ whole }) => whole && BigInt(whole)));
    expect(column('real')).toEqual(everyTypeRows.map(({ real }) => real && Number(real)));
    expect(String(column('money')[0])).toBe('9'.repeat(38));
    expect(buffer('huge').slice(0, 16)).toEqual([
      ...Array(7).fill(2 ** 32 - 1),
      2 ** 31 - 1,
      ...Array(7).fill(0),
      2 ** 31,
    ]);
    expect(buffer('instant').slice(0, 3)).toEqual([253402300799999999n, -62135596800000000n, 0n]);
    expect(buffer('day').slice(0, 2)).toEqual([2932896, -719162]);
    expect(buffer('span').slice(12, 14)).toEqual([14, 3]);
    expect([...column('owner')[0].tags]).toEqual(['a', '']);
  });
});

describe('CSV', () => {
  it('keeps formulas as text, in cells and in the header', async () => {
    const formulas = [
      '=1+1',
      '+1',
      '-1',
      '@a',
      '\tx',
      '\rx',
      '  =1',
      '\n=1',
      '\u3000＝1',
      '＋1',
      '－1',
      '＠a',
      '\u200b="a"',
    ];
    const harmless = ['a=1', ' a', "'a", '1-1', 'é'];
    const rows = [...formulas, ...harmless, 'a;=1'].map((text) => ({ '=a,"b"': text, n: '-1' }));
    const file = await fileOf('CSV', [field('=a,"b"', 'STRING'), field('n', 'INT64')], rows);
    const cells = [...formulas.map((text) => `"'${text.replaceAll('"', '""')}"`), ...harmless, '"a;=1"'];
    expect(String(file).split('\r\n')).toEqual([`\uFEFF"'=a,""b""",n`, ...cells.map((cell) => `${cell},-1`), '']);
  });

  it('starts with a byte order mark, and tells NULL from the empty string', async () => {
    const file = await fileOf('CSV', [field('a', 'STRING'), field('b', 'BYTES')], [{ a: '' }, { b: '+w==' }]);
    expect(String(file)).toBe(`\uFEFFa,b\r\n"",\r\n,"'+w=="\r\n`);
  });

  it('writes another delimiter without the guard', async () => {
    const fields = [field('a', 'STRING'), field('b', 'STRING'), field('t', 'TIME')];
    const relation = relationOfRows(database, fields, [{ a: '=1,2', b: 'x:y', t: '01:02:03' }]);
    const lines = (await collect(csvLines(relation, { delimiter: ':', lineEnd: '\n', guardFormulas: false }))).map(
      ({ bytes }) => bytes,
    );
    expect(String(Buffer.concat(lines))).toBe('=1,2:"x:y":"01:02:03.000000"\n');
  });
});

const fields = [field('n', 'INT64')];
const numbers = (sql, more = {}) => ({ database, fields, query: { sql, ...more } });
const readers = {
  CSV: (bytes) => String(bytes).split('\r\n').slice(1, -1),
  PLAIN_CSV: (bytes) => String(bytes).split('\n').slice(1, -1),
  NDJSON: (bytes) =>
    String(bytes)
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line).n),
  PARQUET: async (bytes) => (await fromParquet(bytes, 'SELECT n')).map(({ n }) => n),
  ARROW: (bytes) => [...arrow.tableFromIPC(bytes).getChild('n')],
};

describe.each(Object.keys(EXPORT_FORMATS))('%s', { timeout: 60_000 }, (format) => {
  const read = async (...parts) => (await readers[format](await bytesOf(format, fields, parts))).map(Number);

  it('keeps the order of rows and parts', async () => {
    const values = await read(numbers('FROM range(10, 130010) ORDER BY 1 DESC'), numbers('FROM range(9, -1, -1)'));
    expect(values).toHaveLength(130_010);
    expect(values.every((n, index) => n === 130_009 - index)).toBe(true);
  });

  it('gives a valid file for no rows', async () => {
    expect(await read()).toEqual([]);
    expect(await read(numbers('FROM range(0)'))).toEqual([]);
  });

  it("runs a caller's SQL after its prelude, with its parameters", async () => {
    const prelude = ['SET VARIABLE base = 40', 'BEGIN TRANSACTION READ ONLY'];
    const sql = `SELECT CAST(getvariable('base') + $more AS BIGINT) -- a comment`;
    expect(await read(numbers(sql, { prelude, values: { more: 2 } }))).toEqual([42]);
  });

  it('throws the explained error when a later row fails', async () => {
    const failing = numbers(`SELECT CASE WHEN i = 300000 THEN error('bad row') ELSE i END FROM range(400000) t(i)`);
    const explainError = (error) => new Error(`explained ${error.message}`);
    await expect(read(numbers('FROM range(5)'), { ...failing, explainError })).rejects.toThrow(/explained.*bad row/);
  });

  it('stops when the signal aborts', async () => {
    const endless = [numbers('FROM range(1000000000000) t(i) WHERE hash(i) = 1')];
    const file = bytesOf(format, fields, endless, { signal: AbortSignal.timeout(50) });
    await expect(file).rejects.toMatchObject({ name: 'TimeoutError' });
  });

  it('ends its source when the reader leaves', async () => {
    let ended = false;
    function* source() {
      try {
        yield numbers('FROM range(300000)');
      } finally {
        ended = true;
      }
    }
    const file = exported(format, fields, source());
    await file.next();
    await file.return();
    expect(ended).toBe(true);
  });
});

it('stops a Parquet file that outgrows the temporary disk', { timeout: 60_000 }, async () => {
  const small = new Engine(`${dataDir}/small`, parseConfig({ duckdb: { maxTempBytes: '2MiB' } }).duckdb, 2);
  await small.resetTempDir();
  const parts = [{ ...numbers('FROM range(200000000)'), database: await small.scratch() }];
  await expect(bytesOf('PARQUET', fields, parts, { engine: small })).rejects.toMatchObject({ code: 'LIMIT_EXCEEDED' });
  expect(readdirSync(small.tempDir)).toEqual([]);
  await small.close();
});

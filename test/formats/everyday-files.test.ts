import { copyFileSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, describe, expect, onTestFinished, test } from 'vitest';
import { runCommand, serveCommand } from '../support/command.ts';
import { temporaryDirectory } from '../support/gateway.ts';
import { describeWithSharedData, sharedPath } from '../support/shared-data.ts';
import { describeEachConnector } from '../support/targets.ts';

const pathOf = (name) => sharedPath('everyday-files', name);
const table = (names, ...rows) =>
  rows.map((row) => Object.fromEntries(names.split(' ').map((name, index) => [name, row[index]])));
const NO_HEADER = 'column_1 column_2 column_3';
const IDS = [{ id: '1' }, { id: '2' }];
const weather = () =>
  readFileSync(sharedPath('data/avro/weather.json'), 'utf8')
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line, (_, value) => (typeof value === 'number' ? String(value) : value)));

/** A file, its options, and then its refusal, or its rows with the type of its last column and any warning. */
const CASES = [
  ['no-header-sparse.csv', {}, /line 1: .*csv\.skipLeadingRows/],
  [
    'no-header-sparse.csv',
    { csv: { skipLeadingRows: 0 } },
    table('column_1', ['Alice'], ['Bob'], ['Cy'], ['Di']),
    'INT64',
  ],
  ['year-headers.csv', {}, table('name 2024 2023', ['Ada', '5', '4'], ['Bo', '7', '9']), 'INT64'],
  [
    'bank-preamble.csv',
    {},
    table('Date Text Amount', ['2024-01-15', 'x', -12], ['2024-01-20', 'y', 25.1]),
    'FLOAT64',
    /2 lines above the table/,
  ],
  ['totals-row.csv', {}, /line 4: "Total".*csv\.skipTrailingRows/],
  [
    'totals-row.csv',
    { csv: { skipTrailingRows: 1 } },
    table('Date Amount', ['2024-01-15', -3.5], ['2024-01-20', 100]),
    'FLOAT64',
    /1 line below/,
  ],
  ['header-trailing-comma.csv', {}, table('p q', ['7', '8'], ['4', '5']), 'INT64'],
  [
    'r-write-table.tsv',
    {},
    table('column_1 mpg', ['Mazda RX4', 21], ['Mazda RX4 Wag', 21], ['Datsun 710', 22.8]),
    'INT64',
    /row names/,
  ],
  ['pandas-null-row.csv', {}, table('a b', [1, 'x'], [2, 'y']), 'STRING', /1 empty row/],
  ['pandas-null-row.csv', { csv: { keepEmptyRows: true } }, table('a b', [1, 'x'], [null, null], [2, 'y']), 'STRING'],
  ['german-thousands.csv', {}, /"12\.500" may have.*csv\.decimalMark/],
  ['german-thousands.csv', { csv: { decimalMark: ',' } }, table('Einwohner', ['12500'], ['3200'], ['950']), 'INT64'],
  ['floats-17g.csv', {}, table('p', [0.1], [Number('3.3333333333333338e-31')]), 'FLOAT64'],
  ['postgres-copy-text.tsv', {}, table(NO_HEADER, ['1', 1.5, 'a\\tb'], ['2', null, 'c\\\\d']), 'STRING'],
  [
    'postgres-copy-text.tsv',
    { csv: { backslashEscapes: true } },
    table(NO_HEADER, ['1', 1.5, 'a\tb'], ['2', null, 'c\\d']),
    'STRING',
  ],
  ['mysql-outfile.csv', {}, /line 1: .*csv\.backslashEscapes/],
  [
    'mysql-outfile.csv',
    { csv: { backslashEscapes: true } },
    table(NO_HEADER, ['1', '5" nail', null], ['2', 'plain', 5.5]),
    'FLOAT64',
  ],
  ['excel-1252.csv', {}, /csv\.encoding.*windows-1252.*UTF-16LE/],
  ['excel-1252.csv', { csv: { encoding: 'windows-1252' } }, table('a b', ['1', 'ü']), 'STRING'],
  ['excel-utf16.txt', {}, /csv\.encoding.*windows-1252.*UTF-16LE/],
  ['excel-utf16.txt', { csv: { encoding: 'UTF-16LE' } }, table('a b', ['1', 'ü']), 'STRING'],
  ['sheet.xlsx', {}, IDS, 'INT64'],
  ['object-over-two-lines.json', {}, IDS, 'INT64', /the list "data"/],
  ['python-nan.jsonl', {}, table('a', [1.5], ['NaN']), 'FLOAT64'],
  ['altitude.geojson', {}, table('geometry m', ['POINT(1 2)', '1']), 'INT64', /altitude/],
  ['three-level-list.avro', {}, table('a', [[[['1', '2']]]]), 'JSON'],
  ['weather-zstd.avro', {}, weather, 'INT64'],
  ['int96_from_spark.parquet', {}, /outside the years 1 to 9999 in the column "a"/],
  ['timedelta.parquet', {}, table('d', ['0-0 0 0:1:30'], ['0-0 0 24:0:0']), 'INTERVAL'],
  ['polars-decimal.parquet', {}, table('price', ['1.25'], ['2.75']), 'NUMERIC'],
  ['nanoseconds.feather', {}, table('t', ['2024-01-01 00:00:00.123456789']), 'STRING'],
].map(([name, options, outcome, lastType, warning], index) => ({ name, options, outcome, lastType, warning, index }));

async function expectTable(client, id, warnings, { outcome, lastType, warning }) {
  const { rows, fields } = await client.read({ table: id }, 'rows fields { type }');
  expect(rows).toMatchObject(typeof outcome === 'function' ? outcome() : outcome);
  expect(fields.at(-1).type).toBe(lastType);
  expect(await warnings()).toMatch(warning ?? /^$/);
}

describeWithSharedData('everyday files', () => {
  test('each has a case', () => {
    const names = readdirSync(pathOf('.')).filter((name) => name !== 'README.md');
    expect(new Set(CASES.map(({ name }) => name))).toEqual(new Set(names));
  });

  describeEachConnector('uploaded', {}, (t) => {
    test.each(CASES)('$name with $options', async (each) => {
      const id = t.id(`file${each.index}`);
      const { data, errors } = await t.upload(
        `mutation($file: File!, $id: ID!, $options: LoadOptions) {
          load(source: { file: $file }, destination: { table: $id }, options: $options) { warnings { message } } }`,
        new File([readFileSync(pathOf(each.name))], each.name),
        { id, options: each.options },
      );
      const refusal = errors?.map(({ message, extensions }) => `${message} ${extensions.hint}`).join() ?? '';
      expect(refusal).toMatch(each.outcome instanceof RegExp ? each.outcome : /^$/);
      if (!errors) await expectTable(t, id, () => data.load.warnings.map(({ message }) => message).join(), each);
    });
  });

  describe('served', () => {
    const cwd = temporaryDirectory();
    afterAll(() => rmSync(cwd, { recursive: true }));
    const argsOf = ({ name, options }) => [
      pathOf(name),
      ...Object.entries(options.csv ?? {}).map(([key, value]) => `--load=csv.${key}=${value}`),
    ];

    test.each(CASES.filter(({ outcome }) => outcome instanceof RegExp))('$name is refused', async (each) => {
      const { code, stderr } = await runCommand(['serve', '--port', '0', ...argsOf(each)], { cwd });
      expect([code, stderr.replaceAll('\n', ' ')]).toEqual([1, expect.stringMatching(each.outcome)]);
    });

    test('the others load, with their options from files: or from --load', async () => {
      const loading = CASES.filter(({ outcome }) => !(outcome instanceof RegExp));
      const byFlag = loading.find(({ name }) => name === 'excel-1252.csv');
      const copyOf = ({ name, index }) => name.replace('.', `${index}.`);
      const files = loading.map((each) => ({ path: copyOf(each), ...each.options }));
      for (const each of loading) copyFileSync(pathOf(each.name), join(cwd, copyOf(each)));
      const config = join(cwd, 'served.yaml');
      writeFileSync(config, JSON.stringify({ projects: { local: { engine: 'duckdb', files } } }));
      const server = await serveCommand(['--config', config, ...argsOf(byFlag)], { cwd });
      onTestFinished(() => server.stop());
      const ids = [...loading.map((each) => [copyOf(each), each]), [byFlag.name, byFlag]];
      for (const [name, each] of ids)
        await expectTable(server, `local.files.${name.split('.')[0]}`, () => '', { ...each, warning: undefined });
      await server.stop();
      const log = (await server.stderr).replaceAll('\\"', '"').split('\n');
      for (const each of loading)
        expect(log.filter((line) => line.includes(copyOf(each))).join()).toMatch(each.warning ?? /^$/);
    }, 60_000);
  });
});

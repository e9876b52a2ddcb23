import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { field, useLoader } from './support.ts';

const loader = useLoader();
const csv = (content, options, context) => loader.load('a.csv', content, options, context);
const refusal = (content, options, context) => loader.refusal('a.csv', content, options, context);

const CLEAN = 'id,name,price,day\n1,Zoë,1234.5,2024-01-31\n2,"B, ""b""",-2.25,2024-02-01\n3,,3,2024-03-04\n';
const ROWS = [
  { id: '1', name: 'Zoë', price: 1234.5, day: '2024-01-31' },
  { id: '2', name: 'B, "b"', price: -2.25, day: '2024-02-01' },
  { id: '3', name: null, price: 3, day: '2024-03-04' },
];
const FIELDS = [field('id', 'INT64'), field('name', 'STRING'), field('price', 'FLOAT64'), field('day', 'DATE')];
const separated = (delimiter) => CLEAN.replace(/,(?! )/g, delimiter);

describe.each([
  ['detected', {}],
  ['given', { fields: FIELDS }],
])('with a %s schema', (_, options) => {
  test.each(
    Object.entries({
      'a byte order mark': `\ufeff${CLEAN.replace('id', '"id"')}`,
      'Windows line ends': CLEAN.replaceAll('\n', '\r\n'),
      'old Mac line ends': CLEAN.replaceAll('\n', '\r'),
      'mixed line ends': CLEAN.replace('\n', '\r\n'),
      'no last line end': CLEAN.trimEnd(),
      tabs: separated('\t'),
      bars: separated('|'),
      'decimal commas': separated(';').replaceAll('.', ','),
      'thousands points': separated(';').replaceAll('.', ',').replace('1234', '1.234'),
      'thousands commas': CLEAN.replace('1234.5', '"1,234.5"'),
      'a sep= line': `sep=;\n${separated(';')}`,
      'a title': `Orders of May\n\n${CLEAN}`,
      'a title from a spreadsheet': `Orders,,,\r\n,,,\r\n${CLEAN.replaceAll('\n', '\r\n')}`,
      'notes above': `Exported:,2024-05-01\nBy:,Ann\n\n${CLEAN}`,
      'empty rows': `\n${CLEAN.replace('\n2', '\n\n,,,\n  \n2')},,,\n\n`,
      'an empty last column': CLEAN.replaceAll('\n', ',\n'),
      'padded cells': separated(', '),
      'days first': CLEAN.replace(/(\d{4})-(\d\d)-(\d\d)/g, '$3/$2/$1'),
      'months first': CLEAN.replace(/(\d{4})-0?(\d+)-0?(\d+)/g, '$2/$3/$1'),
      'month names': CLEAN.replace('2024-01-31', '31 Jan 2024').replace('2024-02-01', '"February 1, 2024"'),
      'an accountant’s minus': CLEAN.replace('-2.25', '(2.25)'),
      gzip: gzipSync(CLEAN),
    }),
  )('a file with %s gives the clean rows', async (_, content) => {
    expect((await csv(content, options)).rows).toEqual(ROWS);
  });

  test('DuckDB reads a clean file by itself, in one pass', async () => {
    expect(await csv(CLEAN, options)).toMatchObject({ rows: ROWS, tries: 1, isDirect: true });
  });

  test.each([
    ['4,D\n', /line 5: the row has 2 of 4 cells.*allowJaggedRows/],
    ['4,D,1,2024-01-01,x\n', /line 5: .*leaves "x" over/],
    ['4,"D,1,2024-01-01\n', /line 5: the quote of cell 2 is never closed/],
    ['Total,,1235.25,\n', /line 5.*"Total"/],
  ])('the last row %j is refused by its line', async (row, message) => {
    expect(await refusal(CLEAN + row, options)).toMatch(message);
  });
});

test('a path is neither a glob nor a partition', async () => {
  const folder = join(loader.engine.tempDir, 'id=9');
  mkdirSync(folder);
  await csv('other\nx\n', {}, { path: join(folder, 'a1x') });
  expect((await csv(CLEAN, {}, { path: join(folder, 'a[1]*') })).rows).toEqual(ROWS);
});

test('names stay as written, and are made distinct', async () => {
  const { types } = await csv(`"Size (mm)",,a,A,"it's ""x"""\n1,2,3,4,5\n`);
  expect(Object.keys(types)).toEqual(['Size (mm)', 'column_2', 'a', 'A_1', `it's "x"`]);
});

test('a first row of values is data, but one of years is a header', async () => {
  expect((await csv('Ann,12\nBob,13\n')).column('column_1')).toEqual(['Ann', 'Bob']);
  expect((await csv('land,2020,2021\nPeru,1,2\n')).rows).toEqual([{ land: 'Peru', 2020: '1', 2021: '2' }]);
});

test('a row of units is refused, and a first row of missing values is not', async () => {
  expect(await refusal('id,mass\n,kg\n1,2\n2,3\n')).toMatch(/line 2: "kg".*units/);
  expect((await csv('id,mass\nNA,NA\n1,2\n2,3\n')).rows).toHaveLength(3);
});

test('empty text differs from NULL unless every cell is quoted', async () => {
  expect((await csv('a,b\n1,""\n2,\n3," x "\n')).column('b')).toEqual(['', null, ' x ']);
  expect((await csv('"a","b"\n"1",""\n"2","x"\n')).column('b')).toEqual([null, 'x']);
});

test('a bad value is named with its line, counting quoted line breaks', async () => {
  const content = `${CLEAN}4,"a\r\nb",1,2024-01-01\n5.5,E,1,2024-01-01\n`;
  expect(await refusal(content, { fields: FIELDS })).toMatch(
    /^BAD_INPUT: "a.csv", line 7, column "id": "5.5" is not an INT64/,
  );
});

test('a table’s columns are matched by name, and those that the file lacks are left out', async () => {
  const { rows } = await csv('NAME,Id\n007,1\n', {}, { tableFields: FIELDS });
  expect(rows).toEqual([{ id: '1', name: '007' }]);
  expect((await csv('1,Zoë,1234.5,2024-01-31\n', {}, { tableFields: FIELDS })).rows).toEqual([ROWS[0]]);
  const required = [field('id', 'INT64', { mode: 'REQUIRED' }), field('name', 'STRING')];
  expect(await refusal('name\nx\n', {}, { tableFields: required })).toMatch(/lacks the required column "id"/);
  expect(await refusal('id,name\n,x\n', {}, { tableFields: required })).toMatch(/line 2, column "id".*required/);
});

test('a column that the table lacks is refused, ignored or added', async () => {
  const [content, tableFields] = ['id,more\n1,2.5\n', FIELDS];
  expect(await refusal(content, {}, { tableFields })).toMatch(/line 2: the schema has no column "more"/);
  expect((await csv(content, { ignoreUnknownValues: true }, { tableFields })).rows).toEqual([{ id: '1' }]);
  expect((await csv(content, {}, { tableFields, allowNewFields: true })).rows).toEqual([{ id: '1', more: 2.5 }]);
});

test('long cells and wide rows load whole', async () => {
  const long = 'é"\n'.repeat(900_000);
  expect((await csv(`a,b\n1,"${long.replaceAll('"', '""')}"\n2,x\n`)).column('b')[0] === long).toBe(true);
  const row = (cell) => `${Array.from({ length: 1000 }, (_, index) => cell(index))}\n`;
  const { rows } = await csv(row((index) => `c${index}`) + row((index) => index * 2));
  expect(rows[0]).toMatchObject({ c0: '0', c999: '1998' });
}, 60_000);

test('text that cannot be decoded names the option', async () => {
  expect(await refusal(Buffer.from(CLEAN, 'latin1'))).toMatch(/csv\.encoding.*windows-1252/);
  expect(await refusal(Buffer.from(`\ufeff${CLEAN}`, 'utf16le'))).toMatch(/csv\.encoding/);
  expect(await refusal(Buffer.from('a,b\n1,2\n', 'utf16le'))).toMatch(/csv\.encoding/);
});

test('an empty file and one cut short are refused', async () => {
  expect(await refusal('')).toMatch(/is empty/);
  expect(await refusal(gzipSync(CLEAN).subarray(0, -9))).toMatch(/damaged gzip/);
});

test('UTF-16 that is read as UTF-8 is refused with the name of its encoding', async () => {
  expect(await refusal(Buffer.from('\ufeffa\tb\r\nx\t1\r\n', 'utf16le'))).toMatch(
    /not text in the encoding UTF-8.*UTF-16LE/,
  );
});

test('a header with none of the schema’s names is refused as a header', async () => {
  const fields = [field('id', 'INT64'), field('name', 'STRING')];
  const content = 'Key,Full Name\n1,Al\n';
  await expect(csv(content, { fields })).rejects.toThrow(/line 1: the row looks like a header, but "Key"/);
  expect((await csv(content, { fields, csv: { skipLeadingRows: 1 } })).rows).toEqual([{ id: '1', name: 'Al' }]);
  expect((await csv('none,Al\n', { fields, csv: { nullMarkers: ['none'] } })).rows).toEqual([{ id: null, name: 'Al' }]);
});

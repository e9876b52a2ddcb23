import { buffer } from 'node:stream/consumers';
import { strToU8, zipSync } from 'fflate';
import { describe, expect, test } from 'vitest';
import { streamOf } from '../../src/duckdb/relation.ts';
import { exportRows } from '../../src/formats/write/index.ts';
import { field, useLoader } from './support.ts';

const loader = useLoader();
const { load, refusal } = loader;
const cells = ({ rows }) => rows.map(Object.values);
const many = (line) => `${line}\n`.repeat(20_000);

describe('what stands around a table', () => {
  test.each([
    [
      'comments',
      '# made by a tool, version 2, today\n# do not edit\na,b\n1,x\n# halfway\n2,y\n',
      /2 lines above.*1 comment line/,
    ],
    ['a preamble', 'Account:;A1\nBalance:;5,00\n\na;b;\n1;x;\n2;y;\n', /2 lines above/],
    ['a note below', 'a,b\n1,x\n2,y\n\nSource: the shop\n', /1 line below the table, on line 5: "Source/],
    ['an empty row', 'a,b\n1,x\n,\n2,y\n', /1 empty row/],
  ])('%s is passed over with a warning', async (_, content, warning) => {
    const file = await load('a.csv', content);
    expect(file.rows).toEqual([
      { a: '1', b: 'x' },
      { a: '2', b: 'y' },
    ]);
    expect(file.warnings.join()).toMatch(warning);
  });

  test('empty rows far into a file are counted', async () => {
    const file = await load('a.csv', `a,b\n${many('1,x')},\n,\n${many('2,y')}`);
    expect([file.rows.length, file.isDirect, file.warnings.join()]).toEqual([
      40_000,
      true,
      expect.stringMatching('2 empty rows'),
    ]);
  });

  test.each([
    ['a sparse first row', 'Al,,\nBo,Rome,1\nCy,Oslo,2\n', /line 1.*skipLeadingRows/],
    ['two tables', 'a,b\nx,y\nz,w\n\nc,d\n1,2\n3,4\n', /line 5 looks like the header of another table/],
    ['totals under names', `name,n\n${many('Al,1')}Total,20000\n`, /line 20002: "Total".*skipTrailingRows to 1/],
    ['sums without a label', 'name,n\nAl,1.5\nBo,2\n,3.5\n', /line 4.*totals/],
    ['sums far below the start', `name,n\n${many('Al,1.25')},"25,000.00"\n`, /line 20002.*totals/],
    ['sums with decimal commas', `name;n\n${many('Al;1,5\nBo;-1')};10.000\n`, /line 40002.*totals/],
    ['a sum beside a mean', `name,city,n,age\n${many('Al,Rome,2,30')}All,,40000,30\n`, /line 20002.*totals/],
    ['sums under names with gaps', `name,n\n${many('Al,1\n,1')},40000\n`, /line 40002.*totals/],
    ['a sum of rounded numbers', `name,n\n${'Al,0.33\nBo,0.67\n'.repeat(100)}Cy,0.33\n,100.34\n`, /line 203.*totals/],
    ['units in brackets', 'name,mass\n(text),(metric tons)\nAl,2\n', /line 2: "\(metric tons\)".*units/],
    ['units beside a dash', 'name,area\n-,m2\nAl,2\nBo,3\n', /line 2: "m2".*units/],
    ['a repeated header', `a,b\n${many('1,2')}a,b\n${many('1,2')}`, /line 20002.*row of names/],
  ])('a file with %s is refused', async (_, content, message) => {
    expect(await refusal('a.csv', content)).toMatch(message);
  });

  test('a last row that looks like totals can be kept', async () => {
    const file = await load('a.csv', 'firm,n\nShell,1\nTotal,2\n', { csv: { skipTrailingRows: 0 } });
    expect(file.column('firm')).toEqual(['Shell', 'Total']);
  });

  test('a last row without a name that is no sum is data', async () => {
    const file = await load('a.csv', `name,n\n${many('Al,1')},19999\n`);
    expect([file.rows.length, file.isDirect, file.warnings]).toEqual([20_001, true, []]);
  });

  test.each([
    'name,mass\n,metric tons\nAl,2\n',
    'id,mass\n0,kg\n1,2\n2,3\n',
    'mass\nkg\n2\n3\n',
    ',id\n-,-\n0,1\n1,2\n',
  ])('a first row that may be units or data is kept with a warning (%#)', async (content) => {
    expect((await load('a.csv', content)).warnings.join()).toMatch(/line 2 has .* makes its column STRING/);
  });

  test('a header that only looks like one is taken with a warning', async () => {
    expect((await load('a.csv', 'name,city\nAl,Rome\n')).warnings).toEqual([
      expect.stringMatching('took line 1 for the header'),
    ]);
    expect((await load('a.csv', 'Al,2019,2021\nBo,2018,2022\n')).rows).toHaveLength(2);
  });
});

test('marks of a missing value are NULL among numbers and dates, and text among text', async () => {
  const marks = ['NA', 'N/A', '#N/A', 'NULL', '\\N'];
  const file = await load(
    'a.csv',
    `n,day,text\n${'1,2024-01-31,x\n'.repeat(300)}${marks.map((mark) => `${mark},${mark},${mark}\n`).join('')}`,
  );
  expect(file.types).toEqual({ n: 'INT64', day: 'DATE', text: 'STRING' });
  expect(cells(file).slice(300)).toEqual(marks.map((mark) => [null, null, mark]));
  expect(cells(await load('a.json', '{"n":"N/A","s":"N/A"}\n{"n":1,"s":"x"}'))).toEqual([
    [null, 'N/A'],
    ['1', 'x'],
  ]);
});

test('a number with two readings is decided by any value of the file, however late', async () => {
  const start = `a;b\n${many('12.500;7')}`;
  expect(await refusal('a.csv', start)).toMatch(/line 2, column "a": "12.500".*decimalMark/);
  expect((await load('a.csv', `${start}1.234.567;7\n`)).rows[0].a).toBe('12500');
  expect((await load('a.csv', `${start}1;0.5\n`)).rows[0].a).toBe(12.5);
  expect(await refusal('a.csv', `a;b\n${many('950;x')}12.500;x\n`)).toMatch(/line 20002/);
});

test('a value with two readings is refused even where its own record is a bad one', async () => {
  const options = { fields: [field('n', 'INT64'), field('day', 'DATE')], maxBadRecords: 1 };
  expect(await refusal('a.csv', 'n,day\nx,01/02/2024\n1,03/04/2024\n', options)).toMatch('day or the month first');
});

test('durations in text are INTERVALs', async () => {
  const file = await load('a.csv', 'n,d\n1,0 days 00:01:30\n2,-1 days +23:00:00\n3,PT1.5S\n4,P1D\n');
  expect(file.column('d')).toEqual(['0-0 0 0:1:30', '0-0 0 -1:0:0', '0-0 0 0:0:1.500', '0-0 1 0:0:0']);
});

test.each([
  '{"id":1}{"id":2}',
  '{"id":1}\n{\n"id"\n:\n2\n}',
  '{"id"\n:1} {"id":2}',
  '{\r\n "rows": [\r\n{"id":1}\r\n,\r\n{"id":2}\r\n]\r\n}\r\n',
])('the JSON %j has two rows', async (content) => {
  expect((await load('a.json', content)).rows).toEqual([{ id: '1' }, { id: '2' }]);
});

test('an object that holds more than a list, or is one of several, is a row', async () => {
  expect((await load('a.json', '{"items":[{"id":1}],"n":1}')).rows).toEqual([{ items: [{ id: '1' }], n: '1' }]);
  expect((await load('a.json', '{"items":[{"id":1}]}\n{"items":[]}')).rows).toHaveLength(2);
});

test('a plain CSV download reads back the same', async () => {
  const { engine, database } = loader;
  const fields = [field('n', 'INT64'), field('text', 'STRING')];
  const rows = ['+49 30', ' x ', '', 'NA', '# y'].map((text) => ({ n: '1', text })).concat({ n: null, text: null });
  await load('a.json', JSON.stringify(rows), { fields });
  const stream = streamOf({ database, query: { sql: 'FROM loaded' }, fields });
  const file = await buffer(exportRows(stream, 'PLAIN_CSV', { engine, signal: new AbortController().signal }));
  expect((await load('a.csv', file, { csv: { keepEmptyRows: true } })).rows).toEqual(rows);
});

describe('a workbook', () => {
  const text = (value) => `<c t="inlineStr"><is><t>${value}</t></is></c>`;
  const number = (value, style = 0) => `<c s="${style}"><v>${value}</v></c>`;
  const sheet = (rows) => {
    const row = (list, at) =>
      list.map((cell, index) => cell.replace('<c', `<c r="${'ABCDEF'[index]}${at + 1}"`)).join('');
    return `<worksheet><sheetData>${rows.map((list, at) => `<row r="${at + 1}">${row(list, at)}</row>`).join('')}</sheetData></worksheet>`;
  };
  const type = 'http://schemas.openxmlformats.org/officeDocument/2006/relationships';
  const links = [
    ['worksheet', 's1'],
    ['worksheet', 's2'],
    ['styles', 'styles'],
  ];
  const parts = {
    'xl/workbook.xml': `<workbook xmlns:r="${type}"><sheets><sheet name="Orders" sheetId="1" r:id="s1"/><sheet name="Other" sheetId="2" r:id="s2"/></sheets></workbook>`,
    'xl/_rels/workbook.xml.rels': `<Relationships>${links.map(([kind, id]) => `<Relationship Id="${id}" Type="${type}/${kind}" Target="${kind === 'worksheet' ? 'worksheets/' : ''}${id}.xml"/>`).join('')}</Relationships>`,
    'xl/styles.xml': `<styleSheet><cellXfs>${[0, 14, 22, 21, 46].map((id) => `<xf numFmtId="${id}"/>`).join('')}</cellXfs></styleSheet>`,
    'xl/worksheets/s1.xml': sheet([
      [text('Orders of May')],
      ['zip', 'amount', 'day', 'at', 'clock', 'took'].map(text),
      [
        text('01234'),
        number('1.2339999999999999858'),
        number(45322, 1),
        number(45322.573263888888, 2),
        number(0.5, 3),
        number(1.5, 4),
      ],
    ]),
    'xl/worksheets/s2.xml': sheet([[text('id')], [number(7)]]),
  };
  const workbook = zipSync(Object.fromEntries(Object.entries(parts).map(([name, xml]) => [name, strToU8(xml)])));

  test('gives its first sheet, with dates, times and durations as such', async () => {
    const file = await load('a.xlsx', workbook);
    expect(cells(file)).toEqual([
      ['01234', 1.234, '2024-01-31', '2024-01-31T13:45:30.000000', '12:00:00.000000', '0-0 0 36:0:0'],
    ]);
    expect(file.warnings.join()).toMatch(/first of its 2 sheets.*Orders of May/);
  });

  test('gives a sheet by its name', async () => {
    expect((await load('a.xlsx', workbook, { sheet: 'Other' })).rows).toEqual([{ id: '7' }]);
    expect(await refusal('a.xlsx', workbook, { sheet: 'None' })).toMatch(/no sheet "None".*Orders.*Other/);
  });

  test('is refused when it claims too large a size, or is cut short', async () => {
    const huge = Buffer.from(workbook);
    huge.writeUInt32LE(2 ** 31 - 1, 22);
    expect(await refusal('a.xlsx', huge)).toMatch(/^LIMIT_EXCEEDED/);
    expect(await refusal('a.xlsx', workbook.subarray(0, 300))).toMatch(/^BAD_INPUT.*Excel workbook/);
  });
});

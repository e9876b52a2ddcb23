import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { field, useLoader } from './support.ts';

const loader = useLoader();
const json = (content, options, context) => loader.load('a.json', content, options, context);
const refusal = (content, options, context) => loader.refusal('a.json', content, options, context);

const OBJECTS = [
  { id: 1, text: 'a "}{\\', tags: ['x'], at: { day: '2024-01-31' } },
  { id: 2, text: null, tags: [], at: null },
];
const LINES = OBJECTS.map((object) => JSON.stringify(object)).join('\n');

test.each(
  Object.entries({
    lines: LINES,
    'Windows lines after a byte order mark': `\ufeff${LINES.replace('\n', '\r\n\r\n')}\r\n`,
    'an array': JSON.stringify(OBJECTS),
    'an indented array': JSON.stringify(OBJECTS, null, 2),
    'indented objects': OBJECTS.map((object) => JSON.stringify(object, null, 2)).join('\n'),
    gzip: gzipSync(LINES),
  }),
)('objects load from %s', async (_, content) => {
  const { rows, types } = await json(content);
  expect(rows).toEqual(OBJECTS.map((object) => ({ ...object, id: String(object.id) })));
  expect(types).toEqual({ id: 'INT64', text: 'STRING', tags: 'STRING', at: 'STRUCT' });
});

test('big numbers keep their digits, and values of mixed kinds become JSON', async () => {
  const loaded = await json('{"a":0.12345678901234567890123,"b":[1.10000000000000000001,"x"],"c":1e400,"d":"007"}');
  expect(loaded.types).toEqual({ a: 'BIGNUMERIC', b: 'JSON', c: 'JSON', d: 'STRING' });
  expect(loaded.json).toBe('{"a":"0.12345678901234567890123","b":[1.10000000000000000001,"x"],"c":1e400,"d":"007"},');
});

test('a key or a type that comes late is not lost', async () => {
  const content = `${'{"a":1}\n'.repeat(1000)}{"a":1.5,"A":true}\n`;
  const { rows, fields } = await json(content);
  expect(rows[1000]).toEqual({ a: 1.5, A_1: true });
  expect(fields).toEqual([field('a', 'FLOAT64'), field('A_1', 'BOOL')]);
});

test('the table’s schema wins over detection', async () => {
  const tableFields = [field('id', 'STRING'), field('other', 'INT64')];
  const { rows } = await json('{"id":"781263812376123"}\n{"ID":1.50}', {}, { tableFields });
  expect(rows).toEqual([{ id: '781263812376123' }, { id: '1.50' }]);
});

test('an unknown field is named with its line, at any depth, unless it is to be ignored', async () => {
  const fields = [field('id', 'INT64'), field('s', 'STRUCT', { mode: 'REPEATED', fields: [field('a', 'INT64')] })];
  expect(await refusal('{"id":1}\n{"id":2,"more":3}', { fields })).toMatch(/line 2: the schema has no column "more"/);
  const nested = '{"id":1,"s":[{"a":1},{"b":2}]}';
  expect(await refusal(nested, { fields })).toMatch(/line 1, column "s\[1\]": the schema has no column "b"/);
  expect((await json(nested, { fields, ignoreUnknownValues: true })).column('s')).toEqual([[{ a: '1' }, { a: null }]]);
});

test.each([
  ['{"a":1}\n{"a":', /line 2: .*not valid JSON/],
  ['{"a":1}\n{"a":1,"a":2}', /line 2: .*Duplicate key/],
  ['{"a":1}\n3', /line 2: 3 is not an object/],
  ['[\n{"a":1},\n{"a":2}', /line 3: nothing stands where "\]" should/],
  ['[\n{"a":1},\n{"a":', /line 3: the file ends inside/],
  ['[{"a":1},2]', /line 1: ",2\]" stands/],
  ['[]', /is empty/],
  [`{"a":${'['.repeat(100_000)}${']'.repeat(100_000)}}`, /nested too deeply/],
])('broken JSON is refused with its place (%#)', async (content, message) => {
  expect(await refusal(content)).toMatch(message);
});

test('100 rows of five long strings load whole', async () => {
  const row = Object.fromEntries([...'abcde'].map((key) => [key, key.repeat(100_000)]));
  const { rows } = await json(`${JSON.stringify(row)}\n`.repeat(100));
  expect(rows.filter(({ a, e }) => a === row.a && e === row.e)).toHaveLength(100);
}, 60_000);

test('GeoJSON features become rows', async () => {
  const geometry = {
    type: 'Polygon',
    coordinates: [
      [
        [0, 0],
        [1, 0],
        [1, 1],
        [0, 0],
      ],
    ],
  };
  const feature = { type: 'Feature', id: 7, geometry, properties: { name: 'x' } };
  const rows = [{ geometry: 'POLYGON((0 0, 1 0, 1 1, 0 0))', id: '7', name: 'x' }];
  expect((await json(JSON.stringify(feature), { geoJson: true })).rows).toEqual(rows);
  const collection = JSON.stringify({ type: 'FeatureCollection', features: [feature] }, null, 1);
  expect((await loader.load('a.geojson', collection)).rows).toEqual(rows);
});

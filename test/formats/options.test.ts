import { expect, test } from 'vitest';
import { checkLoadOptions } from '../../src/plan/load.ts';
import { field, useLoader } from './support.ts';

const { load, refusal } = useLoader();
const rows = async (content, options) => (await load('a.csv', content, options)).rows.map(Object.values);
const fields = [field('a', 'INT64'), field('b', 'STRING')];

test('the format comes from the name unless given', () => {
  expect(['A.TSV', 'a.jsonl.gz', 'gs://b/x-*.parquet'].map((name) => checkLoadOptions(name, {}))).toEqual([
    'CSV',
    'NDJSON',
    'PARQUET',
  ]);
  expect(checkLoadOptions('a.csv', { format: 'AVRO' })).toBe('AVRO');
});

test.each([
  ['a.docx', {}, /option format/],
  ['a.json', { csv: { quote: "'" } }, /csv does not apply to NDJSON/],
  ['a.parquet', { maxBadRecords: 1 }, /maxBadRecords does not apply/],
  ['a.csv', { autodetect: false }, /autodetect is false/],
  ['a.csv', { csv: { delimiter: '' } }, /csv\.delimiter must/],
  ['a.csv', { csv: { encoding: 'klingon' } }, /csv\.encoding names "klingon"/],
  ['a.csv', { dateFormat: '%d/%m/%Y' }, /dateFormat has "%"/],
  ['a.csv', { timeZone: 'Mars/Olympus' }, /timeZone names/],
  ['a.avro', { decimalTargetTypes: ['FLOAT64'] }, /decimalTargetTypes must/],
  ['a.csv', { hivePartitioning: { mode: 'AUTO', sourceUriPrefix: 'x' } }, /^UNSUPPORTED.*hivePartitioning/],
  ['a.parquet', { parquetListInference: false }, /^UNSUPPORTED.*parquetListInference/],
])('%s with %j is refused by name', async (name, options, message) => {
  expect(await refusal(name, 'a\n1\n', options)).toMatch(message);
});

test('only the null marker that is set is NULL', async () => {
  const loaded = await rows('a,b\n1,N/A\n\\N,\\N\n3,null\n4,\n', { fields, csv: { nullMarkers: ['\\N'] } });
  expect(loaded).toEqual([
    ['1', 'N/A'],
    [null, null],
    ['3', 'null'],
    ['4', ''],
  ]);
  expect(await rows('a\nNA\n2\n', { csv: { nullMarkers: ['NA'] } })).toEqual([[null], ['2']]);
});

test('delimiter, quote and encoding are used as given', async () => {
  expect(await rows("a::b\n1::'x::y'\n", { csv: { delimiter: '::', quote: "'" } })).toEqual([['1', 'x::y']]);
  expect(await rows('a\tb\n1\t"x\n', { csv: { delimiter: '\\t', quote: '' } })).toEqual([['1', '"x']]);
  expect(await rows(Buffer.from('a\n\x80\xe9\n', 'latin1'), { csv: { encoding: 'windows-1252' } })).toEqual([['€é']]);
  expect(await rows(Buffer.from('\ufeffa\né\n', 'utf16le'), { csv: { encoding: 'UTF-16LE' } })).toEqual([['é']]);
});

test('skipLeadingRows says where the data starts', async () => {
  expect(await rows('x,y\nz,w\n', { csv: { skipLeadingRows: 0 } })).toHaveLength(2);
  expect((await load('a.csv', 'p,q\nx,y\n1,2\n', { csv: { skipLeadingRows: 2 } })).rows).toEqual([{ x: '1', y: '2' }]);
  expect(await rows('Key,Label\n1,x\n', { fields, csv: { skipLeadingRows: 1 } })).toEqual([['1', 'x']]);
  expect(await rows('b,a\nx,1\n', { fields, csv: { skipLeadingRows: 1 } })).toEqual([['1', 'x']]);
});

test('short and long rows pass only where allowed', async () => {
  expect(await rows('a,b\n1,x\n2\n', { csv: { allowJaggedRows: true } })).toEqual([
    ['1', 'x'],
    ['2', null],
  ]);
  expect(await rows('a,b\n1,x,y\n', { fields, ignoreUnknownValues: true })).toEqual([['1', 'x']]);
});

test('line breaks and control characters are kept unless the options forbid them', async () => {
  const content = 'a,b\n1,"x\ny"\n2,\x07\n';
  expect(await rows(content)).toEqual([
    ['1', 'x\ny'],
    ['2', '\x07'],
  ]);
  expect(await refusal('a.csv', content, { csv: { allowQuotedNewlines: false } })).toMatch(/line 2/);
  expect(await refusal('a.csv', content, { csv: { preserveAsciiControlCharacters: false } })).toMatch(/line 4/);
});

test('maxBadRecords skips that many, and tells of them', async () => {
  const content = 'a,b\n1,x\nbad,y\n3\n4,z\n';
  const loaded = await load('a.csv', content, { fields, maxBadRecords: 2 });
  expect(loaded.column('a')).toEqual(['1', '4']);
  expect(loaded).toMatchObject({
    badRecords: 2,
    warnings: [expect.stringMatching(/line 3/), expect.stringMatching(/line 4/)],
  });
  expect(await refusal('a.csv', content, { fields, maxBadRecords: 1 })).toMatch(/line 4.*maxBadRecords/);
});

test('a stray quote that swallows rows is never one bad record', async () => {
  expect(await refusal('a.csv', 'a,b\n1,"x\n2,y\n3,"z"\n', { maxBadRecords: 5 })).toMatch(/line 2.*closing quote/);
});

test('formats and a time zone say how times are written', async () => {
  const options = {
    dateFormat: 'DD/MM/RR',
    timeFormat: 'HH12.MI AM',
    datetimeFormat: 'YYYYMMDD"T"HH24MISS',
    timestampFormat: 'MON DD YYYY HH24:MI',
    timeZone: 'America/New_York',
  };
  expect(await rows('a,b,c,d\n01/02/99,1.05 pm,20240131T010203,Jul 4 2024 12:00\n', options)).toEqual([
    ['1999-02-01', '13:05:00.000000', '2024-01-31T01:02:03.000000', '2024-07-04T16:00:00.000000Z'],
  ]);
  expect(await rows('a\n2024-01-01 05:30:00\n2024-01-01 00:00:00Z\n', { timeZone: '+05:30' })).toEqual([
    ['2024-01-01T00:00:00.000000Z'],
    ['2024-01-01T00:00:00.000000Z'],
  ]);
});

test('an aborted reading stops with the signal’s reason', async () => {
  const signal = AbortSignal.abort(new Error('left'));
  await expect(load('a.csv', 'a\n1\n', {}, { signal })).rejects.toThrow('left');
});

import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { describeWithSharedData, sharedPath } from '../support/shared-data.ts';
import { useLoader } from './support.ts';

const { load, refusal } = useLoader();
const bytes = (name) => readFileSync(sharedPath('data', name));
const shared = (name, options) => load(name, bytes(name), options);
const ALIASES = { BOOLEAN: 'BOOL', FLOAT: 'FLOAT64', INTEGER: 'INT64', RECORD: 'STRUCT' };
const fieldsOf = (fields) =>
  fields?.map((field) => ({
    ...field,
    type: ALIASES[field.type] ?? field.type,
    rangeOf: field.rangeElementType?.type,
    fields: fieldsOf(field.fields),
  }));

describeWithSharedData('public files', () => {
  const scalars = (name) =>
    shared(`python-bigquery/${name}`, { fields: fieldsOf(JSON.parse(bytes('python-bigquery/scalars_schema.json'))) });

  test('ordinary scalars load exactly', async () => {
    const { rows } = await scalars('scalars.jsonl');
    expect(rows).toHaveLength(2);
    expect(rows[0]).toMatchObject({
      interval_col: '7-11 9 4:15:37.123456',
      bignumeric_col: '10.111213141516171819',
      time_col: '11:41:43.076160',
      geography_col: 'POINT(-122.0838511 37.3860517)',
    });
  });

  test('extreme scalars load exactly', async () => {
    const { column } = await scalars('scalars_extreme.jsonl');
    const nines = `${'9'.repeat(38)}.${'9'.repeat(38)}`;
    expect(column('int64_col')).toEqual(['9223372036854775807', '-9223372036854775808', '-1', '0', null]);
    expect(column('bignumeric_col')).toEqual([nines, `-${nines}`, `-0.${'0'.repeat(37)}1`, '0', null]);
    expect(column('numeric_col')[0]).toBe(`${'9'.repeat(29)}.${'9'.repeat(9)}`);
    expect(column('float64_col')).toEqual(['Infinity', '-Infinity', 'NaN', 0, null]);
    expect(column('bytes_col')).toEqual(['DQo=', '8J+Zgw==', 'AA==', '', null]);
    expect(column('timestamp_col').slice(0, 2)).toEqual(['9999-12-31T23:59:59.999999Z', '0001-01-01T00:00:00.000000Z']);
    expect(column('interval_col').slice(0, 3)).toEqual([
      '-10000-0 -3660000 -87840000:0:0',
      '10000-0 3660000 87840000:0:0',
      '0-0 0 0:0:0.000001',
    ]);
  });

  test('nested records load with a schema and without', async () => {
    const fields = fieldsOf(JSON.parse(bytes('python-bigquery/schema.json')).fields);
    for (const options of [{ fields }, {}]) {
      const { rows } = await shared('python-bigquery/characters.jsonl', options);
      expect(rows).toHaveLength(3);
      expect(rows[1].Spells[0]).toMatchObject({ Name: 'Skydragon', LastUsed: '2015-10-31T23:59:56.000000Z' });
    }
  });

  test('Avro files load, compressed or not', async () => {
    expect((await shared('python-bigquery/colors.avro')).rows).toHaveLength(7);
    const { rows } = await shared('avro/weather.json');
    expect(rows).toHaveLength(5);
    expect((await shared('avro/weather.avro')).rows).toEqual(rows);
    expect((await shared('avro/weather-snappy.avro')).rows).toEqual(rows);
  });

  test('Parquet decimals are exact', async () => {
    const { rows } = await shared('python-bigquery/numeric_38_12.parquet');
    expect(rows.flatMap(Object.values).sort()).toEqual(['123.999999999999', '99999999999999999999999999.999999999999']);
    const fixed = await shared('parquet-testing/fixed_length_decimal.parquet');
    expect(fixed.column('value')).toEqual(Array.from({ length: 24 }, (_, index) => String(index + 1)));
  });

  test('Parquet lists keep their NULLs and their nesting', async () => {
    const lists = await shared('parquet-testing/list_columns.parquet');
    expect(lists.column('int64_list')).toEqual([['1', '2', '3'], [null, '1'], ['4']]);
    const nested = await shared('parquet-testing/nested_lists.snappy.parquet');
    expect(nested.rows).toHaveLength(3);
    expect(nested.rows[0].a).toEqual([
      [['a', 'b'], ['c']],
      [null, ['d']],
    ]);
  });

  test('Parquet integers equal those of their CSV', async () => {
    expect((await shared('parquet-testing/alltypes_plain.parquet')).rows).toHaveLength(8);
    const { rows } = await shared('parquet-testing/delta_binary_packed.parquet');
    expect(rows).toHaveLength(200);
    expect((await shared('parquet-testing/delta_binary_packed_expect.csv')).rows).toEqual(rows);
  });

  test.each(['comma_in_quotes', 'quotes_and_newlines', 'utf8'])('%s.csv gives its stated rows', async (name) => {
    expect((await shared(`csv-spectrum/${name}.csv`)).rows).toEqual(JSON.parse(bytes(`csv-spectrum/${name}.json`)));
  });

  test('codes stay text and measurements become FLOAT64', async () => {
    const airports = await shared('vega-datasets/airports.csv');
    expect(airports.rows).toHaveLength(3376);
    expect(airports.column('iata')).toEqual(expect.arrayContaining(['0E0', '0E8']));
    expect(airports.column('city')).toContain('NA');
    expect(airports.types.latitude).toBe('FLOAT64');
    const weather = await shared('vega-datasets/seattle-weather.csv');
    expect(weather.rows).toHaveLength(1461);
    expect(weather.types).toMatchObject({ date: 'DATE', precipitation: 'FLOAT64', weather: 'STRING' });
    const penguins = await shared('vega-datasets/penguins.json');
    expect(penguins.rows).toHaveLength(344);
    expect(penguins.rows[0]).toMatchObject({ 'Beak Length (mm)': 39.1, 'Body Mass (g)': '3750' });
    expect([airports, weather, penguins].map(({ isDirect }) => isDirect)).toEqual([true, true, true]);
  });

  test('ORC is refused with a hint', async () => {
    expect(await refusal('a.orc', bytes('orc/TestOrcFile.test1.orc'))).toMatch(/^UNSUPPORTED.*Parquet/);
  });
});

import { createHash } from 'node:crypto';
import fc from 'fast-check';
import { column } from '../../support/targets.ts';
import { eventually, withMirrors } from '../mirrored.ts';
import { SEED, VALUES } from '../samples.ts';

export const KEYS = [column('string', 'STRING'), column('float64', 'FLOAT64'), column('date', 'DATE')];
export const eventFields = [
  column('id', 'INT64'),
  column('at', 'TIMESTAMP'),
  column('tenant', 'STRING'),
  ...KEYS,
  column('device', 'STRUCT', { fields: [column('os', 'STRING'), column('model', 'STRING')] }),
  ...['INT64', 'NUMERIC', 'BIGNUMERIC'].map((type) => column(type.toLowerCase(), type)),
  column('score', 'FLOAT64'),
];

/** Berlin's clocks change on the first two days, Lord Howe's on the third, and the last ends a year. */
const DAYS = ['2024-03-31', '2024-10-27', '2024-04-06', '2024-12-31'];
export const hours = fc
  .tuple(fc.constantFrom(...DAYS), fc.integer({ min: -3, max: 26 }))
  .map(([day, hour]) => Date.parse(day) + hour * 3600_000);
export const timestamp = (ms, micros = '000') => new Date(ms).toISOString().replace('Z', `${micros}Z`);

const orNull = (...values) => fc.option(fc.constantFrom(...values));
const event = fc.record(
  {
    at: fc.option(
      fc
        .tuple(hours, fc.constantFrom(0, 1, 1800_000, 3599_999))
        .map(([hour, ms]) => timestamp(hour + ms, ms % 2 ? '999' : '000')),
      { freq: 20 },
    ),
    tenant: fc.constantFrom('acme', 'ACME', 'globex'),
    string: orNull('', 'a', 'é'),
    float64: orNull('NaN', 0, 8),
    date: orNull('2024-01-01', '2024-02-29'),
    device: fc.option(fc.record({ os: orNull('ios', 'web'), model: orNull('x') }, { noNullPrototype: true })),
    int64: orNull(...VALUES.INT64.slice(0, -1)),
    numeric: orNull(...VALUES.NUMERIC),
    bignumeric: orNull(...VALUES.BIGNUMERIC),
    // Sums of these are exact in any order.
    score: fc.oneof({ arbitrary: orNull(-1.5, 0.25, 8), weight: 30 }, fc.constantFrom('NaN', 'Infinity', '-Infinity')),
  },
  { noNullPrototype: true },
);

/** Many of them share a group, with other measures. */
export function events(count) {
  const rows = fc.sample(event, { seed: SEED, numRuns: count, unbiased: true });
  return rows.map((row, index) => {
    const { int64, numeric, bignumeric, score } = row;
    return { ...rows[index % Math.ceil(count / 3)], int64, numeric, bignumeric, score, id: String(index) };
  });
}

export const MEASURED = ['int64', 'numeric', 'bignumeric', 'score'];
export const LARGE = { column: 'int64', gt: '0' };
export const hourly = (table, more) => ({
  name: 'hourly',
  table,
  groupBy: [
    { column: 'at', bucket: 'HOUR' },
    ...['tenant', 'device.os', ...KEYS.map(({ name }) => name)].map((name) => ({ column: name })),
  ],
  measures: [
    ...MEASURED.flatMap((name) => ['SUM', 'MIN', 'MAX'].map((each) => ({ function: each, column: name }))),
    { function: 'AVG', column: 'numeric', where: LARGE },
    { function: 'COUNT', where: LARGE },
  ],
  ...more,
});

const keyOf = (subject) => `a-long-enough-test-key-for-${subject}`;

/** Settings for admin, and for the tenant acme, who reads these tables under a rule on `rule`. */
export function tenancy(tables, rule = 'tenant', grant = {}) {
  const apiKeys = ['admin', 'acme'].map((subject) => ({
    sha256: createHash('sha256').update(keyOf(subject)).digest('hex'),
    subject,
    role: subject === 'admin' ? 'admin' : 'tenant',
    claims: { tenant: subject },
  }));
  const where = { column: rule, eq: { claim: 'tenant' } };
  const grants = tables.map((on) => ({ on, allow: ['read'], where, ...grant }));
  return { auth: { apiKeys }, roles: { tenant: { grants } } };
}

export function as(gateway, subject) {
  return withRollups(gateway.withHeaders({ authorization: `Bearer ${keyOf(subject)}` }));
}

export function withRollups(gateway) {
  const client = withMirrors(gateway);
  const rollups = async (table) =>
    (await client.data(`{ table(id: "${table}") { rollups { name state rowCount bytesBilled error } } }`)).table
      .rollups;
  return {
    ...client,
    rollups,
    built: (table) =>
      eventually(async () => {
        const all = await rollups(table);
        if (all.some(({ state }) => state !== 'FRESH')) throw new Error(JSON.stringify(all));
        return all;
      }),
  };
}

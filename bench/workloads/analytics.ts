import assert from 'node:assert/strict';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { compareTimes, figure, post } from '../support/measure.ts';
import { startGadwall } from '../support/processes.ts';
import { installStore, preparedStore, withDuckDb } from '../support/shop.ts';

const SIZES = [1_000_000, 10_000_000];
const AGGREGATE = `query($where: Filter, $groupBy: [GroupKey!], $measures: [Measure!]!, $totals: Boolean) {
  aggregate(table: "local.app.events", where: $where, groupBy: $groupBy, measures: $measures, totals: $totals, first: 5000) { rows } }`;

/** The events of 2024 and 2025, with a fiftieth as many users. */
const fill = (size) => (database) =>
  database.run(`
    CREATE SCHEMA app;
    CREATE TABLE app.users (id BIGINT PRIMARY KEY, tier VARCHAR, credit DECIMAL(12, 2));
    INSERT INTO app.users SELECT i, 'tier ' || i % 3, i % 100 FROM range(${size / 50}) AS _(i);
    CREATE TABLE app.events AS SELECT
      TIMESTAMPTZ '2024-01-01 00:00:00+00' + to_seconds(i * 731 * 86400 // ${size}) AS ts,
      CAST(hash(i) % ${size / 50} AS BIGINT) AS user_id,
      'country ' || hash(i + 1) % 40 AS country,
      CAST(hash(i * 7) % 50000 * 0.01 AS DECIMAL(12, 2)) AS amount,
      json_object('plan', 'plan ' || i % 5, 'seats', i % 9) AS props,
      [{key: 'source', value: 'source ' || i % 7}, {key: 'page', value: 'page ' || i % 30}] AS params
    FROM range(${size}) AS _(i)`);

const day = { column: 'ts', bucket: 'DAY' };
const country = { column: 'country' };
const sum = { as: 'v', function: 'SUM', column: 'amount' };
const users = { as: 'v', function: 'COUNT_DISTINCT', column: 'user_id' };
const where = { column: 'ts', gte: '2025-01-01', lt: '2026-01-01' };
const DAY = 'CAST(make_timestamp(epoch_us(ts)) AS DATE)';
const since = (start) => `FROM app.events WHERE ts >= '${start}' AND ts < '2026-01-01'`;
const sumsBy = (key) => `SELECT ${key} AS k, sum(amount) AS v FROM app.events GROUP BY k ORDER BY k`;
const dailySums = (start) => `SELECT ${DAY} AS d, sum(amount) AS s ${since(start)} GROUP BY d`;
const lastDays = (count) => `current_date - ${count - 1}`;

/** Each is a request, and DuckDB SQL that gives the same rows, with the last measure in the column `v`. */
export const rows = {
  part: [{ groupBy: [{ column: 'ts', part: 'HOUR' }], measures: [sum] }, sumsBy('hour(make_timestamp(epoch_us(ts)))')],
  bin: [{ groupBy: [{ column: 'amount', bin: 10 }], measures: [sum] }, sumsBy('amount - amount % 10')],
  fill: [
    { where, groupBy: [{ ...day, fill: true }], measures: [sum] },
    `SELECT d, s AS v FROM (SELECT DATE '2025-01-01' + CAST(i AS INTEGER) AS d FROM range(365) AS _(i)) LEFT JOIN (${dailySums('2025-01-01')}) USING (d) ORDER BY d`,
  ],
  top: [
    { groupBy: [{ ...country, top: { first: 5, by: 'v' } }], measures: [sum] },
    `SELECT CASE WHEN n <= 5 THEN k END AS key, sum(v) AS v FROM (SELECT *, row_number() OVER (ORDER BY v DESC) AS n FROM (${sumsBy('country')})) GROUP BY key ORDER BY key`,
  ],
  window: [
    { where, groupBy: [day], measures: [{ ...sum, window: { last: 7 } }] },
    `SELECT d, sum(s) OVER (ORDER BY d RANGE INTERVAL 6 DAYS PRECEDING) AS v FROM (${dailySums('2024-12-26')}) QUALIFY d >= '2025-01-01' ORDER BY d`,
  ],
  'window-distinct': [
    { where, groupBy: [day], measures: [{ ...users, window: { last: 7 } }] },
    `SELECT d + CAST(i AS INTEGER) AS k, count(DISTINCT user_id) AS v FROM (SELECT DISTINCT ${DAY} AS d, user_id ${since('2024-12-26')}), range(7) AS _(i)
     WHERE k BETWEEN '2025-01-01' AND '2025-12-31' GROUP BY k ORDER BY k`,
  ],
  cumulative: [
    { where, groupBy: [day], measures: [{ ...sum, window: { cumulative: true } }] },
    `SELECT d, sum(s) OVER (ORDER BY d) AS v FROM (${dailySums('2025-01-01')}) ORDER BY d`,
  ],
  shift: [
    {
      where,
      groupBy: [day],
      measures: [
        { ...sum, as: 'now' },
        { ...sum, shift: { by: 1, unit: 'YEAR' } },
      ],
    },
    `WITH days AS (${dailySums('2024-01-01')}) SELECT a.d, a.s, b.s AS v FROM days a LEFT JOIN days b ON b.d = a.d - INTERVAL 1 YEAR WHERE a.d >= '2025-01-01' ORDER BY a.d`,
  ],
  across: [
    {
      groupBy: [country],
      measures: [
        { ...sum, as: 'own' },
        { ...sum, across: ['country'] },
      ],
    },
    `SELECT k, v AS own, sum(v) OVER () AS v FROM (${sumsBy('country')})`,
  ],
  formula: [
    {
      groupBy: [country],
      measures: [
        { ...sum, as: 'revenue' },
        { as: 'n', function: 'COUNT' },
        { as: 'v', formula: 'revenue / n' },
      ],
    },
    'SELECT country, sum(amount), count(*), sum(amount) / count(*) AS v FROM app.events GROUP BY country ORDER BY country',
  ],
  totals: [
    { groupBy: [country, { column: 'ts', bucket: 'MONTH' }], measures: [sum], totals: true },
    `SELECT country, date_trunc('month', make_timestamp(epoch_us(ts))) AS m, sum(amount) AS v FROM app.events GROUP BY ROLLUP (country, m) ORDER BY country, m`,
  ],
  json: [{ groupBy: [{ column: 'props.plan' }], measures: [sum] }, sumsBy(`props ->> '$.plan'`)],
  element: [
    { groupBy: [{ column: 'params.value', element: { column: 'key', eq: 'page' } }], measures: [sum] },
    sumsBy(`list_filter(params, lambda p: p.key = 'page')[1].value`),
  ],
  within: [
    { where: { column: 'ts', within: { last: 36_500, unit: 'DAY' } }, groupBy: [country], measures: [sum] },
    `SELECT country, sum(amount) AS v FROM app.events WHERE ts >= CAST(${lastDays(36_500)} AS TIMESTAMPTZ) AND ts < CAST(current_date + 1 AS TIMESTAMPTZ) GROUP BY country ORDER BY country`,
  ],
  relation: [
    { groupBy: [{ column: 'user.tier' }], measures: [sum] },
    'SELECT tier, sum(amount) AS v FROM app.events LEFT JOIN app.users ON id = user_id GROUP BY tier ORDER BY tier',
  ],
};

/** Each addition to `aggregate` over HTTP, beside hand-written SQL on DuckDB in this process, at two sizes. */
export default async function analytics({ directory, report, running, eachRow }) {
  const sides = [];
  for (const size of SIZES) {
    const store = await preparedStore(`analytics-${size}`, fill(size), [size]);
    const own = join(directory, String(size));
    mkdirSync(own);
    const expose = [
      { table: 'local.app.events', relations: { user: { table: 'local.app.users', on: { user_id: 'id' } } } },
    ];
    const { url } = await running(
      startGadwall(own, { dataDir: installStore(store, own), expose, cache: { results: false } }),
    );
    sides.push({ store, url });
  }
  const measure = (connections) => async (row) => {
    const [variables, sql] = row;
    const times = [];
    for (const [index, { url }] of sides.entries()) {
      const ours = async () => {
        const { data, errors } = await json(await post(url, { query: AGGREGATE, variables }));
        assert.ifError(errors?.[0]?.message);
        return data.aggregate.rows;
      };
      const theirs = async () => (await connections[index].runAndReadAll(sql)).getRowObjectsJson();
      const [found, expected] = [await ours(), await theirs()].map((all) =>
        all.map(({ v }) => Number(v)).toSorted((a, b) => a - b),
      );
      assert.ok(
        found.length > 0 &&
          found.length === expected.length &&
          found.every((v, at) => Math.abs(v - expected[at]) < 1e-6),
        'The results differ.',
      );
      times.push(await compareTimes([ours, theirs], 21));
    }
    const each = (text) => times.map(text).join(', ');
    report({
      workload: `${Object.keys(rows).find((name) => rows[name] === row)}, on ${SIZES.map(figure).join(' and ')} rows`,
      gadwall: each(([ours]) => `${figure(ours * 1000)} ms`),
      peer: `hand-written SQL: ${each(([, theirs]) => `${figure(theirs * 1000)} ms`)}`,
      result: `${each(([ours, theirs]) => `${figure(ours / theirs)}x`)} the time`,
      goal: 'at most 1.5x on the larger',
    });
  };
  await withDuckDb((small) => withDuckDb((large) => eachRow(measure([small, large])), sides[1].store), sides[0].store);
}

import fc from 'fast-check';
import { expect, test } from 'vitest';
import { column, useTarget } from '../support/targets.ts';
import { startFederation } from './setup.ts';

const VALUES = {
  i: ['INT64', null, '0', '1', '2', '3', '-7', '9007199254740993'],
  f: ['FLOAT64', null, 0, 1.5, -2.25, 'NaN', 'Infinity', '-Infinity'],
  n: ['NUMERIC', null, '0', '1.5', '-0.000000001', '2', '12345.678'],
  p: ['NUMERIC', null, '0.01', '1.5', '1.56', '-3'],
  s: ['STRING', null, '', 'a', 'A', 'ab', 'a%', 'a\\b', "it's", 'é', '🦆', 'b'],
  b: ['BOOL', null, true, false],
  d: ['DATE', null, '2024-01-01', '2024-01-02', '2024-03-01', '1969-12-31'],
  ts: [
    'TIMESTAMP',
    null,
    '2024-01-01T00:00:00.000000Z',
    '2024-01-01T23:59:59.999999Z',
    '2024-01-02T12:00:00.000000Z',
    '1969-12-31T23:00:00.000000Z',
  ],
  dt: ['DATETIME', null, '2024-01-01T00:00:00.000000', '2024-01-02T12:00:00.000000'],
};
const CONSTANTS = {
  i: ['1', '2', '1.5', '2.0', "'3'", '9007199254740993', '9007199254740992e0', '1e30::HUGEINT', '$i'],
  f: ['0', '1.5', "'NaN'::DOUBLE", "'inf'::DOUBLE", '-0e0', '-2.25'],
  n: ['0', '1.5', '1.5e0', '-0.000000001', '12345.678'],
  p: ['1.5', '1.555', '1.56', '0', '100000000000'],
  s: ["'a'", "''", "'ab'", "'it''s'", "'a\\b'", "'é'", "'A' COLLATE NOCASE", '$s'],
  b: ['true', 'false'],
  d: [
    "'2024-01-02'",
    "TIMESTAMP '2024-01-01 12:00'",
    "TIMESTAMPTZ '2024-01-02 02:00+02'",
    "DATE 'infinity'",
    "TIMESTAMP '1969-12-31 01:00'",
  ],
  ts: ["'2024-01-02'", "DATE '2024-01-01'", "'2024-01-02 14:00+02'", "TIMESTAMP '2024-01-01 23:59:59.999999'", '$ts'],
  dt: ["'2024-01-02 12:00'", "DATE '2024-01-01'", "TIMESTAMPTZ '2024-01-01 01:00+01'"],
  'ts::DATE': ["'2024-01-01'", "'1969-12-31'"],
  'st.a': ['1', '2'],
  'st.a::INT': ['1'],
  'p::DECIMAL(10, 1)': ['1.6', '1.5'],
  'st.deep.s': ["'a'"],
};
const PARAMS = {
  i: { value: 2 },
  s: { value: "it's" },
  ts: { value: '2024-01-02T12:00:00Z', type: 'TIMESTAMP' },
};

const fields = [
  column('id', 'INT64'),
  ...Object.entries(VALUES).map(([name, [type]]) =>
    column(name, type, name === 'p' ? { precision: 10, scale: 2 } : {}),
  ),
  column('st', 'STRUCT', {
    fields: [column('a', 'INT64'), column('deep', 'STRUCT', { fields: [column('s', 'STRING'), column('x', 'BOOL')] })],
  }),
  column('list', 'INT64', { mode: 'REPEATED' }),
];
const deep = fc.option(fc.record({ s: fc.constantFrom('a', 'b', null), x: fc.boolean() }));
const row = fc.record({
  ...Object.fromEntries(Object.entries(VALUES).map(([name, [, ...values]]) => [name, fc.constantFrom(...values)])),
  st: fc.option(fc.record({ a: fc.constantFrom('1', '2', null), deep })),
  list: fc.array(fc.constantFrom('1', '2'), { maxLength: 2 }),
});
const table = (seed, numRuns) => ({
  fields,
  rows: fc
    .sample(row, { seed, numRuns })
    .map((values, n) => ({ id: String(n), ...JSON.parse(JSON.stringify(values)) })),
});

const pick = (...options) => fc.constantFrom(...options);
const sql = (texts, ...parts) => fc.tuple(...parts).map((values) => String.raw({ raw: texts }, ...values));

const testOf = (alias) =>
  pick(...Object.keys(CONSTANTS)).chain((name) => {
    const [subject, value] = [pick(`${alias}.${name}`), pick(...CONSTANTS[name])];
    const plain = pick(...CONSTANTS[name].filter((text) => !text.includes('COLLATE')));
    return fc.oneof(
      { weight: 5, arbitrary: sql`${subject} ${pick('=', '<>', '<', '<=', '>', '>=', 'IS DISTINCT FROM')} ${value}` },
      sql`${value} < ${subject}`,
      sql`${subject} ${pick('IN', 'NOT IN')} (${plain}, ${plain}${pick('', '', ', NULL')})`,
      sql`${subject} ${pick('BETWEEN', 'NOT BETWEEN')} ${plain} AND ${plain}`,
      sql`${subject} IS ${pick('NULL', 'NOT NULL')}`,
      sql`${pick(alias)}.s ${pick('LIKE', 'NOT LIKE', 'ILIKE')} ${pick("'a%'", "'%b'", "'%\\%'", "'a\\_'", "'_'", "'é%'")}`,
      pick(
        `${alias}.b`,
        `${alias}.st IS NULL`,
        `${alias}.st.deep IS NULL`,
        `len(${alias}.list) > 0`,
        `${alias}.id % 3 = 0`,
      ),
    );
  });
const conditionOf = (...aliases) => {
  const leaf = pick(...aliases).chain(testOf);
  const join = (part) =>
    fc.oneof(part, sql`(${part} ${pick('AND', 'OR')} ${part})`, sql`NOT (${part} ${pick('AND', 'OR')} ${part})`);
  return fc.oneof(join(leaf), join(join(leaf)));
};

const remote = pick('"test-project".data.t', '"test-project".data.t', '"test-project".data.v');
const other = pick('local.data.u', 'local.data.u', '"test-project".data.t');
const output = pick('i', 'f', 'n', 's', 'ts', 'st', 'st.a', 'st.deep.s', 'st.deep', 'list');
const key = pick('i', 'i', 's', 'd', 'ts', 'n', 'f', 'b', 'st.a');
const group = pick(
  'a.s',
  'a.b',
  'a.d',
  'a.p',
  'a.f',
  'a.st.a',
  'a.ts::DATE',
  "date_trunc('month', a.ts)",
  'year(a.d)',
  'hour(a.dt)',
  'a.i % 2',
);
const measure = fc.oneof(
  pick(
    'count(*)',
    'count(1)',
    'count(a.st)',
    'median(a.p)',
    'sum(a.i + 1)',
    'sum(DISTINCT a.i)',
    'count(*) FILTER (a.b)',
  ),
  sql`${pick('sum', 'avg', 'min', 'max', 'count')}(a.${pick('i', 'n', 'p', 'f', 'st.a')})`,
  sql`${pick('min(', 'max(', 'count(DISTINCT ')}a.${pick('s', 'd', 'ts', 'b', 'i')})`,
);
const [onA, onB, onBoth] = [conditionOf('a'), conditionOf('b'), conditionOf('a', 'b')];
const join = pick('JOIN', 'LEFT JOIN', 'RIGHT JOIN', 'FULL JOIN');
const keys = key.map((name) => `a.${name} = b.${name}`);

const whole = fc.oneof(
  pick(
    'a.i',
    'a.st.a',
    'a.id',
    'length(a.s)',
    "strpos(a.s, 'b')",
    'a.b::BIGINT',
    'a.d - a.ts::DATE',
    "date_diff('day', a.dt::DATE, a.d)",
  ),
  sql`${pick('year', 'quarter', 'month', 'week', 'day', 'dayofweek', 'hour', 'minute', 'isodow')}(a.${pick('d', 'ts', 'dt')})`,
);
const integer = fc.oneof(
  whole,
  sql`(${whole} ${pick('+', '-', '*')} ${fc.oneof(whole, pick('2', '-3', '$i'))})`,
  sql`(${whole} ${pick('%', '//')} ${pick('2', '3', '-2', '$i')})`,
  sql`${pick('abs', '-')}(${whole})`,
  sql`coalesce(${whole}, 5)`,
  sql`CASE WHEN ${testOf('a')} THEN ${fc.oneof(whole, pick('1'))} ${pick('', 'ELSE 0')} END`,
  pick('TRY_CAST(a.s AS INT)', 'TRY_CAST(a.i AS INT)', 'nullif(a.i, 1)'),
);
const fraction = pick(
  'a.n * a.id',
  'a.p * 1.5',
  'a.p * a.p',
  'a.n + a.p',
  'a.n * a.n',
  'abs(a.p - 1)',
  'coalesce(a.n, 0)',
  'a.id / 4',
  'a.f + 1',
  'a.f * -2',
  'a.p::DECIMAL(10, 1)',
);
const text = fc.oneof(
  sql`${pick('lower', 'upper', 'trim', 'reverse')}(a.s)`,
  sql`${pick('substr', 'left')}(a.s, ${pick('0', '1', '2', '-1')})`,
  sql`CAST(${fc.oneof(whole, pick('a.b', 'a.d', 'a.p'))} AS VARCHAR)`,
  sql`CASE WHEN ${testOf('a')} THEN 'x' WHEN ${testOf('a')} THEN a.s END`,
  pick(
    'substr(a.s, 2, 1)',
    "replace(a.s, 'a', 'bb')",
    'a.s || $s',
    'concat(a.s, a.st.deep.s)',
    "strftime(a.ts, '%Y-%m')",
    "strftime(a.ts, '%H')",
  ),
);
const sign = pick('=', '<>', '<', '>=');
const computedTest = fc.oneof(
  sql`${integer} ${sign} ${fc.oneof(pick('0', '1', '2'), whole)}`,
  sql`${fraction} ${sign} 1.5`,
  sql`${text} ${pick("= 'a'", "> 'a'", "LIKE 'a%'", "NOT IN ('b', '1')", 'IS NULL')}`,
);
const computedFilter = fc.oneof(
  pick('true'),
  computedTest,
  sql`${pick('', 'NOT')} (${computedTest} ${pick('AND', 'OR')} ${testOf('a')})`,
);
const computedKey = fc.oneof(
  integer,
  text,
  fraction,
  computedTest,
  sql`date_trunc('${pick('week', 'month', 'hour')}', a.${pick('d', 'ts', 'dt')})`,
);
const computedMeasure = fc.oneof(
  sql`${pick('sum', 'avg', 'min', 'max', 'count')}(${pick('', '', 'DISTINCT')} ${fc.oneof(integer, fraction)})`,
  sql`${pick('min(', 'max(', 'count(DISTINCT ')}${text})`,
  sql`${pick('count_if', 'bool_and', 'bool_or')}(${computedTest})`,
  sql`${pick('count(*)', 'sum(a.p)', 'count(DISTINCT a.s)')} FILTER (${computedTest})`,
);

const SHAPES = {
  'aggregates of expressions': sql`SELECT ${computedMeasure} AS m, count(*) FROM ${remote} a WHERE ${computedFilter}`,
  'groups by expressions': fc.oneof(
    sql`SELECT ${computedKey} AS g, ${computedMeasure} AS m FROM ${remote} a WHERE ${computedFilter} GROUP BY 1`,
    sql`SELECT ${computedKey} AS g, ${computedKey} AS h, count(*) FROM ${remote} a GROUP BY ${pick('ALL', 'CUBE (g, h)')}`,
    sql`SELECT DISTINCT ${computedKey} AS g FROM ${remote} a WHERE ${computedFilter}`,
  ),
  filters: sql`SELECT a.id, a.${output} AS x FROM ${remote} a WHERE ${onA}`,
  joins: fc.oneof(
    sql`SELECT a.id, b.id AS other, a.${output} AS x FROM ${remote} a ${join} ${other} b ON ${keys} AND ${onBoth}`,
    sql`SELECT a.id, b.id AS other FROM ${other} b ${join} ${remote} a ON ${keys} WHERE ${onBoth}`,
    sql`SELECT a.id FROM ${remote} a WHERE a.i ${pick('IN', 'NOT IN')} (SELECT b.i FROM ${other} b WHERE ${onB})`,
    sql`SELECT b.id FROM ${other} b WHERE ${pick('', 'NOT')} EXISTS (FROM ${remote} a WHERE ${keys} AND ${onA})`,
    sql`SELECT b.id FROM ${other} b ${pick('SEMI', 'ANTI')} JOIN (FROM ${remote} a WHERE ${onA}) a ON ${keys}`,
  ),
  aggregates: fc.oneof(
    sql`SELECT ${measure}, ${measure} FROM ${remote} a WHERE ${testOf('a')}`,
    sql`SELECT ${group} AS g, ${measure} AS m FROM ${remote} a WHERE ${testOf('a')} GROUP BY ${pick('ALL', '1', 'ROLLUP (g)')} ${pick('', 'HAVING count(*) > 2')}`,
    sql`WITH x AS (SELECT a.i, ${measure} AS m FROM ${remote} a GROUP BY a.i) SELECT x.*, b.id FROM x JOIN local.data.u b USING (i) WHERE ${onB}`,
  ),
  'limits, windows and unions': fc.oneof(
    sql`SELECT count(*) FROM (SELECT a.${output} FROM ${remote} a WHERE ${onA} LIMIT 9 OFFSET 2)`,
    sql`SELECT a.id FROM (FROM ${remote} ORDER BY id DESC LIMIT 20) a WHERE ${onA}`,
    sql`SELECT a.id, r FROM (SELECT *, rank() OVER (PARTITION BY s ORDER BY id) AS r FROM ${remote}) a WHERE ${onA}`,
    sql`WITH x AS (FROM ${remote}) SELECT a.id FROM x a WHERE ${onA} UNION ALL SELECT b.i FROM x b WHERE ${onB}`,
  ),
};

const local = { u: table(2, 6) };
const on = useTarget(() =>
  startFederation({ local, remote: { t: table(1, 60), v: { view: { query: 'SELECT * FROM data.t' } } } }),
);
const off = useTarget(() => startFederation({ local, double: on.double, config: { federation: { pushdown: false } } }));

async function answer(target, text) {
  const params = Object.entries(PARAMS).flatMap(([name, param]) =>
    text.includes(`$${name}`) ? [{ name, ...param }] : [],
  );
  const { fields: columns, rows } = await target.ask(text, 'rows fields { name type precision scale }', {
    params,
    first: 10_000,
  });
  return { columns, rows: rows.map((each) => JSON.stringify(each)).sort() };
}

test.each(Object.keys(SHAPES))(
  'random %s give the same answer with pushdown on and off',
  { timeout: 600_000 },
  async (shape) => {
    const numRuns = Number(process.env.GADWALL_TEST_RUNS ?? 40);
    let answered = 0;
    let grouped = 0;
    for (const text of fc.sample(SHAPES[shape], { seed: 6, numRuns })) {
      // Some mixes of types are not valid SQL.
      const expected = await answer(off, text).catch((error) => void expect(error.code, text).toBe('INVALID_QUERY'));
      if (!expected) continue;
      on.double.log.clear();
      expect(await answer(on, text).catch((error) => error), text).toEqual(expected);
      answered++;
      if (on.double.log.queries.some((query) => /COUNT\(|SUM\(|MIN\(|MAX\(|GROUP BY/.test(query.sql))) grouped++;
    }
    expect(answered).toBeGreaterThan(numRuns * 0.7);
    if (shape.endsWith('expressions')) expect(grouped).toBeGreaterThan(numRuns * 0.4);
  },
);

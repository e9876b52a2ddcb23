import { describe, expect, onTestFinished, test } from 'vitest';
import { parseConfig } from '../../../src/config.ts';
import { column, embeddedTarget, useTarget } from '../../support/targets.ts';
import { COUNT, eventually, SOURCE } from '../mirrored.ts';
import { as, eventFields, events, hourly, tenancy, withRollups } from './events.ts';

const EVENTS = 'local.data.events';
const T = 'local.data.t';
const of = (name, target, more) => [{ as: 'm', function: name, column: target, ...more }];
const by = (bucket, timeZone) => [{ column: 'at', bucket, timeZone }];
const WHY = 'plan { whyNotLocal steps { servedBy } }';

/** Asks both ways, checks that the answers are the same, and gives why the rollup did not answer. */
async function compare(client, args) {
  const [on, off] = [await client.ask(args, WHY), await client.ask({ ...args, options: SOURCE })];
  expect(on.rows).toEqual(off.rows);
  const reason = on.plan.whyNotLocal?.join(' ') || undefined;
  expect([on.stats.servedBy, on.plan.steps]).toEqual(
    reason ? [['DUCKDB'], [{ servedBy: 'DUCKDB' }]] : [['ROLLUP'], [{ servedBy: 'ROLLUP' }]],
  );
  return { rows: on.rows, reason };
}

async function startWith(fields, rows, rollup) {
  const config = { cache: { results: false }, rollups: [{ name: 'r', table: T, ...rollup }] };
  const target = await embeddedTarget({ t: { fields, rows } }, config);
  onTestFinished(target.stop);
  const client = withRollups(target);
  await client.built(T);
  return { ...client, compare: (args) => compare(client, { table: T, measures: COUNT, ...args }) };
}

describe('an hourly rollup', () => {
  const tenants = { fields: [column('name', 'STRING')], rows: [{ name: 'acme' }, { name: 'initech' }] };
  const TENANTS = 'local.data.tenants';
  const target = useTarget(async () => {
    const started = await embeddedTarget(
      { events: { fields: eventFields, rows: events(120) }, tenants },
      {
        ...tenancy([EVENTS], 'device.model', { columns: ['at', 'tenant'] }),
        cache: { results: false },
        expose: [
          { table: EVENTS, name: 'events', computed: { shout: 'upper(tenant)', quiet: 'lower(tenant)' } },
          { table: TENANTS, name: 'tenants' },
        ],
        rollups: [hourly(EVENTS, { groupBy: [...hourly().groupBy, { column: 'shout' }] })],
      },
    );
    await as(started, 'admin').built(EVENTS);
    return started;
  });
  const ask = (args, caller = 'admin') => compare(as(target, caller), { table: EVENTS, measures: COUNT, ...args });

  test.each([
    [{ groupBy: [{ column: 'id' }] }, 'the read groups by id, which is not one of its keys'],
    [{ groupBy: [{ column: 'at' }] }, 'the read groups by at, which it holds only in buckets'],
    [{ groupBy: by('MINUTE') }, 'it holds at by HOUR in UTC, which does not add up to MINUTE in UTC'],
    [{ groupBy: by('DAY', '+05:30') }, 'it holds at by HOUR in UTC, which does not add up to DAY in +05:30'],
    [{ where: { column: 'int64', gt: 0 } }, 'the read filters on int64, which is not one of its keys'],
    [{ where: { column: 'at', gte: '2024-03-31T00:30:00Z' } }, 'a filter on at cuts through one of its buckets'],
    [{ where: { column: 'at', lte: '2024-03-31T01:00:00Z' } }, 'a filter on at cuts through one of its buckets'],
    [{ where: { column: 'at', lte: '2024-03-31T00:59:59.999Z' } }, 'a filter on at cuts through one of its buckets'],
    [{ measures: of('SUM', 'id') }, 'it lacks the measure SUM of id'],
    [{ measures: of('MAX', 'at') }, 'it lacks the measure MAX of at'],
    [{ measures: of('SUM', 'int64', { where: { column: 'int64', gt: 0 } }) }, 'the read filters on int64'],
    [{ measures: of('COUNT', undefined, { where: { column: 'int64', gt: 2 } }) }, 'the read filters on int64'],
    [{ measures: of('COUNT_DISTINCT', 'int64') }, 'the read counts the distinct values of int64, which is not'],
    [{ measures: of('APPROX_QUANTILE', 'date', { quantile: 0.5 }) }, 'APPROX_QUANTILE cannot be worked out exactly'],
    [{ measures: undefined, columns: ['tenant'] }, "the read needs the table's rows"],
  ])('leaves %j to the table, and says why', async (args, reason) => {
    expect((await ask(args)).reason).toContain(`The rollup hourly did not answer, because ${reason}`);
  });

  const march = { column: 'at', gte: '2024-03-30T00:00:00Z', lt: '2024-04-02T00:00:00Z' };
  const berlin = (more) => [{ column: 'at', timeZone: 'Europe/Berlin', ...more }];
  test.each([
    ['the hour of the day', { groupBy: berlin({ part: 'HOUR' }) }],
    ['the day of the week', { groupBy: berlin({ part: 'DAYOFWEEK' }) }],
    ['bins of a key', { groupBy: [{ column: 'float64', bin: 5 }] }],
    ['filled hours', { where: march, groupBy: berlin({ bucket: 'HOUR', fill: true }), measures: of('AVG', 'int64') }],
    ['the top keys', { groupBy: [{ column: 'tenant', top: { first: 1, by: 'm' } }], measures: of('SUM', 'numeric') }],
    [
      'a moving distinct count',
      { where: march, groupBy: by('DAY'), measures: of('COUNT_DISTINCT', 'string', { window: { last: 2 } }) },
    ],
    [
      'the day before',
      { where: march, groupBy: by('DAY'), measures: of('SUM', 'int64', { shift: { by: 1, unit: 'DAY' } }) },
    ],
    ['a moving sum', { where: march, groupBy: by('DAY'), measures: of('SUM', 'numeric', { window: { last: 2 } }) }],
    ['a running average', { groupBy: by('DAY'), measures: of('AVG', 'numeric', { window: { cumulative: true } }) }],
    ['totals', { groupBy: [{ column: 'tenant' }, ...by('MONTH')], measures: of('AVG', 'numeric'), totals: true }],
    ['a formula', { groupBy: by('MONTH'), measures: [...COUNT, ...of('SUM', 'int64'), { as: 'f', formula: 'm / n' }] }],
  ])('answers %s', async (_, args) => {
    const { rows, reason } = await ask(args);
    expect([reason, rows.length > 1]).toEqual([undefined, true]);
  });

  test('gives one group with no values where nothing matches, and none with keys', async () => {
    const measures = ['COUNT', 'SUM', 'AVG', 'MIN'].map((name) => ({ as: name, function: name, column: 'int64' }));
    const args = { where: { column: 'tenant', eq: 'nobody' }, measures };
    expect(await ask(args)).toEqual({ rows: [{ COUNT: '0', SUM: null, AVG: null, MIN: null }] });
    expect(await ask({ ...args, groupBy: by('DAY') })).toEqual({ rows: [] });
  });

  test('averages floats that are not finite as the table does', async () => {
    const { rows, reason } = await ask({ groupBy: by('HOUR'), measures: of('AVG', 'score') });
    expect(reason).toBeUndefined();
    expect(rows.some(({ m }) => typeof m === 'string')).toBe(true);
  });

  test('answers typed fields, and groups by the computed columns that it holds', async () => {
    const read = async (key, options = '{}') =>
      (
        await as(target, 'admin').data(
          `{ events_aggregate(groupBy: [{ column: ${key} }], options: ${options}) { nodes { key { ${key} } count } stats { servedBy } } }`,
        )
      ).events_aggregate;
    const { nodes } = await read('shout', '{ maxStalenessMs: 0 }');
    expect(await read('shout')).toEqual({ nodes, stats: { servedBy: ['ROLLUP'] } });
    expect((await read('quiet')).stats.servedBy).toEqual(['DUCKDB']);
  });

  test('does not answer under a rule on a column that is not a key, nor name that column', async () => {
    const answer = await as(target, 'acme').ask({ table: EVENTS, measures: COUNT }, WHY);
    expect(answer).toMatchObject({ rows: [{ n: '0' }], stats: { servedBy: ['DUCKDB'] }, plan: { whyNotLocal: null } });
    expect(await as(target, 'acme').rollups(EVENTS)).toMatchObject([{ state: 'FRESH', rowCount: null }]);
  });

  test('has metrics of its own', async () => {
    await ask({});
    const headers = { authorization: 'Bearer a-long-enough-test-key-for-admin' };
    const text = await (await fetch(`${target.url}/metrics`, { headers })).text();
    expect(text).toMatch(/^gadwall_mirror_reads_total\{table="hourly",result="hit"\} [1-9]/m);
  });
});

describe('time zones', () => {
  const rowsAt = (...times) => times.map((at) => ({ at: `${at}:00.000000Z` }));
  const fields = [column('at', 'TIMESTAMP')];

  test('a zone is refused for the years in which its hours were not those of UTC', async () => {
    // Berlin was then 53 minutes and 28 seconds ahead, so these two lie in different days.
    const rows = rowsAt('1880-06-01T23:05', '1880-06-01T23:10', '2024-06-01T22:10');
    const site = await startWith(fields, rows, { groupBy: by('HOUR') });
    const groupBy = by('DAY', 'Europe/Berlin');
    const all = await site.compare({ groupBy });
    expect([all.rows.length, all.reason]).toEqual([
      3,
      expect.stringContaining('does not add up to DAY in Europe/Berlin'),
    ]);
    expect(await site.compare({ groupBy, where: { column: 'at', gte: '1950-01-01' } })).toEqual({
      rows: [{ at: '2024-06-01T22:00:00.000000Z', n: '1' }],
    });
  });

  test('a row that is inserted later counts too', async () => {
    const site = await startWith(fields, rowsAt('2024-06-01T22:10'), { groupBy: by('HOUR') });
    const groupBy = by('DAY', 'America/Caracas');
    expect((await site.compare({ groupBy })).reason).toBeUndefined();
    await site.insert(rowsAt('2010-06-01T04:20', '2010-06-01T04:40'), T);
    expect((await site.ask({ table: T, groupBy, measures: COUNT })).rows).toHaveLength(3);
  });

  test('hours in India add up to days in any zone that is half an hour off', async () => {
    const rows = rowsAt('2024-06-01T14:20', '2024-06-01T14:40', '2024-06-01T18:29', '2024-06-01T18:30');
    const site = await startWith(fields, rows, { groupBy: by('HOUR', 'Asia/Kolkata') });
    for (const zone of ['Asia/Kolkata', 'Australia/Adelaide', '+05:30'])
      expect(await site.compare({ groupBy: by('DAY', zone) })).toMatchObject({
        rows: { length: 2 },
        reason: undefined,
      });
    expect(await site.compare({ where: { column: 'at', gte: '2024-06-01T18:30:00Z' } })).toEqual({
      rows: [{ n: '1' }],
    });
    expect((await site.compare({ groupBy: by('DAY') })).reason).toBeDefined();
  });

  test('days in a zone take filters at its own midnights, unless a part of the day came twice', async () => {
    // St John's went back from 00:01 to 23:01 on this night.
    const rows = rowsAt('2010-11-07T02:29', '2010-11-07T02:30', '2010-11-07T03:00', '2010-11-07T03:30');
    const site = await startWith(fields, rows, { groupBy: by('DAY', 'America/St_Johns') });
    const since = (gte) => site.compare({ where: { column: 'at', gte } });
    expect(await since('2010-11-06T02:30:00Z')).toEqual({ rows: [{ n: '4' }] });
    for (const time of ['2010-11-07T00:00:00Z', '2010-11-07T02:30:00Z', '2010-11-07T03:30:00Z'])
      expect((await since(time)).reason).toContain('cuts through');
  });
});

test('keys and measures can be values inside JSON, or picked from a list', async () => {
  const params = column('params', 'STRUCT', {
    mode: 'REPEATED',
    fields: [column('key', 'STRING'), column('value', 'STRING')],
  });
  const rows = ['a', 'b', 'a'].map((value, n) => ({
    doc: { n },
    params: [
      { key: 'page', value },
      { key: 'ref', value: 'x' },
    ],
  }));
  const param = (eq) => [{ column: 'params.value', element: { column: 'key', eq } }];
  const sum = { function: 'SUM', column: 'doc.n', type: 'INT64' };
  const site = await startWith([column('doc', 'JSON'), params], rows, { groupBy: param('page'), measures: [sum] });
  const measures = [{ ...sum, as: 'm' }];
  expect(await site.compare({ groupBy: param('page'), measures })).toEqual({
    rows: [
      { value: 'a', m: '2' },
      { value: 'b', m: '1' },
    ],
  });
  expect((await site.compare({ groupBy: param('ref'), measures })).reason).toContain('not one of its keys');
});

describe('large numbers', () => {
  const fields = [column('k', 'STRING'), column('v', 'INT64')];
  const rollup = { groupBy: [{ column: 'k' }], measures: [{ function: 'SUM', column: 'v' }] };

  test("a sum overflows just where the table's does, and an average never", async () => {
    const rows = ['a', 'a', 'a', 'b', 'b', 'b'].map((k, n) => ({
      k,
      v: `${k === 'a' ? '' : '-'}922337203685477580${n}`,
    }));
    const site = await startWith(fields, rows, rollup);
    expect(await site.compare({ measures: of('SUM', 'v') })).toEqual({ rows: [{ m: '-9' }] });
    expect(await site.compare({ groupBy: rollup.groupBy, measures: of('AVG', 'v') })).toEqual({
      rows: [
        { k: 'a', m: 2 ** 63 },
        { k: 'b', m: -(2 ** 63) },
      ],
    });
    for (const options of [undefined, SOURCE]) {
      const asked = site.ask({ table: T, groupBy: rollup.groupBy, measures: of('SUM', 'v'), options });
      await expect(asked).rejects.toThrow('The sum for m overflows INT64.');
    }
  });
});

describe('on an embedded table', () => {
  const fields = [column('k', 'STRING'), column('v', 'INT64')];
  const rollup = { groupBy: [{ column: 'k' }], measures: [{ function: 'SUM', column: 'v' }] };
  const sum = { table: T, measures: of('SUM', 'v') };
  const execute = (site, sql) =>
    site.data('mutation($sql: String!) { execute(project: "local", sql: $sql) { state error { message } } }', { sql });

  test('each kind of write is seen by the next read, and the rollup then answers again', async () => {
    const site = await startWith(fields, [], rollup);
    expect(await site.compare(sum)).toEqual({ rows: [{ m: null }] });
    const writes = [
      [
        '3',
        () =>
          site.insert(
            [
              { k: 'a', v: '1' },
              { k: 'b', v: '2' },
            ],
            T,
          ),
      ],
      [
        '12',
        () =>
          site.data(
            `mutation { updateRows(table: "${T}", set: { v: 10 }, where: { column: "v", eq: 1 }) { affectedRows } }`,
          ),
      ],
      ['2', () => execute(site, `DELETE FROM data.t WHERE k = 'a'`)],
    ];
    for (const [m, write] of writes) {
      await write();
      expect((await site.ask(sum)).rows).toEqual([{ m }]);
      await eventually(async () =>
        expect(await site.ask(sum)).toMatchObject({ rows: [{ m }], stats: { servedBy: ['ROLLUP'] } }),
      );
    }
  }, 60_000);

  test.each([
    [
      `CREATE OR REPLACE TABLE data.t (k VARCHAR COLLATE NOCASE, v BIGINT); INSERT INTO data.t VALUES ('a', 1), ('A', 2)`,
      /collat/,
    ],
    [`DROP TABLE data.t; CREATE VIEW data.t AS SELECT 'a' COLLATE NOACCENT AS k, 3::BIGINT AS v`, /collat/],
    [`CREATE OR REPLACE TABLE data.t AS SELECT 'a' AS key, 3::BIGINT AS v`, /has no column "k"/],
  ])('after %s it fails and says why', async (sql, reason) => {
    const site = await startWith(fields, [], rollup);
    await execute(site, sql);
    await expect(site.refresh(T)).rejects.toThrow(reason);
    expect(await site.rollups(T)).toMatchObject([{ state: 'FAILED', error: expect.stringMatching(reason) }]);
    expect(await site.ask(sum)).toMatchObject({ rows: [{ m: '3' }], stats: { servedBy: ['DUCKDB'] } });
  });
});

test.each([
  [
    { measures: [{ function: 'COUNT_DISTINCT', column: 'v' }] },
    'rollups.0.measures.0.function: distinct counts do not add up',
  ],
  [{ measures: [{ function: 'SUM' }] }, 'rollups.0.measures.0: needs a column'],
  [{ groupBy: [{ column: 'at', timeZone: '+01:00' }] }, 'rollups.0.groupBy.0: timeZone needs a bucket'],
  [{ groupBy: by('DAY', 'CET') }, 'rollups.0.groupBy.0.timeZone: "CET" is not a time zone'],
  [{ name: 'other' }, 'rollups.1.name: two rollups are called other'],
])('the settings %j are refused', (more, message) => {
  const rollups = [
    { name: 'r', table: T, ...more },
    { name: 'other', table: T },
  ];
  expect(() => parseConfig({ rollups })).toThrow(message);
});

import { once } from 'node:events';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { Session } from '../../src/duckdb/session.ts';
import { apiKey, secured, withCallers } from '../auth/support.ts';
import { eventually, withMirrors } from '../mirrors/mirrored.ts';
import { apart, dashboardOf, together } from '../plan/panels-client.ts';
import { bigQueryTarget, column, embeddedTarget, useTarget } from '../support/targets.ts';

// Aggregates that arrive together share a statement. Random ones are in aggregate-agreement.test.ts.

const fields = [
  column('tenant', 'STRING'),
  column('country', 'STRING'),
  column('page', 'INT64'),
  column('at', 'TIMESTAMP'),
  column('amount', 'NUMERIC'),
  column('ratio', 'FLOAT64'),
  column('huge', 'INT64'),
];
const rows = Array.from({ length: 120 }, (_, n) => ({
  tenant: n % 3 ? 'acme' : 'globex',
  country: ['US', 'DE', null, 'JP', 'US'][n % 5],
  page: String((n * n) % 23),
  at: new Date(Date.UTC(2025, 0, 1 + n)).toISOString().replace('Z', '000Z'),
  amount: String(n / 4),
  ratio: n / 8,
  // The sum overflows for the whole table, but not for one day.
  huge: String(2n ** 62n),
}));
const tables = { events: { fields, rows } };

const COUNT = { as: 'n', function: 'COUNT' };
const REVENUE = { as: 'revenue', function: 'SUM', column: 'amount' };
const by = (...groupBy) => ({ groupBy, measures: [COUNT, REVENUE] });
const top = (name, first) => ({ orderBy: [{ column: name, direction: 'DESC' }], first });
const DAYS = { column: 'at', bucket: 'DAY' };
const EIGHT = [
  by(),
  by({ column: 'country' }),
  by(DAYS),
  by({ column: 'at', bucket: 'MONTH', timeZone: 'Europe/Berlin' }, { column: 'country' }),
  { ...by({ column: 'page' }), ...top('revenue', 5) },
  { ...by({ column: 'page', as: 'busy' }), having: { column: 'n', gt: 10 } },
  { groupBy: [{ column: 'tenant' }], measures: [{ as: 'last', function: 'MAX', column: 'at' }] },
  { measures: [{ ...REVENUE, where: { column: 'country', eq: 'US' } }] },
];
const PAGED = 'rows totalCount pageInfo { hasNextPage endCursor }';

function configOf(project, more) {
  const where = { column: 'tenant', eq: { claim: 'tenant' } };
  const roles = { tenant: { grants: [{ on: `${project}.data.events`, allow: ['read'], where }] } };
  const apiKeys = ['acme', 'globex'].map((tenant) => apiKey(tenant, 'tenant', { tenant }));
  return { ...secured(roles, { apiKeys }), expose: [{ dataset: `${project}.data` }], ...more };
}

const onBigQuery = async (more, settings) =>
  withCallers(await bigQueryTarget(tables, configOf('test-project', more), settings));
const UNCACHED = { cache: { results: false } };
const TARGETS = {
  'an embedded table': async () => withCallers(await embeddedTarget(tables, configOf('local', UNCACHED))),
  async 'a mirror'() {
    const table = 'test-project.data.events';
    const target = await onBigQuery({ ...UNCACHED, mirrors: [{ table }] });
    await withMirrors(target.admin).until('FRESH', table);
    return { ...target, double: undefined };
  },
  'the BigQuery double': () => onBigQuery(),
};

/** What `work` gives, and how many statements grouped rows for it. */
async function counted({ double }, work) {
  const before = double?.log.queries.length;
  const spy = vi.spyOn(Session.prototype, 'chunks');
  try {
    const result = await work();
    const local = spy.mock.calls.filter(([{ sql }]) => /\b(?:COUNT|sum|max)\(.* AS _c\d/.test(sql));
    return [result, double ? double.log.queries.length - before : local.length];
  } finally {
    spy.mockRestore();
  }
}

/** Sends several HTTP requests in one packet, so that they are sure to arrive together. Gives the data of each. */
async function atOnce({ url }, requests) {
  const { hostname, host, port, pathname } = new URL(url);
  const socket = connect(port, hostname);
  await once(socket, 'connect');
  const texts = requests.map(([key, operation], n) => {
    const body = JSON.stringify(operation);
    const head = [`POST ${pathname} HTTP/1.1`, `host: ${host}`, `authorization: Bearer ${key}`];
    if (n === requests.length - 1) head.push('connection: close');
    return [...head, 'content-type: application/json', `content-length: ${body.length}`, '', body].join('\r\n');
  });
  socket.write(texts.join(''));
  const responses = (await text(socket)).split('HTTP/1.1 ').slice(1);
  return responses.map((each) => JSON.parse(each.slice(each.indexOf('{'), each.lastIndexOf('}') + 1)).data);
}

describe.each(Object.keys(TARGETS))('on %s', (name) => {
  const t = useTarget(TARGETS[name]);

  test('eight panels under a row rule run as one statement', async () => {
    const acme = t.as('acme');
    const [expected, separate] = await counted(t, () => apart(acme, t.id('events'), EIGHT));
    expect(expected[0].rows).toEqual([{ n: '80', revenue: '1200' }]);
    expect(separate).toBe(8);
    expect(await counted(t, () => together(acme, t.id('events'), EIGHT))).toEqual([expected, 1]);
  });

  test('typed aggregates share it too, each in its own shape', async () => {
    const query = `{ all: data_events_aggregate { nodes { count } }
      best: data_events_aggregate(groupBy: [{ column: country }], orderBy: [{ count: DESC }], first: 1) {
        nodes { key { land: country } sum { amount } } } }`;
    const best = { nodes: [{ key: { land: 'US' }, sum: { amount: '714' } }] };
    expect(await counted(t, () => t.admin.data(query))).toEqual([{ all: { nodes: [{ count: 120 }] }, best }, 1]);
  });

  test("one caller's simultaneous requests share a statement, and two tenants never do", async () => {
    const panels = EIGHT.slice(0, 3);
    const requests = ['acme', 'globex'].flatMap((key) =>
      panels.map((one) => [key, dashboardOf(t.id('events'), [one])]),
    );
    const expected = [
      ...(await apart(t.as('acme'), t.id('events'), panels)),
      ...(await apart(t.as('globex'), t.id('events'), panels)),
    ];
    expect(expected[3].rows).toEqual([{ n: '40', revenue: '585' }]);
    expect(await counted(t, () => atOnce(t, requests))).toEqual([expected.map((p0) => ({ p0 })), 2]);
  });

  test('each filter has its own statement, and one that matches nothing still gives a total', async () => {
    const where = { column: 'country', eq: 'nowhere' };
    const panels = [by(), by(DAYS), { ...by(), where }, { ...by(DAYS), where }];
    panels.push({ ...by(), where, having: { column: 'n', gt: 0 } });
    const [found, statements] = await counted(t, () => together(t.admin, t.id('events'), panels));
    expect(found.slice(2)).toEqual([{ rows: [{ n: '0', revenue: null }] }, { rows: [] }, { rows: [] }]);
    expect(found).toEqual(await apart(t.admin, t.id('events'), panels));
    expect(statements).toBe(2);
  });

  test("a panel's error is its own", async () => {
    const measures = [{ as: 'sum', function: 'SUM', column: 'huge' }];
    const panels = [{ measures }, { groupBy: [DAYS], measures }, by()];
    const found = await together(t.admin, t.id('events'), panels);
    expect(found.map(({ error, rows }) => error?.code ?? rows.length)).toEqual(['INVALID_QUERY', 100, 1]);
    expect(found).toEqual(await apart(t.admin, t.id('events'), panels));
    // No panel asks for the sum that overflows.
    expect((await together(t.admin, t.id('events'), panels.slice(1))).map(({ rows }) => rows.length)).toEqual([100, 1]);
  });

  test("each panel's cursor goes on, with others or alone", async () => {
    const ratio = { groupBy: [{ column: 'page' }], measures: [{ as: 'ratio', function: 'SUM', column: 'ratio' }] };
    const panels = [
      { ...by(DAYS), first: 50 },
      { ...by({ column: 'page' }), ...top('n', 5) },
      { ...ratio, ...top('ratio', 7) },
      { ...by(), first: 1 },
    ];
    const whole = await apart(
      t.admin,
      t.id('events'),
      panels.map((panel) => ({ ...panel, first: 1000 })),
    );
    const walked = panels.map(() => []);
    let next = panels;
    const [, statements] = await counted(t, async () => {
      for (const ask of [together, together, apart, together]) {
        const pages = await ask(t.admin, t.id('events'), next, PAGED);
        next = pages.map(({ rows, totalCount, pageInfo }, n) => {
          walked[n].push(...rows);
          expect([totalCount, pageInfo.hasNextPage]).toEqual([whole[n].rows.length, walked[n].length < totalCount]);
          return { ...next[n], after: pageInfo.endCursor ?? next[n].after };
        });
      }
    });
    expect(walked).toEqual(whole.map(({ rows }) => rows));
    // Later pages come from the job's stored result.
    if (t.double) expect(statements).toBe(1);
  });
});

test('a panel that a rollup can answer goes there, and the rest share a job', async () => {
  const table = 'test-project.data.events';
  const measures = [{ function: 'SUM', column: 'amount' }];
  const t = await onBigQuery({ rollups: [{ name: 'countries', table, groupBy: [{ column: 'country' }], measures }] });
  onTestFinished(t.stop);
  const state = async () => (await t.admin.data(`{ table(id: "${table}") { rollups { state } } }`)).table.rollups;
  await eventually(async () => expect(await state()).toEqual([{ state: 'FRESH' }]));
  const panels = EIGHT.slice(0, 4);
  const [found, jobs] = await counted(t, () => together(t.admin, table, panels, 'rows stats { servedBy }'));
  expect(found.map(({ stats }) => stats.servedBy.join())).toEqual([
    'ROLLUP',
    'ROLLUP',
    'BIGQUERY_REST',
    'BIGQUERY_REST',
  ]);
  expect(jobs).toBe(1);
  const direct = panels.map((panel) => ({ ...panel, options: { maxStalenessMs: 0 } }));
  expect(found).toMatchObject(await apart(t.admin, table, direct));
});

describe('the bill', () => {
  const MB = 2 ** 20;
  const STATS = 'rows stats { bytesBilled bytesProcessed }';
  const sum = (results, name) => results.reduce((total, { stats }) => total + stats[name], 0);

  async function start(settings) {
    const t = await onBigQuery({}, settings);
    onTestFinished(t.stop);
    t.double.addTable('data.events', { fields, rows, numBytes: 1000 * MB });
    return t;
  }

  test('is for each column once, and stats shares it out', async () => {
    const t = await start();
    const shared = await together(t.admin, t.id('events'), EIGHT, STATS);
    expect(t.double.log.queries.map(({ columns }) => columns.map((name) => name.split('.').at(-1)))).toEqual([
      ['amount', 'at', 'country', 'page', 'tenant'],
    ]);
    const billed = t.double.log.billedBytes;
    expect(sum(shared, 'bytesBilled')).toBe(billed);
    expect(shared.map(({ stats }) => stats.bytesBilled)).toEqual(EIGHT.map(() => billed / 8));
    expect(billed).toBeLessThan(sum(await apart(t.admin, t.id('events'), EIGHT, STATS), 'bytesBilled') / 3);
  });

  test('cap holds for each panel, not for all together', async () => {
    const t = await start();
    const of = (...names) => ({
      measures: names.map((name) => ({ as: name, function: 'MAX', column: name })),
      options: { maxBytesBilled: 200 * MB },
    });
    const found = await together(t.admin, t.id('events'), [of('page'), of('at'), of('huge', 'ratio')], STATS);
    expect(found.map(({ error }) => error?.code)).toEqual([undefined, undefined, 'COST_LIMIT']);
    expect(t.double.log.billedBytes).toBe(sum(found.slice(0, 2), 'bytesBilled'));
  });

  test('is not run up again where the shared job may have been billed', async () => {
    const t = await start();
    t.double.faults.failJob({ reason: 'timeout' });
    const found = await together(t.admin, t.id('events'), EIGHT);
    expect(found.map(({ error }) => error?.code)).toEqual(EIGHT.map(() => 'TIMEOUT'));
    expect(t.double.log.queries.length).toBeLessThan(2);
  });

  test('for pages past the stored window is that of a panel alone', async () => {
    const t = await start({ read: { windowRows: 60 } });
    const days = { ...by(DAYS), first: 30 };
    const walked = [];
    for (let [page] = await together(t.admin, t.id('events'), [days, by()], PAGED); ;) {
      walked.push(...page.rows.map(({ at }) => at));
      if (!page.pageInfo.hasNextPage) break;
      [page] = await apart(
        t.admin,
        t.id('events'),
        [{ ...days, after: page.pageInfo.endCursor }],
        PAGED.replace('totalCount', ''),
      );
    }
    expect(walked).toEqual(rows.map(({ at }) => at));
    expect(t.double.log.queries).toHaveLength(2);
  });

  test('stops only when the last panel has left', async () => {
    const t = await start();
    t.double.settings.queryLatencyMs = 300;
    const ask = (panel, signal) =>
      t.admin.post(dashboardOf(t.id('events'), [panel], PAGED), { signal }).then((response) => response.json());
    // With the table's metadata known, the two requests take the same time to reach their job.
    await ask(by());
    t.double.log.clear();
    const leaving = new AbortController();
    const [left, stayed] = [ask(by(), leaving.signal), ask(by({ column: 'country' }))];
    await eventually(() => expect(t.double.log.queries).not.toHaveLength(0));
    leaving.abort();
    await expect(left).rejects.toThrow();
    expect((await stayed).data.p0.rows).toHaveLength(4);
  });
});

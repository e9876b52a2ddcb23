import { expect, test } from 'vitest';
import {
  byId,
  COUNT,
  dailyEvents,
  daysAgo,
  event,
  eventFields,
  EVENTS,
  eventually,
  MIB,
  serve,
  since,
  SOURCE,
  upstream,
} from './mirrored.ts';

const config = { mirrors: [{ table: EVENTS, maxStaleness: '1h' }], mirrorStore: { writeDelay: '1h' } };

async function mirrored(spec = dailyEvents(), more = {}, settings = {}) {
  const site = await upstream({ events: spec }, settings);
  const gateway = await site.start({ ...config, ...more });
  await gateway.until('FRESH', EVENTS);
  return { ...site, gateway };
}

/** Whether the mirror answered, having checked that BigQuery answers alike. */
async function isMirrored(gateway, where) {
  const args = { table: EVENTS, where, orderBy: byId, first: 1000 };
  const answer = await gateway.ask(args);
  expect(answer.rows).toEqual((await gateway.ask({ ...args, options: SOURCE })).rows);
  return answer.isMirrored;
}

test.each([false, true])(
  'a steady stream of inserts is answered by the mirror (appendOnly: %s)',
  async (appendOnly) => {
    const more = { mirrors: [{ ...config.mirrors[0], appendOnly }], cache: { results: true } };
    const { gateway } = await mirrored(undefined, more, { bufferWrites: true });
    let [started, acknowledged, isWriting] = [40, 40, true];
    const write = async () => {
      while (isWriting) {
        await gateway.insert([event(++started, started % 12)], EVENTS);
        const least = ++acknowledged;
        const measures = [...COUNT, { as: 'ids', function: 'COUNT_DISTINCT', column: 'id' }];
        const { rows, stats } = await gateway.ask({ table: EVENTS, measures });
        expect(stats.servedBy.join()).not.toContain('BIGQUERY');
        expect(rows[0].n).toBe(rows[0].ids);
        expect(Number(rows[0].n)).toBeGreaterThanOrEqual(least);
      }
    };
    const refresh = async () => {
      // Refreshes that come before the first insert are free, and so can all be over before it.
      for (let round = 0; round < 4 || acknowledged <= 44; round++) await gateway.catchUp(EVENTS);
    };
    await Promise.all([write(), write(), refresh().finally(() => (isWriting = false))]);
    expect(acknowledged).toBeGreaterThan(44);
    expect(await isMirrored(gateway)).toBe(true);
  },
);

test('an insert that BigQuery fills in keeps only its own partitions from being served', async () => {
  const fields = eventFields.map((field) =>
    field.name === 'amount' ? { ...field, defaultValueExpression: '7' } : field,
  );
  const { gateway } = await mirrored(dailyEvents({ fields }));
  await gateway.insert([{ ...event(41, 5), amount: undefined }], EVENTS);
  expect([await isMirrored(gateway, since(4)), await isMirrored(gateway, since(5))]).toEqual([true, false]);
  await gateway.catchUp(EVENTS);
  expect(await isMirrored(gateway)).toBe(true);
});

test('a deletion or an update leaves the mirror serving the rows that it did not touch', async () => {
  const { gateway } = await mirrored();
  const tenant = (eq) => ({ column: 'tenant', eq });
  await gateway.remove({ and: [tenant('acme'), { column: 'at', lt: daysAgo(6) }] }, EVENTS);
  const served = (...filters) => Promise.all(filters.map((where) => isMirrored(gateway, where)));
  expect(await served(since(6), tenant('globex'), since(7), tenant('acme'))).toEqual([true, true, false, false]);
  await gateway.catchUp(EVENTS);

  const where = `{ and: [{ column: "tenant", eq: "acme" }, { column: "at", lt: "${daysAgo(2)}" }] }`;
  await gateway.data(
    `mutation { updateRows(table: "${EVENTS}", where: ${where}, set: { tenant: "globex" }) { affectedRows } }`,
  );
  expect(await served(since(2), tenant('globex'))).toEqual([true, false]);
});

test('an update that no metadata shows yet is fetched all the same, with only its own partitions', async () => {
  const { gateway, table, double } = await mirrored();
  const [{ lastModifiedTime }, writtenAt] = [table, table.writtenAt(daysAgo(0).slice(0, 10).replaceAll('-', ''))];
  const where = `{ column: "at", eq: "${daysAgo(3)}" }`;
  await gateway.data(
    `mutation { updateRows(table: "${EVENTS}", where: ${where}, set: { amount: 99 }) { affectedRows } }`,
  );
  Object.assign(table, { lastModifiedTime, writtenAt: () => writtenAt });
  double.log.clear();
  await gateway.catchUp(EVENTS);
  expect(Math.round((double.log.billedBytes + double.log.storageBytes) / MIB)).toBe(100);
  expect(await isMirrored(gateway)).toBe(true);
});

test('a write that is refused, or that matches no row, changes nothing', async () => {
  const { gateway, double } = await mirrored(undefined, { mirrorStore: { writeDelay: 1 } });
  await gateway.remove({ column: 'id', eq: 999 }, EVENTS);
  expect((await gateway.status(EVENTS)).state).toBe('FRESH');
  await gateway.catchUp(EVENTS);
  double.log.clear();
  double.faults.fail('jobs.insert', { reason: 'accessDenied', status: 403, times: Infinity, match: /DELETE/ });
  await expect(gateway.remove({ column: 'id', eq: 1 }, EVENTS)).rejects.toMatchObject({ code: 'FORBIDDEN' });
  expect((await gateway.ask({ table: EVENTS })).isMirrored).toBe(true);
  await gateway.catchUp(EVENTS);
  expect(double.log.billedBytes + double.log.storageBytes).toBe(0);
});

test.each(['SIGTERM', 'SIGKILL'])('a job that ends after a restart (%s) is seen by the next read', async (signal) => {
  const site = await upstream({ events: dailyEvents() });
  const settings = { ...config, mirrorStore: { writeDelay: 20 } };
  const before = await serve(site, settings);
  await before.until('FRESH', EVENTS);
  site.double.settings.pendingMs = 4000;
  const sql = 'UPDATE data.events SET amount = 99 WHERE id = 1';
  const { execute } = await before.data(
    `mutation { execute(project: "test-project", sql: "${sql}", job: { wait: false }) { id } }`,
  );
  site.double.settings.pendingMs = 0;
  await before.stop(signal);

  const gateway = await site.start(settings);
  const state = async () => (await gateway.data(`{ job(id: "${execute.id}") { state } }`)).job.state;
  expect([(await gateway.status(EVENTS)).state, await state()]).toEqual(['STALE', 'PENDING']);
  await eventually(async () => expect(await state()).toBe('DONE'));
  const read = { table: EVENTS, columns: ['amount'], where: { column: 'id', eq: 1 } };
  expect((await gateway.ask(read)).rows).toEqual([{ amount: '99' }]);
  await eventually(async () =>
    expect(await gateway.ask(read)).toMatchObject({ isMirrored: true, rows: [{ amount: '99' }] }),
  );
});

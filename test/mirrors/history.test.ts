import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { plainRows } from '../support/double/values/rows.ts';
import {
  byId,
  dailyEvents,
  DAY_MS,
  daysAgo,
  event,
  eventFields,
  id,
  MIB,
  serve,
  upstream,
  withMirrors,
} from './mirrored.ts';

// By default each kind of change comes once to each table. For a longer run: HISTORY_SEED=7 HISTORY_STEPS=1000.
const SEED = Number(process.env.HISTORY_SEED ?? 1);
const STEPS = Number(process.env.HISTORY_STEPS ?? 42);
const MAX_STALENESS_MS = 4000;

const keyOf = (role) => `a-long-enough-test-key-for-${role}`;
const suffix = (days) => daysAgo(days).slice(0, 10).replaceAll('-', '');
const fields = [...eventFields, { name: 'note', type: 'STRING' }];
const shard = (days, n) => ({ fields, rows: [event(n, days)], numBytes: 100 * MIB });
const NAMES = ['events', 'log', 'day_*'];
const settingsOf = (name) => ({ table: id(name), maxStaleness: MAX_STALENESS_MS, appendOnly: name === 'log' });
const sums = ['id', 'amount'].map((column) => ({ function: 'SUM', column }));
// The rollup of events is built from its mirror. BigQuery builds the others, since their mirrors lack the note.
const config = {
  mirrors: NAMES.map((name) => ({
    ...settingsOf(name),
    columns: name === 'events' ? undefined : ['id', 'tenant', 'amount', 'at'],
  })),
  rollups: NAMES.map((name, n) => ({
    ...settingsOf(name),
    name: `daily${n}`,
    groupBy: [{ column: 'at', bucket: 'DAY' }, { column: 'tenant' }],
    measures: name === 'events' ? sums : [...sums, { function: 'MAX', column: 'note' }],
  })),
  cache: { results: true, metadataTtl: 200 },
  limits: { timeout: '10s' },
  project: { bytesPerDay: '100TiB' },
  roles: {
    tenant: {
      grants: [{ on: 'test-project.data', allow: ['read'], where: { column: 'tenant', eq: { claim: 'tenant' } } }],
    },
  },
  auth: {
    apiKeys: ['admin', 'tenant'].map((role) => ({
      sha256: createHash('sha256').update(keyOf(role)).digest('hex'),
      subject: role,
      role,
      claims: { tenant: 'acme' },
    })),
  },
};

test(
  `every answer in a random history is one that the table gave lately (seed ${SEED})`,
  async () => {
    const numbers = fc.sample(fc.nat(), { seed: SEED, numRuns: STEPS * 20, unbiased: true });
    const below = (limit) => numbers.pop() % limit;
    const pick = (list) => list[below(list.length)];
    /** Gives all of the list in a random order, and then starts again. */
    const dealer =
      (list, left = []) =>
      () => {
        if (left.length === 0) left.push(...list);
        return left.splice(below(left.length), 1)[0];
      };
    const site = await upstream(
      {
        events: dailyEvents({ timePartitioning: { type: 'DAY', field: 'at', expirationMs: String(9 * DAY_MS) } }),
        log: dailyEvents({ fields }),
        ...Object.fromEntries([1, 2, 3].map((days) => [`day_${suffix(days)}`, shard(days, days)])),
      },
      { bufferWrites: true, streamedRows: pick(['unpartitioned', 'hidden', 'counted']) },
    );
    const { double, outside } = site;
    const membersOf = (name) =>
      [...site.table.dataset.tables.values()].filter(({ reference }) =>
        reference.tableId.startsWith(name.replace('*', '')),
      );

    /** Each state of each table, with the time before which it began and what the gateway wrote to bring it about. */
    const history = Object.fromEntries(NAMES.map((name) => [name, []]));
    function record(name, write = {}) {
      const rows = membersOf(name).flatMap((table) => plainRows(table.read()));
      history[name].push({ rows, at: Date.now(), ...write });
    }

    let [child, admin, tenant] = [];
    async function start() {
      child = await serve(site, config);
      [admin, tenant] = ['admin', 'tenant'].map((role) =>
        withMirrors(child.withHeaders({ authorization: `Bearer ${keyOf(role)}` })),
      );
    }
    let nextId = 100;
    const newRows = () => Array.from({ length: 1 + below(3) }, () => event(nextId++, pick([0, 0, 0, 1, 4, 7, null])));
    const some = () => `MOD(id, 7) = ${below(7)} AND MOD(id, 3) = ${below(3)}`;
    const catchUp = (name) => admin.catchUp(id(name)).catch(() => {});
    let expiries = 0;

    // Each takes the table's name, and the table or one of its shards.
    const changes = {
      stream: (_, table) => table.stream(newRows()),
      load: (_, table) => table.append(newRows()),
      flush: (_, table) => table.flush(),
      delete: (_, table) => outside(`DELETE data.${table.reference.tableId} WHERE ${some()}`),
      // Only a deletion is sure to show in the counts by which appendOnly is checked.
      update: (name, table) =>
        name === 'log' || outside(`UPDATE data.${table.reference.tableId} SET amount = amount + 1 WHERE ${some()}`),
      drop: (name, table) =>
        name !== 'day_*' ? table.dropPartition(suffix(below(9))) : membersOf(name).length > 2 && table.drop(),
      newShard: (name) => name === 'day_*' && double.addTable(`data.day_${suffix(nextId)}`, shard(0, nextId++)),
      addColumn: (name, table) =>
        name === 'day_*' ||
        table.alter({ fields: [...table.options.fields, { name: `extra${nextId++}`, type: 'STRING' }] }),
      expire: (name, table) =>
        name === 'events' && (below(2) ? table.purgeExpired() : expiries++ < 4 && double.advanceClock(DAY_MS)),
      async insertRows(_, table) {
        const inserted = newRows().filter(({ at }) => at === null || at >= daysAgo(4));
        await admin.insert(inserted, id(table.reference.tableId));
        return { inserted };
      },
      async deleteRows(_, table) {
        const where = {
          and: [
            { column: 'at', eq: daysAgo(below(5)) },
            { column: 'tenant', eq: pick(['acme', 'globex']) },
          ],
        };
        await admin.remove(where, id(table.reference.tableId));
        return { isOwn: true };
      },
      async updateRows(_, table) {
        const where = `{ column: "at", eq: "${daysAgo(below(2))}" }`;
        const args = `table: "${id(table.reference.tableId)}", where: ${where}, set: { amount: ${nextId++} }`;
        await admin.data(`mutation { updateRows(${args}) { affectedRows } }`);
        return { isOwn: true };
      },
      async execute(_, table) {
        const sql = `DELETE data.${table.reference.tableId} WHERE ${some()}`;
        await admin.data(`mutation { execute(project: "test-project", sql: "${sql}") { state } }`);
        return { isOwn: true };
      },
    };
    const nextMethod = dealer(['CreateReadSession', 'ReadRows', 'jobs.query', 'tables.get']);
    const upsets = {
      async fault(name) {
        const method = nextMethod();
        const failure = method.includes('.') ? { reason: 'backendError', status: 503 } : { code: 'INTERNAL' };
        double.faults.fail(method, { ...failure, skip: below(3), times: 20 });
        await catchUp(name);
        double.faults.clear();
      },
      restart: () => child.stop().then(start),
      async kill(name) {
        const refreshing = catchUp(name);
        await sleep(below(150));
        await Promise.all([child.stop('SIGKILL'), refreshing]);
        await start();
      },
    };

    const answers = { mirrored: 0, rolledUp: 0, all: 0 };
    async function check(name, trail) {
      await checkRead(name, trail, false);
      await checkRead(name, trail, true);
    }
    async function checkRead(name, trail, isTotal) {
      const [isTenant, days] = [below(2) === 0, pick([undefined, undefined, 0, 3])];
      const where = days === undefined ? undefined : { column: 'at', gte: daysAgo(days) };
      const askedAt = Date.now();
      const args = { table: id(name), columns: ['id', 'amount'], where, orderBy: byId, first: 5000 };
      const measures = [{ as: 'n', function: 'COUNT' }, ...sums.map((sum) => ({ ...sum, as: sum.column }))];
      const { rows, stats } = await (isTenant ? tenant : admin).ask(
        isTotal ? { table: id(name), where, measures } : args,
      );
      answers.all++;
      if (stats.servedBy.some((by) => by.startsWith('BIGQUERY'))) return;
      answers.mirrored++;
      if (stats.servedBy.includes('ROLLUP')) answers.rolledUp++;
      const asOf = Date.parse(stats.asOf);
      expect(asOf, trail).toBeGreaterThan(askedAt - MAX_STALENESS_MS);
      const listed = (some) =>
        some
          .map((row) => `${row.id}:${row.amount}`)
          .sort()
          .join();
      const sumOf = (some, column) => some.reduce((sum, row) => sum + Number(row[column]), 0);
      const totalled = (some, n = some.length) => [n, sumOf(some, 'id'), sumOf(some, 'amount')].join();
      const seen = (all) =>
        (isTotal ? totalled : listed)(
          all.filter((row) => (!isTenant || row.tenant === 'acme') && (!where || (row.at && row.at >= where.gte))),
        );
      const states = history[name];
      const allowed = states.flatMap((state, index) => {
        const later = states.slice(index + 1);
        const hadEnded = later[0]?.at < asOf;
        const lacksOwnWrite = later.some((each, n) => each.isOwn && seen(each.rows) !== seen(states[index + n].rows));
        // Rows that are inserted through the gateway are added to whichever state the copy has.
        return hadEnded || lacksOwnWrite
          ? []
          : [seen([...state.rows, ...later.flatMap(({ inserted = [] }) => inserted)])];
      });
      expect(allowed, trail).toContain(isTotal ? totalled(rows, rows[0].n) : listed(rows));
    }

    for (const name of NAMES) record(name);
    await start();
    const nextChange = dealer(NAMES.flatMap((name) => [...Object.keys(changes), 'stream'].map((each) => [name, each])));
    const steps = [];
    for (let step = 1; step <= STEPS; step++) {
      const [name, change] = nextChange();
      const write = await changes[change](name, pick(membersOf(name)));
      record(name, change.endsWith('Rows') || change === 'execute' ? write : {});
      const upset = step % 40 === 20 ? 'kill' : step % 60 === 30 ? 'restart' : step % 9 === 0 ? 'fault' : undefined;
      steps.push(`${step} ${name} ${change} ${upset ?? ''}`);
      await upsets[upset]?.(name);
      await check(name, steps.slice(-20).join('\n'));
      if (below(2) === 0) await catchUp(name);
      await check(name, steps.slice(-20).join('\n'));
    }
    expect(answers.mirrored).toBeGreaterThan(answers.all / 2);
    expect(answers.rolledUp).toBeGreaterThan(answers.all / 10);
  },
  60_000 + STEPS * 2000,
);

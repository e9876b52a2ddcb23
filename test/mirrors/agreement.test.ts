import fc from 'fast-check';
import { pino } from 'pino';
import { expect, onTestFinished, test } from 'vitest';
import { ADMIN } from '../../src/auth/policy.ts';
import { parseConfig } from '../../src/config.ts';
import { Read } from '../../src/execution/reads/read.ts';
import { openScope } from '../../src/execution/scope.ts';
import { selectGroups } from '../../src/plan/aggregate.ts';
import { parseTableId } from '../../src/plan/ids.ts';
import { bindLink, nest, relatedTo } from '../../src/plan/rows.ts';
import { startServices } from '../../src/services.ts';
import { parsed, select } from '../plan/plan-target.ts';
import { shop } from '../plan/shop.ts';
import { column } from '../support/targets.ts';
import { byId, COUNT, id, keyed, orderFields, orders, ORDERS, SOURCE, upstream } from './mirrored.ts';
import { filtersOn, scalars, SEED, VALUES } from './samples.ts';

const names = scalars.map(({ name }) => name);
const fields = [column('id', 'INT64'), ...scalars];
const cells = Object.fromEntries(scalars.map(({ name, type }) => [name, fc.option(fc.constantFrom(...VALUES[type]))]));
const rows = fc
  .sample(fc.record(cells), { seed: SEED, numRuns: 120, unbiased: true })
  .map((row, index) => ({ ...row, id: String(index) }));

const name = fc.constantFrom(...names);
const where = fc.option(filtersOn(scalars), { nil: undefined });
const numbered = (prefix) => (list) => list.map((each, index) => ({ ...each, as: prefix + index }));
const order = fc.record({
  column: name,
  direction: fc.constantFrom('ASC', 'DESC'),
  nulls: fc.constantFrom(undefined, 'FIRST', 'LAST'),
});
const scan = fc.record({
  columns: fc.shuffledSubarray(['id', ...names], { minLength: 1 }),
  where,
  orderBy: fc.uniqueArray(order, { minLength: 1, maxLength: 2, selector: (key) => key.column }),
  first: fc.integer({ min: 1, max: 150 }),
});
const groupKey = fc.oneof(
  fc.record({ column: name }),
  fc.record({ column: fc.constantFrom('timestamp'), bucket: fc.constantFrom('DAY', 'WEEK', 'QUARTER') }),
);
const measure = fc.oneof(
  fc.record({ function: fc.constantFrom('COUNT', 'COUNT_DISTINCT', 'MIN', 'MAX'), column: name, where }),
  fc.record({ function: fc.constant('SUM'), column: fc.constantFrom('int64', 'numeric', 'bignumeric'), where }),
  fc.record({ function: fc.constant('AVG'), column: fc.constant('numeric'), where }),
);
const aggregate = fc.record({
  where,
  groupBy: fc.array(groupKey, { maxLength: 2 }).map(numbered('k')),
  measures: fc.array(measure, { minLength: 1, maxLength: 3 }).map(numbered('m')),
});
const reads = (numRuns) => fc.sample(fc.oneof(scan, aggregate), { seed: SEED, numRuns, unbiased: true });

async function expectAgreement(gateway, args) {
  const [on, off] = await Promise.all(
    [args, { ...args, options: SOURCE }].map((each) => gateway.ask(each, 'totalCount')),
  );
  expect(off.isMirrored).toBe(false);
  expect([on.rows, on.totalCount], JSON.stringify(args)).toEqual([off.rows, off.totalCount]);
  return on.isMirrored;
}

test('random scans and aggregates are the same from a mirror as from BigQuery', async () => {
  const { start } = await upstream({ orders: { fields, rows, ...keyed } }, { batchRows: 16 });
  const gateway = await start();
  await gateway.until('FRESH');
  for (const args of reads(120)) expect(await expectAgreement(gateway, args)).toBe(true);
}, 180_000);

test('they stay the same on a mirror of some rows, while writes and refreshes run', async () => {
  const { start } = await upstream({ orders: { fields, rows: rows.slice(0, 60), ...keyed } }, { batchRows: 16 });
  const slice = { column: 'int64', gt: -8 };
  const gateway = await start({ mirrors: [{ table: ORDERS, where: slice }] });
  const served = { true: 0, false: 0 };
  const refreshes = [];
  for (const [index, args] of reads(90).entries()) {
    // One copy is overtaken by the write, and the reads that follow meet the next one.
    if (index % 10 === 0) {
      refreshes.push(gateway.refresh());
      await gateway.insert([rows[60 + index / 10]]);
      refreshes.push(gateway.refresh());
    }
    if (index % 10 === 5) await Promise.all(refreshes);
    if (index % 10 === 7) refreshes.push(gateway.refresh());
    const within = index % 4 === 0 ? args.where : { and: [{ column: 'int64', gte: 0 }, args.where ?? slice] };
    served[await expectAgreement(gateway, { ...args, where: within })]++;
  }
  await Promise.all(refreshes);
  expect(Math.min(served.true, served.false)).toBeGreaterThan(15);
}, 180_000);

test.each([false, true])(
  'readers that race a writer see each acknowledged write, whole (result cache: %s)',
  async (results) => {
    const { start } = await upstream({ orders: { fields: orderFields, rows: orders(10) } });
    const gateway = await start({ mirrorStore: { writeDelay: 1 }, cache: { results } });
    let [written, isDone, fromMirror] = [10, false, 0];
    async function reader() {
      while (!isDone) {
        const least = written;
        const answer = await gateway.ask({ orderBy: byId, first: 1000 });
        expect(answer.rows.length).toBeGreaterThanOrEqual(least);
        expect(answer.rows).toEqual(orders(Math.ceil(answer.rows.length / 5) * 5));
        fromMirror += answer.isMirrored;
      }
    }
    async function writer() {
      for (; written < 60; written += 5) {
        await gateway.refresh();
        await gateway.insert(orders(5, written + 1));
      }
    }
    await Promise.all([reader(), reader(), writer().finally(() => (isDone = true))]);
    expect(fromMirror).toBeGreaterThan(0);
  },
);

test('relations come from mirrors only where each of their tables has one', async () => {
  const tables = ['customers', 'orders', 'items'];
  const { configOf } = await upstream(
    Object.fromEntries(
      tables.map((table) => [table, { fields: shop[table].fields, rows: shop[table].rows, ...keyed }]),
    ),
  );
  const mirrors = tables.slice(0, 2).map((table) => ({ table: id(table) }));
  const services = await startServices(parseConfig(configOf({ mirrors })), pino({ level: 'silent' }));
  onTestFinished(services.close);
  await Promise.all(mirrors.map(({ table }) => services.mirrors.of(parseTableId(table)).refreshNow('all')));
  const scope = () => openScope(services, ADMIN, new AbortController().signal);
  const originOf = async (table) => ({
    source: { kind: 'table', table: await scope().catalog.requireTable(parseTableId(id(table))) },
  });
  const [customers, sales, items] = await Promise.all(tables.map(originOf));
  const on = bindLink(customers, sales, { id: 'customer_id' });
  const nested = [
    nest('some', on, select(sales, ['amount'], { on, orderBy: [{ column: 'status' }] }), { many: true, first: 2 }),
    nest('count', on, selectGroups(sales, { measures: COUNT }, on), { many: false }),
  ];
  const withItems = { bound: relatedTo(items, bindLink(sales, items, { id: 'order_id' }), 'some') };

  for (const [plan, isMirrored] of [
    [select(customers, ['name'], { orderBy: byId, nested, where: { bound: relatedTo(sales, on, 'some') } }), true],
    [select(sales, ['id'], { orderBy: byId, where: withItems }), false],
  ]) {
    const [mirrored, direct] = [{}, SOURCE].map((options) => new Read(scope(), () => plan, options));
    const rowsOf = async (read) => parsed((await read.page({}, { total: false, cursors: false })).rows);
    const expected = await rowsOf(direct);
    expect(expected.length).toBeGreaterThan(3);
    expect(await rowsOf(mirrored)).toEqual(expected);
    expect(mirrored.usage.servedBy.has('MIRROR')).toBe(isMirrored);
  }
  expect(services.mirrors.stats().mirrors.map(({ hits, misses }) => [hits, misses])).toEqual([
    [1, 1],
    [1, 1],
  ]);
});

import { expect, test } from 'vitest';
import { selectGroups } from '../../src/plan/aggregate.ts';
import { columnsRead, whyNotPortable } from '../../src/plan/coverage.ts';
import { scalar } from '../../src/plan/field.ts';
import { bindFilter } from '../../src/plan/filter.ts';
import { mapTableReads, plainTable } from '../../src/plan/inspect.ts';
import { computedStatement } from '../../src/sql/engines.ts';
import { allOf } from '../../src/plan/plan.ts';
import { bindLink, columnsOf, nest } from '../../src/plan/rows.ts';
import { column } from '../support/targets.ts';
import { describePlans, select } from './plan-target.ts';
import { customers, idsOf, orders, ordersOf, shop } from './shop.ts';

const events = {
  fields: [column('day', 'DATE'), column('code', 'STRING'), column('tags', 'STRING', { mode: 'REPEATED' })],
  rows: [
    { day: '2024-01-01', code: '1', tags: ['a'] },
    { day: '2024-01-02', code: 'secret', tags: ['a', 'b'] },
  ],
  timePartitioning: { type: 'DAY', field: 'day' },
  requirePartitionFilter: true,
};

describePlans("An operator's SQL", { ...shop, events }, (target, isBigQuery) => {
  async function computing(table, expressions) {
    const { source } = target.origins[table];
    const { fields } = await target
      .read(computedStatement(target.project, source.table, Object.values(expressions)))
      .explain();
    return {
      source,
      computed: Object.entries(expressions).map(([name, sql], index) => ({ sql, field: { ...fields[index], name } })),
    };
  }

  async function ordersWith(status, key) {
    const sql = `SELECT id, customer_id, '@status; $1' AS mark -- @none\nFROM data.orders WHERE status = ${target.parameter('status')};`;
    const parts = {
      project: target.project.id,
      sql,
      params: [{ name: 'status', type: scalar('STRING'), value: status }],
    };
    const { fields } = await target.read({ kind: 'statement', ...parts }).explain();
    return { source: { kind: 'sql', name: 'by_status', fields, key, ...parts } };
  }

  test.each(['customers', 'unkeyed'])(
    'a computed column of %s is selected, filtered, ordered and grouped',
    async (table) => {
      const origin = await computing(table, {
        odd: 'CASE WHEN id IN (1, 3, 5) THEN 1 ELSE 0 END -- an INTEGER in DuckDB',
        loud: 'UPPER(name)',
      });
      const plan = select(origin, ['odd'], {
        where: { column: 'loud', lt: 'C5' },
        orderBy: [{ column: 'loud', direction: 'DESC' }],
      });
      expect(await target.walk(plan, 3)).toEqual(['0', '1', '0', '1'].map((odd) => ({ odd })));
      expect(await target.read(plan).count()).toBe(4);
      expect(
        await target.rows(
          selectGroups(origin, {
            groupBy: [{ column: 'odd' }],
            measures: [{ as: 'last', function: 'MAX', column: 'loud' }],
          }),
        ),
      ).toEqual([
        { odd: '0', last: 'C9' },
        { odd: '1', last: 'C5' },
      ]);
      expect(columnsRead(plan)).toMatchObject([{ fieldPaths: [], computed: ['odd', 'loud'] }]);
      expect(whyNotPortable(plan)).toMatch("project's own SQL");
    },
  );

  test('a plan that uses no computed column is a plain scan', async () => {
    const plan = select(await computing('customers', { loud: 'UPPER(name)' }), ['id']);
    expect(plainTable(plan)).toBeDefined();
    expect(whyNotPortable(plan)).toBeUndefined();
  });

  test('a computed column can be a link', async () => {
    const [parent, child] = await Promise.all([
      computing('customers', { next: 'id + 1' }),
      computing('orders', { owner: 'customer_id + 1' }),
    ]);
    const on = bindLink(parent, child, { next: 'owner' });
    const plan = select(parent, [], {
      nested: [nest('own', on, select(child, ['id'], { on }), { many: true })],
      orderBy: [{ column: 'id' }],
    });
    expect(await target.rows(plan)).toEqual(customers.map((customer) => ({ own: idsOf(ordersOf(customer)) })));
  });

  test('nothing is computed for a row that a rule leaves out', async () => {
    const origin = await computing('events', { number: 'CAST(code AS INT64)' });
    const plan = select(origin, ['number'], { where: { column: 'number', gt: 0 } });
    const rule = bindFilter({ column: 'day', neq: '2024-01-02' }, columnsOf(origin));
    expect(await target.rows(mapTableReads(plan, (read) => ({ ...read, where: allOf(read.where, rule) })))).toEqual([
      { number: '1' },
    ]);
  });

  test('a partition filter reaches the table beneath computing and unnesting', async () => {
    const origin = await computing('events', { loud: 'UPPER(code)' });
    const request = { unnest: 'tags', groupBy: [{ column: 'loud' }], measures: [{ as: 'n', function: 'COUNT' }] };
    const where = {
      and: [
        { column: 'tags', eq: 'a' },
        { column: 'day', gte: '2024-01-02' },
        { column: 'loud', neq: '' },
      ],
    };
    expect(await target.rows(selectGroups(origin, { ...request, where }))).toEqual([{ loud: 'SECRET', n: '1' }]);
    if (isBigQuery) await expect(target.rows(selectGroups(origin, request))).rejects.toThrow('partition column, day');
  });

  test.each(['SUM(id)', 'SUM(id) OVER ()', 'missing'])('%s cannot be a computed column', async (sql) => {
    await expect(computing('customers', { bad: sql })).rejects.toMatchObject({ code: 'INVALID_QUERY' });
  });

  test.skipIf(isBigQuery)('what the guard refuses is refused inside a plan too', async () => {
    const computed = [{ field: column('bad', 'STRING'), sql: "current_setting('temp_directory')" }];
    await expect(target.rows(select({ ...target.origins.customers, computed }, ['bad']))).rejects.toThrow(
      'current_setting',
    );
    const { source } = await ordersWith('open');
    const writing = { source: { ...source, sql: 'DELETE FROM data.orders RETURNING *', params: [] } };
    await expect(target.rows(select(writing, ['id']))).rejects.toMatchObject({ name: 'GadwallError' });
    expect(await target.read(select(target.origins.orders, [])).count()).toBe(orders.length);
  });

  test.each([[['id']], [undefined]])(
    'a SELECT with the key %j is filtered, ordered, paged and counted',
    async (key) => {
      const plan = select(await ordersWith('open', key), ['id', 'mark'], {
        where: { column: 'id', gt: 12 },
        orderBy: [{ column: 'id' }],
      });
      expect(await target.walk(plan, 2)).toEqual(['16', '20', '24', '28'].map((id) => ({ id, mark: '@status; $1' })));
      expect(await target.read(plan).count()).toBe(4);
    },
  );

  test('one statement can hold a SELECT twice, with different arguments', async () => {
    const nested = [];
    for (const status of ['open', 'paid']) {
      const child = await ordersWith(status, ['id']);
      const on = bindLink(target.origins.customers, child, { id: 'customer_id' });
      nested.push(nest(status, on, select(child, ['id'], { on }), { many: true }));
    }
    const plan = select(target.origins.customers, [], { nested, where: { column: 'id', eq: 2 } });
    const having = (wanted) => idsOf(ordersOf({ id: '2' }).filter(({ status }) => status === wanted));
    expect(await target.rows(plan)).toEqual([{ open: having('open'), paid: having('paid') }]);
    expect(await target.read(plan).count()).toBe(1);
  });

  test('a configured key pages a view to its end', async () => {
    const plan = select({ source: { ...target.origins.viewed.source, key: ['id'] } }, ['id']);
    expect(await target.walk(plan, 2)).toEqual(idsOf(customers));
  });
});

import { expect, onTestFinished, test, vi } from 'vitest';
import { Session } from '../../src/duckdb/session.ts';
import { column, embeddedTarget, useTarget } from '../support/targets.ts';

const NUMBERS = Array.from({ length: 70 }, (_, index) => index);
const tableOf = (count) => ({
  fields: [column('n', 'INT64'), column('text', 'STRING')],
  rows: Array.from({ length: count % 5 }, (_, n) => ({ n: String(n), text: 'a' })),
});
const t = useTarget(() =>
  embeddedTarget(Object.fromEntries(NUMBERS.map((n) => [`t${n}`, tableOf(n)])), { expose: [{ project: 'local' }] }),
);
const execute = (sql) =>
  t.data('mutation($sql: String!) { execute(project: "local", sql: $sql) { __typename } }', { sql });

test('tables that are counted together each get their own exact count, also after a script', async () => {
  const counts = async () =>
    Object.values(await t.data(`{ ${NUMBERS.map((n) => `t${n}: table(id: "${t.id(`t${n}`)}") { rowCount }`)} }`)).map(
      ({ rowCount }) => rowCount,
    );
  expect(await counts()).toEqual(NUMBERS.map((n) => n % 5));
  await execute('DELETE FROM data.t4 WHERE n > 0; CREATE TABLE data.other (n BIGINT)');
  expect(await counts()).toEqual(NUMBERS.map((n) => (n === 4 ? 1 : n % 5)));
});

test('DDL has only what it changed described again, and a view over it', async () => {
  await execute('CREATE VIEW data.over AS SELECT n FROM data.t1');
  expect(await t.data('{ data_over { nodes { n } } }')).toEqual({ data_over: { nodes: [{ n: '0' }] } });
  const describe = vi.spyOn(Session.prototype, 'describe');
  onTestFinished(() => describe.mockRestore());
  await execute('ALTER TABLE data.t1 ALTER n TYPE DOUBLE');
  expect(await t.data('{ data_t1 { nodes { n } } data_over { nodes { n } } }')).toEqual({
    data_t1: { nodes: [{ n: 0 }] },
    data_over: { nodes: [{ n: 0 }] },
  });
  expect(describe.mock.calls.length).toBeLessThan(8);
});

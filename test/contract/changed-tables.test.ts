import { expect, test } from 'vitest';
import { column, describeEachConnector } from '../support/targets.ts';

const fields = [column('id', 'INT64'), column('n', 'INT64')];
const rows = ['1', '2', '3'].map((id) => ({ id, n: id }));
const CHANGES = {
  added: 'alterTable(id: $id, change: { addColumn: { name: "m", type: STRING } })',
  dropped: 'alterTable(id: $id, change: { dropColumn: "n" })',
  rekeyed: 'alterTable(id: $id, change: { setOptions: { primaryKey: ["n"] } })',
};
const tables = Object.fromEntries(
  [...Object.keys(CHANGES), 'still'].map((name) => [name, { fields, rows, primaryKey: ['id'] }]),
);

describeEachConnector('a cursor', tables, (t) => {
  const cursorOf = async (name) =>
    (await t.read({ table: t.id(name), first: 1 }, 'rows pageInfo { endCursor }')).pageInfo.endCursor;

  test.each(Object.keys(CHANGES))('expires when its table has a column %s', async (name) => {
    const after = await cursorOf(name);
    await t.data(`mutation($id: ID!) { ${CHANGES[name]} { id } }`, { id: t.id(name) });
    await expect(t.rows({ table: t.id(name), after })).rejects.toMatchObject({ code: 'CURSOR_EXPIRED' });
    await expect(t.rows({ table: t.id('still'), after })).rejects.toMatchObject({ code: 'BAD_INPUT' });
  });

  test('is bad input for another read of a table that has not changed, and wherever it is altered', async () => {
    const table = t.id('still');
    const cursor = await cursorOf('still');
    const altered = (at) => cursor.slice(0, at) + (cursor[at] === 'A' ? 'B' : 'A') + cursor.slice(at + 1);
    const misuses = [0, 20, cursor.length - 14, cursor.length - 2].map((at) => ({ after: altered(at) }));
    for (const misuse of [...misuses, { after: cursor, where: { column: 'n', gt: 0 } }])
      await expect(t.rows({ table, ...misuse })).rejects.toMatchObject({ code: 'BAD_INPUT' });
  });
});

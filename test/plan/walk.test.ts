import { expect, test } from 'vitest';
import { columnsRead } from '../../src/plan/coverage.ts';
import { mapTableReads, selectsOf, sourceName } from '../../src/plan/inspect.ts';

const field = (name) => ({ name, type: 'INT64', mode: 'NULLABLE' });
const column = (name) => ({ fieldPath: [field(name)], type: field(name) });
const isNull = (name) => ({ kind: 'isNull', column: column(name) });
const on = (parent) => [{ parent: column(parent), child: column('parent_id') }];
const select = (from, clauses = {}) => ({ kind: 'select', from, fields: [], orderBy: [], ...clauses });
const rowsOf = (table, clauses) =>
  select({ kind: 'table', table: { ref: { project: 'p', dataset: 'd', table }, kind: 'TABLE', fields: [] } }, clauses);
const related = (table) => ({ kind: 'related', on: on(`${table}_id`), rows: rowsOf(table) });

const groups = select({
  kind: 'aggregate',
  input: select({
    kind: 'computed',
    input: rowsOf('grouped', { where: related('before') }),
    columns: [{ field: field('worked_out'), sql: '1' }],
  }),
  where: { kind: 'fails', part: related('elements') },
  keys: [{ output: field('k'), column: column('key') }],
  measures: [{ output: field('m'), function: 'SUM', column: column('worked_out'), where: related('measured') }],
});
const plan = rowsOf('root', {
  fields: [field('selected'), field('groups')],
  nested: [{ name: 'groups', on: on('id'), rows: groups, many: true }],
  where: {
    kind: 'or',
    parts: [
      { kind: 'not', part: related('filter') },
      { kind: 'any', column: column('list'), test: isNull('member') },
      { kind: 'all', column: column('bare'), test: { kind: 'and', parts: [] } },
    ],
  },
  orderBy: [{ column: column('sorted') }],
});

test('a rewrite reaches a table wherever it stands in a plan', () => {
  const rule = isNull('tenant');
  const ruled = mapTableReads(plan, (read) => ({ ...read, where: { kind: 'and', parts: [read.where ?? rule, rule] } }));
  const names = selectsOf(ruled).flatMap(({ from, where }) => (where?.parts?.[1] === rule ? sourceName(from) : []));
  expect(names.toSorted()).toEqual(
    ['before', 'elements', 'filter', 'grouped', 'measured', 'root'].map((table) => `p.d.${table}`),
  );
});

test('each column that a plan names is counted against its own table', () => {
  const read = columnsRead(plan).map(({ source, fieldPaths, computed }) => [
    source.table.ref.table,
    [...fieldPaths.map((path) => path.map(({ name }) => name).join('.')).toSorted(), ...computed],
  ]);
  expect(Object.fromEntries(read)).toEqual({
    root: ['bare', 'filter_id', 'id', 'list.member', 'selected', 'sorted'],
    grouped: ['before_id', 'elements_id', 'key', 'measured_id', 'parent_id', 'worked_out'],
    before: ['parent_id'],
    elements: ['parent_id'],
    filter: ['parent_id'],
    measured: ['parent_id'],
  });
});

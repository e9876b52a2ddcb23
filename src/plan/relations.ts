import { badInput } from '../errors.ts';
import { childPaths } from './coverage.ts';
import { isOrdered, typeName } from './field.ts';
import { bindColumn } from './filter.ts';
import { columnPath, projectOf } from './inspect.ts';
import type { JoinColumns, Nested, Predicate, Select } from './plan.ts';
import { columnsOf, filteredRows, type RowSource } from './rows.ts';

/** Checks a relation. `on` maps each of the parent's columns, or dotted paths, to the child's. */
export function bindLink(parent: RowSource, child: RowSource, on: Readonly<Record<string, string>>): JoinColumns {
  const [parents, children] = [columnsOf(parent), columnsOf(child)];
  const relation = `The relation from ${parents.owner} to ${children.owner}`;
  const [home, away] = [parent, child].map((origin) => projectOf(filteredRows(origin, undefined, [])));
  if (home !== away) throw badInput(`${relation} leaves its project.`, 'Join projects with federatedQuery.');
  if (Object.keys(on).length === 0) throw badInput(`${relation} names no columns.`);
  return Object.entries(on).map(([from, to]) => {
    const pair = { parent: bindColumn(from, parents), child: bindColumn(to, children) };
    const { type } = pair.parent;
    if (isOrdered(type) && type.type !== 'FLOAT64' && typeName(type) === typeName(pair.child.type)) return pair;
    const [left, right] = [pair.parent, pair.child].map((column) => `${columnPath(column)} (${typeName(column.type)})`);
    throw badInput(`${relation} cannot match ${left} with ${right}.`, 'Match columns of one type, other than FLOAT64.');
  });
}

/**
 * Rows to nest in each parent, for `selectRows`. `rows` comes from `selectRows` or `selectGroups`, given the same link.
 * `name` must be a plain identifier that no column of the parent has; give each alias of a relation its own.
 * An aggregate with no keys has one row for every parent, also one with no children, so `many: false` suits it.
 */
export function nest(name: string, on: JoinColumns, rows: Select, options: Pick<Nested, 'many' | 'first'>): Nested {
  if ((options.first ?? 0) < 0) throw badInput('first cannot be negative.');
  return { name, on, rows, ...options };
}

/**
 * A condition on the parent: some, every or none of its linked rows pass `where`. For a to-one, use `some`.
 * With no linked rows, `every` and `none` hold. To put it inside a Filter, write `{ bound: relatedTo(...) }`.
 */
export function relatedTo(
  child: RowSource,
  on: JoinColumns,
  how: 'some' | 'every' | 'none',
  where: Predicate | undefined,
): Predicate {
  const test: Predicate | undefined =
    how === 'every' ? { kind: 'fails', part: where ?? { kind: 'and', parts: [] } } : where;
  const found: Predicate = { kind: 'related', on, rows: filteredRows(child, test, childPaths(on)) };
  return how === 'some' ? found : { kind: 'not', part: found };
}

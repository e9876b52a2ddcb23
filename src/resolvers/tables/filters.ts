import { badInput, GadwallError } from '../../errors.ts';
import { bindFilter, MAX_FILTER_DEPTH, type Filter, type Maybe, type Order } from '../../plan/filter.ts';
import { MAX_HOPS } from '../../plan/joins.ts';
import type { JsonType } from '../../plan/json-path.ts';
import { allOf, columnOf, type Predicate } from '../../plan/plan.ts';
import { relatedTo } from '../../plan/rows.ts';
import { parseValue } from '../../plan/values/parse.ts';
import type { InputValue, TypedColumn, TypedColumns, TypedRelation, TypedTable } from './model.ts';

// Typed filters and orders become the catalog API's, which the plan then checks and binds.
// GraphQL leaves out a member whose variable is not supplied. A test that is left with no operator lowers to
// undefined, and so does whatever holds nothing but such tests.

const NULL_HINT = 'Leave it out, or in a read leave its variable undefined. To find NULLs, use isNull.';

/** The entries of an input object. A null could mean a test for NULL or no test, so it is refused. */
export function entriesOf(input: InputValue, subject: string): [string, unknown][] {
  const entries = Object.entries(input).filter(([, value]) => value !== undefined);
  const name = entries.find(([, value]) => value === null)?.[0];
  if (name) throw badInput(`The ${subject}'s ${name} is null.`, NULL_HINT);
  return entries;
}

/** Lowers `and`, `or` and `not`, and hands each other member to `test`. */
export function logicOf(
  input: InputValue,
  depth: number,
  test: (name: string, operand: InputValue, depth: number) => Filter | undefined,
): Filter | undefined {
  if (depth > MAX_FILTER_DEPTH)
    throw new GadwallError('LIMIT_EXCEEDED', `The filter nests more than ${MAX_FILTER_DEPTH} deep.`);
  const inner = (part: unknown): Filter | undefined => logicOf(part as InputValue, depth + 1, test);
  const parts = entriesOf(input, 'filter').map(([name, operand]) => {
    if (name === 'and' || name === 'or') return joined(name, (operand as InputValue[]).map(inner));
    return name === 'not' ? holding('not', inner(operand)) : test(name, operand as InputValue, depth + 1);
  });
  return joined('and', parts);
}

function joined(how: 'and' | 'or', parts: (Filter | undefined)[]): Filter | undefined {
  return parts.length === 0 ? { [how]: [] } : someOf(parts, how);
}

/** The parts that are left, if any is. */
export function someOf(parts: (Filter | undefined)[], how: 'and' | 'or' = 'and'): Filter | undefined {
  const left = parts.filter((part) => part !== undefined);
  return left.length > 1 ? { [how]: left } : left[0];
}

function holding(name: string, inner: Filter | undefined, column?: string): Filter | undefined {
  return inner && { column, [name]: inner };
}

/** The operators on one value. */
export function testOf(operators: InputValue, column: string | undefined): Filter | undefined {
  return hasOperator(operators) ? { ...operators, column } : undefined;
}

/** The fields under which a value is read or tested, where its type depends on the request. */
export const TYPED_VALUES = {
  string: 'STRING',
  bool: 'BOOL',
  int64: 'INT64',
  float64: 'FLOAT64',
  numeric: 'NUMERIC',
  bigNumeric: 'BIGNUMERIC',
  bytes: 'BYTES',
  date: 'DATE',
  time: 'TIME',
  dateTime: 'DATETIME',
  timestamp: 'TIMESTAMP',
  interval: 'INTERVAL',
} as const;

/** Tests such as `{ int64: { gt: 5 } }`. In JSON, the field also says which type to read. */
export function typedTest(tests: InputValue, column: string, isJson: boolean): Filter | undefined {
  return someOf(
    entriesOf(tests, 'filter').map(([name, operators]) => {
      const test = testOf(operators as InputValue, column);
      return test && isJson ? { ...test, type: TYPED_VALUES[name as keyof typeof TYPED_VALUES] as JsonType } : test;
    }),
  );
}

function hasOperator(operators: InputValue): boolean {
  // A column can be called ignoreCase too, and then holds an object.
  const { ignoreCase, ...tests } = operators;
  return entriesOf(tests, 'filter').length > 0 || (typeof ignoreCase === 'object' && ignoreCase !== null);
}

/** `unnest` is the path of a list whose elements are the rows. A test of such a list looks at the one element. */
export function filterOf(table: TypedTable, where: InputValue, unnest?: string, depth: number = 1): Filter | undefined {
  return logicOf(where, depth, (name, operand, below) => {
    const column = table.columns.get(name);
    if (column) return columnFilter(column, column.field.name, operand, unnest, below);
    return relationFilter(table.relations.get(name) as TypedRelation, operand, below);
  });
}

/** The row whose key is in `args`. Look-ups are the most frequent read, so this goes straight to the predicate. */
export function keyPredicate({ key = [] }: TypedTable, args: InputValue): Predicate | undefined {
  return allOf(
    ...key.map(({ name, field }): Predicate => {
      const value = parseValue(args[name], { type: field.type, mode: 'REQUIRED' }, `The argument ${name}`);
      return { kind: 'compare', column: columnOf(field), operator: '=', value };
    }),
  );
}

export function predicateOf(table: TypedTable, where: Maybe<InputValue>, depth?: number): Predicate | undefined {
  const filter = where && filterOf(table, where, undefined, depth);
  return filter ? bindFilter(filter, table.nameable) : undefined;
}

/** Dropping a test would widen a write, so here each part must hold one. */
export function writeFilterOf(table: TypedTable, where: InputValue): Filter {
  const filter = filterOf(table, where);
  const check = (name: string, part: unknown): void => {
    if (typeof part !== 'object' || part === null) return;
    if (name === 'at' && Object.keys(part).join() === 'path')
      throw badInput('The filter on a JSON path has no operator.');
    if (Array.isArray(part)) return part.forEach((item) => check(name, item));
    if (!hasOperator(part as InputValue))
      throw badInput(`The filter on ${name} has no operator.`, 'Add one, or leave it out. A write drops no condition.');
    checkMembers(part);
  };
  const checkMembers = (input: object): void => Object.entries(input).forEach(([name, part]) => check(name, part));
  checkMembers(where);
  return filter ?? {};
}

function columnFilter(
  column: TypedColumn,
  path: string,
  operand: InputValue,
  unnest: string | undefined,
  depth: number,
): Filter | undefined {
  if (column.field.mode !== 'REPEATED') return valueFilter(column, path, operand, unnest, depth);
  const isOpened = unnest !== undefined && `${unnest}.`.startsWith(`${path}.`);
  return someOf(
    entriesOf(operand, 'filter').map(([how, test]) =>
      isOpened
        ? valueFilter(column, path, test as InputValue, unnest, depth)
        : holding(how, valueFilter(column, undefined, test as InputValue, undefined, depth), path),
    ),
  );
}

/** Without a path, the value is the element of a list. */
function valueFilter(
  { field, struct }: TypedColumn,
  path: string | undefined,
  operand: InputValue,
  unnest: string | undefined,
  depth: number,
): Filter | undefined {
  const within = (name: string): string => (path === undefined ? name : `${path}.${name}`);
  if (field.type === 'JSON') {
    const { at, ...own } = operand;
    if (at === null) entriesOf(operand, 'filter');
    const inside = ((at ?? []) as InputValue[]).map(({ path: rest, ...tests }) =>
      typedTest(tests, within(rest as string), true),
    );
    return someOf([testOf(own, path), ...inside]);
  }
  if (!struct && field.type !== 'RANGE') return testOf(operand, path);
  return logicOf(operand, depth, (name, test, below) => {
    if (name === 'isNull') return { column: path, isNull: test as unknown as boolean };
    const member = struct?.members.get(name);
    return member ? columnFilter(member, within(member.field.name), test, unnest, below) : testOf(test, within(name));
  });
}

function relationFilter({ target, on, gives }: TypedRelation, operand: InputValue, depth: number): Filter | undefined {
  const tests = gives === 'row' ? [['some', operand]] : entriesOf(operand, 'filter');
  return someOf(
    tests.map(([how, test]) => {
      const where = predicateOf(target, test as InputValue, depth);
      return where && { bound: relatedTo(target.origin, on, how as 'some' | 'every' | 'none', where) };
    }),
  );
}

/** The members of an input object have no order, so an item of `orderBy` holds one, or none if its variable is unset. */
export function onlyEntry(input: InputValue): [string, unknown] | undefined {
  const [entry, ...more] = entriesOf(input, 'order');
  if (more.length === 0) return entry;
  throw badInput('Each item of orderBy names exactly one column.', 'Give a list: [{ a: ASC }, { b: DESC }].');
}

export type Sort = Omit<Order, 'column'>;

/** An order by one of a row's own columns, or by one that its to-one relations lead to. */
export function rowOrderOf(table: TypedTable, item: InputValue, relations: readonly string[] = []): Order | undefined {
  const [name = '', value] = onlyEntry(item) ?? [];
  const relation = table.relations.get(name);
  if (!relation) return orderOf(table.columns, item, relations.map((each) => `${each}.`).join(''));
  if (relations.length < MAX_HOPS) return rowOrderOf(relation.target, value as InputValue, [...relations, name]);
  throw new GadwallError('LIMIT_EXCEEDED', `An order can follow at most ${MAX_HOPS} relations.`);
}

function orderOf(columns: TypedColumns, item: InputValue, prefix: string = ''): Order | undefined {
  const [name, value] = onlyEntry(item) ?? [];
  if (!name) return undefined;
  const { field, struct } = columns.get(name) as TypedColumn;
  const path = prefix + field.name;
  return struct ? orderOf(struct.members, value as InputValue, `${path}.`) : { ...(value as Sort), column: path };
}

import { badInput, GadwallError, quoted } from '../errors.ts';
import { elementOf, findField, isOrdered, resolvePath, scalar, typeName, type Field, type ValueType } from './field.ts';
import { columnPath } from './inspect.ts';
import { allOf, type Column, type Comparison, type Predicate, type SortKey, type TextMatch } from './plan.ts';
import type { Cell } from './values/cell.ts';
import { parseValue } from './values/parse.ts';

export type Maybe<T> = T | null | undefined;

/** The API's `Filter`, as a client wrote it. */
export type Filter = { readonly [operator in keyof typeof COMPARISONS]?: unknown } & {
  readonly [how in TextMatch]?: Maybe<string>;
} & {
  readonly column?: Maybe<string>;
  readonly in?: Maybe<readonly unknown[]>;
  readonly notIn?: Maybe<readonly unknown[]>;
  readonly isNull?: Maybe<boolean>;
  readonly ignoreCase?: Maybe<boolean>;
  readonly any?: Maybe<Filter>;
  readonly all?: Maybe<Filter>;
  readonly and?: Maybe<readonly Filter[]>;
  readonly or?: Maybe<readonly Filter[]>;
  readonly not?: Maybe<Filter>;
  /** For the gateway's own use: a condition that is bound already, such as one from `relatedTo`. */
  readonly bound?: Predicate;
};

/** The API's `Order`. */
export interface Order {
  readonly column: string;
  readonly direction?: Maybe<'ASC' | 'DESC'>;
  readonly nulls?: Maybe<'FIRST' | 'LAST'>;
}

/** The columns that a filter or an order can name. */
export interface Columns {
  /** Names their holder in messages. */
  readonly owner: string;
  readonly fields: readonly Field[];
  /** Inside `any` or `all`: what a test with no `column` looks at. */
  readonly element?: ValueType;
  /** The path to a struct whose members may also be named bare, where no column has the name. */
  readonly opened?: readonly Field[];
}

const COMPARISONS = { eq: '=', neq: '<>', lt: '<', lte: '<=', gt: '>', gte: '>=' } satisfies Record<string, Comparison>;
const TEXT_MATCHES: readonly TextMatch[] = ['contains', 'startsWith', 'endsWith', 'like'];
const NOT_TESTS = new Set(['column', 'ignoreCase', 'and', 'or', 'not', 'bound']);
export const MAX_FILTER_DEPTH = 32;
const ALWAYS: Predicate = { kind: 'and', parts: [] };

/** Checks a filter's names and values against the columns. */
export function bindFilter(filter: Filter, columns: Columns, depth: number = 1): Predicate {
  if (depth > MAX_FILTER_DEPTH) {
    throw new GadwallError('LIMIT_EXCEEDED', `The filter nests more than ${MAX_FILTER_DEPTH} deep.`, {
      hint: 'Put sibling conditions in one `and` or `or` list.',
    });
  }
  const given = Object.entries(filter).filter(([, operand]) => operand !== undefined);
  const nullOperator = given.find(([name, operand]) => operand === null && name !== 'ignoreCase')?.[0];
  if (nullOperator)
    throw badInput(`The filter's ${nullOperator} is null.`, 'Leave it out, or use isNull to find NULLs.');

  const inner = (part: Filter): Predicate => bindFilter(part, columns, depth + 1);
  const hasTests = given.some(([name]) => !NOT_TESTS.has(name));
  if (!hasTests && filter.column) {
    throw badInput(`The filter on ${quoted(filter.column)} has no operator.`, 'Add one, such as eq or isNull.');
  }
  const predicate = allOf(
    ...(hasTests ? bindTests(filter, columns, depth) : []),
    ...(filter.and ?? []).map(inner),
    filter.or ? { kind: 'or', parts: filter.or.map(inner) } : undefined,
    filter.not ? { kind: 'not', part: inner(filter.not) } : undefined,
    filter.bound,
  );
  return predicate ?? ALWAYS;
}

function bindTests(filter: Filter, columns: Columns, depth: number): Predicate[] {
  const column = subjectOf(filter, columns);
  const name = columnPath(column) || `each element of ${columns.owner}`;
  const ignoreCase = filter.ignoreCase ?? undefined;
  const need = (holds: boolean, operator: string): void => {
    if (holds) return;
    throw badInput(`${operator} does not apply to ${name}, which is ${typeName(column.type)}.`, hintFor(column.type));
  };
  const isText = column.type.type === 'STRING' && column.type.mode !== 'REPEATED';
  const operand = (input: unknown, operator: string): Cell => {
    need(isOrdered(column.type), operator);
    return parseValue(input, { ...scalar(column.type.type), mode: 'REQUIRED' }, `${operator} on ${name}`);
  };
  if (ignoreCase) need(isText, 'ignoreCase');

  const tests: Predicate[] = [];
  for (const [key, operator] of Object.entries(COMPARISONS) as [keyof typeof COMPARISONS, Comparison][]) {
    if (filter[key] === undefined) continue;
    tests.push({ kind: 'compare', column, operator, value: operand(filter[key], key), ignoreCase });
  }
  for (const key of ['in', 'notIn'] as const) {
    const values = filter[key]?.map((value) => operand(value, key));
    if (values) tests.push(negatedIf(key === 'notIn', { kind: 'in', column, values, ignoreCase }));
  }
  if (typeof filter.isNull === 'boolean') {
    need(column.type.mode !== 'REPEATED', 'isNull');
    tests.push(negatedIf(!filter.isNull, { kind: 'isNull', column }));
  }
  for (const how of TEXT_MATCHES) {
    if (filter[how] === undefined) continue;
    need(isText, how);
    const text = operand(filter[how], how) as string;
    if (how === 'like' && text.replaceAll(/\\./gs, '').endsWith('\\')) {
      throw badInput(`The like pattern on ${name} ends in a lone backslash.`, 'Double it to match a backslash.');
    }
    tests.push({ kind: 'match', column, how, text, ignoreCase });
  }
  for (const kind of ['any', 'all'] as const) {
    const test = filter[kind];
    if (!test) continue;
    need(column.type.mode === 'REPEATED', kind);
    const elements = { owner: name, fields: column.type.fields ?? [], element: elementOf(column.type) };
    tests.push({ kind, column, test: bindFilter(test, elements, depth + 1) });
  }
  return tests;
}

function subjectOf(filter: Filter, columns: Columns): Column {
  if (typeof filter.column === 'string') return bindColumn(filter.column, columns);
  if (columns.element) return { fieldPath: [], type: columns.element };
  throw badInput('The filter has an operator but no column.', 'Name the column beside its operator.');
}

function negatedIf(negate: boolean, part: Predicate): Predicate {
  return negate ? { kind: 'not', part } : part;
}

export function hintFor(type: ValueType): string | undefined {
  if (type.mode === 'REPEATED') return 'Test its elements with any or all.';
  if (type.type === 'RANGE') return 'Name one of its bounds, by adding .start or .end.';
  return type.type === 'STRUCT' ? 'Name one of its fields, with a dotted path.' : undefined;
}

/** A path to one value of each row, which therefore cannot pass through a list. */
export function bindColumn(path: string, { fields, owner, opened = [] }: Columns): Column {
  const members = opened.at(-1)?.fields ?? [];
  const isIn = (list: readonly Field[]): boolean =>
    [path, path.split('.', 1)[0] as string].some((name) => findField(list, name));
  const fieldPath =
    isIn(members) && !isIn(fields)
      ? [...opened, ...resolvePath(members, path, owner)]
      : resolvePath(fields, path, owner);
  const list = fieldPath.slice(0, -1).find((field) => field.mode === 'REPEATED');
  if (list) throw badInput(`${quoted(path)} lies inside the repeated column ${list.name}.`, hintFor(list));
  return { fieldPath, type: fieldPath[fieldPath.length - 1] as Field };
}

export function bindOrder(orders: readonly Order[], columns: Columns): SortKey[] {
  return orders.map((order) => {
    const column = bindColumn(order.column, columns);
    if (!isOrdered(column.type)) {
      const hint = column.type.mode === 'REPEATED' ? undefined : hintFor(column.type);
      throw badInput(`Rows cannot be ordered by ${columnPath(column)}, which is ${typeName(column.type)}.`, hint);
    }
    const descending = order.direction === 'DESC';
    return { column, descending, nullsFirst: order.nulls ? order.nulls === 'FIRST' : !descending };
  });
}

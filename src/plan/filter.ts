import { badInput, GadwallError, quoted } from '../errors.ts';
import { elementOf, findField, isOrdered, resolvePath, scalar, typeName, type Field, type ValueType } from './field.ts';
import { bucketNumber, bucketStart, checkSpan, clockAt, inRange, isSubDaily, isTime, zoneOf } from './calendar.ts';
import { isColumn } from './expression.ts';
import { jsonValue, type JsonType } from './json-path.ts';
import { columnPath } from './inspect.ts';
import {
  allOf,
  conditionsOf,
  type Column,
  type Comparison,
  type Expression,
  type TimeBucket,
  type Predicate,
  type SortKey,
  type TextMatch,
} from './plan.ts';
import type { Cell } from './values/cell.ts';
import { parseValue } from './values/parse.ts';

export type Maybe<T> = T | null | undefined;

/** The API's `Filter`, as a client wrote it. */
export type Filter = { readonly [operator in keyof typeof COMPARISONS]?: unknown } & {
  readonly [how in TextMatch]?: Maybe<string>;
} & {
  readonly column?: Maybe<string>;
  readonly type?: Maybe<JsonType>;
  readonly within?: Maybe<Within>;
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

/** The current bucket and those before it. */
export interface Within {
  readonly last: number;
  readonly unit: TimeBucket;
  readonly timeZone?: Maybe<string>;
}

/** How the API's keys and measures name a value. */
export interface ValueInput {
  /** A path, which may go on into a JSON column. */
  readonly column?: Maybe<string>;
  /** What such a path leads to. STRING unless given. */
  readonly type?: Maybe<JsonType>;
  /** Picks the element of the list that `column` goes through. */
  readonly element?: Maybe<Filter>;
}

/** The API's `Order`. */
export interface Order {
  readonly column: string;
  readonly type?: Maybe<JsonType>;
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
const NOT_TESTS = new Set(['column', 'type', 'ignoreCase', 'and', 'or', 'not', 'bound']);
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
  const nullOperator = given.find(
    ([name, operand]) => operand === null && name !== 'ignoreCase' && name !== 'type',
  )?.[0];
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
  const value = subjectOf(filter, columns);
  const column: Column = isColumn(value) ? value : { fieldPath: [], type: value.type };
  const name = columnPath(column) || filter.column || `each element of ${columns.owner}`;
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
  if (filter.within) {
    const { type } = column.type;
    need(isTime(type) && isOrdered(column.type), 'within');
    need(type !== 'DATE' || !isSubDaily(filter.within.unit), `within, in ${filter.within.unit}s,`);
    tests.push(...conditionsOf(withinBounds(filter.within, column)));
  }
  return isColumn(value) ? tests : tests.map((test) => ({ kind: 'computed', value, test }));
}

/** Whole buckets, so that the bounds, and with them the cache's key, stay the same until the next one begins. */
function withinBounds({ last, unit, timeZone }: Within, column: Column): Predicate {
  checkSpan(last, unit, 'The last of within');
  const zone = timeZone == null ? undefined : zoneOf(timeZone);
  const instant = BigInt(Date.now()) * 1000n;
  // A DATE or a DATETIME is local time already, so the zone only says what time it is now.
  const [now, on] = column.type.type === 'TIMESTAMP' ? [instant, zone] : [clockAt(instant, zone), undefined];
  const next = bucketNumber(now, unit, on) + 1;
  return inRange(column, { start: bucketStart(next - last, unit, on), end: bucketStart(next, unit, on) });
}

function subjectOf(filter: Filter, columns: Columns): Expression {
  if (typeof filter.column === 'string') return bindValue({ column: filter.column, type: filter.type }, columns);
  if (columns.element) return { fieldPath: [], type: columns.element };
  throw badInput('The filter has an operator but no column.', 'Name the column beside its operator.');
}

function negatedIf(negate: boolean, part: Predicate): Predicate {
  return negate ? { kind: 'not', part } : part;
}

export function hintFor(type: ValueType): string | undefined {
  if (type.mode === 'REPEATED') return 'Test its elements with any or all.';
  if (type.type === 'RANGE') return 'Name one of its bounds, by adding .start or .end.';
  if (type.type === 'JSON') return 'Name a value inside it, with a dotted path.';
  return type.type === 'STRUCT' ? 'Name one of its fields, with a dotted path.' : undefined;
}

/** A path to one value of each row, which therefore cannot pass through a list. */
export function bindColumn(path: string, columns: Columns): Column {
  return columnAt(fieldsOn(path, columns), path);
}

/** `bindColumn`, for a path that may also go on into JSON, or through a list whose element is picked. */
export function bindValue(
  { column: path, type, element }: ValueInput & { readonly column: string },
  columns: Columns,
): Expression {
  if (columns.element?.type === 'JSON')
    return jsonValue({ fieldPath: [], type: columns.element }, path, type ?? 'STRING');
  const [stored, inJson] = splitAtJson(path, columns);
  if (type && inJson === undefined)
    throw badInput(`${quoted(path)} is no path into a JSON column, so it takes no type.`);
  const fieldPath = fieldsOn(stored, columns);
  const value = element ? elementAt(fieldPath, element, path) : columnAt(fieldPath, path);
  if (inJson === undefined) return value;
  if (value.type.mode === 'REPEATED')
    throw badInput(`${quoted(path)} lies inside a repeated column.`, hintFor(value.type));
  return jsonValue(value, inJson, type ?? 'STRING');
}

/** The path to a JSON column and the rest of the way inside it, or else the whole path. */
export function splitAtJson(path: string, columns: Columns): [stored: string, inJson?: string] {
  for (
    let dot = path.indexOf('.');
    dot > 0 && dot < 1024 && !findField(columns.fields, path);
    dot = path.indexOf('.', dot + 1)
  ) {
    try {
      if (fieldsOn(path.slice(0, dot), columns).at(-1)?.type === 'JSON')
        return [path.slice(0, dot), path.slice(dot + 1)];
    } catch {
      // The dot may be part of a name.
    }
  }
  return [path];
}

function elementAt(fieldPath: readonly Field[], filter: Filter, path: string): Expression {
  const at = fieldPath.findIndex(({ mode }) => mode === 'REPEATED');
  if (at < 0) throw badInput(`element needs a path through a repeated column, and ${quoted(path)} is none.`);
  const list = columnAt(fieldPath.slice(0, at + 1), path);
  const element = elementOf(list.type);
  const member = at + 1 < fieldPath.length ? columnAt(fieldPath.slice(at + 1), path) : { fieldPath: [], type: element };
  const where = bindFilter(filter, { owner: columnPath(list), fields: element.fields ?? [], element });
  return { kind: 'element', type: member.type, list, where, member };
}

function fieldsOn(path: string, { fields, owner, opened = [] }: Columns): Field[] {
  const members = opened.at(-1)?.fields ?? [];
  const isIn = (list: readonly Field[]): boolean =>
    [path, path.split('.', 1)[0] as string].some((name) => findField(list, name));
  return isIn(members) && !isIn(fields)
    ? [...opened, ...resolvePath(members, path, owner)]
    : resolvePath(fields, path, owner);
}

function columnAt(fieldPath: readonly Field[], path: string): Column {
  const list = fieldPath.slice(0, -1).find((field) => field.mode === 'REPEATED');
  if (list) throw badInput(`${quoted(path)} lies inside the repeated column ${list.name}.`, hintFor(list));
  return { fieldPath, type: fieldPath[fieldPath.length - 1] as Field };
}

/** Paths can go on into JSON only with `derive`, which makes a column of such a value. */
export function bindOrder(
  orders: readonly Order[],
  columns: Columns,
  derive?: (value: Expression) => Column,
): SortKey[] {
  return orders.map((order) => {
    if (order.type && !derive)
      throw badInput(
        `The order by ${quoted(order.column)} takes no type here.`,
        'Only a path into JSON in a scan does.',
      );
    const value = derive ? bindValue(order, columns) : bindColumn(order.column, columns);
    const column = (isColumn(value) ? value : derive?.(value)) as Column;
    if (!isOrdered(column.type)) {
      const hint = column.type.mode === 'REPEATED' ? undefined : hintFor(column.type);
      throw badInput(`Rows cannot be ordered by ${columnPath(column)}, which is ${typeName(column.type)}.`, hint);
    }
    const descending = order.direction === 'DESC';
    return { column, descending, nullsFirst: order.nulls ? order.nulls === 'FIRST' : !descending };
  });
}

import type { FieldType } from '../plan/field.ts';
import { PASSING_ORDERS, type Column, type Comparison, type Predicate } from '../plan/plan.ts';
import type { Cell } from '../plan/values/cell.ts';

type ColumnBound = { readonly operator: Comparison; readonly value: Cell };

/** Types whose one spelling sorts as their values do. */
const SORTED_AS_TEXT: ReadonlySet<FieldType> = new Set(['DATE', 'TIME', 'DATETIME', 'TIMESTAMP']);
const DECIMALS: ReadonlySet<FieldType> = new Set(['INT64', 'NUMERIC', 'BIGNUMERIC']);
const MAX_SCALE = 38;

/** Whether every row that passes `given` is sure to pass `wanted`. False where that cannot be shown. */
export function implies(given: Predicate, wanted: Predicate): boolean {
  if (wanted.kind === 'and') return wanted.parts.every((part) => implies(given, part));
  if (given.kind === 'or') return given.parts.every((part) => implies(part, wanted));
  if (given.kind === 'in' && given.values.length !== 1) {
    return given.values.every((value) => implies({ ...given, values: [value] }, wanted));
  }
  if (wanted.kind === 'or' && wanted.parts.some((part) => implies(given, part))) return true;
  if (given.kind === 'and') return given.parts.some((part) => implies(part, wanted));
  return given.kind !== 'related' && (testImplies(given, wanted) || isSame(given, wanted));
}

const OPPOSITES: Record<Comparison, Comparison> = { '=': '<>', '<>': '=', '<': '>=', '<=': '>', '>': '<=', '>=': '<' };

/** Whether no row can pass both. False where that cannot be shown. Undefined stands for all rows. */
export function excludes(given: Predicate | undefined, other: Predicate | undefined): boolean {
  if (other?.kind === 'or') return other.parts.every((part) => excludes(given, part));
  if (!given || !other) return false;
  if (other.kind === 'and') return other.parts.some((part) => excludes(given, part));
  if (other.kind === 'compare') return implies(given, { ...other, operator: OPPOSITES[other.operator] });
  return (other.kind === 'in' || other.kind === 'isNull') && implies(given, { kind: 'not', part: other });
}

function testImplies(given: Predicate, wanted: Predicate): boolean {
  if (given.kind !== 'compare' && given.kind !== 'in' && given.kind !== 'match') return false;
  const test = wanted.kind === 'not' ? wanted.part : wanted;
  if (!('column' in test) || pathOf(test.column) !== pathOf(given.column)) return false;
  if (test.kind === 'isNull') return wanted.kind === 'not';
  if (given.kind === 'match' || given.ignoreCase || ('ignoreCase' in test && test.ignoreCase)) return false;

  const bound: ColumnBound = given.kind === 'in' ? { operator: '=', value: given.values[0] as Cell } : given;
  // Other text may have a collation that its view does not declare.
  const isSuffix = pathOf(given.column) === '["_TABLE_SUFFIX"]';
  const meets = (operator: Comparison, value: Cell): boolean =>
    boundImplies(bound, { operator, value }, isSuffix ? 'suffix' : given.column.type.type);
  if (test.kind === 'compare') return wanted === test && meets(test.operator, test.value);
  if (test.kind !== 'in') return false;
  return wanted === test
    ? test.values.some((value) => meets('=', value))
    : test.values.every((value) => meets('<>', value));
}

function boundImplies(given: ColumnBound, wanted: ColumnBound, type: FieldType | 'suffix'): boolean {
  const order = compare(given.value, wanted.value, type);
  if (order === undefined) {
    // Two spellings of these are never equal, though their order is not known here.
    const differ = (type === 'STRING' || type === 'BOOL') && given.value !== wanted.value;
    return differ && given.operator === '=' && wanted.operator === '<>';
  }
  // The sides of the wanted value on which a passing value can lie.
  const sides = new Set<number>();
  for (const side of PASSING_ORDERS[given.operator]) {
    if (side === 0 || order === 0 || side === order) sides.add(side || order);
    else [-1, 0, 1].forEach((each) => sides.add(each));
  }
  // NaN passes <> and no other test, and lies on no side.
  if (given.operator === '<>' && wanted.operator !== '<>') return false;
  return [...sides].every((side) => PASSING_ORDERS[wanted.operator].includes(side));
}

/** -1, 0 or 1, or undefined where the order is not known. */
function compare(a: Cell, b: Cell, type: FieldType | 'suffix'): number | undefined {
  if (type === 'suffix') return Buffer.compare(Buffer.from(a as string), Buffer.from(b as string));
  const sign = <T>(x: T, y: T): number => (x < y ? -1 : x > y ? 1 : 0);
  if (type === 'FLOAT64') return a === 'NaN' || b === 'NaN' ? undefined : sign(Number(a), Number(b));
  if (DECIMALS.has(type)) return sign(unitsOf(a as string), unitsOf(b as string));
  return SORTED_AS_TEXT.has(type) || a === b ? sign(a, b) : undefined;
}

function unitsOf(decimal: string): bigint {
  const [whole, fraction = ''] = decimal.split('.');
  return BigInt(whole + fraction.padEnd(MAX_SCALE, '0'));
}

function pathOf({ fieldPath }: Column): string {
  return JSON.stringify(fieldPath.map(({ name }) => name));
}

function isSame(a: Predicate, b: Predicate): boolean {
  const essential = (key: string, value: unknown): unknown => {
    // A mirror holds no collated column, so each of its tests is exact.
    if (key === 'exact') return undefined;
    return key === 'column' ? pathOf(value as Column) : key === 'ignoreCase' ? value || undefined : value;
  };
  return a.kind === b.kind && JSON.stringify(a, essential) === JSON.stringify(b, essential);
}

import { hasCode } from '../../errors.ts';
import { scalar, type Field, type FieldType } from '../../plan/field.ts';
import { allOf, type Column, type Comparison, type Predicate, type TextMatch } from '../../plan/plan.ts';
import type { Cell } from '../../plan/values/cell.ts';
import { parseValue } from '../../plan/values/parse.ts';
import type { CallTerm, ConstantNode, NativeType, Term } from './logical-plan.ts';

/** Passes every row for which DuckDB finds a condition true, and where `isExact` no other. No `where` passes all. */
interface PushedFilter {
  readonly where?: Predicate;
  readonly isExact: boolean;
}

/** Each comparison, its negation, and itself with the sides swapped. */
const COMPARISONS: Readonly<Record<string, readonly [Comparison, Comparison, string]>> = {
  COMPARE_EQUAL: ['=', '<>', 'COMPARE_EQUAL'],
  COMPARE_NOTEQUAL: ['<>', '=', 'COMPARE_NOTEQUAL'],
  COMPARE_LESSTHAN: ['<', '>=', 'COMPARE_GREATERTHAN'],
  COMPARE_LESSTHANOREQUALTO: ['<=', '>', 'COMPARE_GREATERTHANOREQUALTO'],
  COMPARE_GREATERTHAN: ['>', '<=', 'COMPARE_LESSTHAN'],
  COMPARE_GREATERTHANOREQUALTO: ['>=', '<', 'COMPARE_LESSTHANOREQUALTO'],
};
const MATCHES = new Map<string, TextMatch>([
  ['prefix', 'startsWith'],
  ['starts_with', 'startsWith'],
  ['suffix', 'endsWith'],
  ['ends_with', 'endsWith'],
  ['contains', 'contains'],
  ['~~', 'like'],
  ['!~~', 'like'],
]);

/** Translates a test of computed values, given what translates a test of a column. */
export type ComputedTest = (term: CallTerm, test: (term: Term) => Predicate | undefined) => Predicate | undefined;

/** Without `computed`, only columns are tested, which is all that the Storage Read API can do. */
export function pushConditions(conditions: readonly Term[], computed?: ComputedTest): PushedFilter {
  return every(conditions.map((term) => push(term, false, computed)));
}

function every(parts: readonly PushedFilter[]): PushedFilter {
  return { where: allOf(...parts.map(({ where }) => where)), isExact: parts.every(({ isExact }) => isExact) };
}

export function anyOf(wheres: readonly (Predicate | undefined)[]): Predicate | undefined {
  if (!wheres.every((where) => where !== undefined)) return undefined;
  return wheres.length === 1 ? wheres[0] : { kind: 'or', parts: wheres };
}

/** NOT is moved down to the tests, since the negation of a weaker condition would be a stronger one. */
function push(term: Term, negated: boolean, computed: ComputedTest | undefined): PushedFilter {
  if (term?.kind === 'call' && term.name === 'OPERATOR_NOT') return push(term.args[0], !negated, computed);
  if (term?.kind === 'call' && term.name.startsWith('CONJUNCTION_')) {
    const parts = term.args.map((part) => push(part, negated, computed));
    if ((term.name === 'CONJUNCTION_AND') !== negated) return every(parts);
    return { where: anyOf(parts.map(({ where }) => where)), isExact: parts.every(({ isExact }) => isExact) };
  }
  const test = (each: Term): Predicate | undefined => testOf(each, negated);
  const where = test(term) ?? (term?.kind === 'call' ? computed?.(term, test) : undefined);
  return { where, isExact: where !== undefined };
}

function testOf(term: Term, negated: boolean): Predicate | undefined {
  const negatedIf = (negate: boolean, part: Predicate): Predicate => (negate ? { kind: 'not', part } : part);
  const flag = portableColumn(term);
  if (flag?.type.type === 'BOOL') return { kind: 'compare', column: flag, operator: '=', value: !negated };
  if (term?.kind !== 'call') return undefined;
  const { name, args } = term;
  const [subject, operand] = args;
  const signs = name.startsWith('COMPARE_') ? COMPARISONS[name] : undefined;
  if (signs && operand?.kind === 'constant') return comparison(subject, signs[negated ? 1 : 0], operand.constant);
  if (signs && subject?.kind === 'constant')
    return testOf({ ...term, name: signs[2], args: [operand, subject] }, negated);

  const column = portableColumn(subject);
  if (!column) return undefined;
  if (name === 'OPERATOR_IS_NULL' || name === 'OPERATOR_IS_NOT_NULL') {
    return negatedIf(negated !== name.includes('NOT'), { kind: 'isNull', column });
  }
  const how = MATCHES.get(name);
  if (!how && name !== 'COMPARE_IN' && name !== 'COMPARE_NOT_IN') return undefined;
  if (how && column.type.type !== 'STRING') return undefined;
  const values = args
    .slice(1)
    .map((each) => (each?.kind === 'constant' ? cellOf(each.constant, column.type.type) : undefined));
  if (!values.every((value) => value !== undefined)) return undefined;
  if (!how) return negatedIf(negated !== name.includes('NOT'), { kind: 'in', column, values });
  // In DuckDB's LIKE, a backslash is an ordinary character.
  const text = how === 'like' ? String(values[0]).replaceAll('\\', '\\\\') : String(values[0]);
  return negatedIf(negated !== name.startsWith('!'), { kind: 'match', column, how, text });
}

/** Both engines compare and group these alike, NaN aside. */
const PORTABLE = new Set<FieldType>([
  'BOOL',
  'INT64',
  'FLOAT64',
  'NUMERIC',
  'STRING',
  'DATE',
  'TIME',
  'DATETIME',
  'TIMESTAMP',
]);
const NATIVE_TIMES = new Set(['DATE', 'TIMESTAMP', 'TIMESTAMP WITH TIME ZONE']);

export function isTime({ type }: Column): boolean {
  return type.type === 'DATE' || type.type === 'DATETIME' || type.type === 'TIMESTAMP';
}

export function portableColumn(term: Term): Column | undefined {
  if (term?.kind === 'operand') return { fieldPath: [], type: scalar(term.type) };
  if (term?.kind !== 'column') return undefined;
  const type = term.fieldPath.at(-1) as Field;
  const isPortable =
    PORTABLE.has(type.type) && type.mode !== 'REPEATED' && !term.fieldPath.some((field) => field.collation);
  return isPortable ? { fieldPath: term.fieldPath, type } : undefined;
}

/** What is true for just those rows where DuckDB finds `subject operator constant` true. */
function comparison(subject: Term, operator: Comparison, constant: ConstantNode): Predicate | undefined {
  const cast = subject?.kind === 'call' && subject.name === 'OPERATOR_CAST' ? subject : undefined;
  const column = portableColumn(cast ? cast.args[0] : subject);
  if (!column || constant.is_null) return undefined;
  if (cast?.type && isTime(column) && NATIVE_TIMES.has(cast.type.id)) return timeComparison(column, operator, constant);
  if (cast && !widens(column, cast.type)) return undefined;
  const value = cellOf(constant, column.type.type);
  if (value === undefined) return undefined;
  const test: Predicate = { kind: 'compare', column, operator, value };
  // To DuckDB, NaN is the greatest number.
  const takesNaN = column.type.type === 'FLOAT64' && operator[0] === '>';
  return takesNaN ? { kind: 'or', parts: [test, { kind: 'isNaN', column }] } : test;
}

/** Whether the cast keeps every number as it is. */
function widens({ type }: Column, to: NativeType | undefined): boolean {
  if (to?.id !== 'DECIMAL' || (type.type !== 'INT64' && type.type !== 'NUMERIC')) return false;
  const [precision, scale] =
    type.type === 'INT64' ? [19, 0] : type.precision === undefined ? [38, 9] : [type.precision, type.scale ?? 0];
  const { width = 0, scale: toScale = 0 } = to.type_info ?? {};
  return toScale >= scale && width - toScale >= precision - scale;
}

/** Moves a cast between dates and timestamps over to the constant, so that partitions are pruned. All is in UTC. */
function timeComparison(column: Column, operator: Comparison, constant: ConstantNode): Predicate | undefined {
  const { type } = column.type;
  const step = type === 'DATE' || constant.type.id === 'DATE' ? DAY_MICROS : 1n;
  const micros = microsOf(constant);
  // The column's values from `first` up to, but without, `past` are those that equal the constant.
  const first = timeCell(-floorDivide(-micros, step) * step, type);
  const past = timeCell((floorDivide(micros, step) + 1n) * step, type);
  if (first === undefined || past === undefined) return undefined;
  const test = (sign: Comparison, value: Cell): Predicate => ({ kind: 'compare', column, operator: sign, value });
  const tests: Record<Comparison, Predicate> = {
    '<': test('<', first),
    '<=': test('<', past),
    '>': test('>=', past),
    '>=': test('>=', first),
    '=': { kind: 'and', parts: [test('>=', first), test('<', past)] },
    '<>': { kind: 'or', parts: [test('<', first), test('>=', past)] },
  };
  return tests[operator];
}

const DAY_MICROS = 86_400_000_000n;

/** The value, unless BigQuery's type cannot hold it exactly. */
export function exactCell(input: unknown, type: FieldType): Cell | undefined {
  try {
    return parseValue(input, { ...scalar(type), mode: 'REQUIRED' }, 'A constant');
  } catch (error) {
    if (hasCode(error, 'BAD_INPUT')) return undefined;
    throw error;
  }
}

function floorDivide(dividend: bigint, divisor: bigint): bigint {
  return dividend / divisor - (dividend % divisor < 0n ? 1n : 0n);
}

function integerOf({ value }: ConstantNode): bigint {
  return typeof value === 'object' ? (BigInt(value.upper) << 64n) + BigInt(value.lower) : BigInt(value ?? 0);
}

/** Microseconds since 1970 of a date or a timestamp, or since midnight of a time. */
function microsOf(constant: ConstantNode): bigint {
  return integerOf(constant) * (constant.type.id === 'DATE' ? DAY_MICROS : 1n);
}

function timeCell(micros: bigint, type: FieldType): Cell | undefined {
  const seconds = floorDivide(micros, 1_000_000n);
  const date = new Date(Number(seconds) * 1000);
  if (Number.isNaN(date.getTime()) || (type === 'TIME' && micros >= DAY_MICROS)) return undefined;
  const text = `${date.toISOString().slice(0, -4)}${String(micros - seconds * 1_000_000n).padStart(6, '0')}`;
  const [day, time] = text.split('T');
  return exactCell(type === 'DATE' ? day : type === 'TIME' ? time : type === 'TIMESTAMP' ? `${text}Z` : text, type);
}

/** One of DuckDB's constants as a value of `type`. Undefined where it has no exact counterpart. */
export function cellOf(constant: ConstantNode, type: FieldType): Cell | undefined {
  const { value, is_null: isNull } = constant;
  if (isNull) return undefined;
  switch (type) {
    case 'BOOL':
      return exactCell(value, type);
    case 'STRING':
      // The upper bound that DuckDB makes of a prefix need not be valid text.
      return String(value).includes('\ufffd') ? undefined : exactCell(value, type);
    case 'FLOAT64':
      return Number.isFinite(Number(value)) ? Number(value) : undefined;
    case 'INT64':
    case 'NUMERIC': {
      const units = integerOf(constant);
      const scale = constant.type.type_info?.scale ?? 0;
      const digits = String(units < 0n ? -units : units).padStart(scale + 1, '0');
      const fraction = digits.slice(digits.length - scale).replace(/0+$/, '');
      return exactCell(
        `${units < 0n ? '-' : ''}${digits.slice(0, digits.length - scale)}${fraction && `.${fraction}`}`,
        type,
      );
    }
    default:
      return timeCell(microsOf(constant), type);
  }
}

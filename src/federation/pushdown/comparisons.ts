import type { Field, FieldType } from '../../plan/field.ts';
import type { Column, Comparison, Predicate } from '../../plan/plan.ts';
import { cellOf, DAY_MICROS, floorDivide, microsOf, timeCell } from './constants.ts';
import type { ConstantNode, NativeType } from './logical-plan.ts';
import type { Term } from './terms.ts';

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
  if (term?.kind !== 'column') return undefined;
  const type = term.fieldPath.at(-1) as Field;
  const isPortable =
    PORTABLE.has(type.type) && type.mode !== 'REPEATED' && !term.fieldPath.some((field) => field.collation);
  return isPortable ? { fieldPath: term.fieldPath, type } : undefined;
}

/** What is true for just those rows where DuckDB finds `subject operator constant` true. */
export function comparison(subject: Term, operator: Comparison, constant: ConstantNode): Predicate | undefined {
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
  const test = (sign: Comparison, value: typeof first): Predicate => ({
    kind: 'compare',
    column,
    operator: sign,
    value,
  });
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

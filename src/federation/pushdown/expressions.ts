import { folded } from '../../duckdb/guard/tokens.ts';
import { call, cast, coalesce, integer, isColumn, literal, testOn, type Operator } from '../../plan/expression.ts';
import { scalar, type FieldType } from '../../plan/field.ts';
import type { FunctionCall, Expression, Predicate } from '../../plan/plan.ts';
import { cellOf, portableColumn, pushConditions, type ComputedTest } from './conditions.ts';
import type { CallTerm, NativeType, Term } from './logical-plan.ts';

// DuckDB's expressions as the plan's, where both engines give the same value for every input. Case mapping, parsing of
// text, rounding and trigonometry are left out because they do not. An overflow fails, and DuckDB then does the work.

const TYPES = new Map<string, FieldType>([
  ['BOOLEAN', 'BOOL'],
  ...['TINYINT', 'SMALLINT', 'INTEGER', 'BIGINT'].map((id) => [id, 'INT64'] as const),
  ['DOUBLE', 'FLOAT64'],
  ['VARCHAR', 'STRING'],
  ['DATE', 'DATE'],
  ['TIME', 'TIME'],
  ['TIMESTAMP', 'DATETIME'],
  ['TIMESTAMP WITH TIME ZONE', 'TIMESTAMP'],
]);
const INTEGER_DIGITS: Readonly<Record<string, number>> = { TINYINT: 3, SMALLINT: 5, INTEGER: 10, BIGINT: 19 };
const TIME_PARTS = new Map<string, FunctionCall['unit']>([
  ['year', 'YEAR'],
  ['quarter', 'QUARTER'],
  ['month', 'MONTH'],
  ['week', 'ISOWEEK'],
  ['day', 'DAY'],
  ['dayofmonth', 'DAY'],
  ['dayofweek', 'DAYOFWEEK'],
  ['dow', 'DAYOFWEEK'],
  ['hour', 'HOUR'],
  ['minute', 'MINUTE'],
]);
/** Some conditions repeat their operands, so the SQL of a larger term could grow out of all proportion. */
const MAX_TERM_SIZE = 200;

function typeOf(native: NativeType | undefined): FieldType | undefined {
  if (native?.id === 'DECIMAL') return (native.type_info?.scale ?? 0) <= 9 ? 'NUMERIC' : undefined;
  return native?.type_info?.alias || native?.type_info?.collation ? undefined : TYPES.get(native?.id ?? '');
}

/** Undefined where the source could give another value than DuckDB. */
export function expressionOf(term: Term): Expression | undefined {
  if (term?.kind === 'constant') {
    const type = typeOf(term.constant.type);
    const value = type && (term.constant.is_null ? null : cellOf(term.constant, type));
    return type && value !== undefined && !Object.is(value, -0) ? literal(value, type) : undefined;
  }
  if (term?.kind !== 'call') return portableColumn(term);
  const type = typeOf(term.type);
  if (!type || isTooLarge(term)) return undefined;
  const value = term.name === 'CASE_EXPR' ? caseOf(term, type) : callOf(term, type);
  return value?.type.type === type ? value : undefined;
}

/** True for just those rows where DuckDB finds the term true. */
export function conditionOf(term: Term): Predicate | undefined {
  const { where, isExact } = pushConditions([term], computedTest);
  return isExact ? where : undefined;
}

/** A test of one computed value against constants, or a comparison of two exact numbers or dates. */
export const computedTest: ComputedTest = (term, test) => {
  if (isTooLarge(term)) return undefined;
  if (term.name === 'CASE_EXPR' || term.name === 'OPERATOR_COALESCE') {
    const flag = expressionOf(term);
    const found = flag && test({ kind: 'operand', type: flag.type.type });
    return found && testOn(flag, () => found);
  }
  const values = term.args.filter((arg) => arg?.kind !== 'constant').map(expressionOf);
  const [value, other] = values;
  if (!value || (values.length === 1 && isColumn(value))) return undefined;
  const testing = (subject: Expression, args: (operand: Term) => Term[]): Predicate | undefined => {
    const found = test({ ...term, args: args({ kind: 'operand', type: subject.type.type }) });
    return found && testOn(subject, () => found);
  };
  if (values.length === 1)
    return testing(value, (operand) => term.args.map((arg) => (arg?.kind === 'constant' ? arg : operand)));
  const gap = other && term.args.length === 2 && !term.name.endsWith('_IN') && difference(value, other);
  const zero: Term = { kind: 'constant', constant: { type: { id: 'BIGINT' }, is_null: false, value: 0 } };
  return gap ? testing(gap, (operand) => [operand, zero]) : undefined;
};

function isTooLarge(term: Term): boolean {
  let size = 0;
  const passes = (part: Term, weight: number): boolean =>
    (size += weight) > MAX_TERM_SIZE ||
    (part?.kind === 'call' && part.args.some((arg) => passes(arg, part.name === 'CASE_EXPR' ? weight * 2 : weight)));
  return passes(term, 1);
}

/** For dates, in days. */
function difference(left: Expression, right: Expression): Expression | undefined {
  const { type } = left.type;
  if (type !== right.type.type) return undefined;
  if (type === 'INT64' || type === 'NUMERIC') return call('-', type, [left, right]);
  if (type !== 'DATE') return undefined;
  const days = (date: Expression): Expression =>
    call('SINCE_EPOCH', 'INT64', [cast(date, 'DATETIME')], { unit: 'DAY' });
  return call('-', 'INT64', [days(left), days(right)]);
}

/** The arguments are each WHEN and its THEN, and last the ELSE. */
function caseOf({ args }: CallTerm, type: FieldType): Expression | undefined {
  const branches = [];
  for (let index = 0; index + 1 < args.length; index += 2) {
    const [when, value] = [conditionOf(args[index]), expressionOf(args[index + 1])];
    if (!when || value?.type.type !== type) return undefined;
    branches.push({ when, value });
  }
  const otherwise = expressionOf(args.at(-1));
  return otherwise?.type.type === type ? { kind: 'case', branches, otherwise, type: scalar(type) } : undefined;
}

function callOf(term: CallTerm, type: FieldType): Expression | undefined {
  if (type === 'BOOL' && term.name !== 'OPERATOR_COALESCE') return truthOf(term);
  const args = term.args.map(expressionOf);
  if (!args.every((arg) => arg !== undefined)) return undefined;
  const [first, ...rest] = args;
  if (!first) return undefined;
  if (term.name === 'OPERATOR_CAST') return castOf(first, term, type);
  if (term.name === 'OPERATOR_COALESCE')
    return args.every((arg) => arg.type.type === type) ? coalesce(first, ...rest) : undefined;
  return numberCall(term, args, type) ?? textCall(term.name, args) ?? timeCall(term.name, args);
}

/** A condition as a value, which is NULL where neither it nor its negation holds. */
function truthOf(term: CallTerm): Expression | undefined {
  const [holds, fails] = [conditionOf(term), conditionOf({ kind: 'call', name: 'OPERATOR_NOT', args: [term] })];
  if (!holds || !fails) return undefined;
  const branches = [holds, fails].map((when, index) => ({ when, value: literal(index === 0, 'BOOL') }));
  return { kind: 'case', branches, type: scalar('BOOL') };
}

function castOf(value: Expression, { args: [subject], type: to }: CallTerm, type: FieldType): Expression | undefined {
  const from = value.type.type;
  if (from === 'INT64' && (type === 'FLOAT64' || type === 'STRING')) return cast(value, type);
  if (from === 'BOOL' && (type === 'INT64' || type === 'STRING')) return cast(value, type);
  if (type === 'DATE' || type === 'DATETIME') {
    const local = localOf(value);
    return local && cast(local, type);
  }
  const [had, room] = [digitsOf(subject?.kind === 'call' ? subject.type : undefined, value), digitsOf(to)];
  // A narrower type rounds, or fails.
  return had && room && room[0] >= had[0] && room[1] >= had[1] && (type === 'NUMERIC' || from === type)
    ? cast(value, type)
    : undefined;
}

/** Before and after the point, of a DuckDB type or else of a column. */
function digitsOf(native: NativeType | undefined, column?: Expression): readonly [number, number] | undefined {
  if (native?.id === 'DECIMAL') {
    const { width = 38, scale = 0 } = native.type_info ?? {};
    return [width - scale, scale];
  }
  const whole = INTEGER_DIGITS[native?.id ?? (column?.type.type === 'INT64' ? 'BIGINT' : '')];
  if (whole) return [whole, 0];
  if (native || column?.type.type !== 'NUMERIC') return undefined;
  const { precision, scale = 0 } = column.type;
  return precision === undefined ? [29, 9] : [precision - scale, scale];
}

function constantOf(value: Expression | undefined): string | undefined {
  return value && !isColumn(value) && value.kind === 'literal' && value.value !== null
    ? String(value.value)
    : undefined;
}

function numberCall(
  { name, type: native }: CallTerm,
  args: readonly Expression[],
  type: FieldType,
): Expression | undefined {
  // DuckDB's narrower integers overflow sooner than BigQuery's.
  const isWide = native?.id === 'BIGINT' || type === 'NUMERIC' || type === 'FLOAT64';
  if (!isWide || !args.every((arg) => arg.type.type === type)) return undefined;
  if (name === 'abs') return call('ABS', type, args);
  if (name === '-' && args.length === 1)
    return call('*', type, [...args, literal(type === 'FLOAT64' ? -1 : '-1', type)]);
  if (args.length !== 2) return undefined;
  if (['+', '-', '*'].includes(name)) return call(name as Operator, type, args);
  // The engines differ on division by zero.
  if (!(Number(constantOf(args[1])) > 0)) return undefined;
  if (name === '/' && type === 'FLOAT64') return call('/', type, args);
  return type === 'INT64' && (name === '%' || name === '//')
    ? call(name === '%' ? 'MOD' : 'DIV', type, args)
    : undefined;
}

function textCall(name: string, args: readonly Expression[]): Expression | undefined {
  const [text, ...rest] = args;
  if (text?.type.type !== 'STRING') return undefined;
  const isAllText = rest.every(({ type }) => type.type === 'STRING');
  const counts = rest.map((arg) => Number(constantOf(arg)));
  const areCounts = !isAllText && counts.every((count) => count >= 0 && count < 2 ** 31);
  switch (name) {
    case 'length':
    case 'len':
      return call('LENGTH', 'INT64', args);
    case '||':
      return isAllText ? call('CONCAT', 'STRING', args) : undefined;
    case 'concat':
      return isAllText
        ? call(
            'CONCAT',
            'STRING',
            args.map((arg) => coalesce(arg, literal('', 'STRING'))),
          )
        : undefined;
    case 'substr':
    case 'substring':
      return areCounts && counts[0] !== 0 ? call('SUBSTR', 'STRING', args) : undefined;
    case 'left':
      return areCounts ? call('SUBSTR', 'STRING', [text, integer(1), ...rest]) : undefined;
    case 'instr':
    case 'strpos':
    case 'position':
      return isAllText && constantOf(rest[0]) ? call('STRPOS', 'INT64', args) : undefined;
    default:
      return undefined;
  }
}

/** A date or a time as a DATETIME. Federated queries run in UTC. */
function localOf(value: Expression): Expression | undefined {
  const { type } = value.type;
  if (type === 'TIMESTAMP') return call('LOCAL', 'DATETIME', [value]);
  return type === 'DATE' || type === 'DATETIME' ? cast(value, 'DATETIME') : undefined;
}

function timeCall(name: string, args: readonly Expression[]): Expression | undefined {
  const [first, second, third] = args as [Expression, Expression?, Expression?];
  if (name === '-') return second && first.type.type === 'DATE' ? difference(first, second) : undefined;
  const named = folded(constantOf(first) ?? '');
  if (/^date_?diff$/.test(name))
    return named === 'day' && second && third?.type.type === 'DATE' ? difference(third, second) : undefined;
  const isNamed = /^date_?part$/.test(name);
  const unit = TIME_PARTS.get(isNamed ? named : name);
  const local = args.length === (isNamed ? 2 : 1) && localOf(second ?? first);
  if (!unit || !local) return undefined;
  const part = call('EXTRACT', 'INT64', [local], { unit });
  // To DuckDB, Sunday is 0.
  return unit === 'DAYOFWEEK' ? call('-', 'INT64', [part, integer(1)]) : part;
}

/** Whether a FLOAT64 could come out as -0, which a plan's keys and measures turn into 0. */
export function mayBeMinusZero(value: Expression): boolean {
  if (value.type.type !== 'FLOAT64') return false;
  if (isColumn(value)) return true;
  if (value.kind === 'case')
    return [...value.branches.map((branch) => branch.value), value.otherwise].some((v) => v && mayBeMinusZero(v));
  if (value.kind !== 'call' || value.name === 'ABS') return false;
  if (value.name === '+') return value.args.every(mayBeMinusZero);
  return (value.name === '*' && !(Number(constantOf(value.args[1])) > 0)) || value.args.some(mayBeMinusZero);
}

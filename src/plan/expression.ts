import { badInput } from '../errors.ts';
import { scalar, type Field, type FieldType } from './field.ts';
import {
  columnOf,
  type FunctionCall,
  type Column,
  type Comparison,
  type Expression,
  type OutputColumn,
  type Predicate,
  type ProjectSource,
  type ScalarFunction,
  type Select,
  type Source,
} from './plan.ts';
import type { Cell } from './values/cell.ts';

// Builders of expressions. They work out each result's type by BigQuery's rules, so the compiler infers nothing.

export function isColumn(value: Expression): value is Column {
  return 'fieldPath' in value;
}

export function literal(value: Cell, type: FieldType): Expression {
  return { kind: 'literal', value, type: scalar(type) };
}

export function integer(value: number | bigint): Expression {
  return literal(String(value), 'INT64');
}

export function call(
  name: ScalarFunction,
  type: FieldType,
  args: readonly Expression[],
  options: Pick<FunctionCall, 'unit' | 'timeZone'> = {},
): Expression {
  return { kind: 'call', name, args, type: scalar(type), ...options };
}

export function cast(value: Expression, type: FieldType): Expression {
  return value.type.type === type ? value : call('CAST', type, [value]);
}

/** Each converts to those after it. */
const NUMBER_TYPES: readonly FieldType[] = ['INT64', 'NUMERIC', 'BIGNUMERIC', 'FLOAT64'];

export function isNumber(type: FieldType): boolean {
  return NUMBER_TYPES.includes(type);
}

export type Operator = '+' | '-' | '*' | '/';

export function arithmetic(operator: Operator, left: Expression, right: Expression): Expression {
  const ranks = [left, right].map(({ type }) => NUMBER_TYPES.indexOf(type.type));
  if (ranks.includes(-1)) throw badInput(`${operator} does not apply to ${left.type.type} and ${right.type.type}.`);
  const widest = NUMBER_TYPES[Math.max(...ranks)] as FieldType;
  const type = operator === '/' && widest === 'INT64' ? 'FLOAT64' : widest;
  return call(operator, type, [cast(left, type), cast(right, type)]);
}

export function coalesce(first: Expression, ...rest: Expression[]): Expression {
  return call('COALESCE', first.type.type, [first, ...rest]);
}

/** Without `otherwise`, NULL where the condition does not hold. */
export function when(condition: Predicate, value: Expression, otherwise?: Expression): Expression {
  return { kind: 'case', branches: [{ when: condition, value }], otherwise, type: scalar(value.type.type) };
}

/** Applies to any expression a test that is written for a column. */
export function testOn(value: Expression, test: (column: Column) => Predicate): Predicate {
  return isColumn(value) ? test(value) : { kind: 'computed', value, test: test({ fieldPath: [], type: value.type }) };
}

export function compared(value: Expression, operator: Comparison, operand: Cell): Predicate {
  return testOn(value, (column) => ({ kind: 'compare', column, operator, value: operand }));
}

export function isNull(value: Expression): Predicate {
  return testOn(value, (column) => ({ kind: 'isNull', column }));
}

/** All of a source's rows that pass `where`, as the input of another source. */
export function rowsFrom(from: Source, where?: Predicate): Select {
  return { kind: 'select', from, fields: [], where, orderBy: [] };
}

export function outputOf(name: string, value: Expression): OutputColumn {
  return {
    output: { name, type: value.type.type, mode: value.type.mode === 'REPEATED' ? 'REPEATED' : 'NULLABLE' },
    value,
  };
}

/** The column as it is, for a projection that passes it on. */
export function kept(output: Field): OutputColumn {
  return { output, value: columnOf(output) };
}

export function project(input: Select, columns: readonly OutputColumn[]): ProjectSource {
  return { kind: 'project', input, columns };
}

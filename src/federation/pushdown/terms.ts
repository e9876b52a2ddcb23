import type { Field } from '../../plan/field.ts';
import type { StandIn } from '../stand-ins.ts';
import type { ConstantNode, ExpressionNode, NativeType, TableFilter } from './logical-plan.ts';

export interface ColumnTerm {
  readonly kind: 'column';
  readonly standIn: StandIn;
  readonly fieldPath: readonly Field[];
}

/** A value in terms of the tables' own columns. Undefined stands for anything that is not understood. */
export type Term =
  | ColumnTerm
  | { readonly kind: 'constant'; readonly constant: ConstantNode }
  /** `name` is a function's, or DuckDB's for an operator, such as COMPARE_EQUAL. */
  | { readonly kind: 'call'; readonly name: string; readonly args: readonly Term[]; readonly type?: NativeType }
  | undefined;

function call(name: string, ...args: Term[]): Term {
  return { kind: 'call', name, args };
}

export function termOf(expression: ExpressionNode, inputs: readonly Term[] | undefined): Term {
  const { type, index, value, children = [], qname, function_data: data } = expression;
  if (type === 'BOUND_REF') return inputs?.[index as number];
  if (type === 'VALUE_CONSTANT') return value && { kind: 'constant', constant: value };
  const args = children.map((child) => termOf(child, inputs));
  if (type === 'COMPARE_BETWEEN') {
    const [subject, lower, upper] = args;
    return call(
      'CONJUNCTION_AND',
      call(`COMPARE_GREATERTHAN${data?.lower_inclusive ? 'OREQUALTO' : ''}`, subject, lower),
      call(`COMPARE_LESSTHAN${data?.upper_inclusive ? 'OREQUALTO' : ''}`, subject, upper),
    );
  }
  const name = type === 'BOUND_FUNCTION' || type === 'BOUND_AGGREGATE' ? qname?.path.at(-1) : type;
  return name === undefined ? undefined : { kind: 'call', name, args, type: expression.return_type };
}

/** A filter that a scan applies to one column. */
export function filterTerm(filter: TableFilter, column: Term): Term {
  const constant = (value: ConstantNode | undefined): Term => value && { kind: 'constant', constant: value };
  const parts = (filter.child_filters ?? []).map((child) => filterTerm(child, column));
  const type = filter.filter_type.replace('LEGACY_', '');
  switch (type) {
    case 'CONSTANT_COMPARISON':
      return call(filter.comparison_type ?? '', column, constant(filter.constant));
    case 'IN_FILTER':
      return call('COMPARE_IN', column, ...(filter.values ?? []).map(constant));
    case 'IS_NULL':
    case 'IS_NOT_NULL':
      return call(`OPERATOR_${type}`, column);
    case 'CONJUNCTION_AND':
    case 'CONJUNCTION_OR':
      return { kind: 'call', name: type, args: parts };
    case 'EXPRESSION_FILTER':
      return filter.expr && termOf(filter.expr, [column]);
    // A mere hint, which repeats a filter further up.
    case 'OPTIONAL_FILTER':
      return call('CONJUNCTION_AND');
    default:
      return undefined;
  }
}

import { textOf } from '../../duckdb/guard/analyse.ts';
import { bindings } from '../../duckdb/guard/parameters.ts';
import type { Token } from '../../duckdb/guard/tokens.ts';
import type { Session } from '../../duckdb/session.ts';
import type { StandIn } from '../workspace.ts';
import type { Field, FieldType } from '../../plan/field.ts';
import type { Param } from '../../plan/plan.ts';
import { quoteText } from '../../sql/duckdb-types.ts';

// DuckDB's optimised plan, in which names are bound, casts are spelled out and filters lie as low as they can.
// Only the members that are read are declared. A number that a double cannot hold comes as text.

export interface NativeType {
  readonly id: string;
  readonly type_info?: {
    readonly width?: number;
    readonly scale?: number;
    readonly alias?: string;
    readonly collation?: string;
  };
}

export interface ConstantNode {
  readonly type: NativeType;
  readonly is_null: boolean;
  readonly value?: boolean | number | string | { readonly upper: number | string; readonly lower: number | string };
}

export interface ExpressionNode {
  readonly type: string;
  readonly return_type?: NativeType;
  readonly children?: readonly ExpressionNode[];
  readonly index?: number;
  readonly value?: ConstantNode;
  readonly qname?: { readonly path: readonly string[] };
  readonly function_data?: { readonly lower_inclusive?: boolean; readonly upper_inclusive?: boolean };
  readonly aggregate_type?: string;
  readonly case_checks?: readonly { readonly when_expr: ExpressionNode; readonly then_expr: ExpressionNode }[];
  readonly else_expr?: ExpressionNode;
  readonly filter?: ExpressionNode;
  readonly order_bys?: unknown;
}

export interface TableFilter {
  readonly filter_type: string;
  readonly comparison_type?: string;
  readonly constant?: ConstantNode;
  readonly values?: readonly ConstantNode[];
  readonly child_filters?: readonly TableFilter[];
  readonly expr?: ExpressionNode;
}

export interface ColumnIndex {
  readonly index: number | string;
  readonly index_type: string;
  readonly type: NativeType;
  readonly child_indexes?: readonly ColumnIndex[];
}

export interface LimitNode {
  readonly type: string;
  readonly constant_integer: number | string;
}

export interface OperatorNode {
  readonly type: string;
  readonly children?: readonly OperatorNode[];
  readonly expressions?: readonly ExpressionNode[];
  readonly function_data?: { readonly table?: string };
  readonly column_indexes?: readonly ColumnIndex[];
  readonly projection_ids?: readonly number[];
  readonly table_filters?: {
    readonly filters?: readonly { readonly key: number; readonly value: TableFilter }[];
  };
  readonly projection_map?: readonly number[];
  readonly left_projection_map?: readonly number[];
  readonly right_projection_map?: readonly number[];
  readonly join_type?: string;
  readonly conditions?: readonly { left?: ExpressionNode; right?: ExpressionNode; comparison?: string }[];
  readonly groups?: readonly ExpressionNode[];
  readonly grouping_sets?: readonly (readonly number[])[];
  readonly limit_val?: LimitNode;
  readonly offset_val?: LimitNode;
}

const SERIALIZE = `SELECT CAST(json_serialize_plan($1, optimize := true, skip_null := true) AS VARCHAR) AS plan`;
const SCALAR = /"[^"\\]*(?:\\.[^"\\]*)*"|-?(?:NAN|NaN|Infinity|\d[\d.eE+-]*)/g;
const UNSAFE_NUMBER = /^-?(?:NAN|NaN|Infinity|\d{16,})$/;

/** Undefined where DuckDB cannot write the plan down. Nothing is run. */
export async function logicalPlan(
  session: Session,
  tokens: readonly Token[],
  params: readonly Param[],
): Promise<OperatorNode | undefined> {
  // This function binds no parameters, and a filter is of use only with its values.
  const spelled = withLiterals(tokens, params);
  const [row] = await session.all<{ plan: string }>({ sql: SERIALIZE, values: [textOf('', [spelled]).sql] });
  const json = row?.plan.replace(SCALAR, (text) => (UNSAFE_NUMBER.test(text) ? `"${text}"` : text)) ?? '{}';
  return (JSON.parse(json) as { plans?: OperatorNode[] }).plans?.[0];
}

/** The tokens with the value of each numbered parameter written out. */
export function withLiterals(tokens: readonly Token[], params: readonly Param[]): Token[] {
  const literals = Object.values(bindings(params).values ?? []).map(literalOf);
  return tokens.map((token) =>
    token.kind === 'parameter'
      ? { ...token, replacement: token.replacement?.replace(/\$(\d+)/g, (_, number) => literals[number - 1] as string) }
      : token,
  );
}

function literalOf(value: unknown): string {
  if (typeof value === 'string') return value.split('\0').map(quoteText).join(' || chr(0) || ');
  if (typeof value === 'bigint') return `CAST('${value}' AS BIGINT)`;
  return typeof value === 'number' ? `CAST('${value}' AS DOUBLE)` : String(value);
}

/** A type as `duckDbType` spells it. */
export function nativeName({ id, type_info: info }: NativeType): string {
  if (id === 'DECIMAL') return `DECIMAL(${info?.width}, ${info?.scale ?? 0})`;
  return id === 'TIMESTAMP WITH TIME ZONE' ? 'TIMESTAMPTZ' : id;
}

export interface ColumnTerm {
  readonly kind: 'column';
  readonly standIn: StandIn;
  readonly fieldPath: readonly Field[];
}

/** A value in terms of the tables' own columns. Undefined stands for anything that is not understood. */
export type Term =
  | ColumnTerm
  | { readonly kind: 'constant'; readonly constant: ConstantNode }
  | CallTerm
  /** Takes the place of a computed value while a test of it is translated. */
  | { readonly kind: 'operand'; readonly type: FieldType }
  | undefined;

export interface CallTerm {
  readonly kind: 'call';
  /** A function's name, or DuckDB's for an operator, such as COMPARE_EQUAL. */
  readonly name: string;
  readonly args: readonly Term[];
  readonly type?: NativeType;
}

function call(name: string, ...args: Term[]): Term {
  return { kind: 'call', name, args };
}

export function termOf(expression: ExpressionNode, inputs: readonly Term[] | undefined): Term {
  const { type, index, value, children = [], qname, function_data: data } = expression;
  if (type === 'BOUND_REF') return inputs?.[index as number];
  if (type === 'VALUE_CONSTANT') return value && { kind: 'constant', constant: value };
  const { case_checks: checks = [], else_expr: otherwise = [] } = expression;
  const branches = checks.flatMap((check) => [check.when_expr, check.then_expr]);
  const args = children.concat(branches, otherwise).map((child) => termOf(child, inputs));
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

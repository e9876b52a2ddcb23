import type { Field } from '../../plan/field.ts';
import { duckDbType } from '../../sql/duckdb-types.ts';
import type { StandIn } from '../workspace.ts';
import {
  filterTerm,
  nativeName,
  termOf,
  type ColumnIndex,
  type ColumnTerm,
  type ExpressionNode,
  type OperatorNode,
  type Term,
} from './logical-plan.ts';

/** One reading of a table, with the filters and projections that stand directly on it. */
export interface TableScan {
  readonly standIn: StandIn;
  readonly fieldPaths: readonly (readonly Field[])[];
  /** A row is used only where all of these are true. */
  readonly conditions: Term[];
  /** What takes those rows, where it is one of these two. */
  limit?: { readonly rows: number; readonly offset: number };
  grouping?: ScanGrouping;
}

export interface ScanGrouping {
  readonly keys: readonly Term[];
  readonly measures: readonly AggregateCall[];
  readonly hasSeveralSets: boolean;
}

export interface AggregateCall {
  readonly term: Term;
  readonly isDistinct: boolean;
  /** The condition of its FILTER, if it has one. */
  readonly filters: readonly Term[];
}

/** A row of `target`'s table is used only where that column equals some value of `source`. */
export interface KeyLink {
  readonly target: ColumnTerm;
  readonly source: ColumnTerm;
}

export interface PlanSurvey {
  readonly scans: TableScan[];
  readonly links: KeyLink[];
  /** Set where each row of the result comes from one row of this scan. */
  rowWise?: TableScan;
  /** Set where the result is the same but for the scan's limit. */
  limited?: TableScan;
  /** For each column of the result, the aggregate that it is, where the query has no keys. */
  aggregates?: readonly (AggregateCall | undefined)[];
}

interface OperatorOutput {
  readonly aggregates?: PlanSurvey['aggregates'];
  readonly outputs?: readonly Term[];
  readonly scan?: TableScan;
  readonly limited?: TableScan;
}

/** For each kind of join, the sides (0 is the left) whose rows count only where they match. */
const MUST_MATCH: Readonly<Record<string, readonly number[]>> = {
  INNER: [0, 1],
  SEMI: [0, 1],
  LEFT: [1],
  ANTI: [1],
  RIGHT: [0],
};

/** What a plan needs of each table. An operator that is not known here lets nothing be pushed through it. */
export function survey(plan: OperatorNode, standIns: readonly StandIn[]): PlanSurvey {
  const found: PlanSurvey = { scans: [], links: [] };
  const visit = (operator: OperatorNode): OperatorOutput => {
    const children = (operator.children ?? []).map(visit);
    const [input = {}] = children;
    const terms = (list: readonly ExpressionNode[] = []): Term[] => list.map((each) => termOf(each, input.outputs));
    switch (operator.type) {
      case 'LOGICAL_GET': {
        const standIn = standIns.find(({ rows }) => rows === operator.function_data?.table);
        const rows = standIn && scanOf(operator, standIn);
        if (rows) found.scans.push(rows.scan);
        return rows ?? {};
      }
      case 'LOGICAL_PROJECTION':
        return {
          ...input,
          outputs: terms(operator.expressions),
          aggregates: operator.expressions?.map(({ type, index = -1 }) =>
            type === 'BOUND_REF' ? input.aggregates?.[index] : undefined,
          ),
        };
      case 'LOGICAL_DISTINCT':
        if (input.scan && input.outputs)
          input.scan.grouping = { keys: input.outputs, measures: [], hasSeveralSets: false };
        return {};
      case 'LOGICAL_FILTER':
        for (const term of terms(operator.expressions)) input.scan?.conditions.push(term);
        return { scan: input.scan, outputs: mapped(input.outputs, operator.projection_map) };
      case 'LOGICAL_LIMIT': {
        const { limit_val: limit, offset_val: skip } = operator;
        if (!input.scan || limit?.type !== 'CONSTANT_VALUE' || !/^(UNSET|CONSTANT_VALUE)$/.test(skip?.type ?? ''))
          return {};
        const offset = skip?.type === 'UNSET' ? 0 : Number(skip?.constant_integer);
        input.scan.limit = { rows: Number(limit.constant_integer), offset };
        return { limited: input.scan };
      }
      case 'LOGICAL_AGGREGATE_AND_GROUP_BY':
        if (!input.scan) return {};
        input.scan.grouping = {
          keys: terms(operator.groups),
          measures: (operator.expressions ?? []).map((measure) => ({
            term: measure.order_bys ? undefined : termOf(measure, input.outputs),
            isDistinct: measure.aggregate_type === 'DISTINCT',
            filters: terms(measure.filter && [measure.filter]),
          })),
          hasSeveralSets: (operator.grouping_sets?.length ?? 0) > 1,
        };
        return operator.groups?.length ? {} : { aggregates: input.scan.grouping.measures };
      case 'LOGICAL_COMPARISON_JOIN':
        return joined(operator, children, found.links);
      default:
        return {};
    }
  };
  const { scan, limited, aggregates } = visit(plan);
  return { ...found, rowWise: scan, limited, aggregates };
}

function mapped(outputs: readonly Term[] | undefined, map: readonly number[] = []): readonly Term[] | undefined {
  return map.length > 0 ? map.map((index) => outputs?.[index]) : outputs;
}

function joined(operator: OperatorNode, [left, right]: readonly OperatorOutput[], links: KeyLink[]): OperatorOutput {
  const sides = MUST_MATCH[operator.join_type ?? ''];
  if (!sides) return {};
  for (const condition of operator.conditions ?? []) {
    if (condition.comparison !== 'COMPARE_EQUAL' || !condition.left || !condition.right) continue;
    const pair = [termOf(condition.left, left?.outputs), termOf(condition.right, right?.outputs)];
    for (const side of sides) {
      const [target, source] = [pair[side], pair[1 - side]];
      if (target?.kind === 'column' && source?.kind === 'column') links.push({ target, source });
    }
  }
  const first = mapped(left?.outputs, operator.left_projection_map);
  if (operator.join_type === 'SEMI' || operator.join_type === 'ANTI') return { outputs: first };
  const second = mapped(right?.outputs, operator.right_projection_map);
  return { outputs: first && second && [...first, ...second] };
}

function scanOf(operator: OperatorNode, standIn: StandIn): OperatorOutput & { scan: TableScan } {
  const indexes = operator.column_indexes ?? [];
  const columns = indexes.map((index): Term => {
    const fieldPath = valuePath(index, standIn.fields);
    return fieldPath && { kind: 'column', standIn, fieldPath };
  });
  // Filters on several columns are hints too.
  const conditions = (operator.table_filters?.filters ?? []).map(({ key, value }) => filterTerm(value, columns[key]));
  const fieldPaths = indexes.flatMap((index) => neededPaths(index, standIn.fields));
  return { scan: { standIn, fieldPaths, conditions }, outputs: mapped(columns, operator.projection_ids) };
}

function membersOf(field: Field): readonly Field[] | undefined {
  return field.type === 'STRUCT' && field.mode !== 'REPEATED' ? field.fields : undefined;
}

/** A scan that needs no column has an index past them all. */
function neededPaths({ index, child_indexes: children = [] }: ColumnIndex, fields: readonly Field[]): Field[][] {
  const field = fields[Number(index)];
  if (!field) return [];
  const members = membersOf(field);
  const below = members ? children.flatMap((child) => neededPaths(child, members)) : [];
  return below.length > 0 ? below.map((fieldPath) => [field, ...fieldPath]) : [[field]];
}

/** The one value that the scan gives for this index, unless it also casts it. */
function valuePath(column: ColumnIndex, fields: readonly Field[]): Field[] | undefined {
  const field = fields[Number(column.index)];
  const [child] = column.child_indexes ?? [];
  if (!field) return undefined;
  if (!child)
    return column.type.id === 'INVALID' || nativeName(column.type) === duckDbType(field) ? [field] : undefined;
  const rest = column.index_type === 'PUSHDOWN_EXTRACT' ? valuePath(child, membersOf(field) ?? []) : undefined;
  return rest && [field, ...rest];
}

import { folded, type Token } from '../../duckdb/guard/tokens.ts';
import { chainAt, replaceTokens } from '../names.ts';
import type { StagedColumn, StandIn } from '../workspace.ts';
import { selectGroups } from '../../plan/aggregate.ts';
import type { MeasureInput } from '../../plan/measures.ts';
import type { Field } from '../../plan/field.ts';
import { columnPath } from '../../plan/inspect.ts';
import type { Column, MeasureFunction, Select, TimeBucket } from '../../plan/plan.ts';
import { duckDbType, quoteName, quoteText, structOf } from '../../sql/duckdb-types.ts';
import { isTime, portableColumn, pushConditions } from './conditions.ts';
import type { Term } from './logical-plan.ts';
import type { Grouping, TableScan } from './survey.ts';

// The source groups the rows. The stand-in then has one row for each group, with a further column for each measure,
// and the caller's SELECT runs over those, with each aggregate replaced by one that combines the groups.

export interface PushedAggregate {
  readonly standIn: StandIn;
  readonly select: Select;
  readonly columns: readonly StagedColumn[];
  readonly tokens: readonly Token[];
}

interface PushedKey {
  readonly column: Column;
  readonly bucket?: TimeBucket;
  /** The caller groups by this very column, so that no two of the source's groups are combined. */
  readonly isPlain: boolean;
}

const MEASURE_PREFIX = '$measure';
const OF_THE_DAY = /^(?:day|week|month|quarter|year|isoyear|dayofweek|isodow|dow)$/;
const AFTER_WHERE = new Set('GROUP HAVING WINDOW QUALIFY ORDER LIMIT OFFSET FETCH UNION EXCEPT INTERSECT'.split(' '));

/** Undefined where the source cannot do the grouping. The result has yet to pass `combinesGroups`. */
export function groupAtSource(scan: TableScan, original: readonly Token[]): PushedAggregate | undefined {
  const { standIn, grouping } = scan;
  const { where, isExact } = pushConditions(scan.conditions);
  const keys = grouping && keysOf(grouping);
  const [place] = standIn.places;
  if (!grouping || !keys || !isExact || place === undefined || standIn.places.length > 1) return undefined;

  const tokens = [...original];
  const { depth } = tokens[place] as Token;
  const start = tokens.findLastIndex((token, index) => index < place && token.depth < depth) + 1;
  const end = indexFrom(tokens, place, tokens.length, (token) => token.depth < depth);
  if (!isOneNarrowSelect(tokens.slice(start, end))) return undefined;

  const measures = new Map<string, MeasureInput>();
  const pushMeasure: PushMeasure = (measure) => {
    const id = JSON.stringify(measure);
    if (!measures.has(id)) measures.set(id, { ...measure, as: `m${measures.size}` });
    return quoteName(MEASURE_PREFIX + measures.get(id)?.as);
  };
  const countsDistinct = !grouping.hasSeveralSets && keys.every(({ isPlain }) => isPlain);
  for (let index = start; index < end; index++) {
    const call = callAt(tokens, index, grouping);
    if (!call || (call.isDistinct && !countsDistinct)) continue;
    const sql = combinedSql(call.name, call.column, { ...call, hasKeys: keys.length > 0 }, pushMeasure);
    if (sql) replaceTokens(tokens, index, call.length, ` ${sql} `);
  }
  if (keys.length + measures.size === 0) return undefined;
  dropWhere(tokens, place, end);

  const groupBy = keys.map(({ column, bucket }, index) => ({ column: columnPath(column), bucket, as: `k${index}` }));
  const request = { where: where && { bound: where }, groupBy, measures: [...measures.values()] };
  const select = { ...selectGroups({ source: { kind: 'table', table: standIn.table } }, request), orderBy: [] };
  const added = select.fields.slice(keys.length).map((field) => ({ ...field, name: MEASURE_PREFIX + field.name }));
  const columns = [
    ...keys.map(({ column }, index) => ({
      path: column.fieldPath.map(({ name }) => name),
      type: select.fields[index] as Field,
    })),
    ...added.map((type) => ({ path: [type.name], type })),
  ];
  return { standIn: { ...standIn, fields: [...standIn.fields, ...added] }, select, columns, tokens };
}

/** Whether the rewritten query reads only what the groups hold, and no aggregate is left that would count them as rows. */
export function combinesGroups({ fieldPaths, grouping }: TableScan, { columns }: PushedAggregate): boolean {
  const held = new Set(columns.map(({ path }) => JSON.stringify(path)));
  const isCombining = ({ term }: { term: Term }): boolean => {
    const argument = term?.kind === 'call' ? term.args[0] : undefined;
    return argument?.kind === 'column' && Boolean(argument.fieldPath[0]?.name.startsWith(MEASURE_PREFIX));
  };
  const isHeld = (fieldPath: readonly Field[]): boolean => held.has(JSON.stringify(fieldPath.map(({ name }) => name)));
  return grouping !== undefined && grouping.measures.every(isCombining) && fieldPaths.every(isHeld);
}

function keysOf(grouping: Grouping): PushedKey[] | undefined {
  const keys = new Map<string, PushedKey>();
  for (const key of grouping.keys.map(keyOf)) {
    // BigQuery would put 0 and -0 in one group.
    if (!key || key.column.type.type === 'FLOAT64') return undefined;
    const earlier = keys.get(columnPath(key.column));
    if (earlier && earlier.bucket !== key.bucket) return undefined;
    keys.set(columnPath(key.column), key);
  }
  return [...keys.values()];
}

/** A function of the day alone gives the same for a time that has been cut to its day. So too for hours and minutes. */
function keyOf(term: Term): PushedKey | undefined {
  const plain = portableColumn(term);
  if (plain) return { column: plain, isPlain: true };
  if (term?.kind !== 'call') return undefined;
  const [first] = term.args;
  const named = /^date_?(?:trunc|part)$/.test(term.name) && first?.kind === 'constant' && first.constant.value;
  const unit = term.name === 'OPERATOR_CAST' && term.type?.id === 'DATE' ? 'day' : folded(String(named || term.name));
  const subject = term.args.at(-1);
  const isWidened = subject?.kind === 'call' && subject.name === 'OPERATOR_CAST' && subject.type?.id === 'TIMESTAMP';
  const column = portableColumn(isWidened ? subject.args[0] : subject);
  const bucket = OF_THE_DAY.test(unit) ? 'DAY' : unit === 'hour' ? 'HOUR' : unit === 'minute' ? 'MINUTE' : undefined;
  if (!column || !isTime(column) || !bucket) return undefined;
  return { column, bucket: column.type.type === 'DATE' ? undefined : bucket, isPlain: false };
}

function indexFrom(tokens: readonly Token[], start: number, end: number, test: (token: Token) => boolean): number {
  const found = tokens.findIndex((token, index) => index > start && index < end && test(token));
  return found < 0 ? end : found;
}

/** A star would show the measures' columns, and a subquery has aggregates of its own. */
function isOneNarrowSelect(tokens: readonly Token[]): boolean {
  const isStar = ({ key }: Token, index: number): boolean =>
    key === 'COLUMNS' ||
    (key === '*' && ['SELECT', 'DISTINCT', 'ALL', ',', '.'].includes(tokens[index - 1]?.key ?? ''));
  return tokens.filter(({ key }) => key === 'SELECT').length === 1 && !tokens.some(isStar);
}

/** The call that starts at `start`, where it is one of the plan's aggregates of a bare column. */
function callAt(
  tokens: readonly Token[],
  start: number,
  { measures }: Grouping,
): { name: string; column?: Column; isDistinct: boolean; length: number } | undefined {
  if (tokens[start]?.kind !== 'word' || tokens[start + 1]?.key !== '(' || tokens[start - 1]?.key === '.')
    return undefined;
  const name = folded(tokens[start].text);
  const isDistinct = tokens[start + 2]?.key === 'DISTINCT';
  const first = start + (isDistinct ? 3 : 2);
  const path = chainAt(tokens, first).map(folded);
  const close = first + Math.max(1, path.length * 2 - 1);
  if (tokens[close]?.key !== ')' || ['OVER', 'FILTER'].includes(tokens[close + 1]?.key ?? '')) return undefined;
  const length = close + 1 - start;
  if (name === 'count' && !isDistinct && ['*', '1'].includes(tokens[first]?.key ?? '')) {
    return { name: 'count_star', isDistinct, length };
  }
  const columns = measures.flatMap(({ term, isDistinct: distinct }) => {
    const column =
      term?.kind === 'call' && term.name === name && term.args.length === 1 && portableColumn(term.args[0]);
    const isNamed =
      column && column.fieldPath.every((field, at, { length: count }) => folded(field.name) === path.at(at - count));
    return isNamed && distinct === isDistinct ? [column] : [];
  });
  return columns.length === 1 ? { name, column: columns[0], isDistinct, length } : undefined;
}

/** The source has applied it, and the groups lack its columns. Its text stays, since it may hold parameters. */
function dropWhere(tokens: Token[], place: number, end: number): void {
  const { depth } = tokens[place] as Token;
  const where = indexFrom(tokens, place, end, (token) => token.depth === depth && token.key === 'WHERE');
  if (where === end) return;
  const last = indexFrom(tokens, where, end, (token) => token.depth === depth && AFTER_WHERE.has(token.key)) - 1;
  const token = tokens[last] as Token;
  replaceTokens(tokens, where, 1, 'WHERE true OR (');
  tokens[last] = { ...token, replacement: `${token.replacement ?? token.text})` };
}

/** Has the source work out a measure for each group, and gives the name of its column in the stand-in. */
type PushMeasure = (measure: Omit<MeasureInput, 'as'>) => string;

/**
 * SQL over the source's groups that has the type and value which DuckDB's function `name` has over their rows.
 * Undefined where there is none.
 */
function combinedSql(
  name: string,
  column: Column | undefined,
  { isDistinct, hasKeys }: { isDistinct: boolean; hasKeys: boolean },
  pushMeasure: PushMeasure,
): string | undefined {
  const of = (measure: MeasureFunction): string =>
    pushMeasure({ function: measure, column: column && columnPath(column) });
  const count = (measure: MeasureFunction): string => `CAST(coalesce(sum(${of(measure)}), 0) AS BIGINT)`;
  if (!column) return name === 'count_star' ? count('COUNT') : undefined;
  const { type, precision, scale = 0 } = column.type;
  if (name === 'count')
    return isDistinct && type === 'FLOAT64' ? undefined : count(isDistinct ? 'COUNT_DISTINCT' : 'COUNT');
  if (isDistinct) return undefined;
  const native = duckDbType(column.type);
  if (name === 'min' && type === 'FLOAT64') {
    // BigQuery's MIN is NaN where any value is, and DuckDB's only where all are.
    const bound = { kind: 'not', part: { kind: 'isNaN', column } } as const;
    return `coalesce(min(${pushMeasure({ function: 'MIN', column: columnPath(column), where: { bound } })}), max(${of('MAX')}))`;
  }
  if (name === 'min' || name === 'max') return `CAST(${name}(${of(name === 'min' ? 'MIN' : 'MAX')}) AS ${native})`;
  if ((name !== 'sum' && name !== 'avg') || !['INT64', 'FLOAT64', 'NUMERIC'].includes(type)) return undefined;
  const total = `sum(${of('SUM')})`;
  const sum = type === 'NUMERIC' && precision !== undefined ? `CAST(${total} AS DECIMAL(38, ${scale}))` : total;
  if (name === 'sum') return sum;
  if (type === 'FLOAT64' || !hasKeys) return `(CAST(${sum} AS DOUBLE) / nullif(${count('COUNT')}, 0))`;
  // In groups DuckDB divides in extended precision, so only its own last step gives the same last digit.
  const units = `CAST(replace(CAST(coalesce(${sum}, 0) AS VARCHAR), '.', '') AS HUGEINT)`;
  const state = structOf([
    ['count', `CAST(${count('COUNT')} AS UBIGINT)`],
    ['value', units],
  ]);
  return `finalize(to_aggregate_state(${state}, 'avg', [${quoteText(native)}]))`;
}

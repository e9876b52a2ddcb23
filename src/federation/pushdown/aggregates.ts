import { folded, type Token } from '../../duckdb/guard/tokens.ts';
import { isColumn, rowsFrom, testOn } from '../../plan/expression.ts';
import { scalar, type Field } from '../../plan/field.ts';
import { columnPath } from '../../plan/inspect.ts';
import { measureType } from '../../plan/measures.ts';
import {
  allOf,
  type Column,
  type Expression,
  type GroupKey,
  type Measure,
  type MeasureFunction,
  type Predicate,
  type Select,
} from '../../plan/plan.ts';
import { duckDbType, quoteName, quoteText, structOf } from '../../sql/duckdb-types.ts';
import { replaceTokens } from '../names.ts';
import type { StagedColumn, StandIn } from '../workspace.ts';
import { pushConditions } from './conditions.ts';
import { computedTest, conditionOf, expressionOf, mayBeMinusZero } from './expressions.ts';
import { finerKeys, isPlain, sameKey, type SourceKey } from './keys.ts';
import { nativeName, type NativeType, type Term } from './logical-plan.ts';
import type { AggregateCall, PlanSurvey, TableScan } from './survey.ts';

// The source groups the rows. The stand-in then has one row for each group, with a further column for each measure,
// and the caller's SELECT runs over those, with each aggregate replaced by one that combines the groups.

/** The caller's query, made to read groups. */
export interface RewrittenQuery {
  readonly standIn: StandIn;
  readonly tokens: readonly Token[];
  readonly where?: Predicate;
  readonly measures: readonly Measure[];
  /** Set where the source counts distinct values, which is right only if it groups by no more than these keys. */
  readonly onlyKeys?: readonly SourceKey[];
}

/** Plans a SELECT over the stand-ins. Undefined where it is not valid. */
type Surveyor = (tokens: readonly Token[]) => Promise<PlanSurvey | undefined>;

const MEASURE_PREFIX = '$measure';
const AFTER_WHERE = new Set('GROUP HAVING WINDOW QUALIFY ORDER LIMIT OFFSET FETCH UNION EXCEPT INTERSECT'.split(' '));
const COMBINABLE = new Set('count count_star count_if countif sum avg mean min max bool_and bool_or'.split(' '));
/** These give the same however often a value is repeated. */
const REPEAT_PROOF = new Set(['min', 'max', 'bool_and', 'bool_or']);

/** Undefined where the table is not grouped. The result has yet to be planned, and to pass `groupsFor`. */
export async function overGroups(
  { standIn, grouping, conditions }: TableScan,
  original: readonly Token[],
  surveyOf: Surveyor,
): Promise<RewrittenQuery | undefined> {
  const [place] = standIn.places;
  if (!grouping || place === undefined || standIn.places.length > 1) return undefined;
  const { where, isExact } = pushConditions(conditions, computedTest);
  const tokens = [...original];
  const { depth } = tokens[place] as Token;
  const start = tokens.findLastIndex((token, index) => index < place && token.depth < depth) + 1;
  const end = indexFrom(tokens, place, tokens.length, (token) => token.depth < depth);
  if (!isOneNarrowSelect(tokens.slice(start, end))) return undefined;

  const spans = callSpans(tokens, start, end);
  const calls = spans.length > 0 ? (await surveyOf(selectOfCalls(tokens, spans, place, end)))?.aggregates : [];
  const keys = grouping.keys.map(sameKey);
  const hasKeys = keys.length > 0;
  const countsDistinct =
    isExact &&
    !grouping.hasSeveralSets &&
    keys.every((key) => key !== undefined) &&
    grouping.measures.every((call) => combinedSql(call, { hasKeys, countsDistinct: true }, () => ''));

  const measures = new Map<string, Measure>();
  const pushMeasure: PushMeasure = (measure) => {
    const id = JSON.stringify(measure);
    if (!measures.has(id)) measures.set(id, named(`m${measures.size}`, measure));
    return quoteName(MEASURE_PREFIX + measures.get(id)?.output.name);
  };
  for (const [index, [from, to]] of spans.entries()) {
    const call = calls?.[index];
    const sql = call && combinedSql(call, { hasKeys, countsDistinct }, pushMeasure);
    if (sql) replaceCall(tokens, from, to, sql);
  }
  if (isExact) dropWhere(tokens, place, end);

  const pushed = [...measures.values()];
  const added = pushed.map(({ output }) => ({ ...output, name: MEASURE_PREFIX + output.name }));
  return {
    standIn: { ...standIn, fields: [...standIn.fields, ...added] },
    tokens,
    where,
    measures: pushed,
    onlyKeys: pushed.some((measure) => measure.function === 'COUNT_DISTINCT') ? (keys as SourceKey[]) : undefined,
  };
}

/**
 * The groups that answer the rewritten query, given how its plan reads them. Undefined where it needs a value that
 * groups cannot hold, or has an aggregate left that would count them as rows.
 */
export function groupsFor(
  { grouping, conditions, fieldPaths }: TableScan,
  { standIn, where, measures, onlyKeys }: RewrittenQuery,
): { select: Select; columns: StagedColumn[] } | undefined {
  if (!grouping) return undefined;
  const terms = [...grouping.keys, ...conditions];
  for (const { term, isDistinct, filters } of grouping.measures) {
    if (term?.kind !== 'call') return undefined;
    if (isMeasureColumn(term.args[0])) continue;
    if (!isDistinct && !REPEAT_PROOF.has(term.name)) return undefined;
    terms.push(...term.args, ...filters);
  }
  const needed = terms.map(finerKeys);
  if (!needed.every((keys) => keys !== undefined)) return undefined;
  const idOf = (key: SourceKey): string => JSON.stringify(key);
  if (onlyKeys && needed.flat().some((key) => !onlyKeys.map(idOf).includes(idOf(key)))) return undefined;

  const keys: GroupKey[] = [];
  const samples: Measure[] = [];
  const staged = new Map<Field, Column>();
  const all = [...new Map(needed.flat().map((key) => [idOf(key), key])).values()];
  for (const path of new Set(all.map(({ column }) => columnPath(column)))) {
    const own = all.filter(({ column }) => columnPath(column) === path);
    const plain = own.find(isPlain);
    const used = plain ? [plain] : own;
    for (const { value, bucket } of used) {
      keys.push({ output: { name: `k${keys.length}`, ...scalar(value.type.type) }, column: value, bucket });
    }
    const { column, value } = used[0] as SourceKey;
    // The start of a bucket lies in it. Otherwise the least value stands for its group.
    const sample =
      used.length > 1 || !isColumn(value) ? named(`s${samples.length}`, { function: 'MIN', column }) : undefined;
    if (sample) samples.push(sample);
    staged.set((sample ?? (keys.at(-1) as GroupKey)).output, column);
  }
  const isHeld = (fieldPath: readonly Field[]): boolean =>
    Boolean(fieldPath[0]?.name.startsWith(MEASURE_PREFIX)) ||
    all.some(({ column }) => columnPath(column) === columnPath({ ...column, fieldPath }));
  if (keys.length + measures.length === 0 || !fieldPaths.every(isHeld)) return undefined;

  const input = rowsFrom({ kind: 'table', table: standIn.table }, where);
  const from = { kind: 'aggregate', input, keys, measures: [...measures, ...samples] } as const;
  const columns = [
    ...[...staged].map(([type, { fieldPath }]) => ({ path: fieldPath.map(({ name }) => name), type })),
    ...measures.map(({ output }) => ({ path: [MEASURE_PREFIX + output.name], type: output })),
  ];
  return { select: { kind: 'select', from, fields: columns.map(({ type }) => type), orderBy: [] }, columns };
}

function isMeasureColumn(term: Term): boolean {
  return term?.kind === 'column' && Boolean(term.fieldPath[0]?.name.startsWith(MEASURE_PREFIX));
}

function named(name: string, measure: Omit<Measure, 'output'>): Measure {
  const type = measure.column && measureType(measure.function, measure.column.type);
  return { ...measure, output: { name, ...scalar(type ?? 'INT64') } };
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

/** The first token of each call of an aggregate that could be combined, and the one after its last. */
function callSpans(tokens: readonly Token[], start: number, end: number): [number, number][] {
  const past = (open: number): number => indexFrom(tokens, open, end, ({ depth }) => depth === tokens[open]?.depth) + 1;
  const spans: [number, number][] = [];
  for (let index = start; index < end; index++) {
    const { kind, text } = tokens[index] as Token;
    if (kind !== 'word' || !COMBINABLE.has(folded(text))) continue;
    if (tokens[index + 1]?.key !== '(' || tokens[index - 1]?.key === '.') continue;
    let to = past(index + 1);
    if (tokens[to]?.key === 'FILTER' && tokens[to + 1]?.key === '(') to = past(to + 1);
    if (tokens[to]?.key === 'OVER') continue;
    spans.push([index, to]);
    index = to - 1;
  }
  return spans;
}

/** A SELECT of just those calls. Its plan tells what each means, with names bound and casts spelled out. */
function selectOfCalls(
  tokens: readonly Token[],
  spans: readonly [number, number][],
  place: number,
  end: number,
): Token[] {
  const table = tokens[place] as Token;
  const word = (text: string): Token => ({ ...table, gap: ' ', replacement: `${text} ` });
  const endsTable = ({ key, depth }: Token): boolean =>
    depth === table.depth && (key === 'WHERE' || key === 'SELECT' || AFTER_WHERE.has(key));
  return [
    ...spans.flatMap(([from, to], index) => [word(index === 0 ? 'SELECT' : ','), ...tokens.slice(from, to)]),
    word('FROM'),
    ...tokens.slice(place, indexFrom(tokens, place, end, endsTable)),
  ];
}

/** The call's parameters stay in a condition that is always true, since each must still have a place to be bound to. */
function replaceCall(tokens: Token[], from: number, to: number, sql: string): void {
  const parameters = tokens.slice(from, to).filter(({ kind }) => kind === 'parameter');
  replaceTokens(tokens, from, to - from, ` ${sql} `);
  if (parameters.length === 0) return;
  replaceTokens(tokens, from, 1, ' CASE WHEN true');
  for (const [index, token] of parameters.entries())
    tokens[from + 1 + index] = { ...token, replacement: ` OR ${token.replacement} IS NULL` };
  replaceTokens(tokens, to - 1, 1, ` THEN ${sql} END `);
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
type PushMeasure = (measure: Omit<Measure, 'output'>) => string;

/** SQL over the source's groups that has the type and value which the call has over their rows, if there is any. */
function combinedSql(
  { term, isDistinct, filters }: AggregateCall,
  { hasKeys, countsDistinct }: { hasKeys: boolean; countsDistinct: boolean },
  pushMeasure: PushMeasure,
): string | undefined {
  if (term?.kind !== 'call' || !term.type || term.args.length > 1) return undefined;
  const { name } = term;
  const [argument] = term.args;
  const result = nativeName(term.type);
  const isCountIf = name === 'count_if' || name === 'countif';
  const conditions = filters.map(conditionOf);
  if (conditions.includes(undefined)) return undefined;
  const column = term.args.length > 0 ? expressionOf(argument) : undefined;
  const of = (measure: MeasureFunction, only?: Predicate): string =>
    pushMeasure({ function: measure, column, where: allOf(...conditions, only) });
  const count = (measure: MeasureFunction, only?: Predicate): string =>
    `CAST(coalesce(sum(${of(measure, only)}), 0) AS BIGINT)`;
  if (!column) return name === 'count_star' ? count('COUNT') : undefined;
  const { type } = column.type;
  if (isDistinct && !REPEAT_PROOF.has(name))
    return name === 'count' && countsDistinct && type !== 'FLOAT64' ? count('COUNT_DISTINCT') : undefined;
  if (name === 'count') return count('COUNT');
  if (isCountIf) {
    const isTrue = testOn(column, (flag) => ({ kind: 'compare', column: flag, operator: '=', value: true }));
    return `CAST(CASE WHEN ${count('COUNT')} > 0 THEN ${count('COUNT', isTrue)} END AS ${result})`;
  }
  if (REPEAT_PROOF.has(name)) {
    if (!isColumn(column) && mayBeMinusZero(column)) return undefined;
    if (name === 'max' || name === 'bool_or') return `CAST(max(${of('MAX')}) AS ${result})`;
    if (type !== 'FLOAT64') return `CAST(min(${of('MIN')}) AS ${result})`;
    // BigQuery's MIN is NaN where any value is, and DuckDB's only where all are.
    const isNaN = testOn(column, (value) => ({ kind: 'isNaN', column: value }));
    return `coalesce(min(${of('MIN', { kind: 'not', part: isNaN })}), max(${of('MAX')}))`;
  }
  if (!['sum', 'avg', 'mean'].includes(name) || !['INT64', 'FLOAT64', 'NUMERIC'].includes(type)) return undefined;
  const total = `sum(${of('SUM')})`;
  if (name === 'sum') return `CAST(${total} AS ${result})`;
  const native = inputType(argument, column);
  const sum = type === 'NUMERIC' ? `CAST(${total} AS ${native.replace(/\d+/, '38')})` : total;
  if (type === 'FLOAT64' || !hasKeys) return `(CAST(${sum} AS DOUBLE) / nullif(${count('COUNT')}, 0))`;
  // In groups DuckDB divides in extended precision, so only its own last step gives the same last digit.
  const units = `CAST(replace(CAST(coalesce(${sum}, 0) AS VARCHAR), '.', '') AS HUGEINT)`;
  const state = structOf([
    ['count', `CAST(${count('COUNT')} AS UBIGINT)`],
    ['value', units],
  ]);
  return `finalize(to_aggregate_state(${state}, 'avg', [${quoteText(native)}]))`;
}

/** The type in which DuckDB takes an aggregate's argument. */
function inputType(argument: Term, value: Expression): string {
  const native: NativeType | undefined =
    argument?.kind === 'call' ? argument.type : argument?.kind === 'constant' ? argument.constant.type : undefined;
  return native?.id === 'DECIMAL' ? nativeName(native) : duckDbType(value.type);
}

import { badInput, GadwallError } from '../../errors.ts';
import { bucketStartOf } from '../calendar.ts';
import { call, compared, integer, isNull, kept, literal, outputOf, project, rowsFrom, when } from '../expression.ts';
import { scalar, type Field } from '../field.ts';
import { columnPath, predicatePaths } from '../inspect.ts';
import { thenBy } from '../keyset.ts';
import {
  columnOf,
  type Expression,
  type OutputColumn,
  type ProjectSource,
  type Select,
  type SortKey,
  type Source,
} from '../plan.ts';
import { visitSource } from '../walk.ts';
import { filled } from './fill.ts';
import { measured } from './measuring.ts';
import {
  extended,
  isNumbered,
  joinedColumn,
  joinGroups,
  keyFields,
  partialsOf,
  united,
  type Partials,
} from './partials.ts';
import { internal, type AnalysisKey, type Question } from './question.ts';

/** Columns that list the keys which a row merges: those that it is a total over, and those of which it is the rest. */
export const TOTAL_OF: Field = { name: 'totalOf', type: 'STRING', mode: 'REPEATED' };
export const REST_OF: Field = { name: 'restOf', type: 'STRING', mode: 'REPEATED' };

/** What a row has for a key, in the order in which such rows come. */
const [VALUE, REST, TOTAL] = [0, 1, 2];
const INT64 = scalar('INT64');
const LEVEL = internal('level', INT64);

/** BigQuery works out a WITH entry anew wherever it is named, and refuses a statement that grows too large by that. */
const MAX_READS = 200;

const upTo = (count: number): number[] => Array.from({ length: count }, (_, index) => index);
const ascending = (field: Field): SortKey => ({ column: columnOf(field), descending: false, nullsFirst: true });

/** The groups of a question, and their whole order given the one that was asked for. */
export function answer(question: Question, asked: readonly SortKey[]): { from: ProjectSource; orderBy: SortKey[] } {
  const { keys, links, measures, outputs, totals } = question;
  const partials = filled(keys.reduce(withTop, partialsOf(question)));
  const states = keys.map(({ top }, position) =>
    position >= links && (totals || top) ? internal(`state${position}`, INT64) : undefined,
  );
  const marks = states.filter((state) => state !== undefined);

  const levels = upTo(keys.length + 1)
    .slice(totals ? links : -1)
    .toReversed();
  const values = partials.keys.map(([value]) => value);
  const fields = [...values, ...marks, LEVEL, ...measures.map(({ measure }) => measure.output)];
  const parts = levels.map((level) => {
    const rows = rowsFrom(measured(partials, upTo(level), measures, `level${level}`));
    checkReads(rows);
    const changes = (field: Field): Expression | undefined => {
      if (field === LEVEL) return integer(level);
      if (values.indexOf(field) >= level) return literal(null, field.type);
      const position = states.indexOf(field);
      if (position < 0) return undefined;
      const isRest = partials.keys[position]?.[1];
      if (position >= level || !isRest) return integer(position >= level ? TOTAL : VALUE);
      return when(compared(columnOf(isRest), '=', true), integer(REST), integer(VALUE));
    };
    return [rows, changes] as const;
  });

  const shown = keys.map(({ key: { output, bucket }, timeZone }, position): OutputColumn => {
    const value = columnOf(values[position] as Field);
    const isNumber = bucket && isNumbered(question, position, partials.axis);
    return { output, value: isNumber ? bucketStartOf(value, bucket, { type: output.type, timeZone }) : value };
  });
  const listOf = (output: Field, state: number): OutputColumn => {
    const names = keys.flatMap(({ label }, position) => {
      const mark = states[position];
      return mark ? [when(compared(columnOf(mark), '=', String(state)), literal(label, 'STRING'))] : [];
    });
    return {
      output,
      value: { ...call('LIST', 'STRING', names.length > 0 ? names : [literal(null, 'STRING')]), type: output },
    };
  };
  const lists = [
    ...(totals ? [listOf(TOTAL_OF, TOTAL)] : []),
    ...(keys.some(({ top }) => top) ? [listOf(REST_OF, REST)] : []),
  ];
  const groups = project(rowsFrom(united(fields, ...parts)), [
    ...shown,
    ...outputs,
    ...lists,
    ...[...marks, LEVEL].map(kept),
  ]);

  const { orderBy, columns } = totals
    ? nestedOrder(question, states, asked)
    : { orderBy: flatOrder(question, states, asked), columns: [] };
  const keyOutputs = shown.map(({ output }) => output);
  const from = {
    ...extended(rowsFrom(groups), columns),
    key: [...keyOutputs.slice(links), ...marks],
    links: keyOutputs.slice(0, links),
  };
  checkReads(rowsFrom(from));
  return { from, orderBy };
}

/** Puts all but the best values of a key together, within each value of the keys before it. */
function withTop(partials: Partials, { top, label }: AnalysisKey, position: number): Partials {
  if (!top) return partials;
  const { keys, measures } = partials.question;
  const named = new Set(predicatePaths(isNull(top.by)).map(([field]) => field?.name));
  const ranking = measures.filter(({ measure }) => named.has(measure.output.name));
  if (ranking.some(({ window, shift, across }) => window ?? shift ?? across.length > 0))
    throw badInput(`The top values of ${label} cannot be chosen by a measure with a window, a shift or across.`);
  const ignored = measures
    .flatMap(({ across }) => (across.includes(position) ? [] : across))
    .find((other) => other < position);
  if (ignored !== undefined) {
    throw badInput(
      `across cannot ignore ${keys[ignored]?.label}, within which the top values of ${label} are chosen.`,
      `Put ${label} first in groupBy, or add it to across.`,
    );
  }

  const value = partials.keys[position]?.[0] as Field;
  const own = keyFields(partials, upTo(position + 1));
  const score = outputOf('$score', top.by);
  const scored = project(rowsFrom(measured(partials, upTo(position + 1), ranking, `top${position}`)), [
    ...own.map(kept),
    score,
  ]);
  const rank = outputOf('$rank', {
    kind: 'over',
    name: 'ROW_NUMBER',
    type: INT64,
    args: [],
    partitionBy: keyFields(partials, upTo(position)).map((field) => columnOf(field)),
    orderBy: [{ column: columnOf(score.output), descending: true, nullsFirst: false }, ascending(value)],
  });
  const best = rowsFrom(
    project(rowsFrom(scored), [...own.map(kept), rank]),
    compared(columnOf(rank.output), '<=', String(top.first)),
  );
  const isRest = isNull(joinedColumn('$best', rank.output));
  const rest = outputOf(`$rest${position}`, when(isRest, literal(true, 'BOOL'), literal(false, 'BOOL')));
  const rows = extended(rowsFrom(joinGroups(partials.rows, '$best', best, own)), [
    { output: value, value: when({ kind: 'not', part: isRest }, columnOf(value)) },
    rest,
  ]);
  checkReads(rowsFrom(rows));
  const withRest = partials.keys.with(position, [value, rest.output]);
  return {
    ...partials,
    rows: { ...rows, sharedAs: `rest${position}` },
    keys: withRest,
    onlyValue: undefined,
    isUnique: false,
  };
}

/** The order asked for, then the keys. The rest comes after the values that it is the rest of, however large it is. */
function flatOrder(
  { keys, links }: Question,
  states: readonly (Field | undefined)[],
  asked: readonly SortKey[],
): SortKey[] {
  const whole = thenBy(
    asked,
    keys.slice(links).map(({ key }) => columnOf(key.output)),
  );
  let waiting = [...states.entries()];
  return whole.flatMap((sort) => {
    const position = keys.findIndex(({ key }) => key.output.name === columnPath(sort.column));
    const due = waiting.filter(([at]) => position < 0 || at === position);
    waiting = waiting.filter((entry) => !due.includes(entry));
    return [...due.flatMap(([, state]) => (state ? [ascending(state)] : [])), sort];
  });
}

/** Each subtotal follows its groups. A measure orders the values of each key by their own subtotals. */
function nestedOrder(
  { keys, links }: Question,
  states: readonly (Field | undefined)[],
  asked: readonly SortKey[],
): { orderBy: SortKey[]; columns: OutputColumn[] } {
  const columns: OutputColumn[] = [];
  const outputs = keys.map(({ key }) => key.output);
  const orderBy = outputs.flatMap((output, position) => {
    if (position < links) return [];
    const prefix = [...outputs.slice(0, position + 1), ...states.slice(0, position + 1)].filter(
      (field) => field !== undefined,
    );
    const sorts = asked.flatMap((sort) => {
      const name = columnPath(sort.column);
      if (outputs.some((key) => key.name === name)) return name === output.name ? [sort] : [];
      if (position === keys.length - 1) return [sort];
      const own = when(compared(columnOf(LEVEL), '=', String(position + 1)), sort.column);
      const partitionBy = prefix.map((field) => columnOf(field));
      const subtotal = outputOf(`$subtotal${columns.length}`, {
        kind: 'over',
        name: 'MAX',
        type: own.type,
        args: [own],
        partitionBy,
        orderBy: [],
      });
      columns.push(subtotal);
      return [{ ...sort, column: columnOf(subtotal.output) }];
    });
    return [ascending(states[position] as Field), ...thenBy(sorts, [columnOf(output)])];
  });
  return { orderBy, columns };
}

const readCounts = new WeakMap<Source, number>();

/** How often the finest groups are named, once every WITH entry is written out. */
function readsOf({ from }: Select): number {
  if (from.kind === 'project' && from.sharedAs === 'partials') return 1;
  let count = readCounts.get(from) ?? 0;
  if (count > 0) return count;
  const add = (rows: Select): Select => ((count += readsOf(rows)), rows);
  visitSource(from, { input: add, joined: add });
  readCounts.set(from, count);
  return count;
}

function checkReads(rows: Select): void {
  if (readsOf(rows) <= MAX_READS) return;
  throw new GadwallError('LIMIT_EXCEEDED', 'The aggregate combines too many totals, windows, shifts and top values.', {
    hint: 'Split it into several, or use fewer keys.',
  });
}

import { badInput, GadwallError, quoted } from '../errors.ts';
import type { FramedMeasure, AnalysisKey } from './analysis/question.ts';
import { checkSpan, isTime, zoneOf } from './calendar.ts';
import { isColumn, isNull, isNumber } from './expression.ts';
import { isOrdered, typeName, type FieldType, type ValueType } from './field.ts';
import {
  bindColumn,
  bindFilter,
  bindValue,
  hintFor,
  type Columns,
  type Filter,
  type Maybe,
  type ValueInput,
} from './filter.ts';
import { parseFormula } from './formula.ts';
import { columnPath, predicatePaths } from './inspect.ts';
import { linkOn, type JoinableRows } from './joins.ts';
import { checkColumnName } from './names.ts';
import {
  columnOf,
  type Expression,
  type Measure,
  type MeasureFunction,
  type OutputColumn,
  type TimeBucket,
} from './plan.ts';
import { MAX_WINDOW } from './run-time-limits.ts';

/** Which rows a measure takes for a group. On a formula, they apply to each measure in it. */
interface Modifiers {
  readonly where?: Maybe<Filter>;
  readonly window?: Maybe<{
    readonly last?: Maybe<number>;
    readonly toDate?: Maybe<TimeBucket>;
    readonly cumulative?: Maybe<boolean>;
  }>;
  readonly shift?: Maybe<{
    readonly by: number;
    readonly unit: TimeBucket;
    readonly timeZone?: Maybe<string>;
    readonly column?: Maybe<string>;
  }>;
  readonly across?: Maybe<readonly string[]>;
}

/** The API's `Measure`. It has one of `function`, `formula` and `named`. */
export interface MeasureInput extends ValueInput, Modifiers {
  readonly as: string;
  readonly function?: Maybe<MeasureFunction>;
  readonly quantile?: Maybe<number>;
  readonly formula?: Maybe<string>;
  readonly named?: Maybe<string>;
}

/** A table's named measures. Their formulas name one another, whatever a request calls its own. */
export interface NamedMeasures {
  readonly all: readonly MeasureInput[];
  /** The names that the caller may ask for. */
  readonly granted: ReadonlySet<string>;
}

/** With the formulas that it names written out. */
const MAX_FORMULA_TERMS = 100;

/** The type of a measure over values of `input`, or undefined where it does not apply to them. */
export function measureType(measure: MeasureFunction, input: ValueType): FieldType | undefined {
  if (input.mode === 'REPEATED') return undefined;
  if (measure === 'COUNT') return 'INT64';
  if (!isOrdered(input)) return undefined;
  if (measure === 'COUNT_DISTINCT') return 'INT64';
  if (measure === 'MIN' || measure === 'MAX' || measure === 'APPROX_QUANTILE') return input.type;
  if (!isNumber(input.type)) return undefined;
  return measure === 'STDDEV' || (measure === 'AVG' && input.type === 'INT64') ? 'FLOAT64' : input.type;
}

export function isCount({ function: name }: Pick<Measure, 'function'>): boolean {
  return name === 'COUNT' || name === 'COUNT_DISTINCT';
}

/** Binds a request's measures: the functions that are worked out over rows, and each output as an expression of them. */
export class MeasureSet {
  readonly measures: FramedMeasure[] = [];
  readonly outputs: readonly OutputColumn[];
  readonly #inputs: readonly MeasureInput[];
  readonly #named: NamedMeasures | undefined;
  readonly #origin: JoinableRows;
  readonly #columns: Columns;
  readonly #keys: readonly AnalysisKey[];
  /** By what they compute, so that formulas share them. */
  readonly #known = new Map<string, FramedMeasure>();
  #terms = 0;

  constructor(
    inputs: readonly MeasureInput[],
    named: NamedMeasures | undefined,
    origin: JoinableRows,
    columns: Columns,
    keys: readonly AnalysisKey[],
  ) {
    this.#inputs = inputs;
    this.#named = named;
    this.#origin = origin;
    this.#columns = columns;
    this.#keys = keys;
    for (const input of inputs) checkInput(input);
    const plain = inputs.map((input) => input.function && this.#add(input, input.as));
    this.outputs = inputs.map((input, index) => {
      this.#terms = 0;
      const value = plain[index] ?? this.#valueOf(input, {}, []);
      return { output: { name: input.as, type: value.type.type, mode: value.type.mode }, value };
    });
  }

  /** The value of one of the request's measures, or else of a named one. */
  valueNamed(name: string, user: string): Expression {
    this.#terms = 0;
    return this.#valueOf(this.#find(name, user, this.#inputs), {}, []);
  }

  #find(name: string, user: string, among: readonly MeasureInput[]): MeasureInput {
    const { all = [], granted } = this.#named ?? {};
    const known = among === all ? all : [...among, ...all.filter(({ as }) => granted?.has(as))];
    const found = known.find(({ as }) => as.toLowerCase() === name.toLowerCase());
    if (found) return found;
    const names = known.slice(0, 30).map(({ as }) => as);
    throw badInput(
      `${user} names ${quoted(name)}, which is not a measure.`,
      names.length > 0 ? `The measures are ${names.join(', ')}.` : undefined,
    );
  }

  /** `users` are the formulas that lead here, and `outer` what they apply to their measures. */
  #valueOf(input: MeasureInput, outer: Modifiers, users: readonly MeasureInput[]): Expression {
    const { as } = users[0] ?? input;
    if (users.includes(input)) throw badInput(`The formula of ${quoted(input.as)} depends on itself.`);
    if (++this.#terms > MAX_FORMULA_TERMS)
      throw new GadwallError(
        'LIMIT_EXCEEDED',
        `The formula of ${quoted(as)} comes to more than ${MAX_FORMULA_TERMS} terms.`,
      );
    const modifiers = combined(input, outer, as);
    if (input.function) {
      const whole = { ...input, ...modifiers };
      const known = this.#known.get(identityOf(whole));
      return known ? columnOf(known.measure.output) : this.#add(whole, `${as}$${this.measures.length}`);
    }
    const all = this.#named?.all ?? [];
    const among = all.includes(input) ? all : input.named ? [] : this.#inputs;
    const valueOf = (name: string): Expression =>
      this.#valueOf(this.#find(name, `The measure ${quoted(input.as)}`, among), modifiers, [...users, input]);
    if (input.named) return valueOf(input.named);
    const value = parseFormula(input.formula as string, valueOf);
    this.#terms += (input.formula as string).split(/[-+*/]/).length >> 1;
    return value;
  }

  #add(input: MeasureInput, name: string): Expression {
    const measure = bindMeasure(input, name, this.#columns);
    const { column, function: used } = measure;
    const [fieldPath = []] = column ? predicatePaths(isNull(column)) : [];
    const isRepeatProof = used === 'MIN' || used === 'MAX' || used === 'COUNT_DISTINCT';
    const per = isRepeatProof ? [] : linkOn(this.#origin, fieldPath);
    const framed = {
      measure,
      window: windowOf(input),
      shift: shiftOf(input, this.#columns),
      across: (input.across ?? []).map((label) => this.#positionOf(label, input.as)),
      per: per.length > 0 ? per : undefined,
    };
    this.measures.push(framed);
    this.#known.set(identityOf(input), framed);
    return columnOf(measure.output);
  }

  #positionOf(name: string, user: string): number {
    const position = this.#keys.findIndex(({ label }) => label.toLowerCase() === name.toLowerCase());
    if (position >= 0) return position;
    throw badInput(
      `The across of ${quoted(user)} names ${quoted(name)}, which is not a key.`,
      'Name a key of groupBy.',
    );
  }
}

function identityOf({
  function: name,
  column,
  type,
  element,
  quantile,
  where,
  window,
  shift,
  across,
}: MeasureInput): string {
  return JSON.stringify([name, column, type, element, quantile, where, window, shift, across?.length ? across : null]);
}

function checkInput(input: MeasureInput): void {
  const { as, column, type, element, quantile } = input;
  checkColumnName(as);
  if ([input.function, input.formula, input.named].filter((way) => way != null).length !== 1 || input.named === '')
    throw badInput(`The measure ${quoted(as)} needs just one of function, formula and named.`);
  if (!input.function && (column ?? type ?? element ?? quantile) != null)
    throw badInput(`The measure ${quoted(as)} has no function, so it takes no column, type, element or quantile.`);
}

function combined(own: Modifiers, outer: Modifiers, name: string): Modifiers {
  const twice = (['window', 'shift'] as const).find((modifier) => own[modifier] && outer[modifier]);
  if (twice) throw badInput(`${quoted(name)} puts a ${twice} on a measure that has one already.`);
  return {
    where: own.where && outer.where ? { and: [own.where, outer.where] } : (own.where ?? outer.where),
    window: own.window ?? outer.window,
    shift: own.shift ?? outer.shift,
    across: [...(own.across ?? []), ...(outer.across ?? [])],
  };
}

function windowOf({ as, window }: MeasureInput): FramedMeasure['window'] {
  if (!window) return undefined;
  const { last, toDate, cumulative } = window;
  if ([last, toDate, cumulative || null].filter((way) => way != null).length !== 1)
    throw badInput(`The window of ${quoted(as)} needs just one of last, toDate and cumulative: true.`);
  if (last != null && (last < 1 || last > MAX_WINDOW))
    throw badInput(
      `The window of ${quoted(as)} has last: ${last}, which must be from 1 to ${MAX_WINDOW.toLocaleString('en')}.`,
    );
  return { last: last ?? undefined, toDate: toDate ?? undefined };
}

function shiftOf({ as, shift }: MeasureInput, columns: Columns): FramedMeasure['shift'] {
  if (!shift) return undefined;
  const { by, unit } = shift;
  checkSpan(by, unit, `The shift of ${quoted(as)}`);
  const column = shift.column == null ? undefined : bindColumn(shift.column, columns);
  if (column && !(isTime(column.type.type) && isOrdered(column.type)))
    throw badInput(`A shift does not apply to ${columnPath(column)}, which is ${typeName(column.type)}.`);
  return { by, unit, column, timeZone: shift.timeZone == null ? undefined : zoneOf(shift.timeZone) };
}

function bindMeasure(input: MeasureInput, name: string, columns: Columns): Measure {
  const used = input.function as MeasureFunction;
  const column = input.column == null ? undefined : bindValue({ ...input, column: input.column }, columns);
  if (!column && (used !== 'COUNT' || input.element || input.type))
    throw badInput(`The measure ${quoted(input.as)} needs a column.`);
  const type = column && measureType(used, column.type);
  if (column && !type) {
    const hint = column.type.mode === 'REPEATED' ? 'Name it in unnest, to measure its elements.' : hintFor(column.type);
    const path = isColumn(column) ? columnPath(column) : input.column;
    const isJsonText = !isColumn(column) && column.kind === 'call';
    throw badInput(
      `${used} does not apply to ${path}, which is ${typeName(column.type)}.`,
      isJsonText ? 'Say what the JSON holds, with `type`.' : hint,
    );
  }
  return {
    output: { name, type: type ?? 'INT64', mode: isCount({ function: used }) ? 'REQUIRED' : 'NULLABLE' },
    function: used,
    column,
    quantile: quantileOf(input),
    where: input.where ? bindFilter(input.where, columns) : undefined,
  };
}

/** BigQuery takes a number of equal parts rather than a fraction. */
function quantileOf({ as, function: name, quantile }: MeasureInput): Measure['quantile'] {
  if (name !== 'APPROX_QUANTILE') {
    if (quantile == null) return undefined;
    throw badInput(`The measure ${quoted(as)} has a quantile, which only APPROX_QUANTILE takes.`);
  }
  if (quantile != null && quantile >= 0 && quantile <= 1) {
    const parts = [100, 1000, 10_000].find((count) => Math.abs(quantile * count - Math.round(quantile * count)) < 1e-9);
    if (parts) return { part: Math.round(quantile * parts), parts };
  }
  throw badInput(
    `The measure ${quoted(as)} needs a quantile from 0 to 1, with at most four decimals.`,
    'The median is 0.5.',
  );
}

import { badInput, quoted } from '../../errors.ts';
import { selectGroups } from '../../plan/aggregate.ts';
import type { GroupKeyInput } from '../../plan/group-keys.ts';
import type { MeasureInput } from '../../plan/measures.ts';
import { REST_OF, TOTAL_OF } from '../../plan/analysis/answer.ts';
import { isNumber } from '../../plan/expression.ts';
import { distinctNames, findField } from '../../plan/field.ts';
import type { Filter, Maybe, Order, ValueInput } from '../../plan/filter.ts';
import type { JoinColumns, MeasureFunction, Select } from '../../plan/plan.ts';
import type { Member, NumberStyle, Shape } from '../../plan/shape.ts';
import type { SelectedField } from '../selection.ts';
import {
  entriesOf,
  filterOf,
  logicOf,
  onlyEntry,
  someOf,
  testOf,
  TYPED_VALUES,
  typedTest,
  type Sort,
} from './filters.ts';
import { groupingOf, type Grouping } from './grouping.ts';
import type { FlatColumn, InputValue, TypedTable } from './model.ts';
import type { MeasureFamily } from './names.ts';

export interface MeasureField {
  readonly function: MeasureFunction;
  /** Measures that give the same types share one object type. */
  readonly family: MeasureFamily;
  readonly description: string;
}

/** The fields of a group that hold one measure for each column. */
export const MEASURE_FIELDS: Readonly<Record<string, MeasureField>> = {
  sum: { function: 'SUM', family: 'Sums', description: 'The sum; null where there are no values.' },
  avg: { function: 'AVG', family: 'Averages', description: 'The mean.' },
  min: { function: 'MIN', family: 'Values', description: 'The lowest value.' },
  max: { function: 'MAX', family: 'Values', description: 'The highest value.' },
  countDistinct: { function: 'COUNT_DISTINCT', family: 'Counts', description: 'How many different values there are.' },
  stddev: { function: 'STDDEV', family: 'Deviations', description: 'The standard deviation of a sample.' },
  approxQuantile: { function: 'APPROX_QUANTILE', family: 'Values', description: 'An estimate of a quantile.' },
};

/** Counts are JSON numbers. So are the measures of a column that is exposed as one, though a sum can outgrow Int. */
export function styleOf(family: MeasureFamily, { style }: FlatColumn): NumberStyle | undefined {
  if (family === 'Counts') return 'Float';
  return family === 'Values' ? style : style && 'Float';
}

const MAX_OUTPUT_NAME = 250;

/** A parameter of an exposed SELECT keeps its name. */
export function isOwnArgument({ exposed }: TypedTable, name: 'measures' | 'totals'): boolean {
  return !exposed.parameters.some((parameter) => parameter.name === name && !parameter.claim);
}

/** Gathers the keys and measures that one or more selections of a table's groups need, for one plan. */
export class GroupSelection {
  readonly #table: TypedTable;
  readonly #grouping: Grouping;
  readonly #unnest: string | undefined;
  readonly #totals: boolean;
  /** With the flat name of each one's column. A key with no `as` of the client's has that name as its label. */
  readonly #keys: {
    readonly column: string;
    readonly isNamed: boolean;
    input: GroupKeyInput & { as: string; label: string };
  }[] = [];
  /** By what they compute, so that each is computed once. */
  readonly #measures = new Map<string, MeasureInput>();
  /** The names that the client gave with `as`. */
  readonly #given: string[];
  readonly #outputs: string[];
  /** Each field that was selected under `value`, to be checked against the plan's types. */
  readonly #typed: (readonly [of: string, field: string])[] = [];

  constructor(table: TypedTable, args: InputValue) {
    this.#table = table;
    this.#grouping = groupingOf(table);
    this.#unnest = table.lists.get(args.unnest as string)?.path;
    this.#totals = isOwnArgument(table, 'totals') && args.totals === true;
    const keys = (args.groupBy as Maybe<InputValue[]>) ?? [];
    const measures = (isOwnArgument(table, 'measures') && (args.measures as Maybe<InputValue[]>)) || [];
    this.#given = [...keys, ...measures].flatMap(({ as }) => (as as Maybe<string>) ?? []);
    this.#outputs = [...this.#given, ...this.#grouping.measures.keys(), TOTAL_OF.name, REST_OF.name];
    for (const key of keys) this.#addKey(key);
    for (const [index, measure] of measures.entries()) {
      if (measure.as == null) throw badInput('Each item of measures needs a name in `as`.');
      this.#measures.set(String(index), { ...this.#measureInput(measure), as: measure.as as string });
    }
    for (const [index, key] of this.#keys.entries()) {
      const top = keys[index]?.top as Maybe<{ first: number; by: InputValue }>;
      if (top) key.input = { ...key.input, top: { first: top.first, by: this.#measure('top', top.by) } };
    }
  }

  #addKey(key: InputValue): void {
    const [column, as] = [key.column as string, key.as as Maybe<string>];
    if (as == null && (key.part ?? key.path) != null)
      throw badInput(
        `The key on ${column} is of another type than its column.`,
        'Name it with `as`, and select it with `value(of:)`.',
      );
    if (as == null && this.#plainKey(column))
      throw badInput(
        `groupBy names ${column} twice.`,
        'Group by the finer bucket alone, or name one of the keys with `as`.',
      );
    const input = {
      ...key,
      ...this.#valueInput(key),
      as: as ?? this.#output(column),
      label: as ?? column,
    };
    this.#keys.push({
      column,
      isNamed: as != null,
      input: input as GroupKeyInput & { as: string; label: string },
    });
  }

  #plainKey(name: string): string | undefined {
    return this.#keys.find(({ column, isNamed }) => column === name && !isNamed)?.input.as;
  }

  shapeOf(groups: SelectedField): Shape {
    return groups.shape((selected): Member => {
      const { key, name } = selected;
      const object = (memberOf: (child: SelectedField) => Member): Member => ({
        kind: 'object',
        key,
        shape: selected.shape(memberOf),
      });
      if (name === 'key') return object((child) => this.#keyMember(child));
      if (name === TOTAL_OF.name || name === REST_OF.name) {
        const isThere = name === TOTAL_OF.name ? this.#totals : this.#keys.some(({ input }) => input.top);
        return isThere ? { kind: 'field', key, name } : { kind: 'text', key, text: null };
      }
      const args = selected.args();
      if (name === 'value') return object((child) => this.#typedMember(this.#givenName(args.of), child));
      if (name === 'count')
        return { kind: 'field', key, name: this.#measure(key, { ...args, function: 'COUNT' }), as: 'Float' };
      return object((child) => ({
        kind: 'field',
        key: child.key,
        name: this.#measure(`${key}_${child.key}`, { ...args, ...measureAt(name, child.name) }),
        as: this.#styleOf(name, child.name),
      }));
    });
  }

  #styleOf(field: string, name: string): NumberStyle | undefined {
    if (field !== 'measures') return styleOf((MEASURE_FIELDS[field] as MeasureField).family, this.#value(name));
    return this.#grouping.measures.get(name)?.field.mode === 'REQUIRED' ? 'Float' : undefined;
  }

  /** Call once every shape has been asked for. */
  plan(args: InputValue, shape?: Shape, on?: JoinColumns): Select {
    const having = args.having ? this.#having(args.having as InputValue) : undefined;
    const orderBy = ((args.orderBy as Maybe<InputValue[]>) ?? []).flatMap((item) => this.#order(item) ?? []);
    if (this.#keys.length === 0) this.orEverything();
    const request = {
      unnest: this.#unnest,
      where: this.#filter(args.where),
      groupBy: this.#keys.map(({ input }) => input),
      measures: [...this.#measures.values()],
      totals: this.#totals,
      having,
      orderBy,
      shape,
    };
    const plan = selectGroups(this.#grouping.origin, request, on);
    for (const [of, field] of this.#typed) {
      const type = findField(plan.fields, of)?.type ?? 'UNKNOWN';
      const right = Object.entries(TYPED_VALUES).find(([, each]) => each === type)?.[0];
      if (field !== right && !(isNumber(type) && field in NUMBER_STYLES))
        throw badInput(`${quoted(of)} is ${type}, so it has no ${field}.`, `Use ${right}.`);
    }
    return plan;
  }

  /** Where no measure is selected, takes the count. */
  orEverything(): this {
    if (this.#measures.size === 0) this.#measure('count', { function: 'COUNT' });
    return this;
  }

  /** A column that is not grouped by is null, so that one selection serves a `groupBy` that is a variable. */
  #keyMember({ key, name }: SelectedField): Member {
    const output = this.#plainKey(name);
    return output
      ? { kind: 'field', key, name: output, as: this.#value(name).style }
      : { kind: 'text', key, text: null };
  }

  #typedMember(of: string, { key, name }: SelectedField): Member {
    this.#typed.push([of, name]);
    return { kind: 'field', key, name: of, as: NUMBER_STYLES[name] };
  }

  #givenName(of: unknown): string {
    if (this.#given.includes(of as string)) return of as string;
    throw badInput(`No key or measure is called ${quoted(of)}.`, 'Name it with `as`, in groupBy or in measures.');
  }

  #having(having: InputValue): Filter | undefined {
    // Named only once there is a test, so that a dropped one computes nothing.
    const test = (operators: unknown, name: string, column?: string): Filter | undefined => {
      const filter = testOf(operators as InputValue, undefined);
      return filter && { ...filter, column: this.#named(name, column) };
    };
    const valueTest = ({ of, ...tests }: InputValue): Filter | undefined => {
      for (const name of Object.keys(tests)) this.#typed.push([of as string, name]);
      return typedTest(tests, this.#givenName(of), false);
    };
    return logicOf(having, 1, (name, operand) => {
      if (name === 'count') return test(operand, name);
      if (name === 'value') return someOf((operand as unknown as InputValue[]).map(valueTest));
      return someOf(entriesOf(operand, 'filter').map(([column, operators]) => test(operators, name, column)));
    });
  }

  #order({ where, window, shift, across, acrossKeys, element, ...item }: InputValue): Order | undefined {
    const [name, value] = onlyEntry(item) ?? [];
    if (!name) return undefined;
    if (name === 'value')
      return { ...((value as InputValue).sort as Sort), column: this.#givenName((value as InputValue).of) };
    const [column, sort] = name === 'count' ? [undefined, value] : (onlyEntry(value as InputValue) ?? []);
    const rows = { where, window, shift, across, acrossKeys, element };
    return sort ? { ...(sort as Sort), column: this.#named(name, column, rows) } : undefined;
  }

  /** The output that `having` or `orderBy` names, selected or not. */
  #named(field: string, column: string | undefined, rows: InputValue = {}): string {
    if (field !== 'key')
      return this.#measure(column ? `${field}_${column}` : field, { ...rows, ...measureAt(field, column) });
    const output = this.#plainKey(column as string);
    if (output) return output;
    throw badInput(`The key ${column} is not in groupBy.`, 'Group by it, or use one of its measures, such as min.');
  }

  #measure(wanted: string, given: InputValue): string {
    const identity = JSON.stringify(MEASURE_PARTS.map((part) => given[part]));
    const input = this.#measures.get(identity) ?? { ...this.#measureInput(given), as: this.#output(wanted) };
    this.#measures.set(identity, input);
    return input.as;
  }

  #measureInput({ where, across, acrossKeys, ...given }: InputValue): Omit<MeasureInput, 'as'> {
    const shift = given.shift as MeasureInput['shift'];
    const labels = ((across as Maybe<string[]>) ?? []).flatMap((name) => {
      const keys = this.#keys.filter(({ column }) => column === name);
      return keys.length > 0 ? keys.map(({ input }) => input.label) : [name];
    });
    return {
      ...given,
      ...this.#valueInput(given),
      where: this.#filter(where),
      shift: shift && { ...shift, column: this.#grouping.values.get(shift.column ?? '')?.path ?? shift.column },
      across: [...labels, ...((acrossKeys as Maybe<string[]>) ?? [])],
    };
  }

  #valueInput({ column, path, element }: InputValue): ValueInput {
    if (column == null) {
      if ((path ?? element) != null) throw badInput('A path or an element needs a column.');
      return {};
    }
    const value = this.#value(column as string);
    if (path != null && value.field.type !== 'JSON') throw badInput(`${value.name} is not JSON, so it takes no path.`);
    const whole = path == null ? value.path : `${value.path}.${path as string}`;
    if (element == null) return { column: whole };
    const [list, test] =
      entriesOf(element as InputValue, 'element').find(([name]) =>
        `${value.path}.`.startsWith(`${this.#table.columns.get(name)?.field.name}.`),
      ) ?? [];
    const filter = list && filterOf(this.#table, { [list]: { any: test } })?.any;
    if (filter) return { column: whole, element: filter };
    throw badInput(`element has no test of a list that holds ${value.name}.`);
  }

  #filter(where: unknown): Filter | undefined {
    return where ? filterOf(this.#table, where as InputValue, this.#unnest) : undefined;
  }

  #value(name: string): FlatColumn {
    return this.#grouping.values.get(name) as FlatColumn;
  }

  /** These head the columns of a download. BigQuery reserves some names that start with _. */
  #output(wanted: string): string {
    const allowed = wanted.replace(/^_+/, '').slice(0, MAX_OUTPUT_NAME) || 'value';
    const name = distinctNames([...this.#outputs, allowed]).at(-1) as string;
    this.#outputs.push(name);
    return name;
  }
}

const NUMBER_STYLES: Readonly<Record<string, NumberStyle>> = { int: 'Int', float: 'Float' };

/** All that tells one measure from another. */
const MEASURE_PARTS =
  'function formula named column path type element quantile where window shift across acrossKeys'.split(' ');

/** The measure that a member of one of a group's fields stands for. */
function measureAt(field: string, member: string | undefined): InputValue {
  return field === 'measures'
    ? { named: member }
    : { function: MEASURE_FIELDS[field]?.function ?? 'COUNT', column: member };
}

import { badInput } from '../../errors.ts';
import { selectGroups, type GroupKeyInput, type MeasureInput } from '../../plan/aggregate.ts';
import { distinctNames } from '../../plan/field.ts';
import type { Filter, Maybe, Order } from '../../plan/filter.ts';
import type { JoinColumns, MeasureFunction, Select } from '../../plan/plan.ts';
import type { Member, NumberStyle, Shape } from '../../plan/shape.ts';
import type { SelectedField } from '../selection.ts';
import { entriesOf, filterOf, logicOf, onlyEntry, someOf, testOf, type Sort } from './filters.ts';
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

/** Gathers the keys and measures that one or more selections of a table's groups need, for one plan. */
export class GroupSelection {
  readonly #table: TypedTable;
  readonly #unnest: string | undefined;
  /** By the column's flat name. */
  readonly #keys = new Map<string, GroupKeyInput & { as: string }>();
  /** By what they compute, so that each is computed once. */
  readonly #measures = new Map<string, MeasureInput>();
  readonly #outputs: string[] = [];

  constructor(table: TypedTable, args: InputValue) {
    this.#table = table;
    this.#unnest = table.lists.get(args.unnest as string)?.path;
    for (const key of (args.groupBy as Maybe<GroupKeyInput[]>) ?? []) {
      if (this.#keys.has(key.column))
        throw badInput(`groupBy names ${key.column} twice.`, 'Group by the finer bucket alone.');
      this.#keys.set(key.column, { ...key, column: this.#value(key.column).path, as: this.#output(key.column) });
    }
  }

  shapeOf(groups: SelectedField): Shape {
    return groups.shape((selected) => {
      const { key } = selected;
      if (selected.name === 'key')
        return { kind: 'object', key, shape: selected.shape((child) => this.#keyMember(child)) };
      const args = selected.args();
      if (selected.name === 'count') {
        const name = this.#measure(key, 'COUNT', args.column as Maybe<string>, args);
        return { kind: 'field', key, name, as: 'Float' };
      }
      const { function: measure, family } = MEASURE_FIELDS[selected.name] as MeasureField;
      const shape = selected.shape((child) => ({
        kind: 'field',
        key: child.key,
        name: this.#measure(`${key}_${child.key}`, measure, child.name, args),
        as: styleOf(family, this.#value(child.name)),
      }));
      return { kind: 'object', key, shape };
    });
  }

  /** Call once every shape has been asked for. */
  plan(args: InputValue, shape?: Shape, on?: JoinColumns): Select {
    const having = args.having ? this.#having(args.having as InputValue) : undefined;
    const orderBy = ((args.orderBy as Maybe<InputValue[]>) ?? []).flatMap((item) => this.#order(item) ?? []);
    if (this.#outputs.length === 0) this.orEverything();
    const request = {
      unnest: this.#unnest,
      where: this.#filter(args.where),
      groupBy: [...this.#keys.values()],
      measures: [...this.#measures.values()],
      having,
      orderBy,
      shape,
    };
    return selectGroups(this.#table.origin, request, on);
  }

  /** Where no measure is selected, takes the count. */
  orEverything(): this {
    if (this.#measures.size === 0) this.#measure('count', 'COUNT', undefined, {});
    return this;
  }

  /** A column that is not grouped by is null, so that one selection serves a `groupBy` that is a variable. */
  #keyMember({ key, name }: SelectedField): Member {
    const output = this.#keys.get(name)?.as;
    return output
      ? { kind: 'field', key, name: output, as: this.#value(name).style }
      : { kind: 'text', key, text: null };
  }

  #having(having: InputValue): Filter | undefined {
    // Named only once there is a test, so that a dropped one computes nothing.
    const test = (operators: unknown, name: string, column?: string): Filter | undefined => {
      const filter = testOf(operators as InputValue, undefined);
      return filter && { ...filter, column: this.#named(name, column) };
    };
    return logicOf(having, 1, (name, operand) =>
      name === 'count'
        ? test(operand, name)
        : someOf(entriesOf(operand, 'filter').map(([column, operators]) => test(operators, name, column))),
    );
  }

  #order({ where, ...item }: InputValue): Order | undefined {
    const [name, value] = onlyEntry(item) ?? [];
    if (!name) return undefined;
    const [column, sort] = name === 'count' ? [undefined, value] : (onlyEntry(value as InputValue) ?? []);
    return sort ? { ...(sort as Sort), column: this.#named(name, column, where) } : undefined;
  }

  /** The output that `having` or `orderBy` names, selected or not. */
  #named(field: string, column: string | undefined, where?: unknown): string {
    const measure = MEASURE_FIELDS[field]?.function ?? 'COUNT';
    if (field !== 'key') return this.#measure(column ? `${field}_${column}` : field, measure, column, { where });
    const output = this.#keys.get(column as string)?.as;
    if (output) return output;
    throw badInput(`The key ${column} is not in groupBy.`, 'Group by it, or use one of its measures, such as min.');
  }

  #measure(wanted: string, measure: MeasureFunction, column: Maybe<string>, { where, quantile }: InputValue): string {
    const identity = JSON.stringify([measure, column, where, quantile]);
    const input = this.#measures.get(identity) ?? {
      as: this.#output(wanted),
      function: measure,
      column: column && this.#value(column).path,
      quantile: quantile as Maybe<number>,
      where: this.#filter(where),
    };
    this.#measures.set(identity, input);
    return input.as;
  }

  #filter(where: unknown): Filter | undefined {
    return where ? filterOf(this.#table, where as InputValue, this.#unnest) : undefined;
  }

  #value(name: string): FlatColumn {
    return this.#table.values.get(name) as FlatColumn;
  }

  /** These head the columns of a download. BigQuery reserves some names that start with _. */
  #output(wanted: string): string {
    const allowed = wanted.replace(/^_+/, '').slice(0, MAX_OUTPUT_NAME) || 'value';
    const name = distinctNames([...this.#outputs, allowed]).at(-1) as string;
    this.#outputs.push(name);
    return name;
  }
}

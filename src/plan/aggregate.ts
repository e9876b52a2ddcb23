import { badInput, GadwallError, quoted } from '../errors.ts';
import { aggregatePaths, childPaths } from './coverage.ts';
import {
  elementOf,
  findField,
  isOrdered,
  resolvePath,
  scalar,
  typeName,
  type Field,
  type FieldType,
  type ValueType,
} from './field.ts';
import {
  bindColumn,
  bindFilter,
  bindOrder,
  hintFor,
  type Columns,
  type Filter,
  type Maybe,
  type Order,
} from './filter.ts';
import { columnPath, predicatePaths, sourceFields } from './inspect.ts';
import { thenBy } from './keyset.ts';
import { checkColumnName } from './names.ts';
import {
  columnOf,
  type AggregateSource,
  type GroupKey,
  type JoinColumns,
  type Measure,
  type MeasureFunction,
  type Select,
  type TimeBucket,
} from './plan.ts';
import { columnsOf, filteredRows, splitConditions, type RowSource } from './rows.ts';
import type { Shape } from './shape.ts';

/** The API's `aggregate`, as a client wrote it. */
export interface GroupsRequest {
  /** A repeated column. Its name then stands for the element, whose members may also be named bare. */
  readonly unnest?: Maybe<string>;
  readonly where?: Maybe<Filter>;
  readonly groupBy?: Maybe<readonly GroupKeyInput[]>;
  readonly measures: readonly MeasureInput[];
  /** This, `orderBy` and `shape` name output columns. */
  readonly having?: Maybe<Filter>;
  /** The group keys break ties. */
  readonly orderBy?: Maybe<readonly Order[]>;
  readonly shape?: Shape;
}

const MAX_OUTPUTS = 1000;

/** A plan whose fields are the keys and then the measures. For groups that go to `nest`, pass the link as `on`. */
export function selectGroups(origin: RowSource, request: GroupsRequest, on: JoinColumns = []): Select {
  if ((request.groupBy?.length ?? 0) + request.measures.length > MAX_OUTPUTS) {
    throw new GadwallError('LIMIT_EXCEEDED', `An aggregate can have at most ${MAX_OUTPUTS} keys and measures.`, {
      hint: 'Group by a column rather than giving each of its values a measure.',
    });
  }
  const columns = request.unnest == null ? columnsOf(origin) : unnested(columnsOf(origin), request.unnest);
  const unnest = columns.opened;
  for (const { column } of [...(request.groupBy ?? []), ...request.measures]) checkOpened(column ?? '', columns);
  const keys = (request.groupBy ?? []).map((key) => bindGroupKey(key, columns));
  const measures = request.measures.map((measure) => bindMeasure(measure, columns));
  const [where, onRows] = splitConditions(request.where ? bindFilter(request.where, columns) : undefined, (part) =>
    predicatePaths(part).some(([field]) => unnest && field?.name === unnest[0]?.name),
  );
  const parts = {
    unnest: unnest && resolvePath(columnsOf(origin).fields, request.unnest as string, ''),
    where,
    keys,
    measures,
  };
  const input = filteredRows(origin, onRows, [...aggregatePaths(parts), ...childPaths(on)]);
  const from: AggregateSource = { kind: 'aggregate', input, ...parts };

  const outputs = { owner: 'The aggregate', fields: sourceFields(from) };
  checkOutputs(outputs.fields);
  return {
    kind: 'select',
    from,
    fields: outputs.fields,
    where: request.having ? bindFilter(request.having, outputs) : undefined,
    orderBy: thenBy(
      bindOrder(request.orderBy ?? [], outputs),
      keys.map(({ output }) => columnOf(output)),
    ),
    shape: request.shape,
  };
}

/** The same columns, with each list on the way to `path` replaced by its element. */
function unnested({ owner, fields }: Columns, path: string): Columns {
  const fieldPath = resolvePath(fields, path, owner);
  const list = fieldPath.at(-1) as Field;
  if (list.mode !== 'REPEATED') {
    throw badInput(`unnest needs a repeated column, and ${quoted(path)} is ${typeName(list)}.`);
  }
  const replaced = (among: readonly Field[], by: Field): Field[] =>
    among.map((field) => (field.name === by.name ? by : field));
  const opened = fieldPath.reduceRight<Field[]>((inner, field) => {
    const members = inner[0] && { fields: replaced(field.fields ?? [], inner[0]) };
    return [{ ...elementOf(field), ...members }, ...inner];
  }, []);
  return { owner, fields: replaced(fields, opened[0] as Field), opened };
}

/** A filter reaches into a list with `any`, but a key or a measure only with `unnest`. */
function checkOpened(path: string, { fields }: Columns): void {
  let among: readonly Field[] | undefined = findField(fields, path) ? [] : fields;
  for (const name of path.split('.').slice(0, -1)) {
    const field: Field | undefined = findField(among ?? [], name);
    if (field?.mode === 'REPEATED')
      throw badInput(`${quoted(path)} lies inside the repeated column ${field.name}.`, 'Name that column in unnest.');
    among = field?.fields;
  }
}

function checkOutputs(fields: readonly Field[]): void {
  if (fields.length === 0) throw badInput('The aggregate has no keys and no measures.', 'Give at least one.');
  const seen = new Set<string>();
  for (const { name } of fields) {
    if (seen.has(name.toLowerCase())) {
      throw badInput(
        `The aggregate has two columns called ${quoted(name)}.`,
        'Give each its own name with `as`; case is ignored.',
      );
    }
    seen.add(name.toLowerCase());
  }
}

/** The API's `GroupKey`. */
export interface GroupKeyInput {
  readonly column: string;
  readonly bucket?: Maybe<TimeBucket>;
  readonly timeZone?: Maybe<string>;
  /** By default, the last name on the column's path. */
  readonly as?: Maybe<string>;
}

function bindGroupKey({ bucket, timeZone, ...input }: GroupKeyInput, columns: Columns): GroupKey {
  const column = bindColumn(input.column, columns);
  const { type, mode } = column.type;
  const subject = `${columnPath(column)}, which is ${typeName(column.type)}`;
  if (!isOrdered(column.type)) {
    const hint = mode === 'REPEATED' ? 'Name it in unnest, to group its elements.' : hintFor(column.type);
    throw badInput(`Rows cannot be grouped by ${subject}.`, hint);
  }
  const hasClock = type === 'TIMESTAMP' || type === 'DATETIME';
  if (bucket && !hasClock && (type !== 'DATE' || bucket === 'MINUTE' || bucket === 'HOUR')) {
    throw badInput(`The bucket ${bucket} does not apply to ${subject}.`);
  }
  if (timeZone != null && !bucket) throw badInput(`The timeZone of ${columnPath(column)} needs a bucket.`);
  if (input.as != null) checkColumnName(input.as);
  const zone = timeZone == null ? undefined : zoneOf(timeZone);
  return {
    output: { name: input.as ?? (column.fieldPath.at(-1)?.name as string), ...scalar(type) },
    column,
    bucket: bucket ?? undefined,
    // A DATE or a DATETIME is local time already, in whichever zone.
    timeZone: type === 'TIMESTAMP' ? zone : undefined,
  };
}

const OFFSET = /^([+-])(0?\d|1[0-4])(?::([0-5]\d))?$/;
const knownZones = new Map<string, string>();

/** One spelling that both engines take; undefined for UTC. */
export function zoneOf(given: string): string | undefined {
  const [, sign, hours = '', minutes = '00'] = OFFSET.exec(given) ?? [];
  const zone = sign ? `${sign}${hours.padStart(2, '0')}:${minutes}` : namedZone(given);
  return /^(?:UTC|[+-]00:00)$/.test(zone) ? undefined : zone;
}

function namedZone(name: string): string {
  let zone = knownZones.get(name.toLowerCase());
  try {
    // Abbreviations such as CST or IST mean different places to different people.
    if (!/^(?:UTC|GMT|[A-Z]+\/[\w/+-]+)$/i.test(name)) throw new RangeError();
    zone ??= new Intl.DateTimeFormat('en', { timeZone: name }).resolvedOptions().timeZone;
  } catch {
    throw badInput(
      `${quoted(name)} is not a time zone.`,
      'Use a name such as Europe/Berlin, or an offset such as +05:30.',
    );
  }
  knownZones.set(name.toLowerCase(), zone);
  return zone;
}

/** The API's `Measure`. */
export interface MeasureInput {
  readonly as: string;
  readonly function: MeasureFunction;
  readonly column?: Maybe<string>;
  readonly quantile?: Maybe<number>;
  readonly where?: Maybe<Filter>;
}

const NUMBERS: ReadonlySet<FieldType> = new Set(['INT64', 'FLOAT64', 'NUMERIC', 'BIGNUMERIC']);

/** The type of a measure over values of `input`, or undefined where it does not apply to them. */
export function measureType(measure: MeasureFunction, input: ValueType): FieldType | undefined {
  if (input.mode === 'REPEATED') return undefined;
  if (measure === 'COUNT') return 'INT64';
  if (!isOrdered(input)) return undefined;
  if (measure === 'COUNT_DISTINCT') return 'INT64';
  if (measure === 'MIN' || measure === 'MAX' || measure === 'APPROX_QUANTILE') return input.type;
  if (!NUMBERS.has(input.type)) return undefined;
  return measure === 'STDDEV' || (measure === 'AVG' && input.type === 'INT64') ? 'FLOAT64' : input.type;
}

export function isCount({ function: name }: Pick<Measure, 'function'>): boolean {
  return name === 'COUNT' || name === 'COUNT_DISTINCT';
}

function bindMeasure(input: MeasureInput, columns: Columns): Measure {
  checkColumnName(input.as);
  const column = input.column == null ? undefined : bindColumn(input.column, columns);
  if (!column && input.function !== 'COUNT') throw badInput(`The measure ${quoted(input.as)} needs a column.`);
  const type = column && measureType(input.function, column.type);
  if (column && !type) {
    const hint = column.type.mode === 'REPEATED' ? 'Name it in unnest, to measure its elements.' : hintFor(column.type);
    throw badInput(
      `${input.function} does not apply to ${columnPath(column)}, which is ${typeName(column.type)}.`,
      hint,
    );
  }
  return {
    output: { name: input.as, type: type ?? 'INT64', mode: isCount(input) ? 'REQUIRED' : 'NULLABLE' },
    function: input.function,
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

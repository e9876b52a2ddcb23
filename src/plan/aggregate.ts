import { badInput, GadwallError, quoted } from '../errors.ts';
import { answer, REST_OF, TOTAL_OF } from './analysis/answer.ts';
import { internal, type AnalysisKey, type Question } from './analysis/question.ts';
import { zoneOf } from './calendar.ts';
import { aggregatePaths, childPaths } from './coverage.ts';
import { kept, project, rowsFrom } from './expression.ts';
import { elementOf, findField, resolvePath, typeName, type Field } from './field.ts';
import { bindFilter, bindOrder, type Columns, type Filter, type Maybe, type Order } from './filter.ts';
import { bindGroupKey, type GroupKeyInput } from './group-keys.ts';
import { predicatePaths, sourceFields } from './inspect.ts';
import { joinableColumns, joinedRows, type JoinableRows } from './joins.ts';
import { thenBy } from './keyset.ts';
import { MeasureSet, type MeasureInput, type NamedMeasures } from './measures.ts';
import { columnOf, type Column, type JoinColumns, type Select, type Source } from './plan.ts';
import { splitConditions } from './rows.ts';
import type { Shape } from './shape.ts';

/** The API's `aggregate`, as a client wrote it. */
export interface GroupsRequest {
  /** A repeated column. Its name then stands for the element, whose members may also be named bare. */
  readonly unnest?: Maybe<string>;
  readonly where?: Maybe<Filter>;
  readonly groupBy?: Maybe<readonly GroupKeyInput[]>;
  readonly measures: readonly MeasureInput[];
  readonly totals?: Maybe<boolean>;
  /** This, `orderBy` and `shape` name output columns. */
  readonly having?: Maybe<Filter>;
  /** The group keys break ties. */
  readonly orderBy?: Maybe<readonly Order[]>;
  readonly shape?: Shape;
}

/** Rows to group, with what `expose` adds to them. */
export interface GroupableRows extends JoinableRows {
  readonly measures?: NamedMeasures;
}

const MAX_OUTPUTS = 1000;
/** For an aggregate that takes more than one GROUP BY. */
const MAX_ANALYSED = { keys: 12, measures: 100 };

/** A plan whose fields are the keys and then the measures. For groups that go to `nest`, pass the link as `on`. */
export function selectGroups(origin: GroupableRows, request: GroupsRequest, on: JoinColumns = []): Select {
  const groupBy = request.groupBy ?? [];
  if (groupBy.length + request.measures.length > MAX_OUTPUTS) throw tooMany(`${MAX_OUTPUTS} keys and measures`);
  const whole = joinableColumns(origin);
  const columns = request.unnest == null ? whole : unnested(whole, request.unnest);
  const unnest = columns.opened && resolvePath(whole.fields, request.unnest as string, '');
  for (const { column, element } of [...groupBy, ...request.measures]) if (!element) checkOpened(column ?? '', columns);
  const where = request.where ? bindFilter(request.where, columns) : undefined;
  const bound = groupBy.map((key) => bindGroupKey(key, columns));
  const set = new MeasureSet(request.measures, origin.measures, origin, columns, bound);
  const keys = bound.map((key, index) => withTop(key, groupBy[index]?.top, set));
  const { measures, outputs } = set;
  if (measures.length > MAX_OUTPUTS) throw tooMany(`${MAX_OUTPUTS} keys and measures`);

  const totals = request.totals ?? false;
  const hasTop = keys.some(({ top }) => top);
  const own = [...keys.map(({ key }) => key), ...outputs].map(({ output }) => output);
  checkOutputs(own);
  const fields = [...own, ...(totals ? [TOTAL_OF] : []), ...(hasTop ? [REST_OF] : [])];
  checkOutputs(fields);
  const named = { owner: 'The aggregate', fields };
  const having = request.having ? bindFilter(request.having, named) : undefined;
  const asked = bindOrder(request.orderBy ?? [], named);
  const select = { kind: 'select', fields, where: having, shape: request.shape } as const;

  const group: Question['group'] = (filter, by, taken) => {
    const [onElements, onRows] = splitConditions(filter, (part) =>
      predicatePaths(part).some(([field]) => unnest && field?.name === unnest[0]?.name),
    );
    const parts = { unnest, where: onElements, keys: by, measures: taken };
    return {
      kind: 'aggregate',
      input: joinedRows(origin, onRows, [...aggregatePaths(parts), ...childPaths(on)]),
      ...parts,
    };
  };
  const isFramed = measures.some(({ window, shift, across, per }) => window ?? shift ?? per ?? across.length > 0);
  if (totals || hasTop || isFramed || keys.some(({ fill }) => fill)) {
    if (keys.length > MAX_ANALYSED.keys || measures.length > MAX_ANALYSED.measures)
      throw tooMany(
        `${MAX_ANALYSED.keys} keys and ${MAX_ANALYSED.measures} measures beside fill, top, totals, windows and shifts`,
      );
    const links = on.map(({ child }, index): AnalysisKey => {
      return { key: { output: internal(`link${index}`, child.type), column: child }, label: '', subject: child };
    });
    const time = { timeZone: zoneWithin(request.where), partitionedBy: partitionColumnOf(origin) };
    const question = {
      where,
      keys: [...links, ...keys],
      links: links.length,
      measures: measures.map((each) => ({ ...each, across: each.across.map((position) => position + links.length) })),
      outputs,
      totals,
      group,
      ...time,
    };
    return { ...select, ...answer(question, asked) };
  }

  const key = own.slice(0, keys.length);
  const plain = measures.map(({ measure }) => measure);
  if (key.length + plain.length === 0) throw badInput('The aggregate has no keys, and its formulas name no measure.');
  let from: Source = group(
    where,
    keys.map((each) => each.key),
    plain,
  );
  if (request.measures.some((measure) => !measure.function))
    from = { ...project(rowsFrom(from), [...key.map(kept), ...outputs]), key };
  return {
    ...select,
    from,
    orderBy: thenBy(
      asked,
      key.map((field) => columnOf(field)),
    ),
  };
}

function tooMany(what: string): GadwallError {
  return new GadwallError('LIMIT_EXCEEDED', `An aggregate can have at most ${what}.`, {
    hint: 'Group by a column rather than giving each of its values a measure.',
  });
}

function withTop(key: AnalysisKey, top: GroupKeyInput['top'], measures: MeasureSet): AnalysisKey {
  if (!top) return key;
  if (top.first < 1) throw badInput(`The top of ${key.label} has first: ${top.first}, which must be at least 1.`);
  return { ...key, top: { first: top.first, by: measures.valueNamed(top.by, `The top of ${key.label}`) } };
}

/** The zone of a `within` that every row must pass. */
function zoneWithin(filter: Maybe<Filter>): string | undefined {
  const zone = filter?.within?.timeZone;
  return zone ? zoneOf(zone) : filter?.and?.map(zoneWithin).find(Boolean);
}

function partitionColumnOf({ source }: JoinableRows): Column | undefined {
  const partitioning = source.kind === 'table' ? source.table.partitioning : undefined;
  const field = partitioning && findField(sourceFields(source), partitioning.column ?? '_PARTITIONTIME');
  return field && columnOf(field);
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

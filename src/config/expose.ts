import { z } from 'zod';
import { badInput, messageOf } from '../errors.ts';
import { FIELD_TYPES } from '../plan/field.ts';
import { parseDatasetId, parseTableId, tableId } from '../plan/ids.ts';
import { JSON_TYPES } from '../plan/json-path.ts';
import { MEASURE_FUNCTIONS } from '../plan/plan.ts';
import { parseValue } from '../plan/values/parse.ts';
import { constant, filterLevel } from './filter.ts';
import { flag } from './units.ts';

const name = z
  .string()
  .regex(/^(?!__)[A-Za-z_]\w*$/, 'must be a GraphQL name: letters, digits and _, with no digit or __ first');

/** The arguments that typed fields have of their own. */
const OWN_ARGUMENTS = ['where', 'orderBy', 'first', 'after', 'options', 'groupBy', 'having', 'unnest', 'batchSize'];

const parameterType = z.enum(FIELD_TYPES).exclude(['STRUCT', 'RANGE', 'UNKNOWN']);
const longParameter = z.strictObject({
  type: parameterType,
  repeated: flag.default(false),
  claim: z.string().min(1).optional(),
  default: z.unknown().optional(),
  description: z.string().optional(),
});
const shortParameter = z.string().pipe(parameterType);
const parameter = z.union([longParameter, shortParameter.transform((type) => longParameter.parse({ type }))]);

const relation = z.strictObject({
  /** A table's id, or the name of an exposed SELECT. */
  table: z.string(),
  on: z.record(z.string(), z.string()).refine((on) => Object.keys(on).length > 0, 'must pair at least one column'),
  many: flag.default(false),
});

const order = z.strictObject({
  column: z.string(),
  direction: z.enum(['ASC', 'DESC']).optional(),
  nulls: z.enum(['FIRST', 'LAST']).optional(),
});

const filter: z.ZodType = z.lazy(() =>
  filterLevel({ value: constant, values: z.array(constant), text: z.string(), pattern: z.string() }, filter).extend({
    type: z.enum(JSON_TYPES).optional(),
  }),
);

const measure = z
  .strictObject({
    function: z.enum(MEASURE_FUNCTIONS),
    column: z.string(),
    type: z.enum(JSON_TYPES),
    element: filter,
    quantile: z.number(),
    formula: z.string(),
    where: filter,
    description: z.string(),
  })
  .partial()
  .refine((each) => (each.function === undefined) !== (each.formula === undefined), 'needs a function or a formula');

const entry = z.strictObject({
  project: z.string().optional(),
  dataset: z.string().optional(),
  table: z.string().optional(),
  exclude: z.array(z.string().min(1)).optional(),
  sql: z.string().min(1).optional(),
  name: name.optional(),
  description: z.string().optional(),
  key: z.array(z.string()).min(1).optional(),
  orderBy: z.array(order).min(1).optional(),
  columns: z.record(z.string(), z.strictObject({ as: z.enum(['Int', 'Float']) })).optional(),
  computed: z.record(name, z.string().min(1)).optional(),
  relations: z.record(name, relation).optional(),
  measures: z.record(name, measure).optional(),
  params: z.record(name, parameter).optional(),
});

export type ExposeEntry = z.output<typeof entry>;
export type ExposeConfig = readonly ExposeEntry[];

const DETAILS = ['name', 'description', 'key', 'orderBy', 'columns', 'relations', 'measures'];
/** An entry's form is told by the first of these that it has. */
const FORMS = {
  sql: ['project', 'params', ...DETAILS],
  table: ['computed', ...DETAILS],
  dataset: ['exclude'],
  project: ['exclude'],
} satisfies Record<string, string[]>;

export const expose = z.array(entry).superRefine((entries, context) => {
  const seen = new Set<string>();
  for (const [index, each] of entries.entries()) {
    try {
      checkForm(each);
      checkParameters(each);
      checkRelations(each, entries);
      for (const label of [each.name, each.table && tableId(parseTableId(each.table))]) {
        if (label && seen.has(label)) throw badInput(`${label} is exposed twice`);
        if (label) seen.add(label);
      }
    } catch (error) {
      context.addIssue({ code: 'custom', path: [index], message: messageOf(error).replace(/\.$/, '') });
    }
  }
});

export function projectOfEntry({ project, dataset, table }: ExposeEntry): string {
  return project ?? (table === undefined ? parseDatasetId(dataset ?? '') : parseTableId(table)).project;
}

function checkForm(each: ExposeEntry): void {
  const form = (Object.keys(FORMS) as (keyof typeof FORMS)[]).find((key) => each[key] !== undefined);
  if (!form) throw badInput('needs one of project, dataset, table and sql');
  const stray = Object.entries(each).find(
    ([key, value]) => value !== undefined && ![form, ...FORMS[form]].includes(key),
  );
  if (stray) throw badInput(`${stray[0]} does not go with ${form}`);
  if (form === 'sql' && !(each.name && each.project)) throw badInput('sql needs a name and a project');
  projectOfEntry(each);
}

function checkParameters({ params = {} }: ExposeEntry): void {
  for (const [key, { type, repeated, claim, default: fallback }] of Object.entries(params)) {
    if (!claim && OWN_ARGUMENTS.includes(key)) throw badInput(`a parameter cannot be called ${key}`);
    if (fallback === undefined) continue;
    if (claim) throw badInput(`the parameter ${key} comes from a claim, so it cannot have a default`);
    parseValue(fallback, { type, mode: repeated ? 'REPEATED' : 'NULLABLE' }, `the default of ${key}`);
  }
}

function checkRelations(each: ExposeEntry, entries: ExposeConfig): void {
  for (const [key, { table }] of Object.entries(each.relations ?? {})) {
    const select = entries.find((other) => other.sql && other.name === table);
    if (Object.values(select?.params ?? {}).some(({ claim, default: fallback }) => !claim && fallback === undefined)) {
      throw badInput(`the relation ${key} leads to ${table}, which needs arguments`);
    }
    const project = select ? select.project : parseTableId(table).project;
    if (project !== projectOfEntry(each)) throw badInput(`the relation ${key} leaves its project, for ${project}`);
  }
}

import { LosslessNumber } from 'lossless-json';
import { badInput, GadwallError, hasCode, quoted } from '../errors.ts';
import { audited } from '../execution/audit.ts';
import { Read } from '../execution/reads/read.ts';
import type { CallOptions, Scope } from '../execution/scope.ts';
import { selectGroups, type GroupableRows, type GroupsRequest } from '../plan/aggregate.ts';
import { nameableFields, type TableInfo } from '../plan/catalog.ts';
import type { Federated } from '../plan/federated.ts';
import { outputOf, rowsFrom } from '../plan/expression.ts';
import { parseFields, type FieldInput } from '../plan/field-input.ts';
import { findField, projectFields, resolvePath, type Field, type FieldType } from '../plan/field.ts';
import {
  bindFilter,
  bindOrder,
  bindValue,
  splitAtJson,
  type Columns,
  type Filter,
  type Order,
} from '../plan/filter.ts';
import { parseTableId, tableId } from '../plan/ids.ts';
import { columnOf, type Expression, type OutputColumn, type Param, type Select, type Statement } from '../plan/plan.ts';
import { parseValue } from '../plan/values/parse.ts';
import type { Context } from './context.ts';
import { groupingOf } from './tables/grouping.ts';
import type { ExposedTable, TypedTable } from './tables/model.ts';
import { typedTables } from './tables/role-view.ts';

export interface ReadOptions extends CallOptions {
  readonly defaultDataset?: string | null;
}

type OptionsArgument = { readonly options?: ReadOptions | null };

export interface ScanArguments extends OptionsArgument {
  readonly table: string;
  readonly columns?: readonly string[] | null;
  readonly where?: Filter | null;
  readonly rowRestriction?: string | null;
  readonly orderBy?: readonly Order[] | null;
  readonly asOf?: string | null;
}

export interface StatementArguments {
  readonly project: string;
  readonly sql: string;
  readonly params?: readonly ParamInput[] | null;
  readonly defaultDataset?: string | null;
  readonly useLegacySql?: boolean | null;
}

export function scanRead(args: ScanArguments, { scope }: Context): Read {
  const ref = parseTableId(args.table);
  return new Read(scope, async (table) => scanPlan(await table(ref), args), args.options);
}

export function queryRead(args: StatementArguments & OptionsArgument, { scope }: Context): Read {
  const statement = statementOf({ defaultDataset: args.options?.defaultDataset, ...args });
  return new StatementRead(scope, statement, args.options);
}

/** A dry run passes no reader, which is where other raw SQL is logged. */
class StatementRead extends Read {
  readonly #statement: Statement;

  constructor(scope: Scope, statement: Statement, options: ReadOptions | null | undefined) {
    super(scope, () => statement, options);
    this.#statement = statement;
  }

  override dryRun(): ReturnType<Read['dryRun']> {
    const { project: target, sql } = this.#statement;
    return audited(this.scope, 'sql', { action: 'dryRun', target, sql }, () => super.dryRun());
  }
}

export type FederatedArguments = Pick<StatementArguments, 'sql' | 'params'> & OptionsArgument;

export function federatedOf({ sql, params, options }: FederatedArguments): Federated {
  return { kind: 'federated', sql, params: parseParams(params), defaultDataset: options?.defaultDataset ?? undefined };
}

export function federatedRead(args: FederatedArguments, { scope }: Context): Read {
  const plan = federatedOf(args);
  return new Read(scope, () => plan, args.options);
}

export function statementOf(args: StatementArguments): Statement {
  return {
    kind: 'statement',
    project: args.project,
    sql: args.sql,
    params: parseParams(args.params),
    defaultDataset: args.defaultDataset ?? undefined,
    useLegacySql: args.useLegacySql ?? undefined,
  };
}

function scanPlan(table: TableInfo, args: ScanArguments): Select {
  const columns = { owner: tableId(table.ref), fields: nameableFields(table) };
  const derived: OutputColumn[] = [];
  const derive = (name: string, value: Expression): Field => {
    const column = outputOf(name, value);
    derived.push(column);
    return column.output;
  };
  const from = {
    kind: 'table',
    table,
    asOf: args.asOf ?? undefined,
    restriction: args.rowRestriction ?? undefined,
  } as const;
  const fields = args.columns ? namedFields(args.columns, columns, derive) : everyField(table);
  const where = args.where ? bindFilter(args.where, columns) : undefined;
  const orderBy = bindOrder(args.orderBy ?? [], columns, (value) => columnOf(derive(`$order${derived.length}`, value)));
  if (derived.length === 0) return { kind: 'select', from, fields, where, orderBy };
  return { kind: 'select', from: { kind: 'derived', input: rowsFrom(from, where), columns: derived }, fields, orderBy };
}

function everyField(table: TableInfo): readonly Field[] {
  if (table.fields.length > 0) return table.fields;
  const reason = table.kind === 'VIEW' ? 'something that it selects no longer exists' : 'it has no schema';
  throw new GadwallError('INVALID_QUERY', `${tableId(table.ref)} cannot be read: ${reason}.`, {
    staleMetadata: true,
  });
}

/** A value inside JSON becomes a column of its own, which is named by its whole path. */
function namedFields(
  paths: readonly string[],
  columns: Columns,
  derive: (name: string, value: Expression) => Field,
): Field[] {
  if (paths.length === 0)
    throw badInput('columns is empty.', 'Name at least one column, or leave the argument out for all.');
  const inJson: Field[] = [];
  const fieldPaths = [...new Set(paths)].map((path) => {
    if (splitAtJson(path, columns)[1] !== undefined) {
      if (findField(inJson, path))
        throw badInput(`columns has ${quoted(path)} twice, in different cases.`, 'Select the whole JSON column.');
      const field = derive(path, bindValue({ column: path }, columns));
      inJson.push(field);
      return [field];
    }
    const fieldPath = resolvePath(columns.fields, path, columns.owner);
    if (fieldPath.at(-2)?.type === 'RANGE')
      throw badInput(`${quoted(path)} is one bound of a range.`, 'Select the whole range.');
    return fieldPath;
  });
  return projectFields(fieldPaths);
}

type AggregateArguments = Omit<GroupsRequest, 'shape'> & Pick<ScanArguments, 'table' | 'options'>;

export function aggregateRead(args: AggregateArguments, { scope }: Context): Read {
  const ref = parseTableId(args.table);
  const groupsOf = async (table: TableInfo): Promise<Select> => {
    const source = { kind: 'table', table } as const;
    try {
      return selectGroups({ source }, args);
    } catch (error) {
      // Only a name that the table itself lacks has to wait for the exposed tables.
      const exposed = hasCode(error, 'BAD_INPUT') && (await exposedRows(tableId(ref), scope));
      if (!exposed) throw error;
      return selectGroups({ ...exposed, source }, args);
    }
  };
  return new Read(scope, async (table) => groupsOf(await table(ref)), args.options);
}

const roleTables = new WeakMap<readonly ExposedTable[], Map<string, TypedTable[]>>();

/** A table with its named measures and its relations to other tables, as the caller's role sees them. */
async function exposedRows(id: string, { services, access }: Scope): Promise<GroupableRows | undefined> {
  if (services.config.expose.length === 0) return undefined;
  const all = await services.exposed.current();
  const byRole = roleTables.get(all) ?? new Map<string, TypedTable[]>();
  const { role } = access.caller;
  // An operator's SELECT takes its parameters from a typed field.
  const stored = all.filter(({ source }) => source.kind === 'table');
  const tables =
    byRole.get(role) ?? typedTables(stored, services.policy.accessOf({ role, claims: {} }), { fields: [], types: [] });
  roleTables.set(all, byRole.set(role, tables));
  const table = tables.find(({ exposed }) => exposed.id === id);
  return table && groupingOf(table).origin;
}

export interface ParamInput {
  readonly name?: string | null;
  readonly value?: unknown;
  readonly type?: FieldType | null;
  readonly repeated?: boolean | null;
  readonly fields?: readonly FieldInput[] | null;
  readonly rangeOf?: FieldType | null;
}

function parseParams(inputs: readonly ParamInput[] | null | undefined): Param[] {
  const params = (inputs ?? []).map(parseParam);
  const names = params.flatMap(({ name }) => name?.toLowerCase() ?? []);
  if (names.length > 0 && names.length < params.length) {
    throw badInput('Some parameters have a name and some have none.', 'Name all of them, or none.');
  }
  if (new Set(names).size < names.length) throw badInput('Two parameters have the same name.');
  return params;
}

function parseParam(input: ParamInput, index: number): Param {
  const name = input.name ?? undefined;
  if (name !== undefined && !/^[A-Za-z_]\w*$/.test(name)) {
    throw badInput(`${quoted(name)} cannot be the name of a parameter.`, 'Use letters, digits and _, without @ or $.');
  }
  const subject = `Parameter ${name ?? index + 1}`;
  const typeName = input.type ?? (input.fields ? 'STRUCT' : input.rangeOf ? 'RANGE' : inferredType(input.value));
  if (!typeName)
    throw badInput(
      `${subject} needs a type.`,
      'Only strings, booleans and numbers, or lists of one of them, do without.',
    );
  const repeated = input.repeated ?? (Array.isArray(input.value) && typeName !== 'JSON');
  const { fields, rangeOf } = input;
  const mode = repeated ? 'REPEATED' : 'NULLABLE';
  const [field] = parseFields([{ name: name ?? `parameter_${index + 1}`, type: typeName, mode, fields, rangeOf }]);
  const { name: _, ...type } = field as NonNullable<typeof field>;
  return { name, type, value: parseValue(input.value, type, subject) };
}

function inferredType(value: unknown): FieldType | undefined {
  if (Array.isArray(value)) {
    const types = new Set(value.map(inferredType));
    if (types.has('FLOAT64')) types.delete('INT64');
    return types.size === 1 ? [...types][0] : undefined;
  }
  if (typeof value === 'string') return 'STRING';
  if (typeof value === 'boolean') return 'BOOL';
  if (typeof value !== 'number' && !(value instanceof LosslessNumber)) return undefined;
  return /^-?\d+$/.test(String(value)) ? 'INT64' : 'FLOAT64';
}

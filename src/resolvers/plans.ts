import { badInput, GadwallError, quoted } from '../errors.ts';
import { audited } from '../execution/audit.ts';
import { Read } from '../execution/reads/read.ts';
import type { CallOptions, Scope } from '../execution/scope.ts';
import { nameableFields, type TableInfo } from '../plan/catalog.ts';
import { projectFields, resolvePath, type Field } from '../plan/field.ts';
import { bindFilter, bindOrder, type Filter, type Order } from '../plan/filter.ts';
import { parseTableId, tableId } from '../plan/ids.ts';
import type { Select, Statement } from '../plan/plan.ts';
import type { Context } from './context.ts';
import { parseParams, type ParamInput } from './params.ts';

export interface ReadOptions extends CallOptions {
  readonly defaultDataset?: string | null;
}

export interface ScanArguments {
  readonly table: string;
  readonly columns?: readonly string[] | null;
  readonly where?: Filter | null;
  readonly rowRestriction?: string | null;
  readonly orderBy?: readonly Order[] | null;
  readonly asOf?: string | null;
  readonly options?: ReadOptions | null;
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

export function queryRead(
  args: StatementArguments & { readonly options?: ReadOptions | null },
  { scope }: Context,
): Read {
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
  return {
    kind: 'select',
    from: { kind: 'table', table, asOf: args.asOf ?? undefined, restriction: args.rowRestriction ?? undefined },
    fields: args.columns ? namedFields(args.columns, columns.fields, columns.owner) : everyField(table),
    where: args.where ? bindFilter(args.where, columns) : undefined,
    orderBy: bindOrder(args.orderBy ?? [], columns),
  };
}

function everyField(table: TableInfo): readonly Field[] {
  if (table.fields.length > 0) return table.fields;
  const reason = table.kind === 'VIEW' ? 'something that it selects no longer exists' : 'it has no schema';
  throw new GadwallError('INVALID_QUERY', `${tableId(table.ref)} cannot be read: ${reason}.`, {
    staleMetadata: true,
  });
}

function namedFields(paths: readonly string[], fields: readonly Field[], owner: string): Field[] {
  if (paths.length === 0)
    throw badInput('columns is empty.', 'Name at least one column, or leave the argument out for all.');
  const fieldPaths = paths.map((path) => {
    const fieldPath = resolvePath(fields, path, owner);
    if (fieldPath.at(-2)?.type === 'RANGE')
      throw badInput(`${quoted(path)} is one bound of a range.`, 'Select the whole range.');
    return fieldPath;
  });
  return projectFields(fieldPaths);
}

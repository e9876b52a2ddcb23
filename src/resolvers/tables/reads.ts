import type { GraphQLFieldConfig, GraphQLFieldResolver, GraphQLResolveInfo } from 'graphql';
import { paramOf } from '../../catalog/exposed/definition.ts';
import { Read, type PageArguments, type PlanBuilder, type SealedPage } from '../../execution/reads/read.ts';
import { batchesOf, type RowBatch } from '../../execution/response/batches.ts';
import { placeAt, RawJson } from '../../execution/response/raw-json.ts';
import { RowLists } from '../../execution/response/row-lists.ts';
import type { CallOptions, Scope } from '../../execution/scope.ts';
import type { TableInfo } from '../../plan/catalog.ts';
import type { Maybe } from '../../plan/filter.ts';
import { tableId } from '../../plan/ids.ts';
import { mapBaseReads, mapTableReads, sourceName, tablesOf } from '../../plan/inspect.ts';
import type { Select, SqlSource } from '../../plan/plan.ts';
import { repeatedKey } from '../../plan/repeated-keys.ts';
import type { Shape } from '../../plan/shape.ts';
import type { Context } from '../context.ts';
import { runRead } from '../results.ts';
import { SelectedField } from '../selection.ts';
import { keyPredicate } from './filters.ts';
import { GroupSelection } from './group-selection.ts';
import { layoutOf, SelectionCache, type ResponseLayout } from './layout.ts';
import type { ExposedTable, InputValue, TypedTable } from './model.ts';
import { RowSelection } from './row-selection.ts';

// Rows never pass through the executor: a resolver leaves their place empty, and books the engine's JSON for it.

export type TypedResolver = GraphQLFieldResolver<unknown, Context, InputValue>;

interface CompiledSelection<Selection = RowSelection | GroupSelection> {
  readonly selection: Selection;
  readonly layout: ResponseLayout;
}

export function lowered<Selection extends RowSelection | GroupSelection>(
  selection: Selection,
  info: GraphQLResolveInfo,
): CompiledSelection<Selection> {
  const layout = layoutOf(SelectedField.root(info), (selected) => selection.shapeOf(selected));
  // A link or a price that is asked for with no rows beside it is that of the whole result.
  if (layout.lists.length === 0 && (layout.names.has('downloadUrl') || layout.names.has('plan')))
    selection.orEverything();
  return { selection, layout };
}

type SelectionCompiler = (context: Context, info: GraphQLResolveInfo, args: InputValue) => CompiledSelection;

function rowsLowering(table: TypedTable): SelectionCompiler {
  const cache = new SelectionCache<CompiledSelection>();
  return ({ scope }, info) => cache.get(info, () => lowered(new RowSelection(table, scope.access.limits), info));
}

/** A SELECT's parameter can have the name of a paging argument, and then takes its place. */
export function withoutParameters({ exposed: { parameters } }: TypedTable, args: InputValue): InputValue {
  if (parameters.length === 0) return args;
  return {
    ...args,
    ...Object.fromEntries(parameters.flatMap(({ name, claim }) => (claim ? [] : [[name, undefined]]))),
  };
}

export function windowOf(table: TypedTable, args: InputValue): PageArguments {
  const { first, after, last, before, offset } = withoutParameters(table, args);
  return { first, after, last, before, offset } as PageArguments;
}

function connectionResolver(table: TypedTable, reads: TypedReads, lower: SelectionCompiler): TypedResolver {
  return (_, args, context, info) => {
    const { selection, layout } = lower(context, info, args);
    const readOf = (of: CompiledSelection['selection'], shape?: Shape): Read =>
      reads.of(table, of.plan(args, shape), args, context.scope);
    const read = readOf(selection, layout.shape);
    const result = runRead(read, windowOf(table, args), layout, (page) => placeLists(page, layout, context, info));
    if (!(layout.names.has('downloadUrl') && selection instanceof RowSelection && selection.isEmpty)) return result;
    // The page holds no column, such as one of cursors alone. It stays so, and the link gets them all.
    const whole = readOf(new RowSelection(table, context.scope.access.limits).orEverything());
    return result.then((parts) => ({ ...parts, read: whole }));
  };
}

export function rowsResolver(table: TypedTable, reads: TypedReads): TypedResolver {
  return connectionResolver(table, reads, rowsLowering(table));
}

/** A selection of groups depends on the arguments, so it is not kept. */
export function groupsResolver(table: TypedTable, reads: TypedReads): TypedResolver {
  return connectionResolver(table, reads, (_, info, args) => lowered(new GroupSelection(table, args), info));
}

export function byKeyResolver(table: TypedTable, reads: TypedReads): TypedResolver {
  const cache = new SelectionCache<{ selection: RowSelection; shape: Shape }>();
  // A key column can have the name of any other argument.
  const hidesOptions = table.key?.some(({ name }) => name === 'options');
  return async (_, args, context, info) => {
    const { selection, shape } = cache.get(info, () => {
      const rows = new RowSelection(table, context.scope.access.limits);
      return { selection: rows, shape: rows.shapeOf(SelectedField.root(info)) };
    });
    const plan = selection.planOf({ where: keyPredicate(table, args), shape });
    const read = reads.of(table, plan, hidesOptions ? { ...args, options: undefined } : args, context.scope);
    const { rows, hasNext } = await read.page({ first: 1 }, { total: false, cursors: false });
    if (hasNext) {
      const columns = (table.key ?? []).map(({ field }) => field.name);
      throw repeatedKey({ owner: table.exposed.id, columns, use: 'lookUp' });
    }
    if (rows.count > 0) placeAt(context, [info.path.key as string], new RawJson([rows.bytes.subarray(0, -1)]));
    return null;
  };
}

export function streamResolvers(
  table: TypedTable,
  reads: TypedReads,
): Omit<GraphQLFieldConfig<unknown, Context, InputValue>, 'type'> {
  const lower = rowsLowering(table);
  return {
    subscribe(_, args, context, info) {
      const { selection, layout } = lower(context, info, args);
      const read = reads.of(table, selection.plan(args, layout.shape), args, context.scope, true);
      return batchesOf(read, args.batchSize as Maybe<number>);
    },
    resolve(batch, args, context, info) {
      placeLists(batch as RowBatch, lower(context, info, args).layout, context, info);
      return batch;
    },
  };
}

export function placeLists(
  source: SealedPage | Pick<RowBatch, 'rows'>,
  layout: ResponseLayout,
  context: Context,
  { path }: GraphQLResolveInfo,
): void {
  const rows = new RowLists(source.rows, layout.shapes);
  const cursorAt = 'cursorAt' in source ? source.cursorAt : undefined;
  for (const [key, pieces] of layout.lists) placeAt(context, [path.key as string, key], rows.list(pieces, cursorAt));
}

/** Makes the reads of one role's typed tables. */
export class TypedReads {
  /** The operator's SELECTs, by name. */
  readonly #selects: ReadonlyMap<string, ExposedTable>;

  constructor(tables: readonly TypedTable[]) {
    this.#selects = new Map(
      tables.flatMap(({ exposed }) => (exposed.source.kind === 'sql' ? [[exposed.id, exposed]] : [])),
    );
  }

  /** A schema outlives changes of rows, so its tables' statistics are old. A stream tells them, and BigQuery's reads go by them. */
  of(table: TypedTable, asked: Select, args: InputValue, scope: Scope, isStream: boolean = false): Read {
    const plan = this.#selects.size > 0 ? this.#withWholeSelects(asked, args, scope) : asked;
    const needsStatistics = isStream || scope.catalog.connector(table.exposed.project.id).capabilities.changesOutside;
    return new Read(
      scope,
      needsStatistics ? withCurrentTables(plan) : () => plan,
      args.options as CallOptions | undefined,
    );
  }

  /**
   * Gives each SELECT all its columns, which rules may name, and its parameters. Arguments go to the SELECT of the
   * root field: one that is reached by a relation takes its defaults.
   */
  #withWholeSelects(plan: Select, args: InputValue, { access }: Scope): Select {
    const root = sourceName(plan.from);
    return mapBaseReads(plan, (read, source) => {
      const exposed = source.kind === 'sql' && this.#selects.get(source.name);
      if (!exposed) return read;
      const params = exposed.parameters.map((parameter) =>
        paramOf(parameter, exposed.id === root ? args : {}, access.caller),
      );
      return { ...read, from: { ...(exposed.source as SqlSource), params } };
    });
  }
}

function withCurrentTables(plan: Select): PlanBuilder {
  return async (tableOf) => {
    const found = await Promise.all(tablesOf(plan).map(({ table }) => tableOf(table.ref)));
    const tables = new Map(found.map((table) => [tableId(table.ref), table]));
    return mapTableReads(plan, (read, source) => ({
      ...read,
      from: { ...source, table: tables.get(tableId(source.table.ref)) as TableInfo },
    }));
  };
}

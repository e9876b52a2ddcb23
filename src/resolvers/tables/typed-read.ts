import { paramOf } from '../../catalog/exposed/definition.ts';
import { Read, type PlanBuilder } from '../../execution/reads/read.ts';
import type { CallOptions, Scope } from '../../execution/scope.ts';
import type { TableInfo } from '../../plan/catalog.ts';
import { tableId } from '../../plan/ids.ts';
import { mapBaseReads, mapTableReads, sourceName, tablesOf } from '../../plan/inspect.ts';
import type { Select, SqlSource } from '../../plan/plan.ts';
import type { ExposedTable, InputValue, TypedTable } from './model.ts';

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

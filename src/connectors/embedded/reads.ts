import { randomUUID } from 'node:crypto';
import type { Database } from '../../duckdb/database.ts';
import { countOf, streamOf, type Relation, type RelationStream } from '../../duckdb/relation.ts';
import type { ClientSql } from '../../duckdb/guard/index.ts';
import { tableId, type TableRef } from '../../plan/ids.ts';
import { plainTable, tablesOf } from '../../plan/inspect.ts';
import type { Plan, Select, Statement } from '../../plan/plan.ts';
import {
  withTotal,
  type CallContext,
  type Explanation,
  type Page,
  type PageRequest,
} from '../../duckdb/reader/reader.ts';
import type { EmbeddedCatalog } from './catalog.ts';
import { checkOperatorSql } from './operator-sql.ts';
import { LocalReader } from '../../duckdb/reader/local-reader.ts';
import type { Snapshots } from '../../duckdb/reader/snapshots.ts';
import { qualifiedName } from './store.ts';
import { unkeyedPage } from '../../duckdb/reader/unkeyed-pages.ts';
import type { Upkeep } from '../../duckdb/layout/upkeep.ts';
import { numberingOf, readDetails } from './details.ts';

interface ReadParts {
  readonly database: Database;
  readonly catalog: EmbeddedCatalog;
  readonly clientSql: ClientSql;
  readonly snapshots: Snapshots;
  upkeepOf(ref: TableRef): Upkeep;
}

/** The read half of the embedded connector. */
export class EmbeddedReads {
  /** Whoever writes to the project replaces this, before and after. */
  epoch: string = randomUUID();
  readonly #parts: ReadParts;
  readonly #reader: LocalReader;

  constructor(parts: ReadParts) {
    this.#parts = parts;
    this.#reader = new LocalReader(
      {
        database: parts.database,
        epoch: () => this.epoch,
        stored: (ref) => parts.catalog.stored(ref),
        upkeepOf: (ref) => parts.upkeepOf(ref),
        numbering: async (ref) => numberingOf(await parts.database.session((session) => readDetails(session, ref))),
        isRepeatable: (plan, signal) => this.#allSourcesAre('repeatable', plan, signal),
        operatorSql: (plan, signal) => checkOperatorSql(plan, parts, signal),
      },
      parts.snapshots,
    );
  }

  async dryRun(statement: Statement, { signal }: CallContext): Promise<Explanation> {
    const checked = await this.#parts.clientSql.dryRun(statement, signal);
    return { ...checked, estimatedBytes: 0, steps: [{ servedBy: 'DUCKDB', sql: statement.sql }] };
  }

  async isDeterministic(plan: Plan, signal: AbortSignal): Promise<boolean> {
    if (plan.kind === 'statement') return (await this.#parts.clientSql.prepareRead(plan, signal)).deterministic;
    return this.#allSourcesAre('deterministic', await this.#checked(plan, { signal }), signal);
  }

  async explain(plan: Plan, context: CallContext): Promise<Explanation> {
    const { fields, query } = await this.#relation(plan, context);
    const source = plainTable(plan);
    const table = source && {
      table: tableId(source.table.ref),
      columns: fields.map(({ name }) => name),
      rowRestriction: source.restriction,
    };
    const sql = plan.kind === 'statement' ? plan.sql : query.sql;
    return { statementType: 'SELECT', fields, estimatedBytes: 0, steps: [{ servedBy: 'DUCKDB', sql, ...table }] };
  }

  async page(plan: Plan, request: PageRequest, context: CallContext): Promise<Page> {
    context.usage.servedBy.add('DUCKDB');
    return withTotal(await this.#page(plan, request, context), request, () => this.count(plan, context));
  }

  async count(plan: Plan, context: CallContext): Promise<number> {
    context.usage.servedBy.add('DUCKDB');
    if (plan.kind === 'select') return this.#reader.count(await this.#checked(plan, context), context.signal);
    return countOf(await this.#relation(plan, context), context.signal);
  }

  async read(plan: Plan, context: CallContext): Promise<RelationStream> {
    context.usage.servedBy.add('DUCKDB');
    const source = plainTable(plan);
    const isWholeTable = plan.kind === 'select' && !plan.where && source?.restriction === undefined;
    return streamOf(await this.#relation(plan, context), isWholeTable ? source?.table.rowCount : undefined);
  }

  async #page(plan: Plan, request: PageRequest, context: CallContext): Promise<Page> {
    if (plan.kind === 'select') return this.#reader.page(await this.#checked(plan, context), request, context);
    const { epoch } = this;
    const { relation, repeatable } = await this.#parts.clientSql.prepareRead(plan, context.signal);
    return unkeyedPage(
      { relation, epoch, isRepeatable: async () => repeatable },
      request,
      context,
      this.#parts.snapshots,
    );
  }

  async #relation(plan: Plan, context: CallContext): Promise<Relation> {
    if (plan.kind === 'select') return this.#reader.relation(await this.#checked(plan, context), context.signal);
    return (await this.#parts.clientSql.prepareRead(plan, context.signal)).relation;
  }

  async #checked(plan: Select, { signal }: Pick<CallContext, 'signal'>): Promise<Select> {
    for (const { table, restriction } of tablesOf(plan)) {
      if (restriction !== undefined) await this.#parts.clientSql.checkRestriction(restriction, table.ref, signal);
    }
    return plan;
  }

  async #allSourcesAre(trait: 'repeatable' | 'deterministic', plan: Select, signal: AbortSignal): Promise<boolean> {
    for (const { table, restriction } of tablesOf(plan)) {
      const where = restriction === undefined ? '' : ` WHERE (${restriction}\n)`;
      const sql = `SELECT * FROM ${qualifiedName(table.ref)}${where}`;
      const statement: Statement = { kind: 'statement', project: table.ref.project, sql, params: [] };
      if (!(await this.#parts.clientSql.prepareRead(statement, signal))[trait]) return false;
    }
    return (await checkOperatorSql(plan, this.#parts, signal))?.isRepeatable ?? true;
  }
}

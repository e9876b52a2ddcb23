import { setMaxListeners } from 'node:events';
import { copyRows } from '../duckdb/copy-rows.ts';
import type { Database } from '../duckdb/database.ts';
import { engineError } from '../duckdb/errors.ts';
import { explainError } from '../duckdb/guard/explain.ts';
import { bindings } from '../duckdb/guard/parameters.ts';
import type { CallContext } from '../duckdb/reader/reader.ts';
import { countOf, selectFrom, type Relation } from '../duckdb/relation.ts';
import { GadwallError, hasCode } from '../errors.ts';
import type { CallOptions, Scope } from '../execution/scope.ts';
import { allOf, type Predicate, type Select } from '../plan/plan.ts';
import { NO_COLUMNS } from '../plan/rows.ts';
import { toText } from '../sql/duckdb-encode.ts';
import { quoteName } from '../sql/duckdb-types.ts';
import { isBilled, type FetchStrategy, type PreparedQuery, type TableFetch } from './prepare.ts';
import { exactCell } from './pushdown/conditions.ts';
import { Sources } from './sources.ts';
import { QueryWorkspace } from './workspace.ts';

/** One execution of a prepared query. Whoever makes it releases it. */
export class FederatedRun {
  readonly #scope: Scope;
  readonly #prepared: PreparedQuery;
  readonly #workspace: QueryWorkspace;
  readonly #sources: Sources;
  readonly #signal: AbortSignal;
  readonly #stop = new AbortController();
  #opened: Promise<void> | undefined;
  #released: Promise<void> | undefined;

  constructor(scope: Scope, prepared: PreparedQuery, scratch: Database, options: CallOptions, context: CallContext) {
    this.#scope = scope;
    this.#prepared = prepared;
    this.#workspace = new QueryWorkspace(scratch);
    this.#signal = AbortSignal.any([context.signal, this.#stop.signal]);
    setMaxListeners(0, this.#signal);
    const billed = prepared.inputs.filter(({ standIn, select }) => select && isBilled(scope, standIn));
    this.#sources = new Sources(scope, options, { ...context, signal: this.#signal }, billed.length);
    context.usage.servedBy.add('DUCKDB');
  }

  /** Fetches every input, and gives the result. With `wanted`, it may lack the rows past that many. */
  async result(wanted?: number): Promise<Relation> {
    const prepared = this.#prepared;
    try {
      if (prepared.grouped) return await this.#fetchAll(prepared.grouped);
    } catch (error) {
      if (!isOverflow(error)) throw error;
    }
    if (!prepared.isRowWise || wanted === undefined) return this.#fetchAll(prepared, prepared.completeAt);
    const inputs = prepared.inputs.map((input) => (input.isExact ? { ...input, limit: wanted } : input));
    return this.#fetchAll({ ...prepared, inputs });
  }

  /** The result in parts. Where it can, it holds one part of the input at a time. */
  async *parts(): AsyncGenerator<Relation> {
    const { inputs, isRowWise } = this.#prepared;
    const input = inputs.find(({ select }) => select);
    if (!isRowWise || !input?.select) return yield { ...(await this.result()), letGo: () => this.release() };
    await this.#define(inputs);
    for await (const part of this.#sources.parts(input.standIn, input.select)) {
      await this.#append(input, part);
      await part.letGo?.();
      yield this.#relation(this.#prepared);
      await this.#define([input]);
    }
  }

  /** Stops what is being fetched, and frees what has been. Never rejects. */
  release(): Promise<void> {
    this.#stop.abort(new GadwallError('ABORTED', 'The query was stopped.'));
    const { logger, stopping } = this.#scope.services;
    return (this.#released ??= Promise.resolve(this.#opened)
      .then(() => (stopping.aborted ? undefined : this.#workspace.close()))
      .catch((err: unknown) => logger.warn({ err }, 'Staged rows could not be freed')));
  }

  async #define(inputs: readonly TableFetch[]): Promise<void> {
    this.#signal.throwIfAborted();
    try {
      await (this.#opened ??= this.#workspace.open(this.#prepared.now));
      for (const { standIn, columns } of inputs) await this.#workspace.define(standIn, columns);
    } catch (error) {
      this.#signal.throwIfAborted();
      throw engineError(error);
    }
  }

  #relation({ sql, text }: FetchStrategy): Relation {
    const { database, prelude } = this.#workspace;
    const { fields, params } = this.#prepared;
    const query = { sql, ...bindings(params), prelude };
    return { database, fields, query, explainError: (error) => explainError(error, text) };
  }

  async #fetchAll(strategy: FetchStrategy, completeAt?: number): Promise<Relation> {
    const { inputs } = strategy;
    const relation = this.#relation(strategy);
    const isComplete = async (): Promise<boolean> =>
      completeAt !== undefined && (await countOf(relation, this.#signal)) >= completeAt;
    await this.#define(inputs);
    const fetches = new Map<string, Promise<void>>();
    const fetched = (input: TableFetch): Promise<void> => {
      const { rows } = input.standIn;
      if (!fetches.has(rows)) fetches.set(rows, fetch(input));
      return fetches.get(rows) as Promise<void>;
    };
    const fetch = async (input: TableFetch): Promise<void> => {
      let { select } = input;
      const { maxJoinKeys } = this.#scope.services.config.federation;
      for (const key of maxJoinKeys > 0 ? (input.keys ?? []) : []) {
        await fetched(inputs.find(({ standIn }) => standIn === key.from.standIn) as TableFetch);
        const filter = await keyFilter(this.#workspace, key, maxJoinKeys, this.#signal);
        if (filter?.values.length === 0) return;
        select &&= { ...select, where: allOf(select.where, filter) };
      }
      if (select && input.limit !== 0) await this.#fetch(input, select, isComplete);
    };
    try {
      await Promise.all(inputs.map(fetched));
    } catch (error) {
      // The next strategy uses the same tables. Otherwise the others are stopped as the run is released.
      if (isOverflow(error)) await Promise.allSettled(fetches.values());
      throw error;
    }
    return relation;
  }

  async #fetch(input: TableFetch, select: Select, isComplete: () => Promise<boolean>): Promise<void> {
    const { limit, standIn } = input;
    let rows = 0;
    let checkedAt = 0;
    for await (const part of this.#sources.parts(standIn, select, isBilled(this.#scope, standIn) ? limit : undefined)) {
      rows += await this.#append(input, part, limit && Number.isSafeInteger(limit) ? limit - rows : undefined);
      if (limit !== undefined && rows >= limit) return;
      if (rows < checkedAt * 2) continue;
      if (await isComplete()) return;
      checkedAt = rows;
    }
  }

  /** Each part is committed by itself, since a transaction holds on to all that it has read. */
  async #append({ standIn, columns }: TableFetch, part: Relation, limit?: number): Promise<number> {
    const { database, catalog } = this.#workspace;
    const rows = { ...part, fields: columns.length > 0 ? columns.map(({ type }) => type) : [NO_COLUMNS] };
    if (part.database !== database) {
      const table = { catalog, schema: 'main', table: standIn.rows, limit };
      return database.exclusive((session) => copyRows(rows, session, table), this.#signal);
    }
    const query = selectFrom(rows, ['*'], limit);
    return database
      .run({ ...query, sql: `INSERT INTO ${this.#workspace.rowsOf(standIn)} ${query.sql}` }, this.#signal)
      .catch((error: unknown) => Promise.reject(engineError(error)));
  }
}

/** DuckDB's sums are wider than BigQuery's. */
function isOverflow(error: unknown): boolean {
  return hasCode(error, 'INVALID_QUERY', 'BAD_INPUT') && /\boverflows?\b/i.test(error.message);
}

/** Well within BigQuery's limit for a filter's text, also with every character escaped. */
const MAX_KEY_CHARACTERS = 150_000;

/** A filter for the values that the other side of a join has, once fetched. Undefined where they are too many. */
async function keyFilter(
  { database, catalog }: QueryWorkspace,
  { column, from }: NonNullable<TableFetch['keys']>[number],
  maxKeys: number,
  signal: AbortSignal,
): Promise<Extract<Predicate, { kind: 'in' }> | undefined> {
  const value = ['_t', ...from.column.fieldPath.map(({ name }) => quoteName(name))].join('.');
  const keys = `SELECT DISTINCT ${value} AS k FROM ${catalog}.${from.standIn.name} AS _t WHERE ${value} IS NOT NULL`;
  const sql = `
    SELECT list(text ORDER BY k) AS texts FROM (SELECT k, ${toText('k', column.type)} AS text FROM (${keys} LIMIT ${maxKeys + 1}))
    HAVING count(*) <= ${maxKeys} AND coalesce(sum(length(text)), 0) <= ${MAX_KEY_CHARACTERS}`;
  const [row] = await database
    .all<{ texts: string[] | null }>({ sql, prelude: [] }, signal)
    .catch((error: unknown) => Promise.reject(engineError(error)));
  const values = row && (row.texts ?? []).map((text) => exactCell(text, column.type.type));
  return values?.every((cell) => cell !== undefined) ? { kind: 'in', column, values } : undefined;
}

import { LRUCache } from 'lru-cache';
import type { Field } from '../../plan/field.ts';
import type { TableRef } from '../../plan/ids.ts';
import type { Param, Statement } from '../../plan/plan.ts';
import { quoteName } from '../../sql/duckdb-types.ts';
import type { Database } from '../database.ts';
import type { Relation } from '../relation.ts';
import type { Session } from '../session.ts';
import { analyseRead, analyseScript, checkRestriction } from './analyse.ts';
import { searchPathOf } from './bounds.ts';
import { explainError } from './explain.ts';
import { bindings, signatureOf } from './parameters.ts';
import { storedSelect, type StoredSelect } from './result.ts';
import { ScriptStatement, type CheckedStatement } from './script.ts';
import { noSuchDataset, TableResolver, type Namespace, type TablesRead } from './tables.ts';
import type { SqlText } from './text.ts';

export type { ChangedObject, CheckedStatement, ScriptStatement } from './script.ts';

interface ReadTraits {
  /** Every table and view that is read, through views too. */
  readonly tables: TableRef[];
  /** Nothing depends on time or chance. */
  readonly deterministic: boolean;
  /** A second run on unchanged data is sure to give the same rows, though perhaps in another order. */
  readonly repeatable: boolean;
}

interface PreparedRead extends ReadTraits {
  readonly relation: Relation;
}

interface StatementDescription {
  readonly statementType: string;
  readonly fields?: readonly Field[];
}

interface GuardVerdict {
  readonly traits: ReadTraits;
  readonly text: SqlText;
  readonly slots: readonly number[];
  /** The caller's parameters whose values may decide a column's type. */
  readonly shaping: readonly number[];
}

const READ_ONLY = 'BEGIN TRANSACTION READ ONLY';

/** Stands between callers' own SQL and one embedded project. */
export class ClientSql {
  readonly #database: Database;
  readonly #project: string;
  #known = newMemory();

  constructor({ database, project }: { database: Database; project: string }) {
    this.#database = database;
    this.#project = project;
  }

  /** Call after any DDL has been committed. */
  forget(): void {
    // A check that is under way keeps the old caches, so it cannot put a stale verdict in the new.
    this.#known = newMemory();
  }

  /** Checks one SELECT, and gives it as a relation that can never write. */
  async prepareRead(statement: Statement, signal?: AbortSignal): Promise<PreparedRead> {
    const { verdicts, selects } = this.#known;
    const { sql, params, defaultDataset, useLegacySql } = statement;
    const key = JSON.stringify([defaultDataset, useLegacySql, signatureOf(params)]) + sql;
    let verdict = verdicts.get(key);
    if (!verdict) {
      verdict = await this.#database.session((session) => this.#verdictOf(statement, session), signal);
      verdicts.set(key, verdict);
    }
    const { traits, text, slots, shaping } = verdict;
    const used = slots.map((index) => params[index] as Param);
    const prelude = [READ_ONLY, ...this.#searchPath(statement)];
    const selectKey = JSON.stringify(shaping.map((index) => params[index]?.value)) + key;
    let select = selects.get(selectKey);
    if (!select) {
      select = await this.#database.exclusive(async (session) => {
        await session.run(prelude.join(';')).catch((error: unknown) => Promise.reject(explainError(error, text)));
        return storedSelect(session, text, used);
      }, signal);
      selects.set(selectKey, select);
    }
    const relation: Relation = {
      database: this.#database,
      query: { sql: select.sql, ...bindings(used), prelude },
      fields: select.fields,
      explainError: (error) => explainError(error, text),
    };
    return { ...traits, relation };
  }

  /** Throws unless `sql` is one safe expression that stays inside `WHERE (<sql>\n)`. */
  async checkRestriction(sql: string, table: TableRef, signal?: AbortSignal): Promise<ReadTraits> {
    const { restrictions } = this.#known;
    const key = JSON.stringify([table.dataset, table.table]) + sql;
    let traits = restrictions.get(key);
    if (!traits) {
      traits = traitsOf(await this.#database.session((session) => checkRestriction(session, sql, table), signal));
      restrictions.set(key, traits);
    }
    return traits;
  }

  /** Splits a script for `execute`. What is not allowed anywhere in it is refused before any of it runs. */
  split(statement: Statement, signal?: AbortSignal): Promise<ScriptStatement[]> {
    return this.#database.session(async (session) => {
      const analyses = await analyseScript(session, statement);
      return analyses.map((analysis) => new ScriptStatement(analysis, statement.params, this.#namespace(statement)));
    }, signal);
  }

  /** Readies an exclusive session for a script's statements, which are then checked and run on it one by one. */
  async enter(statement: Statement, session: Session): Promise<void> {
    await this.#requireDefaultDataset(statement, session);
    for (const sql of this.#searchPath(statement)) await session.run(sql);
  }

  /** Runs nothing. So in a script, names are resolved only as far as the first statement that changes the catalog. */
  async dryRun(statement: Statement, signal?: AbortSignal): Promise<StatementDescription> {
    const script = await this.split(statement, signal);
    return this.#database.exclusive(async (session) => {
      await this.enter(statement, session);
      for (const part of script) {
        const checked = await part.check(session);
        if (!checked.fields) await bind(session, checked);
        if (script.length === 1) return { statementType: part.statementType, fields: checked.fields };
        if (/^(CREATE|ALTER|DROP)/.test(part.statementType)) break;
      }
      return { statementType: 'SCRIPT' };
    }, signal);
  }

  async #verdictOf(statement: Statement, session: Session): Promise<GuardVerdict> {
    const { text, slots, shapingParameters, ...found } = await analyseRead(session, statement);
    await this.#requireDefaultDataset(statement, session);
    const tables = new TableResolver(session, this.#namespace(statement));
    const reach = await tables.reach(await tables.require(statement.sql, found.tables), found.stability);
    const shaping = slots.filter((_, index) => shapingParameters.has(String(index + 1)));
    return { traits: traitsOf(reach), text, slots, shaping };
  }

  /** A default dataset may be given by its name or its id. */
  #namespace({ defaultDataset }: Statement): Namespace {
    const project = this.#project;
    const isId = ['.', ':'].some((mark) => defaultDataset?.startsWith(project + mark));
    return {
      project,
      defaultDataset: (isId ? defaultDataset?.slice(project.length + 1) : defaultDataset) || undefined,
    };
  }

  async #requireDefaultDataset(statement: Statement, session: Session): Promise<void> {
    const names = this.#namespace(statement);
    const name = names.defaultDataset;
    if (name !== undefined && !(await new TableResolver(session, names).dataset(name))) throw noSuchDataset(name);
  }

  #searchPath(statement: Statement): string[] {
    const { project, defaultDataset } = this.#namespace(statement);
    if (defaultDataset === undefined) return [];
    return [searchPathOf(`${quoteName(project)}.${quoteName(defaultDataset)}`)];
  }
}

/** Binds a statement, which finds unknown columns and wrong types. */
async function bind(session: Session, { query, explainError: explain }: CheckedStatement): Promise<void> {
  try {
    await session.call(async () => {
      // DuckDB makes several statements of some ALTERs, and each needs the one before it to have run.
      const statements = await session.connection.extractStatements(query.sql);
      (await statements.prepare(0)).destroySync();
    });
  } catch (error) {
    throw explain(error);
  }
}

function traitsOf({ tables, stability }: TablesRead): ReadTraits {
  return { tables, deterministic: stability !== 'volatile', repeatable: stability === 'repeatable' };
}

interface GuardCache {
  readonly verdicts: LRUCache<string, GuardVerdict>;
  readonly selects: LRUCache<string, StoredSelect>;
  readonly restrictions: LRUCache<string, ReadTraits>;
}

/** Sizes are in characters. */
function newMemory(): GuardCache {
  const bounds = { maxSize: 1024 * 1024 };
  return {
    verdicts: new LRUCache({ ...bounds, sizeCalculation: ({ text }, key) => key.length + text.sql.length + 200 }),
    selects: new LRUCache({ ...bounds, sizeCalculation: ({ sql }, key) => key.length + sql.length + 200 }),
    restrictions: new LRUCache({ ...bounds, sizeCalculation: (_, key) => key.length + 200 }),
  };
}

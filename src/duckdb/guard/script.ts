import { quoted } from '../../errors.ts';
import type { Field } from '../../plan/field.ts';
import type { TableRef } from '../../plan/ids.ts';
import type { Param } from '../../plan/plan.ts';
import { quoteName } from '../../sql/duckdb-types.ts';
import { engineError } from '../errors.ts';
import type { Query, Session } from '../session.ts';
import { textOf, type Analysis } from './analyse.ts';
import { withoutLambdas } from './bounded-calls.ts';
import { explainError } from './explain.ts';
import type { TableUse } from './guard.ts';
import type { StatementTarget } from './outline.ts';
import { bindings } from './parameters.ts';
import { storedSelect } from './result.ts';
import { noSuchDataset, noSuchTable, qualify, TableResolver, type NamedTable, type Namespace } from './tables.ts';
import { errorAt, positionIn, type TextPosition, type SqlText } from './text.ts';
import { folded } from './tokens.ts';

/** An object that a statement changes. A rename is an `alter` of the old name and a `create` of the new. */
export interface ChangedObject extends Pick<StatementTarget, 'action' | 'kind'> {
  readonly dataset: string;
  readonly table?: string;
}

export interface CheckedStatement {
  /** Run this, on the session that checked it. For a SELECT, its columns are `fields`, in stored types. */
  readonly query: Query;
  readonly fields?: readonly Field[];
  /** Spelled as in the catalog. Temporary tables are left out, and so is what IF [NOT] EXISTS skips. */
  readonly changes: readonly ChangedObject[];
  readonly tables: readonly TableRef[];
  readonly explainError: (error: unknown) => unknown;
}

const NOTHING: Query = { sql: 'SELECT 1 WHERE false' };

/** One statement of a script. It has passed every check that needs no catalog. */
export class ScriptStatement {
  /** As the caller wrote it. */
  readonly text: string;
  readonly statementType: string;
  /** Those that this statement uses. */
  readonly params: readonly Param[];
  readonly #analysis: Analysis;
  readonly #names: Namespace;
  readonly #source: string;

  constructor(analysis: Analysis, params: readonly Param[], names: Namespace) {
    const { tokens, text, slots, statementType, targets } = analysis;
    const last = tokens.at(-1);
    this.text = text.source.slice(tokens[0]?.at, last && last.at + last.text.length);
    this.statementType = statementType;
    this.params = slots.map((index) => params[index] as Param);
    this.#analysis = analysis;
    this.#names = names;
    this.#source = text.source;
    for (const use of this.#uses()) if (!qualify(use.path, names)) throw noSuchTable(this.#source, use);
    for (const target of targets) this.#nameOf(target);
  }

  get position(): TextPosition {
    return positionIn(this.#source, this.#analysis.tokens[0]?.at ?? 0);
  }

  /** The datasets and tables that it may change, as the caller spelled them. */
  get targets(): Omit<ChangedObject, 'kind'>[] {
    return this.#analysis.targets.flatMap((target) => {
      const { dataset, table } = this.#nameOf(target);
      return dataset === undefined || target.temporary ? [] : [{ dataset, table, action: target.action }];
    });
  }

  /** Call just before running it, since earlier statements decide what its names mean. */
  async check(session: Session): Promise<CheckedStatement> {
    const tables = new TableResolver(session, this.#names);
    const changes: ChangedObject[] = [];
    for (const target of this.#analysis.targets) {
      const change = await this.#resolve(target, tables);
      // Left to DuckDB, IF EXISTS could find something that is hidden from callers.
      if (change === 'needless') return { query: NOTHING, changes, tables: [], explainError: engineError };
      if (change === 'temporary') break;
      changes.push(change);
    }
    const uses = this.#uses();
    const entries = await tables.require(this.#source, uses);
    const reach = await tables.reach(entries, this.#analysis.stability);
    const text = this.statementType === 'CREATE_VIEW' ? this.#qualified(uses, entries) : this.#runnable();
    const select = this.statementType === 'SELECT' ? await storedSelect(session, text, this.params) : undefined;
    return {
      query: { sql: select?.sql ?? text.sql, ...bindings(this.params) },
      fields: select?.fields,
      changes,
      tables: reach.tables,
      explainError: (error) => explainError(error, text),
    };
  }

  #runnable(): SqlText {
    const { text, tokens } = this.#analysis;
    const definesColumns = this.statementType === 'CREATE_TABLE' || this.statementType === 'ALTER_TABLE';
    return definesColumns ? textOf(this.#source, [withoutLambdas(this.#source, tokens)]) : text;
  }

  #uses(): TableUse[] {
    const { tables, references = [], targets } = this.#analysis;
    // A table may refer to itself.
    const own = folded(targets[0]?.path.join('.') ?? '');
    return [...tables, ...references.filter(({ path }) => folded(path.join('.')) !== own).map(useOf)];
  }

  /** Throws for a name that callers can never use. */
  #nameOf(target: StatementTarget): { dataset?: string; table?: string } {
    const { kind, path, action, at, temporary } = target;
    const name = qualify(kind === 'dataset' ? [...path, '_'] : path, this.#names);
    if (name && !(temporary && path.length > 1)) return kind === 'dataset' ? { dataset: name.dataset } : name;
    if (action !== 'create')
      throw kind === 'dataset' ? noSuchDataset(path.join('.')) : noSuchTable(this.#source, useOf(target));
    const hint = temporary
      ? 'A temporary table has a bare name.'
      : 'It must lie in this project, outside main. A name cannot start with $, or hold a dot or a slash.';
    throw errorAt(this.#source, at, 'BAD_INPUT', `A ${kind} cannot be named ${quoted(path.join('.'))}.`, hint);
  }

  async #resolve(target: StatementTarget, tables: TableResolver): Promise<ChangedObject | 'needless' | 'temporary'> {
    const { action, kind, path, at, lenient, replaces, temporary } = target;
    const name = this.#nameOf(target);
    const dataset = name.dataset === undefined ? undefined : await tables.dataset(name.dataset);
    const [entry] = kind === 'dataset' ? [] : await tables.find([path]);
    const exists = kind === 'dataset' ? dataset !== undefined : entry !== undefined;
    if (action !== 'create') {
      if (exists)
        return entry?.dataset === null ? 'temporary' : { action, kind, dataset: dataset as string, table: entry?.name };
      if (lenient) return 'needless';
      throw kind === 'dataset' ? noSuchDataset(name.dataset ?? '') : noSuchTable(this.#source, useOf(target));
    }
    if (temporary) return 'temporary';
    if (exists && entry?.dataset !== null && this.statementType.startsWith('CREATE')) {
      if (lenient && !replaces) return 'needless';
      const existing = entry?.name ?? dataset;
      // Elsewhere names are case-sensitive, so replacing one that is spelled otherwise would lose a table.
      if (!replaces || existing !== (name.table ?? name.dataset)) {
        const spelling = existing === path.at(-1) ? '' : `, as ${quoted(existing)}`;
        throw errorAt(this.#source, at, 'ALREADY_EXISTS', `${quoted(path.join('.'))} already exists${spelling}.`);
      }
    }
    if (name.dataset === undefined) {
      const hint = 'Write dataset.table, or set defaultDataset.';
      throw errorAt(this.#source, at, 'INVALID_QUERY', `The name ${quoted(name.table)} needs a dataset.`, hint);
    }
    if (kind !== 'dataset' && dataset === undefined) throw noSuchDataset(name.dataset);
    return { action, kind, dataset: dataset ?? name.dataset, table: name.table };
  }

  /** DuckDB binds a view afresh for each reader, so a bare name in it must not be left to their default dataset. */
  #qualified(uses: readonly TableUse[], entries: readonly NamedTable[]): SqlText {
    const datasets = new Map<number, string>();
    for (const [index, use] of uses.entries()) {
      if (use.path.length > 1) continue;
      const dataset = entries[index]?.dataset;
      const offset = use.offset();
      // A view outlives a temporary table. And DuckDB does not say where the name after DESCRIBE stands.
      if (!dataset || offset === undefined) throw noSuchTable(this.#source, use);
      datasets.set(offset, dataset);
    }
    const tokens = this.#analysis.tokens.map((token) => {
      const dataset = datasets.get(token.at);
      if (!dataset) return token;
      return { ...token, replacement: ` ${quoteName(this.#names.project)}.${quoteName(dataset)}.${token.text}` };
    });
    return textOf(this.#source, [tokens]);
  }
}

function useOf({ path, at }: Pick<StatementTarget, 'path' | 'at'>): TableUse {
  return { path, offset: () => at };
}

import PQueue from 'p-queue';
import type { Resource } from '../../auth/access.ts';
import type { Config } from '../../config.ts';
import { projectOfEntry, type ExposeEntry } from '../../config/expose.ts';
import type { Connector } from '../../connectors/connector.ts';
import { badInput, GadwallError, hasCode, messageOf, quoted } from '../../errors.ts';
import { selectGroups } from '../../plan/aggregate.ts';
import type { TableInfo } from '../../plan/catalog.ts';
import { findField, type Field } from '../../plan/field.ts';
import { parseDatasetId, parseTableId, tableId } from '../../plan/ids.ts';
import { MAX_HOPS, type JoinableRows } from '../../plan/joins.ts';
import { computedStatement, traitsOf } from '../../sql/engines.ts';
import type { ComputedColumn, Statement } from '../../plan/plan.ts';
import { bindLink, columnsOf } from '../../plan/rows.ts';
import { parseValue } from '../../plan/values/parse.ts';
import type { Watcher, WatcherContext } from '../watcher.ts';
import { define, parametersOf, relationsOf, type ExposedTable } from './definition.ts';
import { excludedBy, withShardsAsWildcards } from './listing.ts';

export interface ExposedContext extends Omit<WatcherContext, 'epochs'> {
  readonly config: Pick<Config, 'expose' | 'cache' | 'dataDir'>;
  readonly watcher: Watcher;
  /** The columns that an operator's SELECT gives, found without running it. */
  fieldsOf(statement: Statement): Promise<readonly Field[]>;
}

export interface LoadedTables {
  readonly tables: readonly ExposedTable[];
  /** What was left out, and why. */
  readonly problems: readonly string[];
  /** What is exposed in another way than the operator may expect. */
  readonly notes: readonly string[];
  /** Something could not be reached, so what was last known of it stands in. */
  readonly isPartial: boolean;
  /** Something could not be reached, and nothing was known of it. */
  readonly hasGaps: boolean;
}

/** An embedded project answers look-ups that arrive together with one statement. */
const CONCURRENT_LOOKUPS = { remote: 16, embedded: 128 };

/** One load of what a project exposes. No failure stops more than the table that it belongs to. */
export class ProjectLoad {
  readonly #context: ExposedContext;
  readonly #connector: Connector;
  readonly #previous: readonly ExposedTable[];
  readonly #notBefore: number;
  readonly #queue: PQueue;
  readonly #problems: string[] = [];
  readonly #notes: string[] = [];
  #isPartial = false;
  #hasGaps = false;

  /** Metadata asked for before `notBefore` is fetched again. */
  constructor(context: ExposedContext, connector: Connector, previous: readonly ExposedTable[], notBefore: number) {
    this.#context = context;
    this.#connector = connector;
    const { changesOutside } = connector.capabilities;
    this.#queue = new PQueue({ concurrency: CONCURRENT_LOOKUPS[changesOutside ? 'remote' : 'embedded'] });
    this.#previous = previous;
    this.#notBefore = notBefore;
  }

  async run(): Promise<LoadedTables> {
    const entries = this.#context.config.expose.filter((entry) => projectOfEntry(entry) === this.#connector.project.id);
    const roots = new Map<string, ExposeEntry>();
    const listed = await Promise.all(
      entries.filter(({ sql, table }) => !sql && !table).map((entry) => this.#list(entry)),
    );
    for (const table of listed.flat().toSorted()) roots.set(table, { table });
    for (const entry of entries) {
      if (entry.sql || entry.table)
        roots.set(entry.table ? tableId(parseTableId(entry.table)) : (entry.name as string), entry);
    }
    const all = new Map(roots);
    for (const { target } of entries.flatMap(relationsOf)) if (!all.has(target)) all.set(target, { table: target });

    const found = await Promise.all(
      [...all].map(([id, entry]) =>
        this.#define(entry, roots.has(id)).catch((error: unknown) =>
          this.#lastKnown(id, error, (known) => known.id === id),
        ),
      ),
    );
    const byId = new Map(found.flat().map((exposed) => [exposed.id, exposed]));
    const tables = [...byId.values()].map((exposed) =>
      this.#withValidMeasures(this.#withValidRelations(exposed, byId), byId),
    );
    return { tables, problems: this.#problems, notes: this.#notes, isPartial: this.#isPartial, hasGaps: this.#hasGaps };
  }

  /** The ids of the tables in the entry's dataset, or in the whole project. */
  async #list({ dataset, exclude = [] }: ExposeEntry): Promise<string[]> {
    if (dataset) return this.#listDataset(parseDatasetId(dataset).dataset, exclude);
    const { id: project } = this.#connector.project;
    try {
      const datasets = await this.#cached('exposed datasets', { project }, () => this.#connector.listDatasets());
      return (await Promise.all(datasets.map(({ ref }) => this.#listDataset(ref.dataset, exclude)))).flat();
    } catch (error) {
      return this.#lastKnownUnder(project, error);
    }
  }

  async #listDataset(dataset: string, exclude: readonly string[]): Promise<string[]> {
    const { id: project } = this.#connector.project;
    try {
      const tables = await this.#cached('exposed tables', { project, dataset }, () =>
        this.#connector.listTables(dataset),
      );
      if (!tables) throw new GadwallError('NOT_FOUND', 'There is no such dataset.');
      const isExcluded = excludedBy(exclude);
      if (!traitsOf(this.#connector.project).hasWildcardTables)
        return tables.flatMap(({ ref }) => (isExcluded(ref) ? [] : [tableId(ref)]));
      const { refs, notes } = withShardsAsWildcards(tables, isExcluded);
      this.#notes.push(...notes);
      return refs.map(tableId);
    } catch (error) {
      return this.#lastKnownUnder(`${project}.${dataset}`, error);
    }
  }

  #lastKnownUnder(parent: string, error: unknown): string[] {
    return this.#lastKnown(parent, error, ({ isRoot, id }) => isRoot && id.startsWith(`${parent}.`)).map(
      ({ id }) => id,
    );
  }

  async #define(entry: ExposeEntry, isRoot: boolean): Promise<ExposedTable[]> {
    const { project } = this.#connector;
    const { key, sql } = entry;
    if (sql === undefined) {
      const ref = parseTableId(entry.table as string);
      const table = await this.#cached('table', ref, () => this.#connector.getTable(ref));
      if (!table) throw new GadwallError('NOT_FOUND', 'There is no such table.');
      const computed = await this.#computed(table, Object.entries(entry.computed ?? {}));
      return [define(entry, { source: { kind: 'table', table, key }, computed }, project, isRoot)];
    }
    const params = parametersOf(entry).map(({ name, type, default: fallback }) => ({
      name,
      type,
      value: parseValue(fallback, type, name),
    }));
    const select = { project: project.id, sql, params };
    const fields = await this.#fieldsOf({ kind: 'statement', ...select });
    return [
      define(entry, { source: { kind: 'sql', name: entry.name as string, ...select, fields, key } }, project, isRoot),
    ];
  }

  async #computed(table: TableInfo, columns: readonly [name: string, sql: string][]): Promise<ComputedColumn[]> {
    if (columns.length === 0) return [];
    const taken = columns.find(([name]) => findField(table.fields, name));
    if (taken) throw badInput(`The computed column ${taken[0]} has the name of a stored one.`);
    const expressions = columns.map(([, sql]) => sql);
    const types = await this.#fieldsOf(computedStatement(this.#connector.project, table, expressions));
    return columns.map(([name, sql], index) => ({ field: { ...(types[index] as Field), name }, sql }));
  }

  #fieldsOf(statement: Statement): Promise<readonly Field[]> {
    const { project } = statement;
    return this.#cached(`fields of ${JSON.stringify(statement)}`, { project }, () => this.#context.fieldsOf(statement));
  }

  #withValidRelations(exposed: ExposedTable, byId: ReadonlyMap<string, ExposedTable>): ExposedTable {
    const relations = exposed.relations.filter(({ name, target, on }) => {
      try {
        const child = byId.get(target);
        if (!child) throw badInput(`${target} is not available.`);
        if (findField(columnsOf(exposed).fields, name)) throw badInput(`A column is called ${quoted(name)} too.`);
        bindLink(exposed, child, on);
        return true;
      } catch (error) {
        this.#problems.push(`The relation ${name} of ${exposed.id} is not exposed. ${messageOf(error)}`);
        return false;
      }
    });
    return { ...exposed, relations };
  }

  #withValidMeasures(exposed: ExposedTable, byId: ReadonlyMap<string, ExposedTable>): ExposedTable {
    const { measures: all } = exposed;
    if (!all) return exposed;
    const origin = {
      ...withToOne(exposed, byId, MAX_HOPS),
      measures: { all, granted: new Set(all.map(({ as }) => as)) },
    };
    const measures = all.filter(({ as }) => {
      try {
        if (findField(columnsOf(exposed).fields, as)) throw badInput(`A column is called ${quoted(as)} too.`);
        return selectGroups(origin, { measures: [{ as, named: as }] });
      } catch (error) {
        this.#problems.push(`The measure ${as} of ${exposed.id} is not exposed. ${messageOf(error)}`);
        return false;
      }
    });
    return { ...exposed, measures };
  }

  /** An outage says nothing of a table, so what was known of it stays. Any other failure takes it out. */
  #lastKnown(subject: string, error: unknown, covers: (known: ExposedTable) => boolean): ExposedTable[] {
    const isOutage = hasCode(error, 'UNAVAILABLE', 'TIMEOUT', 'RATE_LIMITED', 'UNAUTHENTICATED');
    this.#isPartial ||= isOutage;
    this.#problems.push(`${subject} ${isOutage ? 'could not be reached' : 'is not exposed'}. ${messageOf(error)}`);
    const known = isOutage ? this.#previous.filter(covers) : [];
    this.#hasGaps ||= isOutage && known.length === 0;
    return known;
  }

  #cached<T>(what: string, resource: Resource, load: () => Promise<T>): Promise<T> {
    const { metadata, stopping } = this.#context;
    return this.#queue.add(() => (stopping.throwIfAborted(), metadata.get(what, resource, load, this.#notBefore)));
  }
}

/** The table with the to-one relations that `expose` gives it. One that does not fit is reported elsewhere. */
function withToOne(table: ExposedTable, byId: ReadonlyMap<string, ExposedTable>, hops: number): JoinableRows {
  const toOne = (hops > 0 ? table.relations : []).flatMap(({ name, target, on, many }) => {
    const child = many ? undefined : byId.get(target);
    try {
      return child ? [{ name, on: bindLink(table, child, on), target: withToOne(child, byId, hops - 1) }] : [];
    } catch {
      return [];
    }
  });
  return { ...table, toOne };
}

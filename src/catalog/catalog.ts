import type { Access, Permission, Resource } from '../auth/access.ts';
import { notFound } from '../auth/role.ts';
import type { Connector } from '../connectors/connector.ts';
import { GadwallError, quoted } from '../errors.ts';
import type { DatasetInfo, DatasetSummary, ProjectInfo, TableInfo, TableSummary } from '../plan/catalog.ts';
import { parseDatasetId, parseTableId, tableId, type DatasetRef, type TableRef } from '../plan/ids.ts';
import type { MetadataCache } from './metadata-cache.ts';

export interface CatalogServices {
  /** By project id. */
  readonly connectors: ReadonlyMap<string, Connector>;
  readonly metadata: MetadataCache;
  /** The result cache, which `clearCache` empties too. */
  readonly results: { forget(project: string): void };
}

const READ_ONLY_PERMISSIONS: ReadonlySet<Permission> = new Set(['read', 'timeTravel', 'sql', 'jobs']);

/** The catalog as one caller sees it. Listings are sorted by name. */
export class Catalog {
  readonly #services: CatalogServices;
  readonly #access: Access;
  readonly #ruled = new Map<string, TableInfo>();
  readonly #openedAt = performance.now();

  constructor(services: CatalogServices, access: Access) {
    this.#services = services;
    this.#access = access;
  }

  projects(): ProjectInfo[] {
    return [...this.#services.connectors.keys()].flatMap((id) => this.project(id) ?? []);
  }

  project(id: string): ProjectInfo | undefined {
    return this.#visible({ project: id })?.project;
  }

  connector(project: string): Connector {
    const connector = this.#visible({ project });
    if (connector) return connector;
    const hint = `The projects are ${
      this.projects()
        .map(({ id }) => id)
        .join(', ') || 'none'
    }.`;
    throw new GadwallError('NOT_FOUND', `There is no project ${quoted(project)}.`, { hint });
  }

  async datasets(project: string): Promise<DatasetSummary[]> {
    const all = await this.#cached('datasets', { project }, async (connector) =>
      sortedBy(await connector.listDatasets(), ({ ref }) => ref.dataset),
    );
    return (all ?? []).filter(({ ref }) => this.#access.sees(ref));
  }

  async dataset(ref: DatasetRef): Promise<DatasetInfo | undefined> {
    const resource = { project: ref.project, dataset: ref.dataset };
    return this.#cached('dataset', resource, (connector) => connector.getDataset(ref.dataset));
  }

  async tables(ref: DatasetRef): Promise<TableSummary[]> {
    const all = await this.#cached('tables', { project: ref.project, dataset: ref.dataset }, async (connector) => {
      const tables = await connector.listTables(ref.dataset);
      return tables && sortedBy(tables, (table) => table.ref.table);
    });
    return (all ?? []).filter((table) => this.#access.sees(table.ref));
  }

  /** With `fresh`, an answer from before this operation will not do. */
  async table(ref: TableRef, fresh: boolean = false): Promise<TableInfo | undefined> {
    const table = await this.#whole(ref, fresh);
    return table && this.#access.describe(table);
  }

  async requireTable(ref: TableRef, fresh: boolean = false): Promise<TableInfo> {
    return (await this.table(ref, fresh)) ?? Promise.reject(notFound(ref));
  }

  /** With nothing hidden, for rules and connectors: never for the caller. A ruled one is as `table` last gave it. */
  async wholeTable(ref: TableRef): Promise<TableInfo> {
    return this.#ruled.get(tableId(ref)) ?? (await this.#whole(ref, false)) ?? Promise.reject(notFound(ref));
  }

  permissions(resource: Resource): Permission[] {
    const writable = this.project(resource.project)?.writable;
    return this.#access.permissions(resource).filter((permission) => writable || READ_ONLY_PERMISSIONS.has(permission));
  }

  /** `scope` is a project, dataset or table id. Without it, all that the caller holds `ddl` on. */
  clearCache(scope: string | undefined): void {
    const resources = scope === undefined ? this.#access.grantedOn('ddl') : [this.#resourceOf(scope)];
    if (resources.length === 0) throw new GadwallError('FORBIDDEN', 'clearCache needs the permission ddl.');
    for (const resource of resources) {
      this.#access.require('ddl', resource);
      this.#services.metadata.forget(resource);
      this.#services.results.forget(resource.project);
    }
  }

  async #whole(ref: TableRef, fresh: boolean): Promise<TableInfo | undefined> {
    const table = await this.#cached('table', ref, (connector) => connector.getTable(ref), fresh);
    if (table && this.#access.isRuled(ref)) this.#ruled.set(tableId(ref), table);
    return table;
  }

  #resourceOf(id: string): Resource {
    if (this.project(id) || !/[.:/]/.test(id)) return { project: this.connector(id).project.id };
    const dataset = id.includes('/tables/') ? undefined : parseDatasetId(id);
    if (dataset && this.project(dataset.project)) return dataset;
    const table = parseTableId(id);
    this.connector(table.project);
    return table;
  }

  #visible(resource: Resource): Connector | undefined {
    return this.#access.sees(resource) ? this.#services.connectors.get(resource.project) : undefined;
  }

  #cached<T>(
    what: string,
    resource: Resource,
    load: (connector: Connector) => Promise<T>,
    fresh: boolean = false,
  ): Promise<T> | undefined {
    const connector = this.#visible(resource);
    return connector && this.#services.metadata.get(what, resource, () => load(connector), fresh ? this.#openedAt : 0);
  }
}

function sortedBy<T>(items: T[], name: (item: T) => string): T[] {
  return items.toSorted((a, b) => (name(a) < name(b) ? -1 : 1));
}

import { LRUCache } from 'lru-cache';
import { GadwallError } from '../../../errors.ts';
import type { DatasetInfo, DatasetSummary, TableInfo, TableSummary } from '../../../plan/catalog.ts';
import { datasetId, tableId, type DatasetRef, type TableRef } from '../../../plan/ids.ts';
import { checkTableName, isStagingName } from '../../../plan/names.ts';
import { numberOf } from '../wire/api.ts';
import type { ApiDataset, ApiDatasetList, ApiPolicyList, ApiTable, ApiTableList } from '../wire/api.ts';
import { unlessAbsent } from '../wire/errors.ts';
import type { RestCall, RestClient } from '../wire/rest.ts';
import { isWildcard, kindOf, tableInfoOf, wildcardOf } from './table-info.ts';

/** Listing policies takes a permission that readers often lack. */
type RowPolicies = 'none' | 'some' | 'unknown';

// Nothing else can exist, and nothing else may become part of a URL.
const DATASET_NAME = /^\w{1,1024}$/;
const TABLE_NAME = /^(?!$)[\p{L}\p{M}\p{N}\p{Pc}\p{Pd}\p{Zs}]{0,1024}\*?$/u;
const POLICIES_TTL_MS = 60_000;

export function datasetNotFound(ref: DatasetRef): GadwallError {
  return new GadwallError('NOT_FOUND', `The dataset ${datasetId(ref)} was not found.`);
}

/** One project's datasets and tables, within its configured scope. */
export class BigQueryCatalog {
  readonly #rest: RestClient;
  readonly #project: string;
  readonly #scope: ReadonlySet<string> | undefined;
  readonly #policies = new LRUCache<string, Promise<RowPolicies>>({ max: 10_000, ttl: POLICIES_TTL_MS });

  constructor(rest: RestClient, project: string, scope: readonly string[] | undefined) {
    this.#rest = rest;
    this.#project = project;
    this.#scope = scope && new Set(scope);
  }

  async listDatasets(): Promise<DatasetSummary[]> {
    if (this.#scope) {
      const found = await Promise.all([...this.#scope].sort().map((dataset) => this.getDataset(dataset)));
      return found.flatMap((info) => (info ? [{ ref: info.ref, location: info.location }] : []));
    }
    const pages = await this.#rest.pages<ApiDatasetList>(this.#call('datasets.list'));
    return pages
      .flatMap((page) => page.datasets ?? [])
      .map(({ datasetReference, location }) => ({
        ref: { project: this.#project, dataset: datasetReference?.datasetId ?? '' },
        location,
      }));
  }

  async getDataset(dataset: string): Promise<DatasetInfo | undefined> {
    if (!this.#covers(dataset)) return undefined;
    const found = await unlessAbsent(this.#rest.json<ApiDataset>(this.#call('datasets.get', dataset)));
    return (
      found && {
        ref: { project: this.#project, dataset },
        location: found.location,
        description: found.description,
        labels: found.labels,
        createdAt: numberOf(found.creationTime),
        defaultTableExpirationMs: numberOf(found.defaultTableExpirationMs),
      }
    );
  }

  async listTables(dataset: string): Promise<TableSummary[] | undefined> {
    return (await this.#tablesIn(dataset))?.map(({ ref, kind }) => ({ ref, kind }));
  }

  async getTable(ref: TableRef, signal?: AbortSignal): Promise<TableInfo | undefined> {
    if (ref.project !== this.#project || !this.#covers(ref.dataset) || !TABLE_NAME.test(ref.table)) return undefined;
    if (isWildcard(ref)) return this.#getWildcard(ref);
    return this.getAnyTable(ref, signal);
  }

  /** In any project and dataset, for a table that the caller has already been allowed to read. */
  async getAnyTable(ref: TableRef, signal?: AbortSignal): Promise<TableInfo | undefined> {
    const path = [ref.project, 'datasets', ref.dataset, 'tables', ref.table];
    const found = await unlessAbsent(this.#rest.json<ApiTable>({ path, rateLimit: 'tables.get', signal }));
    // A dataset can take names in any case, but grants and rules on _TABLE_SUFFIX tell orders_a from orders_A.
    return found?.tableReference?.tableId === ref.table ? tableInfoOf(ref, found) : undefined;
  }

  isInScope(ref: DatasetRef): boolean {
    return ref.project === this.#project && this.#covers(ref.dataset);
  }

  /** For what is to be written. What is hidden looks the same as what is absent. */
  requireInScope(ref: DatasetRef | TableRef): void {
    if (!this.isInScope(ref)) throw datasetNotFound(ref);
    if ('table' in ref) checkTableName(ref.table);
  }

  async requireDataset(ref: TableRef): Promise<DatasetInfo> {
    this.requireInScope(ref);
    const dataset = await this.getDataset(ref.dataset);
    if (!dataset) throw datasetNotFound(ref);
    return dataset;
  }

  rowPolicies(ref: TableRef): Promise<RowPolicies> {
    let known = this.#policies.get(tableId(ref));
    if (!known) {
      const call = this.#call('rowAccessPolicies.list', ref.dataset, 'tables', ref.table, 'rowAccessPolicies');
      known = this.#rest.jsonOnce<ApiPolicyList>(call).then(
        (list) => (list.rowAccessPolicies?.length ? 'some' : 'none'),
        () => 'unknown',
      );
      this.#policies.set(tableId(ref), known);
    }
    return known;
  }

  #covers(dataset: string): boolean {
    return DATASET_NAME.test(dataset) && (this.#scope?.has(dataset) ?? true);
  }

  async #getWildcard(ref: TableRef): Promise<TableInfo | undefined> {
    const prefix = ref.table.slice(0, -1);
    const newest = (await this.#tablesIn(ref.dataset))
      ?.filter((table) => table.kind === 'TABLE' && table.ref.table.startsWith(prefix))
      .sort((a, b) => a.createdAt - b.createdAt)
      .at(-1);
    const info = newest && (await this.getTable(newest.ref));
    return info && wildcardOf(ref, info);
  }

  async #tablesIn(dataset: string): Promise<(TableSummary & { createdAt: number })[] | undefined> {
    if (!this.#covers(dataset)) return undefined;
    const pages = await unlessAbsent(this.#rest.pages<ApiTableList>(this.#call('tables.list', dataset, 'tables')));
    return pages
      ?.flatMap((page) => page.tables ?? [])
      .filter((table) => !isStagingName(table.tableReference?.tableId))
      .map((table) => ({
        ref: { project: this.#project, dataset, table: table.tableReference?.tableId ?? '' },
        kind: kindOf(table.type),
        createdAt: numberOf(table.creationTime) ?? 0,
      }));
  }

  #call(method: string, ...path: string[]): RestCall {
    return { path: [this.#project, 'datasets', ...path], rateLimit: method };
  }
}

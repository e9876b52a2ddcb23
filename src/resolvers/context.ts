import { encodeJobId, findJobs, type Job, type JobKey } from '../execution/jobs/jobs.ts';
import type { Scope } from '../execution/scope.ts';
import type { Upload } from '../execution/jobs/uploads.ts';
import type { Mirrors } from '../mirrors/index.ts';
import type { DatasetInfo, TableInfo } from '../plan/catalog.ts';
import { datasetId, tableId, type DatasetRef, type TableRef } from '../plan/ids.ts';
import DataLoader from 'dataloader';

/** Made afresh for each operation, so that callers share nothing. */
export interface Context {
  readonly scope: Scope;
  readonly loaders: Loaders;
  readonly mirrors: Mirrors;
  /** The files that came with the request, by the keys that stand for them among its variables. */
  readonly uploads?: ReadonlyMap<string, Upload>;
  linkUrl(token: string): string;
}

export class Loaders {
  readonly #scope: Scope;
  #datasets: DataLoader<DatasetRef, DatasetInfo | undefined, string> | undefined;
  #tables: DataLoader<TableRef, TableInfo | undefined, string> | undefined;
  #jobs: DataLoader<JobKey, Job | undefined, string> | undefined;

  constructor(scope: Scope) {
    this.#scope = scope;
  }

  dataset(ref: DatasetRef): Promise<DatasetInfo | undefined> {
    return (this.#datasets ??= loaderOf((key) => this.#scope.catalog.dataset(key), datasetId)).load(ref);
  }

  table(ref: TableRef): Promise<TableInfo | undefined> {
    return (this.#tables ??= loaderOf((key) => this.#scope.catalog.table(key), tableId)).load(ref);
  }

  job(key: JobKey): Promise<Job | undefined> {
    this.#jobs ??= new DataLoader((keys) => findJobs(this.#scope, keys), { cacheKeyFn: encodeJobId });
    return this.#jobs.load(key);
  }

  /** After anything that changes the catalog. */
  clear(): void {
    this.#datasets = this.#tables = this.#jobs = undefined;
  }
}

/** One key that fails leaves the others of its batch whole. */
function loaderOf<Key, Value>(
  load: (key: Key) => Promise<Value>,
  cacheKeyFn: (key: Key) => string,
): DataLoader<Key, Value, string> {
  return new DataLoader((keys) => Promise.all(keys.map((key) => load(key).catch((error: Error) => error))), {
    cacheKeyFn,
  });
}

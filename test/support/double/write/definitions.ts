import { ApiError } from '../errors.ts';
import { checkLabels } from '../jobs.ts';
import { prepare } from '../sql/query.ts';
import type { Dataset, DatasetOptions, DatasetReference, Store, TableReference } from '../store.ts';
import type { Table, TableOptions } from '../table.ts';
import { defaultsOf } from './row-rules.ts';
import { checkDefinition, ensure } from './schema-rules.ts';
import { nowMs } from '../values/time.ts';

const TABLE_NAME = /^[\p{L}\p{M}\p{N}\p{Pc}\p{Pd}\p{Zs}]+$/u;
const HOUR_MS = 3_600_000;

export const alreadyExists = (what: string) => new ApiError('duplicate', `Already Exists: ${what}`);

export function checkTableName(tableId = ''): void {
  ensure(TABLE_NAME.test(tableId) && Buffer.byteLength(tableId) <= 1024, `Invalid table ID "${tableId}".`);
}

export function checkDatasetOptions({ labels, defaultTableExpirationMs: lifetime }: any): void {
  checkLabels(labels);
  ensure(lifetime == null || Number(lifetime) >= HOUR_MS, 'The default table expiration must be at least one hour');
}

export function createDataset(store: Store, reference: DatasetReference, options: DatasetOptions): Dataset {
  const { projectId, datasetId = '' } = reference;
  ensure(/^\w{1,1024}$/.test(datasetId), `Invalid dataset ID "${datasetId}".`);
  const location = options.location ?? 'US';
  ensure(/^(us|eu|[a-z]+(-[a-z]+)+-?\d+)$/i.test(location), `Invalid dataset location: ${location}`);
  checkDatasetOptions(options);
  if (store.datasets(projectId).has(datasetId)) throw alreadyExists(`Dataset ${projectId}:${datasetId}`);
  return store.ensureDataset(reference, { ...options, location });
}

export function deleteDataset(store: Store, reference: DatasetReference, withContents: boolean): void {
  const { id, tables } = store.dataset(reference);
  if (tables.size > 0 && !withContents) throw new ApiError('resourceInUse', `Dataset ${id} is still in use`);
  store.datasets(reference.projectId).delete(reference.datasetId);
}

/** Checks a definition, with the SQL inside it: a view's query and the columns' defaults. */
export async function checkTable(store: Store, reference: TableReference, options: TableOptions): Promise<void> {
  checkTableName(reference.tableId);
  checkDefinition(options);
  await defaultsOf(options.fields ?? []);
  const view = options.view ?? options.materializedView;
  if (!view) return;
  const { statementType } = await prepare(view.query ?? '', { store, project: reference.projectId, parameters: [] });
  ensure(statementType === 'SELECT', 'Only SELECT statements are allowed in view queries');
}

/** Stores a checked definition, in place of any table of that name. */
export function createTable(store: Store, reference: TableReference, options: TableOptions): Table {
  const dataset = store.dataset(reference);
  const lifetime = dataset.options.defaultTableExpirationMs;
  const expiry = lifetime ? { expirationTime: String(nowMs() + Number(lifetime)) } : {};
  const table = store.putTable(dataset, reference.tableId, { ...expiry, ...options });
  table.isFromApi = true;
  return table;
}

/** Applies a PATCH: objects merge, lists are replaced and null removes. */
export function patched(base: any, changes: any): any {
  if (changes?.constructor !== Object) return changes;
  const result = { ...base };
  for (const [key, value] of Object.entries(changes)) {
    if (value === null) delete result[key];
    else if (value !== undefined) result[key] = patched(result[key], value);
  }
  return result;
}

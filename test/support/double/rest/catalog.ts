import { ApiError, invalid } from '../errors.ts';
import type { Call } from '../log.ts';
import type { Service } from '../service.ts';
import { prepare } from '../sql/query.ts';
import type { Dataset } from '../store.ts';
import type { Table } from '../table.ts';
import { PRINCIPAL } from '../tokens.ts';
import { selectFields, visible } from '../values/fields.ts';
import { reshapeRows, sizeOfRows } from '../values/rows.ts';
import { pageOf } from './pages.ts';
import { etagOf, listPage, Reply, type Route } from './route.ts';

const LISTED_OPTIONS = [
  'friendlyName',
  'labels',
  'timePartitioning',
  'rangePartitioning',
  'clustering',
  'expirationTime',
  'requirePartitionFilter',
];

const byId = <T extends { id: string }>(items: Iterable<T>): T[] =>
  [...items].toSorted((a, b) => (a.id < b.id ? -1 : 1));
const listedOptions = (options: Record<string, unknown>) =>
  Object.fromEntries(LISTED_OPTIONS.map((key) => [key, options[key]]));

function datasetSummary({ id, reference, location, options }: Dataset) {
  return {
    kind: 'bigquery#dataset',
    id,
    datasetReference: reference,
    location,
    type: 'DEFAULT',
    ...listedOptions(options),
  };
}

function tableSummary({ id, reference, type, creationTime, options }: Table) {
  const view = options.view && { useLegacySql: false };
  const identity = { kind: 'bigquery#table', id, tableReference: reference, type };
  return { ...identity, creationTime: String(creationTime), view, ...listedOptions(options) };
}

function storageStatistics(table: Table) {
  const { settled, buffer, current, sizeFactor, lastModifiedTime } = table;
  const isStored = table.type !== 'EXTERNAL' && !table.viewQuery;
  const bytes = String(isStored ? Math.round(sizeOfRows(settled) * sizeFactor) : 0);
  return {
    numBytes: bytes,
    numLongTermBytes: '0',
    numRows: String(isStored ? settled.count + table.counted.rows : 0),
    lastModifiedTime: String(lastModifiedTime),
    numTotalLogicalBytes: bytes,
    numActiveLogicalBytes: bytes,
    numLongTermLogicalBytes: '0',
    streamingBuffer: buffer && {
      estimatedRows: String(buffer.count),
      estimatedBytes: String(sizeOfRows(current) - sizeOfRows(settled)),
      oldestEntryTime: String(buffer.since),
    },
  };
}

export async function tableResource({ store }: Service, table: Table, view?: string) {
  const { fields: declared, rowAccessPolicies: _policies, numBytes: _size, ...options } = table.options;
  const context = { store, project: table.reference.projectId, parameters: [], isOwner: true };
  // A view whose tables are gone is still there, to be seen and deleted.
  const viewFields = () =>
    prepare(table.viewQuery, context).then(
      (prepared) => prepared.fields!,
      () => [],
    );
  const fields = table.viewQuery && !declared ? await viewFields() : visible(table.current.fields);
  return {
    ...tableSummary(table),
    ...options,
    view: options.view && { useLegacySql: false, ...options.view },
    schema: fields.length > 0 ? { fields } : undefined,
    location: table.dataset.location,
    ...(view !== 'BASIC' && storageStatistics(table)),
  };
}

export const tableVersion = (table: Table) => [table.id, table.lastModifiedTime];

export function datasetResource(dataset: Dataset) {
  const time = String(dataset.creationTime);
  const access = [{ role: 'OWNER', userByEmail: PRINCIPAL }];
  const details = { access, creationTime: time, lastModifiedTime: time, maxTimeTravelHours: '168' };
  return { ...datasetSummary(dataset), ...details, ...dataset.options };
}

export function tagged(resource: object, call: Call, version: unknown = resource) {
  const etag = etagOf(version);
  const selfLink = `http://${call.headers.host}${call.path}`;
  return call.headers['if-none-match'] === etag ? new Reply(304, '') : { ...resource, etag, selfLink };
}

export const DATASETS = '/projects/{projectId}/datasets';
export const TABLES = `${DATASETS}/{datasetId}/tables`;

export const CATALOG_ROUTES: Route[] = [
  [
    'projects.list',
    'GET /projects',
    (service, request) => {
      const ids = service.store.projectIds();
      const describe = (id: string) => ({ kind: 'bigquery#project', id, projectReference: { projectId: id } });
      return {
        kind: 'bigquery#projectList',
        ...listPage(service, request, 'projects', ids, describe),
        totalItems: ids.length,
      };
    },
  ],
  [
    'datasets.list',
    `GET ${DATASETS}`,
    (service, request) => {
      const all = byId(service.store.datasets(request.projectId).values());
      const shown = all.filter(({ reference }) => request.all === 'true' || !reference.datasetId.startsWith('_'));
      return { kind: 'bigquery#datasetList', ...listPage(service, request, 'datasets', shown, datasetSummary) };
    },
  ],
  [
    'datasets.get',
    `GET ${DATASETS}/{datasetId}`,
    ({ store }, request, call) => tagged(datasetResource(store.dataset(request)), call),
  ],
  [
    'tables.list',
    `GET ${TABLES}`,
    (service, request) => {
      const tables = byId(service.store.dataset(request).tables.values());
      return {
        kind: 'bigquery#tableList',
        ...listPage(service, request, 'tables', tables, tableSummary),
        totalItems: tables.length,
      };
    },
  ],
  [
    'tables.get',
    `GET ${TABLES}/{tableId}`,
    async (service, request, call) => {
      const table = service.store.table(request);
      return tagged(await tableResource(service, table, request.view), call, tableVersion(table));
    },
  ],
  [
    'rowAccessPolicies.list',
    `GET ${TABLES}/{tableId}/rowAccessPolicies`,
    ({ store }, request) => {
      const { options, reference } = store.table(request);
      const policy = {
        rowAccessPolicyReference: { ...reference, policyId: 'policy' },
        filterPredicate: 'SESSION_USER() IS NOT NULL',
      };
      return options.rowAccessPolicies ? { rowAccessPolicies: [policy] } : {};
    },
  ],
  [
    'tabledata.list',
    `GET ${TABLES}/{tableId}/data`,
    (service, request, call) => {
      const table = service.store.table(request);
      table.checkDataAccess();
      if (table.viewQuery || table.type === 'EXTERNAL') throw invalid(`Cannot list a table of type ${table.type}.`);
      if (table.options.rowAccessPolicies) {
        throw new ApiError('accessDenied', `Access Denied: Table ${table.id}: it has row access policies`);
      }
      call.selectedFields = request.selectedFields ? request.selectedFields.split(',') : [];
      const rows = reshapeRows(table.settled, selectFields(visible(table.current.fields), call.selectedFields!));
      return pageOf(service, rows, request, call).reply({
        kind: 'bigquery#tableDataList',
        etag: etagOf(table.lastModifiedTime),
      });
    },
  ],
];

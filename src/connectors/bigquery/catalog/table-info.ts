import type { ForeignKey, Partitioning, TableInfo, TableKind } from '../../../plan/catalog.ts';
import { scalar, type Field, type FieldType } from '../../../plan/field.ts';
import type { TableRef } from '../../../plan/ids.ts';
import { numberOf, type ApiTable, type ApiTableReference } from '../wire/api.ts';
import { fieldsOf } from './fields.ts';

const KINDS: readonly TableKind[] = ['TABLE', 'VIEW', 'MATERIALIZED_VIEW', 'EXTERNAL', 'SNAPSHOT'];

/** An unknown kind counts as external: such a table is only ever queried. */
export function kindOf(type: string = 'TABLE'): TableKind {
  return KINDS.find((kind) => kind === type) ?? 'EXTERNAL';
}

export function refOf({ projectId = '', datasetId = '', tableId = '' }: ApiTableReference = {}): TableRef {
  return { project: projectId, dataset: datasetId, table: tableId };
}

export function isWildcard(ref: TableRef): boolean {
  return ref.table.endsWith('*');
}

/** Whether the table is one set of rows in BigQuery's own storage. */
export function isStored({ kind, ref }: TableInfo): boolean {
  return (kind === 'TABLE' || kind === 'SNAPSHOT') && !isWildcard(ref);
}

export function tableInfoOf(ref: TableRef, table: ApiTable): TableInfo {
  const kind = kindOf(table.type);
  const partitioning = partitioningOf(table);
  const hasStatistics = kind !== 'VIEW' && kind !== 'EXTERNAL';
  return {
    ref,
    kind,
    fields: fieldsOf(table.schema),
    pseudoFields: pseudoFieldsOf(table, partitioning),
    generated: table.schema?.fields?.flatMap(({ name = '', generatedColumn }) =>
      generatedColumn
        ? [{ column: name, sql: generatedColumn.generatedExpressionInfo?.generationExpression ?? '' }]
        : [],
    ),
    primaryKey: table.tableConstraints?.primaryKey?.columns,
    foreignKeys: foreignKeysOf(table),
    description: table.description,
    labels: table.labels,
    location: table.location,
    rowCount: hasStatistics ? numberOf(table.numRows) : undefined,
    byteCount: hasStatistics ? numberOf(table.numBytes) : undefined,
    hasStreamingBuffer: table.streamingBuffer !== undefined,
    createdAt: numberOf(table.creationTime),
    modifiedAt: numberOf(table.lastModifiedTime),
    expiresAt: numberOf(table.expirationTime),
    partitioning,
    clustering: table.clustering?.fields,
    viewSql: table.view?.query ?? table.materializedView?.query,
  };
}

/** BigQuery gives a wildcard table the schema of its newest member. Keys and statistics do not carry over. */
export function wildcardOf(ref: TableRef, newest: TableInfo): TableInfo {
  const { fields, location, partitioning, clustering } = newest;
  const pseudoFields = [pseudoColumn('_TABLE_SUFFIX', 'STRING'), ...(newest.pseudoFields ?? [])];
  return { ref, kind: 'TABLE', fields, pseudoFields, location, partitioning, clustering };
}

function pseudoColumn(name: string, type: FieldType): Field {
  return { name, ...scalar(type) };
}

function pseudoFieldsOf(table: ApiTable, partitioning: Partitioning | undefined): Field[] {
  if (table.externalDataConfiguration?.sourceUris?.[0]?.startsWith('gs://'))
    return [pseudoColumn('_FILE_NAME', 'STRING')];
  if (!partitioning || partitioning.column) return [];
  const time = pseudoColumn('_PARTITIONTIME', 'TIMESTAMP');
  return partitioning.unit === 'DAY' ? [time, pseudoColumn('_PARTITIONDATE', 'DATE')] : [time];
}

function partitioningOf(table: ApiTable): Partitioning | undefined {
  const { timePartitioning: time, rangePartitioning: range } = table;
  const requireFilter = table.requirePartitionFilter ?? time?.requirePartitionFilter ?? false;
  if (range) return { column: range.field, ...range.range, requireFilter };
  if (!time) return undefined;
  const unit = (time.type ?? 'DAY') as Partitioning['unit'];
  return { column: time.field, unit, expirationMs: numberOf(time.expirationMs), requireFilter };
}

function foreignKeysOf(table: ApiTable): ForeignKey[] | undefined {
  return table.tableConstraints?.foreignKeys?.map((key) => ({
    name: key.name,
    table: refOf(key.referencedTable),
    columns: (key.columnReferences ?? []).map((pair) => ({
      from: pair.referencingColumn ?? '',
      to: pair.referencedColumn ?? '',
    })),
  }));
}

import type { Partitioning } from '../../../plan/catalog.ts';
import type { TableRef } from '../../../plan/ids.ts';
import { googleSqlLiteral } from '../../../sql/googlesql-literal.ts';
import type { FieldDefinition, TableOptions } from '../../../plan/write.ts';
import type { ApiField, ApiTable, ApiTableReference } from '../wire/api.ts';
import { labelsPatch, textOf } from './resources.ts';

export function tablePathOf({ project, dataset, table }: TableRef): string[] {
  return [project, 'datasets', dataset, 'tables', table];
}

export function tableReference({ project, dataset, table }: TableRef): ApiTableReference {
  return { projectId: project, datasetId: dataset, tableId: table };
}

export function apiField(field: FieldDefinition): ApiField {
  const { name, type, mode, description, precision, scale, rangeOf, fields, defaultCell } = field;
  return {
    name,
    type,
    mode,
    description,
    precision: precision?.toString(),
    scale: scale?.toString(),
    rangeElementType: rangeOf && { type: rangeOf },
    fields: fields?.map(apiField),
    defaultValueExpression: defaultCell === undefined ? undefined : googleSqlLiteral(defaultCell, field),
  };
}

/** A table and a job that creates one both spell these so. */
export function layoutOf({
  partitioning,
  clustering,
}: TableOptions): Pick<ApiTable, 'timePartitioning' | 'rangePartitioning' | 'clustering'> {
  const { column: field, unit, expirationMs, start, end, interval }: Partial<Partitioning> = partitioning ?? {};
  return {
    timePartitioning: unit && { type: unit, field, expirationMs: expirationMs?.toString() },
    rangePartitioning: partitioning && !unit ? { field, range: { start, end, interval } } : undefined,
    clustering: clustering ? { fields: [...clustering] } : undefined,
  };
}

export function tableResource(ref: TableRef, fields: readonly FieldDefinition[], options: TableOptions): object {
  const settings = Object.entries(optionsPatch(options, {})).filter(([, value]) => value !== null);
  return {
    tableReference: tableReference(ref),
    schema: { fields: fields.map(apiField) },
    ...Object.fromEntries(settings),
    ...layoutOf(options),
  };
}

/** What can change on a table that exists. */
export function optionsPatch(options: TableOptions, current: ApiTable): object {
  const { description, labels, expiresAt, partitioning, clustering, primaryKey } = options;
  const { type, field } = current.timePartitioning ?? {};
  const foreignKeys = current.tableConstraints?.foreignKeys;
  const keys = primaryKey
    ? { primaryKey: { columns: primaryKey }, foreignKeys }
    : foreignKeys && { primaryKey, foreignKeys };
  return {
    description,
    labels: labelsPatch(labels, current.labels),
    expirationTime: textOf(expiresAt),
    clustering: clustering && { fields: clustering },
    tableConstraints: primaryKey === undefined ? undefined : (keys ?? null),
    requirePartitionFilter: partitioning?.requireFilter,
    timePartitioning: partitioning && type && { type, field, expirationMs: textOf(partitioning.expirationMs ?? null) },
  };
}

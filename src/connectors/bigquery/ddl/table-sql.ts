import type { Partitioning } from '../../../plan/catalog.ts';
import { elementOf, findField, scalar } from '../../../plan/field.ts';
import { tableId, type TableRef } from '../../../plan/ids.ts';
import { googleSqlLiteral } from '../../../sql/googlesql-literal.ts';
import { googleSql } from '../../../sql/googlesql.ts';
import { timestampOf } from '../../../plan/values/times.ts';
import type { FieldDefinition, TableOptions } from '../../../plan/write.ts';

const { quote } = googleSql;
const DAY_MS = 86_400_000;

function text(value: string): string {
  return googleSqlLiteral(value, scalar('STRING'));
}

/** REST has no way to replace a table in one step. */
export function replaceTableSql(ref: TableRef, fields: readonly FieldDefinition[], options: TableOptions): string {
  const { primaryKey, partitioning, clustering, description, labels, expiresAt } = options;
  const key = primaryKey ? [`PRIMARY KEY (${primaryKey.map(quote).join(', ')}) NOT ENFORCED`] : [];
  const pairs = Object.entries(labels ?? {}).map(([name, value]) => `(${text(name)}, ${text(value)})`);
  const settings = [
    description && `description = ${text(description)}`,
    pairs.length > 0 && `labels = [${pairs.join(', ')}]`,
    expiresAt && `expiration_timestamp = ${googleSqlLiteral(timestampOf(expiresAt), scalar('TIMESTAMP'))}`,
    partitioning?.expirationMs && `partition_expiration_days = ${partitioning.expirationMs / DAY_MS}`,
    partitioning?.requireFilter && 'require_partition_filter = TRUE',
  ].filter(Boolean);
  return [
    `CREATE OR REPLACE TABLE ${quote(tableId(ref))} (${[...fields.map(columnSql), ...key].join(', ')})`,
    partitioning && `PARTITION BY ${partitionSql(partitioning, fields)}`,
    clustering && `CLUSTER BY ${clustering.map(quote).join(', ')}`,
    settings.length > 0 && `OPTIONS (${settings.join(', ')})`,
  ]
    .filter(Boolean)
    .join(' ');
}

function columnSql(field: FieldDefinition): string {
  const { name, mode, defaultCell, description } = field;
  return [
    `${quote(name)} ${typeSql(field)}`,
    defaultCell !== undefined && `DEFAULT ${googleSqlLiteral(defaultCell, field)}`,
    mode === 'REQUIRED' && 'NOT NULL',
    description && `OPTIONS (description = ${text(description)})`,
  ]
    .filter(Boolean)
    .join(' ');
}

function typeSql(field: FieldDefinition): string {
  const { type, mode, fields, rangeOf, precision, scale = 0 } = field;
  if (mode === 'REPEATED') return `ARRAY<${typeSql(elementOf(field))}>`;
  if (fields) return `STRUCT<${fields.map(columnSql).join(', ')}>`;
  if (rangeOf) return `RANGE<${rangeOf}>`;
  return precision === undefined ? type : `${type}(${precision}, ${scale})`;
}

function partitionSql(
  { column, unit, start, end, interval }: Partitioning,
  fields: readonly FieldDefinition[],
): string {
  if (column === undefined) return unit === 'DAY' ? '_PARTITIONDATE' : `TIMESTAMP_TRUNC(_PARTITIONTIME, ${unit})`;
  if (!unit) {
    const bounds = [start, end, interval].map((bound) => googleSqlLiteral(bound ?? null, scalar('INT64')));
    return `RANGE_BUCKET(${quote(column)}, GENERATE_ARRAY(${bounds.join(', ')}))`;
  }
  const type = findField(fields, column)?.type;
  return type === 'DATE' && unit === 'DAY' ? quote(column) : `${type}_TRUNC(${quote(column)}, ${unit})`;
}

import { GadwallError, quoted } from '../../../errors.ts';
import type { TableInfo } from '../../../plan/catalog.ts';
import { tableId } from '../../../plan/ids.ts';
import { googleSqlLiteral } from '../../../sql/googlesql-literal.ts';
import { googleSql } from '../../../sql/googlesql.ts';
import type { FieldDefinition, TableChange } from '../../../plan/write.ts';
import type { CallContext } from '../../../duckdb/reader/reader.ts';
import { writeRequest } from '../jobs/sql-request.ts';
import type { BigQueryClients } from '../services.ts';
import type { ApiField, ApiTable } from '../wire/api.ts';
import { hasReason, staleMetadata } from '../wire/errors.ts';
import { patchResource } from './resources.ts';
import { apiField, optionsPatch, tablePathOf } from './table-resource.ts';

const { quote } = googleSql;

export async function runDdl(
  services: BigQueryClients,
  table: TableInfo,
  sql: string,
  context: CallContext,
): Promise<void> {
  await services.queries.write(writeRequest(services.project, table, { sql, params: [] }), context);
}

/** By a patch where REST allows the change, which needs no job, and otherwise by SQL. */
export async function alterTable(
  services: BigQueryClients,
  table: TableInfo,
  change: TableChange,
  context: CallContext,
): Promise<void> {
  const { ref } = table;
  const path = tablePathOf(ref);
  const bySql = (action: string): Promise<void> =>
    runDdl(services, table, `ALTER TABLE ${quote(tableId(ref))} ${action}`, context);

  /** Sends the schema back as it came, so that what Gadwall does not model, such as policy tags, stays. */
  function patchField(fieldPath: readonly { name: string }[], patch: ApiField): Promise<void> {
    const patched = (fields: ApiField[] = [], depth: number): ApiField[] => {
      const name = fieldPath[depth]?.name ?? '';
      const field = fields.find((candidate) => isNamed(candidate, name));
      if (!field) throw staleMetadata('NOT_FOUND', `${tableId(ref)} has no column ${quoted(name)}.`);
      const changes = depth === fieldPath.length - 1 ? patch : { fields: patched(field.fields, depth + 1) };
      return fields.with(fields.indexOf(field), { ...field, ...changes });
    };
    return patchResource<ApiTable>(services, path, ({ schema }) => ({
      schema: { fields: patched(schema?.fields, 0) },
    }));
  }

  /** BigQuery takes a new column's default only as a second step. */
  async function addColumn(field: FieldDefinition): Promise<void> {
    const { defaultValueExpression, ...column } = apiField(field);
    await patchResource<ApiTable>(services, path, ({ schema }, mayHaveLanded) => {
      const fields = schema?.fields ?? [];
      if (!fields.some((other) => isNamed(other, field.name))) return { schema: { fields: [...fields, column] } };
      if (mayHaveLanded) return {};
      throw new GadwallError('ALREADY_EXISTS', `${tableId(ref)} already has a column ${quoted(field.name)}.`);
    });
    if (defaultValueExpression === undefined) return;
    await patchField([field], { defaultValueExpression }).catch(async (error: unknown) => {
      if (hasReason(error, 'invalid', 'invalidQuery')) await bySql(`DROP COLUMN ${quote(field.name)}`);
      throw error;
    });
  }

  switch (change.kind) {
    case 'renameTo': {
      const renamed = { ...ref, table: change.name };
      if (!(await services.catalog.getTable(renamed, context.signal))) return bySql(`RENAME TO ${quote(change.name)}`);
      throw new GadwallError('ALREADY_EXISTS', `${tableId(renamed)} already exists.`);
    }
    case 'addColumn':
      return addColumn(change.field);
    case 'dropColumn':
      return bySql(`DROP COLUMN ${quote(change.column.name)}`);
    case 'renameColumn':
      return bySql(`RENAME COLUMN ${quote(change.column.name)} TO ${quote(change.name)}`);
    case 'setColumnType':
      return bySql(`ALTER COLUMN ${quote(change.column.name)} SET DATA TYPE ${change.type}`);
    case 'dropNotNull':
      return patchField([change.column], { mode: change.column.mode === 'REPEATED' ? 'REPEATED' : 'NULLABLE' });
    case 'setColumnDefault': {
      const { column, value } = change;
      if (value === null) return bySql(`ALTER COLUMN ${quote(column.name)} DROP DEFAULT`);
      return patchField([column], { defaultValueExpression: googleSqlLiteral(value, column) });
    }
    case 'setColumnDescription':
      return patchField(change.fieldPath, { description: change.description });
    case 'setOptions':
      return patchResource<ApiTable>(services, path, (now) => optionsPatch(change.options, now));
  }
}

export function isNamed(field: ApiField, name: string): boolean {
  return field.name?.toLowerCase() === name.toLowerCase();
}

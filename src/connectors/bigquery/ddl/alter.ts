import { GadwallError, hasCode, messageOf, quoted } from '../../../errors.ts';
import type { TableInfo } from '../../../plan/catalog.ts';
import { tableId, type TableRef } from '../../../plan/ids.ts';
import { googleSqlLiteral } from '../../../sql/googlesql-literal.ts';
import { googleSql } from '../../../sql/googlesql.ts';
import type { FieldDefinition, TableChange } from '../../../plan/write.ts';
import type { CallContext } from '../../../duckdb/reader/reader.ts';
import { writeRequest } from '../jobs/sql-request.ts';
import type { BigQueryClients } from '../services.ts';
import type { ApiField, ApiTable } from '../wire/api.ts';
import { hasReason, staleMetadata } from '../wire/errors.ts';
import { findResource, patchResource } from './resources.ts';
import { apiField, optionsPatch, tablePathOf } from './table-resource.ts';

const { quote } = googleSql;
/** How long after the last streamed write BigQuery usually lets a table be renamed, or a column retyped. */
const STREAMING_LOCK_MS = 5 * 3600_000;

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

  /** BigQuery does not rename a table that has a primary key, so the key is taken off meanwhile. */
  async function rename(renamed: TableRef): Promise<void> {
    const key = (await findResource<ApiTable>(services, path, context.signal))?.tableConstraints?.primaryKey?.columns;
    const sql = `ALTER TABLE ${quote(tableId(ref))} RENAME TO ${quote(renamed.table)}`;
    if (!key) return runDdl(services, table, sql, context);
    const setKey = (on: TableRef, primaryKey: string[] | null): Promise<void> =>
      patchResource<ApiTable>(services, tablePathOf(on), (now) => optionsPatch({ primaryKey }, now));
    const restore = (on: TableRef): Promise<void> =>
      setKey(on, key).catch((error: unknown) => {
        const message = `${tableId(on)} is left without its primary key (${key.join(', ')}): ${messageOf(error)}`;
        throw new GadwallError('UNAVAILABLE', message, { hint: 'Set it again with alterTable.' });
      });
    await setKey(ref, null);
    try {
      // It runs to its end, so that the key goes back on the right name.
      await runDdl(services, table, sql, { ...context, signal: new AbortController().signal });
    } catch (error) {
      await restore((await findResource(services, path).catch(() => true)) ? ref : renamed);
      throw error;
    }
    await restore(renamed);
  }

  async function explainStreaming(error: unknown): Promise<never> {
    if (!hasCode(error, 'BAD_INPUT') || !/\sstreaming\b/i.test(error.message)) throw error;
    const streamedAt = Math.min(Date.now(), (await services.activity.streamedAt(ref, context.signal)) ?? Infinity);
    const left = streamedAt + STREAMING_LOCK_MS - Date.now();
    // Past that time, someone else has streamed since, or BigQuery is slow.
    const retryAfterMs = left > 0 ? left : STREAMING_LOCK_MS;
    const message = `${tableId(ref)} was streamed to too recently for BigQuery to rename it or change a column's type.`;
    const wait = `Stop inserting, and try again in about ${Math.ceil(retryAfterMs / 60_000)} minutes.`;
    throw new GadwallError('UNAVAILABLE', `${message} ${wait}`, {
      hint: 'BigQuery usually needs 5 hours after the last insert, and for a rename up to 8 days. Or write the rows to a new table.',
      retryAfterMs,
    });
  }

  switch (change.kind) {
    case 'renameTo': {
      const renamed = { ...ref, table: change.name };
      if (!(await services.catalog.getTable(renamed, context.signal))) return rename(renamed).catch(explainStreaming);
      throw new GadwallError('ALREADY_EXISTS', `${tableId(renamed)} already exists.`);
    }
    case 'addColumn':
      return addColumn(change.field);
    case 'dropColumn':
      return bySql(`DROP COLUMN ${quote(change.column.name)}`);
    case 'renameColumn':
      return bySql(`RENAME COLUMN ${quote(change.column.name)} TO ${quote(change.name)}`);
    case 'setColumnType':
      return bySql(`ALTER COLUMN ${quote(change.column.name)} SET DATA TYPE ${change.type}`).catch(explainStreaming);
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

import type { Session } from '../../../duckdb/session.ts';
import { findField, type Field } from '../../../plan/field.ts';
import type { Destination } from '../../../plan/job.ts';
import { duckDbType, quoteName } from '../../../sql/duckdb-types.ts';
import type { FieldDefinition } from '../../../plan/write.ts';
import type { TableDefinition } from '../structure.ts';
import { addColumn } from '../write/alter.ts';
import { rebuild } from '../write/rebuild.ts';
import { keySql } from '../write/ddl.ts';
import { fitted } from '../../../duckdb/fit.ts';

type Updates = Destination['schemaUpdates'];

/** Every field NULLABLE that is not REPEATED or part of the key. */
export function relaxRequired(fields: readonly Field[], key: readonly string[] = []): Field[] {
  return fields.map((field) => ({
    ...field,
    mode: field.mode === 'REQUIRED' && !key.includes(field.name) ? 'NULLABLE' : field.mode,
    fields: field.fields && relaxRequired(field.fields),
  }));
}

function mergeFields(
  fields: readonly Field[],
  incoming: readonly FieldDefinition[],
  updates: Updates,
  key: readonly string[] = [],
): FieldDefinition[] {
  const kept = fields.map((field): Field => {
    const source = findField(incoming, field.name);
    const isFilled = source ? source.mode === 'REQUIRED' : field.defaultValue !== undefined;
    const relaxes =
      updates.includes('ALLOW_FIELD_RELAXATION') && field.mode === 'REQUIRED' && !isFilled && !key.includes(field.name);
    return {
      ...field,
      mode: relaxes ? 'NULLABLE' : field.mode,
      fields: field.fields && source?.fields ? mergeFields(field.fields, source.fields, updates) : field.fields,
    };
  });
  const added = updates.includes('ALLOW_FIELD_ADDITION') ? incoming.filter(({ name }) => !findField(fields, name)) : [];
  // The rows that are there have no value for them.
  return [
    ...kept,
    ...added.map((field): FieldDefinition => (field.mode === 'REQUIRED' ? { ...field, mode: 'NULLABLE' } : field)),
  ];
}

/** Adds and relaxes fields, at any depth, as far as `updates` allow. Gives the table's fields afterwards. */
export async function updateSchema(
  session: Session,
  table: TableDefinition,
  incoming: readonly FieldDefinition[],
  updates: Updates,
): Promise<FieldDefinition[]> {
  const fields = mergeFields(table.fields, incoming, updates, table.primaryKey);
  const alterations: string[] = [];
  const values = new Map<string, string>();
  const optional: string[] = [];
  for (const [index, { field, convert }] of table.columns.entries()) {
    // A column of one of DuckDB's other types keeps that type, and so gets no new members.
    const next = (fields[index] = { ...(fields[index] as Field), ...(convert && { fields: field.fields }) });
    const name = quoteName(field.name);
    if (next.mode !== field.mode) optional.push(name);
    if (duckDbType(next) === duckDbType(field)) continue;
    alterations.push(`ALTER ${name} TYPE ${duckDbType(next)} USING NULL`);
    values.set(field.name, fitted(name, field, next, field.name));
  }
  if (values.size > 0) {
    if (table.primaryKey) alterations.push(`ADD ${keySql(table.primaryKey, fields)}`);
    await rebuild(session, table, { alterations, values });
  }
  for (const name of optional) await session.run(`ALTER TABLE ${table.name} ALTER ${name} DROP NOT NULL`);
  for (const field of fields.slice(table.fields.length)) await addColumn(session, table, field);
  return fields;
}

import { GadwallError, quoted } from '../../../errors.ts';
import { findField, type Field } from '../../../plan/field.ts';
import { tableId } from '../../../plan/ids.ts';
import { duckDbType } from '../../../sql/duckdb-types.ts';
import type { DefinedColumn, TableDefinition } from '../table-definition.ts';

/** The column that a write was checked against, unless the table changed while the write waited for its turn. */
export function currentColumn(table: TableDefinition, field: Field): DefinedColumn {
  const now = findField(table.fields, field.name);
  if (now?.name === field.name && duckDbType(now) === duckDbType(field))
    return table.columns[table.fields.indexOf(now)] as DefinedColumn;
  throw new GadwallError('ABORTED', `The column ${quoted(field.name)} of ${tableId(table.ref)} changed meanwhile.`, {
    hint: 'Try again.',
    staleMetadata: true,
  });
}

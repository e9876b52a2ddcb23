import { converted, type MappedColumn } from '../native-types.ts';
import { schemaCheck } from '../errors.ts';
import { GadwallError, quoted } from '../../errors.ts';
import { columnsRead } from '../../plan/coverage.ts';
import { findField, type Field } from '../../plan/field.ts';
import { tableId } from '../../plan/ids.ts';
import { selectsOf } from '../../plan/inspect.ts';
import type { Select } from '../../plan/plan.ts';
import { duckDbType, quoteName } from '../../sql/duckdb-types.ts';
import type { Layout } from '../layout/layout.ts';

/** DuckDB's position of a row in its table. It changes only when the row is written again. */
export const ROW_ID: Field = { name: 'rowid', type: 'INT64', mode: 'REQUIRED' };

/** Where a table's rows lie in DuckDB, and in which native types. */
export interface StoredTable {
  /** Qualified and quoted. */
  readonly name: string;
  readonly columns: readonly StoredColumn[];
  /** False for a view, and where a column hides the row id. */
  readonly hasRowId: boolean;
  /** Where given, DuckDB enforces each that is REQUIRED. */
  readonly fields?: readonly Field[];
  /** Absent without a row id, and where a collation makes DuckDB compare text in a way of its own. */
  readonly layout?: Layout;
  /** Changes when a row may have been given another row id. */
  readonly numbering?: string;
}

export interface StoredColumn extends MappedColumn {
  /** The native type, as DuckDB spells it. */
  readonly typeSql: string;
  readonly generated?: boolean;
  /** Its name in DuckDB's table, where that is not its field's. */
  readonly storedName?: string;
}

/**
 * A FROM item with the table's columns in their stored types. A restriction sees the native ones.
 * It binds only while the columns that are `used` have the types that the catalog gave.
 */
export function storedTableSql(
  { name, columns, hasRowId, fields }: StoredTable,
  restriction?: string,
  used: readonly StoredColumn[] = columns,
): string {
  const conditions = fields && used.length > 0 ? [typesCheck(used)] : [];
  if (restriction !== undefined) conditions.push(`(${restriction}\n)`);
  const rowId = hasRowId ? `, ${ROW_ID.name}` : '';
  const rows = conditions.length > 0 ? `(SELECT *${rowId} FROM ${name} WHERE ${conditions.join(' AND ')})` : name;
  if (columns.every(({ convert }) => !convert)) return rows;
  const outputs = columns.map(
    (column) => `${converted(column, quoteName(column.field.name))} AS ${quoteName(column.field.name)}`,
  );
  return `(SELECT ${outputs.join(', ')}${rowId} FROM ${rows})`;
}

function typesCheck(columns: readonly StoredColumn[]): string {
  // In a list, even a column of the NULL type has a constant type name.
  const types = columns.map(({ field }) => `typeof([${quoteName(field.name)}])`);
  return schemaCheck(`concat(${types.join(', ')})`, columns.map(({ typeSql }) => `${typeSql}[]`).join(''));
}

/**
 * The columns that a plan reads from each table, by its id. A plan can be older than a change of its tables, as that
 * of a download link is, so this throws unless they still have the types that it was made for.
 */
export function usedColumns(plan: Select, tables: ReadonlyMap<string, StoredTable>): Map<string, StoredColumn[]> {
  const used = new Map<string, StoredColumn[]>();
  const isUnnested = selectsOf(plan).some(({ from }) => from.kind === 'aggregate' && from.unnest);
  for (const { source, fieldPaths } of columnsRead(plan)) {
    if (source.kind !== 'table') continue;
    const id = tableId(source.table.ref);
    const { columns, fields } = tables.get(id) as StoredTable;
    // A mirror's copy never changes.
    if (!fields) continue;
    const byName = new Map(columns.map((column) => [column.field.name.toLowerCase(), column]));
    const found = new Set(used.get(id));
    for (const fieldPath of fieldPaths) {
      const [first] = fieldPath;
      if (!first) continue;
      const column = byName.get(first.name.toLowerCase());
      // Such as the row id.
      if (!column && !findField(source.table.fields, first.name)) continue;
      if (!column || !hasTypes(column.field, fieldPath, isUnnested)) {
        const message = `The column ${quoted(first.name)} of ${id} has gone, or has changed its type.`;
        throw new GadwallError('ABORTED', message, { hint: 'Try again.', staleMetadata: true });
      }
      found.add(column);
    }
    used.set(id, [...found]);
  }
  return used;
}

/** With `isUnnested`, a list may stand in the path as its element. */
function hasTypes(current: Field | undefined, [planned, ...members]: readonly Field[], isUnnested: boolean): boolean {
  if (!planned) return true;
  if (current?.type !== planned.type) return false;
  if (planned.mode === 'REPEATED' ? current.mode !== 'REPEATED' : current.mode === 'REPEATED' && !isUnnested)
    return false;
  if (!current.fields) return duckDbType({ ...current, mode: planned.mode }) === duckDbType(planned);
  return hasTypes(members[0] && findField(current.fields, members[0].name), members, isUnnested);
}

import { badInput, GadwallError, quoted } from '../errors.ts';
import type { TableInfo } from '../plan/catalog.ts';
import { parseFields, type FieldInput } from '../plan/field-input.ts';
import { findField, resolvePath, typeName, type Field, type FieldType } from '../plan/field.ts';
import { tableId } from '../plan/ids.ts';
import { checkColumnName, checkColumnNames, checkTableName } from '../plan/names.ts';
import { fitTableOptions } from '../plan/table-options.ts';
import { parseValue } from '../plan/values/parse.ts';
import type { TableChange, TableOptions } from '../plan/write.ts';
import { parseTableOptions, type Nullable, type TableOptionsInput } from './options.ts';

/** Exactly one member is set. */
export type TableChangeInput = Nullable<{
  renameTo: string;
  addColumn: FieldInput;
  dropColumn: string;
  renameColumn: { readonly from: string; readonly to: string };
  setColumnType: { readonly column: string; readonly type: FieldType };
  setColumnDefault: { readonly column: string; readonly value?: unknown };
  setColumnDescription: { readonly column: string; readonly description: string };
  dropNotNull: string;
  setOptions: TableOptionsInput;
}>;

const WIDENINGS: Partial<Record<FieldType, readonly FieldType[]>> = {
  INT64: ['NUMERIC', 'BIGNUMERIC', 'FLOAT64'],
  NUMERIC: ['NUMERIC', 'BIGNUMERIC', 'FLOAT64'],
  BIGNUMERIC: ['BIGNUMERIC'],
};

/** Checks a change by BigQuery's rules, which hold on both engines. */
export function parseTableChange(input: TableChangeInput, table: TableInfo): TableChange {
  const id = tableId(table.ref);
  if (input.setOptions) return { kind: 'setOptions', options: changedOptions(input.setOptions, table) };
  if (input.setColumnDescription) {
    const { column, description } = input.setColumnDescription;
    return { kind: 'setColumnDescription', fieldPath: resolvePath(table.fields, column, id), description };
  }
  if (table.kind === 'EXTERNAL')
    throw new GadwallError('READ_ONLY', `${id} takes its name and columns from outside, so they cannot change here.`, {
      hint: 'Put its rows in a table first, with execute and a destination.',
    });
  if (table.kind !== 'TABLE')
    throw badInput(`${id} is ${table.kind}, so only its options and descriptions can change.`);
  if (typeof input.renameTo === 'string') {
    checkTableName(input.renameTo);
    return { kind: 'renameTo', name: input.renameTo };
  }
  if (input.addColumn) return { kind: 'addColumn', field: newColumn(input.addColumn, table) };
  if (input.renameColumn) {
    const { from, to } = input.renameColumn;
    const column = freeColumn(from, table, 'renamed');
    checkColumnName(to);
    if (findField(table.fields, to) !== column) checkUnused(to, table);
    return { kind: 'renameColumn', column, name: to };
  }
  if (input.setColumnType) {
    const { type } = input.setColumnType;
    const column = freeColumn(input.setColumnType.column, table, 'given another type');
    if (column.mode !== 'REPEATED' && WIDENINGS[column.type]?.includes(type))
      return { kind: 'setColumnType', column, type };
    throw badInput(
      `${column.name} is ${typeName(column)}, which cannot become ${type}.`,
      'A type can only widen: INT64 to NUMERIC, BIGNUMERIC or FLOAT64, and NUMERIC to the last two.',
    );
  }
  if (input.setColumnDefault) {
    const column = topColumn(input.setColumnDefault.column, table);
    const { value = null } = input.setColumnDefault;
    return {
      kind: 'setColumnDefault',
      column,
      value: value === null ? null : parseValue(value, column, `The default of ${column.name}`),
    };
  }
  if (typeof input.dropNotNull === 'string')
    return { kind: 'dropNotNull', column: topColumn(input.dropNotNull, table) };
  const column = freeColumn(input.dropColumn ?? '', table, 'dropped');
  if (table.fields.length === 1) throw badInput(`${column.name} is the only column of ${id}.`, 'Use deleteTable.');
  return { kind: 'dropColumn', column };
}

function topColumn(name: string, table: TableInfo): Field {
  const [column, ...below] = resolvePath(table.fields, name, tableId(table.ref));
  if (column && below.length === 0) return column;
  throw badInput(`${quoted(name)} lies inside a struct, and only a top-level column can change in this way.`);
}

/** A column that nothing else of the table depends on. */
function freeColumn(name: string, table: TableInfo, change: string): Field {
  const column = topColumn(name, table);
  const uses = {
    'primary key': table.primaryKey,
    clustering: table.clustering,
    partitioning: [table.partitioning?.column],
  };
  const use = Object.entries(uses).find(([, names]) => names?.includes(column.name))?.[0];
  if (use) throw badInput(`${column.name} is part of the table's ${use}, so it cannot be ${change}.`);
  return column;
}

function checkUnused(name: string, table: TableInfo): void {
  if (findField(table.fields, name))
    throw new GadwallError('ALREADY_EXISTS', `${tableId(table.ref)} already has a column ${quoted(name)}.`);
}

function newColumn(input: FieldInput, table: TableInfo): Field {
  const fields = parseFields([input]);
  checkColumnNames(fields);
  checkUnused(input.name, table);
  if (input.mode === 'REQUIRED')
    throw badInput(`${quoted(input.name)} cannot be added as REQUIRED, since existing rows have no value for it.`);
  return fields[0] as Field;
}

function changedOptions(input: TableOptionsInput, table: TableInfo): TableOptions {
  const options = fitTableOptions(parseTableOptions(input, table.partitioning), table.fields);
  const { partitioning } = options;
  const differs = (['column', 'unit', 'start', 'end', 'interval'] as const).some(
    (key) => partitioning && partitioning[key] !== table.partitioning?.[key],
  );
  if (differs || (input.partitioning === null && table.partitioning)) {
    throw badInput(
      "Of a table's partitioning, only expirationMs and requireFilter can change.",
      'Copy the rows into a new table with execute and a destination.',
    );
  }
  return options;
}

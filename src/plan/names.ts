import { randomUUID } from 'node:crypto';
import { badInput, quoted } from '../errors.ts';
import { findField, type Field } from './field.ts';

// BigQuery's rules for new names, which hold on both engines.

const DATASET = /^\w{1,1024}$/;
const TABLE = /^[\p{L}\p{M}\p{N}\p{Pc}\p{Pd}\p{Zs}]+$/u;
const NOT_IN_COLUMN = /[^\p{L}\p{M}\p{N}\p{Pc}\p{Pd}\p{Zs}&%=+:'<>#|]/gu;
const COLUMN_LENGTH = /^.{1,300}$/u;
export const RESERVED_COLUMN_PREFIX =
  /^(?:_TABLE_|_FILE_|_PARTITION|_ROW_TIMESTAMP|__ROOT__|_COLIDENTIFIER|_CHANGE_(?:SEQUENCE_NUMBER|TYPE|TIMESTAMP))/i;

/** The gateway's own tables on BigQuery hold another table's rows, with none of its rules, so no caller may reach them. */
const STAGING_PREFIXES = ['copy', 'insert', 'upsert', 'replaced'].map((kind) => `_gadwall_${kind}_`);

export function stagingName(kind: 'copy' | 'insert' | 'upsert' | 'replaced'): string {
  return `_gadwall_${kind}_${randomUUID().replaceAll('-', '')}`;
}

export function isStagingName(table: string = ''): boolean {
  return STAGING_PREFIXES.some((prefix) => table.startsWith(prefix));
}

/** How the `_TABLE_SUFFIX` of a staging table would start. None for a name that is not a wildcard which matches one. */
export function stagingSuffixes(table: string = ''): string[] {
  if (!table.endsWith('*')) return [];
  const head = table.slice(0, -1);
  return STAGING_PREFIXES.filter((prefix) => prefix.startsWith(head)).map((prefix) => prefix.slice(head.length));
}

export function checkDatasetName(name: string): void {
  if (DATASET.test(name)) return;
  throw badInput(
    `${quoted(name)} cannot be the name of a dataset.`,
    'Use up to 1,024 ASCII letters, digits and underscores.',
  );
}

export function checkTableName(name: string): void {
  if (TABLE.test(name) && Buffer.byteLength(name) <= 1024) return;
  throw badInput(
    `${quoted(name)} cannot be the name of a table.`,
    'Use up to 1,024 bytes of letters, digits, underscores, dashes and spaces.',
  );
}

/** A name with `_` for each character that BigQuery refuses in a column's. */
export function storableName(name: string): string {
  return name.replace(NOT_IN_COLUMN, '_');
}

/** The field that a file's column goes to: that of its name, else the one that a load into BigQuery made of it. */
export function fieldFor(fields: readonly Field[], name: string): Field | undefined {
  return findField(fields, name) ?? findField(fields, storableName(name));
}

export function checkColumnName(name: string): void {
  if (COLUMN_LENGTH.test(name) && storableName(name) === name && !RESERVED_COLUMN_PREFIX.test(name)) return;
  throw badInput(
    `${quoted(name)} cannot be the name of a column.`,
    "Use up to 300 letters, digits, spaces and _ - & % = + : ' < > # |, and no prefix that BigQuery reserves, such as _TABLE_ or _PARTITION.",
  );
}

export function checkColumnNames(fields: readonly Field[]): void {
  for (const field of fields) {
    checkColumnName(field.name);
    checkColumnNames(field.fields ?? []);
  }
}

import { findField, type Field } from '../../plan/field.ts';

const REFUSED = /[^\p{L}\p{M}\p{N}\p{Pc}\p{Pd}\p{Zs}&%=+:'<>#|]/gu;

/** A name with `_` for each character that BigQuery refuses in a column's. */
export function storableName(name: string): string {
  return name.replace(REFUSED, '_');
}

/** The field that a file's column goes to: that of its name, else the one that a load into BigQuery made of it. */
export function fieldFor(fields: readonly Field[], name: string): Field | undefined {
  return findField(fields, name) ?? findField(fields, storableName(name));
}

import { GadwallError, quoted } from '../../../errors.ts';
import { FIELD_TYPES, type Field, type FieldType } from '../../../plan/field.ts';
import type { Transport } from '../../../duckdb/reader/reader.ts';
import { numberOf, type ApiField } from '../wire/api.ts';

const TYPES = new Map<string, FieldType>([
  ...FIELD_TYPES.map((type) => [type, type] as const),
  ['INTEGER', 'INT64'],
  ['FLOAT', 'FLOAT64'],
  ['BOOLEAN', 'BOOL'],
  ['RECORD', 'STRUCT'],
  ['DECIMAL', 'NUMERIC'],
  ['BIGDECIMAL', 'BIGNUMERIC'],
]);

export function fieldsOf(schema: { fields?: ApiField[] } | undefined): Field[] {
  return (schema?.fields ?? []).map(fieldOf);
}

function typeOf(name: string = ''): FieldType {
  return TYPES.get(name.toUpperCase()) ?? 'UNKNOWN';
}

function fieldOf(field: ApiField): Field {
  const named = typeOf(field.type);
  const rangeOf = named === 'RANGE' ? typeOf(field.rangeElementType?.type) : undefined;
  const type = rangeOf === 'UNKNOWN' || (named === 'STRUCT' && !field.fields?.length) ? 'UNKNOWN' : named;
  const mode = field.mode?.toUpperCase();
  const precision = numberOf(field.precision);
  return {
    name: field.name ?? '',
    type,
    mode: mode === 'REQUIRED' || mode === 'REPEATED' ? mode : 'NULLABLE',
    ...(precision !== undefined && { precision, scale: numberOf(field.scale) ?? 0 }),
    ...(type === 'RANGE' && { rangeOf }),
    ...(type === 'STRUCT' && { fields: fieldsOf(field) }),
    ...(field.description && { description: field.description }),
    ...(field.defaultValueExpression && { defaultValue: field.defaultValueExpression }),
    ...(field.collation && { collation: field.collation }),
    ...(numberOf(field.timestampPrecision) === 12 && { hasPicoseconds: true }),
  };
}

/** BigQuery would cut such values to microseconds without a word. */
export function refusePicoseconds(fields: readonly Field[]): void {
  for (const { name, hasPicoseconds, fields: members = [] } of fields) {
    refusePicoseconds(members);
    if (!hasPicoseconds) continue;
    throw new GadwallError('UNSUPPORTED', `The column ${quoted(name)} holds picoseconds, which would be lost.`, {
      hint: 'Leave it out, or cast it to STRING in SQL or in a computed column.',
    });
  }
}

function hasType(fields: readonly Field[], type: FieldType): boolean {
  return fields.some((field) => field.type === type || hasType(field.fields ?? [], type));
}

/**
 * Whether only REST, where every value is text, is sure to carry these columns. Arrow's interval holds 292 years
 * of hours and BigQuery's 10,000, so it is used only on request.
 */
export function needsRest(fields: readonly Field[], transport: Transport): boolean {
  return hasType(fields, 'UNKNOWN') || (transport !== 'STORAGE' && hasType(fields, 'INTERVAL'));
}

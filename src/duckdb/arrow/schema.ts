import * as arrow from 'apache-arrow';
import { GadwallError, quoted } from '../../errors.ts';
import { distinctNames, elementOf, rangeBounds, scalar } from '../../plan/field.ts';
import type { Field, FieldType, ValueType } from '../../plan/field.ts';

const { Type, TimeUnit } = arrow;

const EXTENSION = 'ARROW:extension:name';
const SQL_TYPE = 'google:sqlType';

const TEXT_EXTENSIONS = new Map<string | undefined, FieldType>([
  [`${SQL_TYPE}:geography`, 'GEOGRAPHY'],
  [`${SQL_TYPE}:json`, 'JSON'],
  [`${SQL_TYPE}:interval`, 'INTERVAL'],
  ['arrow.json', 'JSON'],
]);

const PLAIN_TYPES = new Map<arrow.Type, FieldType>([
  [Type.Null, 'INT64'],
  [Type.Bool, 'BOOL'],
  [Type.Date, 'DATE'],
  [Type.Time, 'TIME'],
  [Type.Interval, 'INTERVAL'],
  [Type.Duration, 'INTERVAL'],
  ...[Type.Utf8, Type.LargeUtf8, Type.Utf8View].map((id) => [id, 'STRING'] as const),
  ...[Type.Binary, Type.LargeBinary, Type.BinaryView, Type.FixedSizeBinary].map((id) => [id, 'BYTES'] as const),
]);

const LISTS = new Set([Type.List, Type.LargeList, Type.FixedSizeList, Type.Map]);

/** The nearest of BigQuery's types to each column. One that has none is refused by name. */
export function fieldsOfArrow(schema: arrow.Schema): Field[] {
  return namedMembers(schema.fields).map(({ name, source }) => ({ name, ...typeOfArrow(source) }));
}

/** Arrow allows empty and repeated names. */
export function namedMembers(sources: readonly arrow.Field[]): { name: string; source: arrow.Field }[] {
  const names = distinctNames(sources.map(({ name }, index) => name || `_field_${index + 1}`));
  return sources.map((source, index) => ({ name: names[index] as string, source }));
}

/** A list's element, which takes the list's name and metadata. */
export function elementOfArrow({ name, type, metadata }: arrow.Field): arrow.Field | undefined {
  if (!LISTS.has(type.typeId)) return undefined;
  const element = type.children[0] as arrow.Field;
  return new arrow.Field(name, element.type, true, new Map([...metadata, ...element.metadata]));
}

export function typeOfArrow(source: arrow.Field): ValueType {
  const element = elementOfArrow(source);
  // BigQuery has no lists of lists. As JSON, the inner ones keep their nesting.
  if (element) return { ...(elementOfArrow(element) ? scalar('JSON') : typeOfArrow(element)), mode: 'REPEATED' };

  const type: arrow.DataType = source.type;
  const plain = PLAIN_TYPES.get(arrow.DataType.isDictionary(type) ? type.dictionary.typeId : type.typeId);
  if (plain === 'STRING') return scalar(TEXT_EXTENSIONS.get(source.metadata.get(EXTENSION)) ?? plain);
  if (plain === 'BYTES' || (plain && type.typeId !== Type.Dictionary)) return scalar(plain);
  if (arrow.DataType.isInt(type)) return scalar(type.bitWidth === 64 && !type.isSigned ? 'NUMERIC' : 'INT64');
  if (arrow.DataType.isFloat(type) && type.precision !== arrow.Precision.HALF) return scalar('FLOAT64');
  if (arrow.DataType.isTimestamp(type)) return scalar(type.timezone ? 'TIMESTAMP' : 'DATETIME');
  if (arrow.DataType.isDecimal(type) && type.scale >= 0 && type.scale <= 38 && type.precision - type.scale <= 38) {
    return decimalType(type);
  }
  if (arrow.DataType.isStruct(type) && type.children.length > 0) {
    const fields = fieldsOfArrow(new arrow.Schema(type.children));
    if (source.metadata.get(SQL_TYPE) === 'range') return { ...scalar('RANGE'), rangeOf: fields[0]?.type };
    return { ...scalar('STRUCT'), fields };
  }
  throw new GadwallError(
    'UNSUPPORTED',
    `Column ${quoted(source.name)} has the Arrow type ${type}, which cannot be read.`,
    {
      hint: 'Cast the column to a plain number, text, time, list or struct type.',
    },
  );
}

function decimalType({ precision, scale, bitWidth }: arrow.Decimal): ValueType {
  if (bitWidth === 128 && precision === 38 && scale === 9) return scalar('NUMERIC');
  if (precision === 76 && scale === 38) return scalar('BIGNUMERIC');
  const isSmall = bitWidth <= 128 && scale <= 9 && precision - scale <= 29;
  return { ...scalar(isSmall ? 'NUMERIC' : 'BIGNUMERIC'), precision: Math.max(precision, scale), scale };
}

export function decimalDigits({ type, precision, scale = 0 }: ValueType): { precision: number; scale: number } {
  if (precision !== undefined) return { precision, scale };
  return type === 'NUMERIC' ? { precision: 38, scale: 9 } : { precision: 76, scale: 38 };
}

/** The schema that Storage Read would give these fields. */
export function arrowSchema(fields: readonly Field[]): arrow.Schema {
  return new arrow.Schema(fields.map(arrowField));
}

function arrowField(field: Field): arrow.Field {
  const metadata = new Map<string, string>();
  if (['DATETIME', 'GEOGRAPHY', 'JSON', 'INTERVAL'].includes(field.type)) {
    metadata.set(EXTENSION, `${SQL_TYPE}:${field.type.toLowerCase()}`);
  }
  if (field.type === 'GEOGRAPHY') metadata.set('ARROW:extension:metadata', '{"encoding": "WKT"}');
  if (field.type === 'RANGE') metadata.set(SQL_TYPE, 'range');
  return new arrow.Field(field.name, arrowType(field), field.mode === 'NULLABLE', metadata);
}

function arrowType(field: Field): arrow.DataType {
  if (field.mode === 'REPEATED') return new arrow.List(arrowField({ ...elementOf(field), name: 'item' }));
  switch (field.type) {
    case 'BOOL':
      return new arrow.Bool();
    case 'INT64':
      return new arrow.Int64();
    case 'FLOAT64':
      return new arrow.Float64();
    case 'NUMERIC':
    case 'BIGNUMERIC': {
      const { precision, scale } = decimalDigits(field);
      return new arrow.Decimal(scale, precision, field.type === 'NUMERIC' ? 128 : 256);
    }
    case 'BYTES':
      return new arrow.Binary();
    case 'DATE':
      return new arrow.DateDay();
    case 'TIME':
      return new arrow.TimeMicrosecond();
    case 'DATETIME':
    case 'TIMESTAMP':
      return new arrow.Timestamp(TimeUnit.MICROSECOND, field.type === 'TIMESTAMP' ? 'UTC' : null);
    case 'INTERVAL':
      return new arrow.IntervalMonthDayNano();
    case 'RANGE':
    case 'STRUCT':
      return new arrow.Struct((field.fields ?? rangeBounds(field)).map(arrowField));
    default:
      return new arrow.Utf8();
  }
}

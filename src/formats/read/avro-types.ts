import { LosslessNumber } from 'lossless-json';
import { distinctNames, scalar, type FieldType, type ValueType } from '../../plan/field.ts';
import { cellText } from '../../plan/values/cell.ts';
import { MAX_DEPTH } from './source.ts';

export type AvroSchema = string | AvroSchema[] | AvroNode;

interface AvroNode {
  readonly type: AvroSchema;
  readonly name?: string;
  readonly namespace?: string;
  readonly fields?: readonly { readonly name: string; readonly type: AvroSchema }[];
  readonly items?: AvroSchema;
  readonly values?: AvroSchema;
  readonly logicalType?: string;
  /** BigQuery marks JSON and GEOGRAPHY with this. */
  readonly sqlType?: string;
  readonly precision?: number;
  readonly scale?: number;
}

interface AvroReadMapping {
  readonly type: ValueType;
  /** What the decoder calls it as the branch of a union. */
  readonly branch: string;
  /** From a decoded value to what a JSON file would hold. */
  readonly convert: (value: unknown) => unknown;
}

type AvroScalar = readonly [ValueType, (value: never) => unknown];

const same = (value: unknown): unknown => value;
const real = (value: number): unknown => (Number.isFinite(value) ? new LosslessNumber(cellText(value)) : String(value));
const base64 = (bytes: Buffer): string => bytes.toString('base64');
const leaf = (type: FieldType, convert: AvroScalar[1]): AvroScalar => [scalar(type), convert];

const PRIMITIVES = new Map<unknown, AvroScalar>(
  Object.entries({
    null: leaf('STRING', same),
    boolean: leaf('BOOL', same),
    int: leaf('INT64', String),
    long: leaf('INT64', String),
    float: leaf('FLOAT64', real),
    double: leaf('FLOAT64', real),
    bytes: leaf('BYTES', base64),
    fixed: leaf('BYTES', base64),
    string: leaf('STRING', same),
    enum: leaf('STRING', same),
  }),
);

const FRACTION_DIGITS: Record<string, number> = { millis: 3, micros: 6, nanos: 9 };

/** The nearest of BigQuery's types to an Avro schema. Throws where it has none. */
export function avroMapping(root: AvroSchema, useLogicalTypes: boolean): AvroReadMapping {
  const named = new Map<string, AvroReadMapping>();

  function map(schema: AvroSchema, outer: string, depth: number): AvroReadMapping {
    if (depth > MAX_DEPTH * 3) throw new Error('its schema is nested too deeply');
    if (Array.isArray(schema)) return union(schema.map((branch) => map(branch, outer, depth + 1)));
    const node = typeof schema === 'string' ? { type: schema } : schema;
    if (typeof node.type !== 'string') return map(node.type, outer, depth + 1);
    const qualified = (name: string, space: string): string =>
      name.includes('.') || !space ? name : `${space}.${name}`;
    const name = node.name && qualified(node.name, node.namespace ?? outer);
    const space = name ? name.slice(0, Math.max(0, name.lastIndexOf('.'))) : outer;
    const inner = (child: AvroSchema): AvroReadMapping => map(child, space, depth + 1);

    const found =
      (node.fields && struct(node.fields.map((field) => [field.name, inner(field.type)]))) ??
      (node.items ? list(inner(node.items)) : node.values ? entries(inner(node.values)) : undefined) ??
      logical(node, useLogicalTypes) ??
      PRIMITIVES.get(node.type);
    const mapping = found
      ? { type: found[0], convert: found[1] as AvroReadMapping['convert'], branch: name || node.type }
      : (named.get(qualified(node.type, outer)) ?? named.get(node.type));
    if (!mapping) throw new Error(`the type ${node.type} is unknown, or holds itself`);
    if (name) named.set(name, mapping);
    return mapping;
  }

  return map(root, '', 0);
}

function struct(members: readonly (readonly [key: string, AvroReadMapping, name?: string])[]): AvroScalar {
  if (members.length === 0) return leaf('JSON', () => '{}');
  const names = distinctNames(members.map(([key, , name]) => name ?? key));
  const fields = members.map(([, { type }], index) => ({ name: names[index] as string, ...type }));
  const convert = (record: Record<string, unknown>): unknown =>
    Object.fromEntries(
      members.map(([key, member], index) => [
        names[index],
        record[key] === undefined ? null : member.convert(record[key]),
      ]),
    );
  return [{ ...scalar('STRUCT'), fields }, convert];
}

function list({ type, convert }: Omit<AvroReadMapping, 'branch'>): AvroScalar {
  // BigQuery has no lists of lists. As JSON, the inner ones keep their nesting.
  const element = type.mode === 'REPEATED' ? scalar('JSON') : type;
  return [{ ...element, mode: 'REPEATED' }, (items: unknown[]) => items.map(convert)];
}

function entries(value: AvroReadMapping): AvroScalar {
  const [type, entry] = struct([
    ['0', { type: scalar('STRING'), branch: '', convert: same }, 'key'],
    ['1', value, 'value'],
  ]);
  return [{ ...type, mode: 'REPEATED' }, (map: object) => Object.entries(map).map(entry as AvroReadMapping['convert'])];
}

/** A choice between several types becomes a struct with a member for each. */
function union(branches: readonly AvroReadMapping[]): AvroReadMapping {
  const choices = branches.filter(({ branch }) => branch !== 'null');
  const [only] = choices;
  const [type, convert]: AvroScalar =
    only && choices.length === 1
      ? [only.type, (wrapped: Record<string, unknown>) => only.convert(wrapped[only.branch])]
      : struct(choices.map((choice) => [choice.branch, choice, `${choice.branch.split('.').at(-1)}_value`]));
  return { type, branch: '', convert: (value) => (value === null ? null : convert(value as never)) };
}

function logical(
  { type, logicalType = '', sqlType, precision = 0, scale = 0 }: AvroNode,
  useTimes: boolean,
): AvroScalar | undefined {
  if (type === 'string' && (sqlType === 'JSON' || sqlType === 'GEOGRAPHY')) return leaf(sqlType, same);
  if (logicalType === 'decimal' && (type === 'bytes' || type === 'fixed')) {
    const decimal = scale <= 9 && precision - scale <= 29 ? 'NUMERIC' : 'BIGNUMERIC';
    const isWhole = (precision === 38 && scale === 9) || precision > 76 || scale > 38;
    const units = (bytes: Buffer): bigint => BigInt.asIntN(bytes.length * 8, BigInt(`0x0${bytes.toString('hex')}`));
    return [
      { ...scalar(decimal), ...(isWhole ? {} : { precision, scale }) },
      (bytes: Buffer) => new LosslessNumber(`${units(bytes)}e-${scale}`),
    ];
  }
  if (!useTimes) return undefined;
  if (logicalType === 'duration' && type === 'fixed') {
    const amounts = (bytes: Buffer): number[] => [0, 4, 8].map((at) => bytes.readUInt32LE(at));
    const iso = ([months, days, millis = 0]: number[]): string => `P${months}M${days}DT${(millis / 1000).toFixed(3)}S`;
    return leaf('INTERVAL', (bytes: Buffer) => iso(amounts(bytes)));
  }
  if (logicalType === 'datetime' && type === 'string') return leaf('DATETIME', same);
  if (type !== 'int' && type !== 'long') return undefined;
  if (logicalType === 'date') return leaf('DATE', (days: number) => civil(BigInt(days) * 86_400n, 0).split('T')[0]);
  const [, kind, unit = ''] = /^(time|timestamp|local-timestamp)-(millis|micros|nanos)$/.exec(logicalType) ?? [];
  const text = (ticks: bigint | number): string => civil(BigInt(ticks), FRACTION_DIGITS[unit] as number);
  if (kind === 'time') return leaf('TIME', (ticks: bigint) => text(ticks).replace('1970-01-01T', ''));
  if (kind === 'timestamp') return leaf('TIMESTAMP', (ticks: bigint) => `${text(ticks)}Z`);
  return kind ? leaf('DATETIME', text) : undefined;
}

/** The date and time at some ticks after 1970, or the bare number where it is past any calendar. */
function civil(ticks: bigint, digits: number): string {
  const perSecond = 10n ** BigInt(digits);
  const fraction = ((ticks % perSecond) + perSecond) % perSecond;
  const iso = new Date(Number((ticks - fraction) / perSecond) * 1000).toJSON() as string | null;
  return iso ? `${iso.slice(0, -5)}.${String(fraction).padStart(digits, '0')}` : String(ticks);
}

import protobuf, { type Writer } from 'protobufjs';
import { rangeBounds, type Field, type FieldType } from '../../../plan/field.ts';
import type { Cell } from '../../../plan/values/cell.ts';

// Rows travel as protocol buffers rather than Arrow, which has no TIME there, no wide INTERVAL, and no way to name
// a flexible column.

type ScalarWriter = (writer: Writer, cell: Cell) => unknown;
type CellReader = (index: number, name: string) => Cell | undefined;

interface ScalarEncoding {
  readonly protoType: string;
  readonly wireType: number;
  readonly put: ScalarWriter;
}

export const [VARINT, FIXED64, DELIMITED] = [0, 1, 2];
const DAY_MS = 86_400_000;
const COLUMN_NAME_OPTION = '.google.cloud.bigquery.storage.v1.columnName';

const TEXT: ScalarEncoding = {
  protoType: 'STRING',
  wireType: DELIMITED,
  put: (out, cell) => out.string(cell as string),
};
const ENCODINGS: Partial<Record<FieldType, ScalarEncoding>> = {
  BOOL: { protoType: 'BOOL', wireType: VARINT, put: (out, cell) => out.bool(cell as boolean) },
  INT64: { protoType: 'INT64', wireType: VARINT, put: (out, cell) => out.int64(integerOf(cell as string)) },
  FLOAT64: { protoType: 'DOUBLE', wireType: FIXED64, put: (out, cell) => out.double(Number(cell)) },
  BYTES: { protoType: 'BYTES', wireType: DELIMITED, put: (out, cell) => out.bytes(cell as string) },
  DATE: { protoType: 'INT32', wireType: VARINT, put: (out, cell) => out.int32(Date.parse(cell as string) / DAY_MS) },
  TIMESTAMP: { protoType: 'INT64', wireType: VARINT, put: (out, cell) => out.int64(microsOf(cell as string)) },
};

/** The writer takes either, and a number is much faster. */
function integerOf(text: string): number | string {
  return text.length < 16 ? Number(text) : text;
}

function microsOf(timestamp: string): number | string {
  const millis = Date.parse(`${timestamp.slice(0, 23)}Z`);
  const rest = Number(timestamp.slice(23, 26));
  const micros = millis * 1000 + rest;
  return Number.isSafeInteger(micros) ? micros : String(BigInt(millis) * 1000n + BigInt(rest));
}

function membersOf(field: Field): readonly Field[] | undefined {
  return field.type === 'RANGE' ? rangeBounds(field) : field.fields;
}

/** A self-contained DescriptorProto. Nested types are named by their place, since column names can repeat. */
export function descriptorOf(fields: readonly Field[], name: string = 'Row'): object {
  const nestedType: object[] = [];
  const field = fields.map((column, index) => {
    const members = membersOf(column);
    const typeName = members && `${name}_${index}`;
    if (members) nestedType.push(descriptorOf(members, typeName));
    const isPlain = /^[A-Za-z_]\w*$/.test(column.name);
    return {
      name: isPlain ? column.name : `_flexible_column_${index}`,
      options: isPlain ? undefined : { [COLUMN_NAME_OPTION]: column.name },
      number: index + 1,
      label: column.mode === 'REPEATED' ? 'LABEL_REPEATED' : 'LABEL_OPTIONAL',
      type: `TYPE_${members ? 'MESSAGE' : (ENCODINGS[column.type] ?? TEXT).protoType}`,
      typeName,
    };
  });
  return { name, field, nestedType };
}

/** Encodes one row at a time. A NULL, an empty list and an omitted cell are all left out. */
export function rowEncoder(fields: readonly Field[]): (cells: CellReader) => Uint8Array {
  const putRow = messageWriter(fields);
  return (cells) => putRow(protobuf.Writer.create(), cells).finish();
}

function messageWriter(fields: readonly Field[]): (writer: Writer, cells: CellReader) => Writer {
  const slots = fields.map((field, index) => {
    const { wireType, put } = encodingOf(field);
    return { index, name: field.name, tag: ((index + 1) << 3) | wireType, isList: field.mode === 'REPEATED', put };
  });
  return (writer, cells) => {
    for (const { index, name, tag, isList, put } of slots) {
      const cell = cells(index, name);
      if (cell === null || cell === undefined) continue;
      if (isList) for (const element of cell as readonly Cell[]) put(writer.uint32(tag), element);
      else put(writer.uint32(tag), cell);
    }
    return writer;
  };
}

function encodingOf(field: Field): Omit<ScalarEncoding, 'protoType'> {
  const members = membersOf(field);
  if (!members) return ENCODINGS[field.type] ?? TEXT;
  const putMembers = messageWriter(members);
  const put: ScalarWriter = (out, cell) =>
    putMembers(out.fork(), (_, name) => (cell as Record<string, Cell>)[name]).ldelim();
  return { wireType: DELIMITED, put };
}

import type { DuckDBDataChunk } from '@duckdb/node-api';
import { withExplainedErrors } from '../../../duckdb/copy-rows.ts';
import { columnAt, portable, selectFrom, type Relation } from '../../../duckdb/relation.ts';
import { TextRows } from '../../../duckdb/text-rows.ts';
import { badInput, quoted } from '../../../errors.ts';
import type { Field, FieldType, ValueType } from '../../../plan/field.ts';
import { toText } from '../../../sql/duckdb-encode.ts';
import type { Cell } from '../../../plan/values/cell.ts';
import { checked } from '../../../duckdb/errors.ts';
import { DELIMITED, FIXED64, rowEncoder, VARINT } from './proto-rows.ts';
import { orientedWkt } from './spellings.ts';
import duckdb from '@duckdb/node-bindings';

// The same messages as `rowEncoder` writes, made straight from DuckDB's vectors.

/** Writes one row's cell at `at`, and gives where it ends. */
type CellWriter = (out: Buffer, at: number, row: number) => number;

interface ColumnEncoding {
  /** Never NULL. */
  readonly sql: string;
  open(chunk: DuckDBDataChunk, column: number): { readonly put: CellWriter; readonly payloadBytes: number };
}

/** A tag and a number or a length. */
const MAX_FRAME_BYTES = 15;
const INTEGERS: Partial<Record<FieldType, (sql: string) => string>> = {
  BOOL: (sql) => sql,
  INT64: (sql) => sql,
  DATE: (sql) => `${sql} - DATE '1970-01-01'`,
  TIMESTAMP: (sql) => `epoch_us(${sql})`,
};

/** The relation's rows, some at a time, as messages of `descriptorOf(relation.fields)`. */
export async function* protoRows(relation: Relation, signal: AbortSignal): AsyncGenerator<TextRows> {
  const encodings = relation.fields.map((_, index) => encodingOf(relation.fields, index));
  const query = selectFrom(
    relation,
    encodings.flatMap(({ sql }, index) => [`${columnAt(index)} IS NULL`, sql]),
  );
  for await (const chunk of withExplainedErrors(relation, relation.database.chunks(query, true, signal))) {
    const { rowCount } = chunk;
    const columns = encodings.map(({ open }, index) => ({
      nulls: dataOf(chunk, index * 2, 1),
      ...open(chunk, index * 2 + 1),
    }));
    const out = Buffer.allocUnsafe(
      columns.reduce((sum, column) => sum + column.payloadBytes + rowCount * MAX_FRAME_BYTES, 0),
    );
    const ends = new Uint32Array(rowCount);
    let at = 0;
    for (let row = 0; row < rowCount; row++) {
      for (const { nulls, put } of columns) if (nulls[row] === 0) at = put(out, at, row);
      ends[row] = at;
    }
    yield new TextRows(out.subarray(0, at), ends);
  }
}

function dataOf(chunk: DuckDBDataChunk, column: number, width: number): Uint8Array {
  return duckdb.vector_get_data(duckdb.data_chunk_get_vector(chunk.chunk, column), chunk.rowCount * width);
}

function putVarint(out: Buffer, start: number, lowWord: number, highWord: number = 0): number {
  let [at, low, high] = [start, lowWord, highWord];
  while (high > 0 || low > 0x7f) {
    out[at++] = (low & 0x7f) | 0x80;
    low = ((low >>> 7) | (high << 25)) >>> 0;
    high >>>= 7;
  }
  out[at] = low;
  return at + 1;
}

/** DuckDB's calendar is longer than BigQuery's. */
function inRange(sql: string, type: ValueType, { name }: Field): string {
  if (!['DATE', 'DATETIME', 'TIMESTAMP'].includes(type.type)) return sql;
  const holds = `(${sql} IS NULL OR ${sql} >= '0001-01-01' AND ${sql} < '10000-01-01')`;
  return checked(
    sql,
    holds,
    `The column ${quoted(name)} takes the years 1 to 9999, and not`,
    `CAST(${sql} AS VARCHAR)`,
  );
}

function encodingOf(fields: readonly Field[], index: number): ColumnEncoding {
  const field = fields[index] as Field;
  if (field.mode === 'REPEATED' || ['STRUCT', 'RANGE', 'GEOGRAPHY'].includes(field.type))
    return nestedEncoding(fields, index);
  const value = `(${inRange(columnAt(index), field, field)})`;
  const integer = INTEGERS[field.type];
  const tag = ((index + 1) << 3) | (integer ? VARINT : field.type === 'FLOAT64' ? FIXED64 : DELIMITED);
  if (integer || field.type === 'FLOAT64') {
    return {
      sql: `coalesce(${integer ? `CAST(${integer(value)} AS BIGINT)` : value}, 0)`,
      open(chunk, column) {
        const words = new Uint32Array(new Uint8Array(dataOf(chunk, column, 8)).buffer);
        const put: CellWriter = (out, at, row) => {
          const [start, low, high] = [putVarint(out, at, tag), words[row * 2] as number, words[row * 2 + 1] as number];
          return integer ? putVarint(out, start, low, high) : out.writeUInt32LE(high, out.writeUInt32LE(low, start));
        };
        return { put, payloadBytes: 0 };
      },
    };
  }
  return {
    sql: `coalesce(${field.type === 'BYTES' ? value : `CAST(${toText(value, field)} AS VARCHAR)`}, '')`,
    open(chunk, column) {
      const { bytes, ends } = TextRows.fromChunk(chunk, column);
      const put: CellWriter = (out, start, row) => {
        const [from, to] = [row === 0 ? 0 : (ends[row - 1] as number), ends[row] as number];
        let at = putVarint(out, putVarint(out, start, tag), to - from);
        // For short text a loop is faster than a call.
        if (to - from > 64) return at + bytes.copy(out, at, from, to);
        for (let byte = from; byte < to; byte++) out[at++] = bytes[byte] as number;
        return at;
      };
      return { put, payloadBytes: bytes.length };
    },
  };
}

/** A message is the sum of its fields, so a nested cell or a geography is encoded as a row that has nothing else. */
function nestedEncoding(fields: readonly Field[], index: number): ColumnEncoding {
  const field = fields[index] as Field;
  const encode = rowEncoder(fields);
  const leaf = (sql: string, type: ValueType): string =>
    type.type === 'BOOL' ? sql : `CAST(${toText(`(${inRange(sql, type, field)})`, type)} AS VARCHAR)`;
  function noNullElement(this: unknown, _key: string, value: Cell): Cell {
    if (value !== null || !Array.isArray(this)) return value;
    throw badInput(
      `A list in ${quoted(field.name)} holds a NULL, which BigQuery cannot store.`,
      'Drop it with list_filter.',
    );
  }
  return {
    sql: `coalesce(CAST(to_json(${portable(columnAt(index), field, leaf)}) AS VARCHAR), 'null') || ','`,
    open(chunk, column) {
      const texts = TextRows.fromChunk(chunk, column);
      const cells = Array.from({ length: texts.count }, (_, row) => {
        const cell = JSON.parse(texts.text(row), noNullElement) as Cell;
        return encode((wanted) => (wanted === index ? oriented(cell, field) : undefined));
      });
      const put: CellWriter = (out, at, row) => {
        const cell = cells[row] as Uint8Array;
        out.set(cell, at);
        return at + cell.length;
      };
      return { put, payloadBytes: cells.reduce((sum, cell) => sum + cell.length, 0) };
    },
  };
}

function oriented(cell: Cell, field: Field): Cell {
  if (cell === null || !holdsGeography(field)) return cell;
  if (typeof cell === 'string') return orientedWkt(cell);
  if (Array.isArray(cell)) return cell.map((element: Cell) => oriented(element, field));
  const members = cell as Record<string, Cell>;
  return Object.fromEntries(
    (field.fields ?? []).map((member) => [member.name, oriented(members[member.name] ?? null, member)]),
  );
}

function holdsGeography({ type, fields = [] }: Field): boolean {
  return type === 'GEOGRAPHY' || fields.some(holdsGeography);
}

import type { DuckDBDataChunk } from '@duckdb/node-api';
import { formatBytes } from '../config/units.ts';
import { GadwallError } from '../errors.ts';
import { plainShape, type Shape } from '../plan/shape.ts';
import { objectJson, toJson } from '../sql/duckdb-encode.ts';
import { exceed, raisedError } from '../sql/duckdb-raise.ts';
import { leastBytes } from '../sql/duckdb-size.ts';
import type { Cell } from '../plan/values/cell.ts';
import { KeyedRows } from './keyed-rows.ts';
import { columnAt, selectFrom, type Relation } from './relation.ts';
import type { Query } from './session.ts';
import { TextRows } from './text-rows.ts';

interface JsonOptions {
  /** By default, each field that is not a sort key goes under its own name. */
  readonly shape?: Shape;
  readonly signal?: AbortSignal;
}

export interface JsonPageOptions extends JsonOptions {
  /** How many of the relation's last fields are sort keys. */
  readonly sortKeys?: number;
  /** Reads no more rows than this. */
  readonly limit?: number;
  readonly maxBytes: number;
  /** An upper bound on the rows, where the relation's own SQL sets one. */
  readonly atMost?: number;
}

export interface JsonPage {
  /** Each row is an object and a comma. */
  readonly rows: TextRows;
  sortKeysAt(row: number): Cell[];
}

/** Larger results are streamed, so that one past the size limit is stopped before it is all in memory. */
const MAX_UNSTREAMED_ROWS = 2048;
/** Measuring costs more than it can save for so few rows. */
const MAX_UNMEASURED_ROWS = 128;
const SMALLER_PAGE = 'Ask for fewer rows or columns, or use a subscription or downloadUrl.';

function rowJson(
  { fields, neverNull }: Pick<Relation, 'fields' | 'neverNull'>,
  shape: Shape | undefined,
  suffix: string,
): string {
  const columns = new Map(fields.map((field, index) => [field, columnAt(index)]));
  return objectJson(shape ?? plainShape(fields), fields, (field) => columns.get(field) as string, {
    suffix,
    neverNull,
  });
}

/** Runs a query over a relation, chunk by chunk. */
async function* chunksOf(
  relation: Relation,
  query: Query,
  streaming: boolean,
  signal?: AbortSignal,
): AsyncGenerator<DuckDBDataChunk> {
  try {
    yield* relation.database.chunks(query, streaming, signal);
  } catch (error) {
    throw raisedError(error) ?? relation.explainError?.(error) ?? error;
  }
}

/** Streams the text that `expression` makes of each row. */
export async function* textRows(
  relation: Relation,
  expression: string,
  signal?: AbortSignal,
): AsyncGenerator<TextRows> {
  for await (const chunk of chunksOf(relation, selectFrom(relation, [expression]), true, signal))
    yield TextRows.fromChunk(chunk, 0);
}

/** Streams rows as JSON objects, each followed by `separator`. */
export async function* jsonRows(
  parts: AsyncIterable<Relation> | Iterable<Relation>,
  separator: ',' | '\n',
  { shape, signal }: JsonOptions,
): AsyncGenerator<TextRows> {
  for await (const relation of parts) yield* textRows(relation, rowJson(relation, shape, separator), signal);
}

export async function jsonPage(relation: Relation, options: JsonPageOptions): Promise<JsonPage> {
  const shown = relation.fields.length - (options.sortKeys ?? 0);
  const values = relation.fields.slice(shown).map((field, index) => toJson(columnAt(shown + index), field));
  const keys: TextRows[] = [];
  const beside = {
    sql: `concat('[', ${values.join(`, ',', `)}, '],')`,
    take: (chunk: DuckDBDataChunk) => keys.push(TextRows.fromChunk(chunk, 1)),
  };
  const rows = await pageRows(relation, options, values.length > 0 ? beside : undefined);
  const allKeys = TextRows.concat(keys);
  return { rows, sortKeysAt: (row) => JSON.parse(allKeys.text(row)) as Cell[] };
}

/** Sorts a relation whose last field is an INT64 sort key that holds no NULL. */
export async function keyedJsonPage(relation: Relation, options: JsonPageOptions): Promise<KeyedRows> {
  const keys: Uint8Array[] = [];
  const beside = {
    sql: `CAST(${columnAt(relation.fields.length - 1)} AS BIGINT)`,
    take: (chunk: DuckDBDataChunk) => keys.push(KeyedRows.keysOf(chunk, 1)),
  };
  return KeyedRows.sorted(await pageRows(relation, { ...options, sortKeys: 1 }, beside), keys);
}

/** `beside` is a second column to read with the rows. */
async function pageRows(
  relation: Relation,
  { shape, signal, sortKeys = 0, limit, atMost, maxBytes }: JsonPageOptions,
  beside?: { readonly sql: string; take(chunk: DuckDBDataChunk): unknown },
): Promise<TextRows> {
  const shown = sortKeys ? { ...relation, fields: relation.fields.slice(0, -sortKeys) } : relation;
  const most = limit ?? atMost ?? Infinity;
  const source =
    most > MAX_UNMEASURED_ROWS ? withSizeCheck(relation, shape ?? plainShape(shown.fields), maxBytes, limit) : relation;
  const query = selectFrom(source, [rowJson(shown, shape, ','), ...(beside ? [beside.sql] : [])], limit);
  const streaming = most > MAX_UNSTREAMED_ROWS;
  const parts: TextRows[] = [];
  let size = 0;
  for await (const chunk of chunksOf(relation, query, streaming, signal)) {
    const text = TextRows.fromChunk(chunk, 0);
    checkPageSize((size += text.bytes.length), maxBytes);
    parts.push(text);
    beside?.take(chunk);
  }
  return TextRows.concat(parts);
}

/** DuckDB writes 2,048 rows at a time, through several copies. This fails before it starts on rows that cannot fit. */
function withSizeCheck(relation: Relation, shape: Shape, maxBytes: number, limit: number | undefined): Relation {
  const columns = new Map(relation.fields.map((field, index) => [field, columnAt(index)]));
  const size = leastBytes(shape, relation.fields, (field) => columns.get(field) as string);
  if (!size || maxBytes === Infinity) return relation;
  const rows = { ...relation, query: selectFrom(relation, ['*'], limit) };
  const query = selectFrom(rows, ['*']);
  const total = `sum(CAST(${size} AS BIGINT)) OVER (ROWS UNBOUNDED PRECEDING)`;
  const fits = `CASE WHEN ${total} > ${maxBytes} THEN ${exceed(tooLarge(maxBytes), SMALLER_PAGE)} ELSE true END`;
  return { ...relation, query: { ...query, sql: `${query.sql} QUALIFY ${fits}` } };
}

function tooLarge(maxBytes: number): string {
  return `The page is larger than the ${formatBytes(maxBytes)} allowed.`;
}

export function checkPageSize(size: number, maxBytes: number): void {
  if (size <= maxBytes) return;
  throw new GadwallError('LIMIT_EXCEEDED', tooLarge(maxBytes), { hint: SMALLER_PAGE });
}

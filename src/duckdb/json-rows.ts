import type { DuckDBDataChunk } from '@duckdb/node-api';
import { formatBytes } from '../config/units.ts';
import { GadwallError } from '../errors.ts';
import type { Field } from '../plan/field.ts';
import { plainShape, type Shape } from '../plan/shape.ts';
import { objectJson, toJson } from '../sql/duckdb-encode.ts';
import { exceed, raisedError } from '../sql/duckdb-raise.ts';
import { leastBytes } from '../sql/duckdb-size.ts';
import type { Cell } from '../plan/values/cell.ts';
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
  /** Those of every row, at less cost. */
  allSortKeys?(): Cell[][];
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

function sortKeysJson({ fields }: Relation, sortKeys: number): string {
  const shown = fields.length - sortKeys;
  const values = fields.slice(shown).map((field, index) => toJson(columnAt(shown + index), field));
  return values.length > 0 ? `concat('[', ${values.join(`, ',', `)}, '],')` : `'[],'`;
}

function pageOf(rows: TextRows, keys: readonly TextRows[]): JsonPage {
  const allKeys = TextRows.concat(keys);
  return {
    rows,
    sortKeysAt: (row) => JSON.parse(allKeys.text(row)) as Cell[],
    allSortKeys: () => JSON.parse(`[${allKeys.bytes.subarray(0, -1).toString()}]`) as Cell[][],
  };
}

export async function jsonPage(relation: Relation, options: JsonPageOptions): Promise<JsonPage> {
  const { sortKeys = 0 } = options;
  const keys: TextRows[] = [];
  const beside = {
    sql: sortKeysJson(relation, sortKeys),
    take: (chunk: DuckDBDataChunk) => keys.push(TextRows.fromChunk(chunk, 1)),
  };
  return pageOf(await pageRows(relation, options, sortKeys > 0 ? beside : undefined), keys);
}

/** One of several SELECTs that follow the same WITH clause. */
export interface JsonPagePart extends JsonPageOptions {
  readonly sql: string;
  readonly fields: readonly Field[];
}

/** A page of each part, from one statement. The query of `head` is the WITH clause, and has everyone's parameters. */
export async function jsonPages(
  head: Relation,
  parts: readonly JsonPagePart[],
  signal: AbortSignal,
): Promise<JsonPage[]> {
  const selects = parts.map((part, index) => {
    const relation = { ...head, query: { sql: part.sql }, fields: part.fields, neverNull: undefined };
    return `(${pageQuery(relation, part, [sortKeysJson(relation, part.sortKeys ?? 0), `${index}`]).sql})`;
  });
  const query = { ...head.query, sql: `${head.query.sql} ${selects.join(' UNION ALL ')}` };
  const streaming = parts.some((part) => mostRows(part) > MAX_UNSTREAMED_ROWS);
  const found = parts.map(({ maxBytes }) => ({ maxBytes, size: 0, rows: [] as TextRows[], keys: [] as TextRows[] }));
  for await (const chunk of chunksOf(head, query, streaming, signal)) {
    const [rows, keys] = [TextRows.fromChunk(chunk, 0), TextRows.fromChunk(chunk, 1)];
    const owners = chunk.getColumnValues(2) as number[];
    for (let start = 0, end = 0; start < owners.length; start = end) {
      while (owners[end] === owners[start]) end++;
      const page = found[owners[start] as number] as (typeof found)[number];
      const own = rows.slice(start, end);
      checkPageSize((page.size += own.bytes.length), page.maxBytes);
      page.rows.push(own);
      page.keys.push(keys.slice(start, end));
    }
  }
  return found.map(({ rows, keys }) => pageOf(TextRows.concat(rows), keys));
}

function mostRows({ limit, atMost }: JsonPageOptions): number {
  return limit ?? atMost ?? Infinity;
}

/** Selects each row's JSON, and then the further columns `beside`. */
function pageQuery(relation: Relation, options: JsonPageOptions, beside: readonly string[]): Query {
  const { shape, sortKeys = 0, limit, maxBytes } = options;
  const shown = sortKeys ? { ...relation, fields: relation.fields.slice(0, -sortKeys) } : relation;
  const isMeasured = mostRows(options) > MAX_UNMEASURED_ROWS;
  const source = isMeasured ? withSizeCheck(relation, shape ?? plainShape(shown.fields), maxBytes, limit) : relation;
  return selectFrom(source, [rowJson(shown, shape, ','), ...beside], limit);
}

/** `beside` is a second column to read with the rows. */
async function pageRows(
  relation: Relation,
  options: JsonPageOptions,
  beside?: { readonly sql: string; take(chunk: DuckDBDataChunk): unknown },
): Promise<TextRows> {
  const { signal, maxBytes } = options;
  const query = pageQuery(relation, options, beside ? [beside.sql] : []);
  const streaming = mostRows(options) > MAX_UNSTREAMED_ROWS;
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

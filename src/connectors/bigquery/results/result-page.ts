import { checkPageSize, jsonPage, type JsonPage, type JsonPageOptions } from '../../../duckdb/json-rows.ts';
import { expectPosition, type BigQueryResultPosition } from '../../../duckdb/reader/position.ts';
import {
  withinRoom,
  type CallContext,
  type Page,
  type PageRequest,
  type PageRoom,
} from '../../../duckdb/reader/reader.ts';
import type { Relation } from '../../../duckdb/relation.ts';
import { TextRows } from '../../../duckdb/text-rows.ts';
import type { Field } from '../../../plan/field.ts';
import { keysetPositions, type KeysetPosition } from '../../../plan/keyset.ts';
import type { SortKey } from '../../../plan/plan.ts';
import type { Shape } from '../../../plan/shape.ts';
import type { Cell } from '../../../plan/values/cell.ts';
import type { JobRef } from '../../connector.ts';
import type { BigQueryClients } from '../services.ts';
import { loadArrow } from '../storage/load-arrow.ts';
import { cursorExpired, hasReason } from '../wire/errors.ts';
import { getResults, type QueryReply } from './replies.ts';
import { restParts, resultFields, resultSession } from './result-rows.ts';

/** How a result's columns are presented. By default, as BigQuery names them. */
export interface ResultView {
  readonly planned?: readonly Field[];
  readonly shape?: Shape;
  /** How many of the last columns are sort keys. */
  readonly sortKeys?: number;
  /** The order that they stand for, where two rows may tie in it. */
  readonly order?: readonly SortKey[];
}

export interface ResultPage extends Page<BigQueryResultPosition> {
  /** Rows in the stored result. */
  readonly total: number;
}

/** The row after the page shows whether the page's last sort keys are unique. */
export function rowsToRead(first: number, { sortKeys }: ResultView): number {
  return sortKeys ? first + 1 : first;
}

/** A page of any finished query job's result. Bills nothing. */
export async function jobResultPage(
  services: BigQueryClients,
  job: JobRef,
  request: PageRequest,
  view: ResultView,
  context: CallContext,
): Promise<ResultPage> {
  const { row = 0, stream, keys, copies = 0 } = expectPosition(request.after, 'bigQueryResult') ?? {};
  const start = row + request.offset;
  const from = { row, stream, copies: keys && request.offset === 0 ? copies : undefined };
  const isFresh = start === 0 && context.transport === 'STORAGE';
  const query =
    stream || isFresh ? { maxResults: 0 } : { startIndex: start, maxResults: rowsToRead(request.first, view) };
  try {
    const reply = await getResults(services, job, query, context.signal);
    context.usage.job ??= job;
    return await replyPage(services, reply, from, request, view, context);
  } catch (error) {
    throw hasReason(error, 'notFound', 'expired') ? cursorExpired() : error;
  }
}

/** The page that lies `request.offset` rows past `from`. Unless a stream is read, `reply` holds its first rows. */
export async function replyPage(
  services: BigQueryClients,
  reply: QueryReply,
  from: Pick<BigQueryResultPosition, 'row' | 'stream' | 'copies'>,
  { first, offset, maxBytes, moreRoom }: PageRequest,
  view: ResultView,
  context: CallContext,
): Promise<ResultPage> {
  const { signal } = context;
  const { shape, sortKeys = 0 } = view;
  const fields = resultFields(reply, view.planned);
  const start = from.row + offset;
  const wanted = Math.max(0, Math.min(rowsToRead(first, view), reply.totalRows - start));
  const session = start === 0 ? await resultSession(services, reply, { wanted, streams: 1 }, context) : undefined;
  const stream = from.stream ?? session?.streams[0];

  async function* streamParts(name: string): AsyncGenerator<Relation> {
    const { sliceParts } = await loadArrow();
    const blocks = services.storage.readStream(name, from.row, signal);
    const slice = { skip: offset, take: wanted, schema: session?.schema };
    for await (const part of sliceParts(services.project, blocks, reply.fields, slice, signal))
      yield { ...part, fields };
  }

  context.usage.servedBy.add(stream ? 'BIGQUERY_STORAGE' : 'BIGQUERY_REST');
  const parts = stream && wanted > 0 ? streamParts(stream) : restParts(services, reply, fields, wanted, signal);
  const { rows, sortKeysAt } = await encodePage(parts, { shape, sortKeys, maxBytes, moreRoom, signal, limit: wanted });
  if (rows.count < wanted) throw cursorExpired();
  const keysetAfter = view.order
    ? keysetPositions(view.order, { count: rows.count, sortKeysAt, copies: from.copies })
    : (row: number): KeysetPosition => ({ keys: sortKeysAt(row) });
  return {
    fields: fields.slice(0, fields.length - sortKeys),
    rows: rows.slice(0, first),
    hasNext: start + first < reply.totalRows,
    total: reply.totalRows,
    positionAfter: (row) => ({
      kind: 'bigQueryResult',
      job: reply.job,
      row: start + row + 1,
      stream,
      ...(sortKeys > 0 && keysetAfter(row)),
    }),
  };
}

/** Encodes the first `limit` rows of some parts as one page. */
export async function encodePage(
  parts: AsyncIterable<Relation>,
  { moreRoom, ...options }: JsonPageOptions & PageRoom & { readonly limit: number },
): Promise<JsonPage> {
  const pages: JsonPage[] = [];
  let count = 0;
  let size = 0;
  let room: PageRoom = { maxBytes: options.maxBytes, moreRoom };
  for await (const part of parts) {
    const page = await withinRoom(room, async (maxBytes) => {
      if (maxBytes !== room.maxBytes) room = { maxBytes };
      const encoded = await jsonPage(part, { ...options, maxBytes, limit: options.limit - count });
      checkPageSize(size + encoded.rows.bytes.length, maxBytes);
      return encoded;
    });
    size += page.rows.bytes.length;
    count += page.rows.count;
    pages.push(page);
  }
  const sortKeysAt = (row: number): Cell[] => {
    let rest = row;
    for (const page of pages) {
      if (rest < page.rows.count) return page.sortKeysAt(rest);
      rest -= page.rows.count;
    }
    return [];
  };
  return { rows: TextRows.concat(pages.map((page) => page.rows)), sortKeysAt };
}

import { formatBytes } from '../../../config/units.ts';
import type { BigQueryScanPosition } from '../../../duckdb/reader/position.ts';
import type { CallContext, Page, PageRequest } from '../../../duckdb/reader/reader.ts';
import type { RelationStream } from '../../../duckdb/relation.ts';
import { TextRows } from '../../../duckdb/text-rows.ts';
import { GadwallError } from '../../../errors.ts';
import { tableId } from '../../../plan/ids.ts';
import type { Select } from '../../../plan/plan.ts';
import { addBytes } from '../project.ts';
import { encodePage } from '../results/result-page.ts';
import type { BigQueryClients } from '../services.ts';
import { loadArrow } from '../storage/load-arrow.ts';
import type { ReadBlock } from '../storage/read-api.ts';
import { cursorExpired, hasReason } from '../wire/errors.ts';
import type { StorageScan } from './routing.ts';

export function firstScanPage(
  services: BigQueryClients,
  scan: StorageScan,
  request: PageRequest,
  context: CallContext,
): Promise<Page> {
  const { streams, estimatedBytes, schema } = scan.session;
  const from = {
    kind: 'bigQueryScan',
    stream: streams[0],
    row: 0,
    bytes: estimatedBytes,
    progress: 0,
    asOf: Date.now(),
  } as const;
  return scanPage(services, scan.plan, { from, schema }, request, context);
}

export async function laterScanPage(
  services: BigQueryClients,
  plan: Select,
  from: BigQueryScanPosition,
  request: PageRequest,
  context: CallContext,
): Promise<Page> {
  context.usage.asOf ??= from.asOf;
  try {
    return await scanPage(services, plan, { from }, request, context);
  } catch (error) {
    throw hasReason(error, 'notFound', 'expired', 'invalid') ? cursorExpired() : error;
  }
}

async function scanPage(
  { project, storage }: BigQueryClients,
  { fields, shape }: Select,
  { from, schema }: { from: BigQueryScanPosition; schema?: Uint8Array },
  { first, offset, maxBytes, moreRoom }: PageRequest,
  context: CallContext,
): Promise<Page> {
  const { signal } = context;
  const marks: { row: number; rowCount: number; progress: ReadBlock['progress'] }[] = [];
  let reached = from.row;
  async function* blocks(stream: string): AsyncGenerator<ReadBlock> {
    const share = { share: from.bytes, from: from.progress };
    for await (const block of metered(storage.readStream(stream, from.row, signal), share, context)) {
      if (reached + block.rowCount >= from.row + offset) {
        marks.push({ row: reached, rowCount: block.rowCount, progress: block.progress });
      }
      reached += block.rowCount;
      yield block;
    }
  }
  const progressAt = (row: number): number => {
    const mark = marks.findLast((candidate) => candidate.row < row);
    const { atResponseStart = 0, atResponseEnd = 0 } = mark?.progress ?? {};
    return mark
      ? atResponseStart + ((atResponseEnd - atResponseStart) * (row - mark.row)) / mark.rowCount
      : from.progress;
  };

  context.usage.servedBy.add('BIGQUERY_STORAGE');
  let rows = TextRows.EMPTY;
  if (from.stream) {
    const { sliceParts } = await loadArrow();
    const parts = sliceParts(project, blocks(from.stream), fields, { schema, skip: offset, take: first + 1 }, signal);
    ({ rows } = await encodePage(parts, { shape, maxBytes, moreRoom, signal, limit: first }));
  }
  const start = from.row + offset;
  const hasNext = reached > start + first;
  return {
    fields,
    rows,
    hasNext,
    total: hasNext ? undefined : reached,
    positionAfter: (row) => ({ ...from, row: start + row + 1, progress: progressAt(start + row + 1) }),
  };
}

/** The whole scan, from all of its streams at once. */
export async function scanStream(
  { project, storage }: BigQueryClients,
  { plan: { fields }, request, session }: StorageScan,
  context: CallContext,
): Promise<RelationStream> {
  const { streams, schema, estimatedBytes, estimatedRows } = session;
  const { cap } = context.meter;
  if (estimatedBytes > cap) {
    const sizes = `about ${formatBytes(estimatedBytes)}, and the limit is ${formatBytes(cap)}`;
    throw new GadwallError('COST_LIMIT', `Reading all of ${tableId(request.table)} would scan ${sizes}.`, {
      hint: 'Select fewer columns, or filter on the partition column.',
      limit: 'maxBytesPerQuery',
    });
  }
  context.usage.servedBy.add('BIGQUERY_STORAGE');
  const { streamParts } = await loadArrow();
  const share = estimatedBytes / streams.length;
  const open = (signal: AbortSignal): AsyncIterable<ReadBlock>[] =>
    streams.map((stream) => metered(storage.readStream(stream, 0, signal), { share }, context));
  return {
    fields,
    // The estimate takes no account of a filter.
    estimatedRows: request.rowRestriction === undefined ? estimatedRows : undefined,
    parts: streamParts(project, open, fields, schema, context.signal),
  };
}

/**
 * Charges a stream for what BigQuery scanned, which a filter can make far more than it sent: its progress, from
 * `from` on, times its share of the session's estimate. With either unknown, what it sent is all there is to go by.
 */
async function* metered(
  blocks: AsyncIterable<ReadBlock>,
  { share, from = 0 }: { share: number; from?: number },
  { meter, usage }: CallContext,
): AsyncGenerator<ReadBlock> {
  let charged = Math.round(share * from);
  const chargeUpTo = async (total: number): Promise<void> => {
    const bytes = Math.round(total) - charged;
    if (bytes <= 0) return;
    charged += bytes;
    addBytes(usage, bytes, bytes);
    await meter.spend(bytes);
  };
  // With no budget left, not even the first block may be read.
  await meter.spend(0);
  for await (const block of blocks) {
    const progress = block.progress?.atResponseEnd;
    await chargeUpTo(share && progress ? share * progress : charged + (block.batch?.length ?? 0));
    yield block;
  }
  await chargeUpTo(share);
}

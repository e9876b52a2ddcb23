import { findField, projectionPaths, type Field } from '../../../plan/field.ts';
import { tableId } from '../../../plan/ids.ts';
import { plainTable, predicatePaths, testsOf } from '../../../plan/inspect.ts';
import type { Plan, Select, TableSource } from '../../../plan/plan.ts';
import type { Bind } from '../../../sql/dialect.ts';
import { rowRestrictionSql } from '../../../sql/googlesql-literal.ts';
import type { CallContext, Page, PageRequest } from '../../../duckdb/reader/reader.ts';
import { needsRest } from '../catalog/fields.ts';
import { isStored } from '../catalog/table-info.ts';
import { storageUnsupported } from '../results/result-rows.ts';
import type { BigQueryClients } from '../services.ts';
import { loadArrow } from '../storage/load-arrow.ts';
import type { ReadSession, SessionRequest, ReadBlock } from '../storage/read-api.ts';
import { hasReason, staleMetadata, cursorExpired } from '../wire/errors.ts';
import { untilAborted } from '../../../until-aborted.ts';
import { formatBytes } from '../../../config/units.ts';
import type { BigQueryScanPosition } from '../../../duckdb/reader/position.ts';
import type { RelationStream } from '../../../duckdb/relation.ts';
import { TextRows } from '../../../duckdb/text-rows.ts';
import { GadwallError } from '../../../errors.ts';
import { addBytes } from '../project.ts';
import { encodePage } from '../results/result-page.ts';

/** A plan that is read straight from its table, with no query job. */
interface StorageScan {
  readonly plan: Select;
  readonly request: SessionRequest;
  readonly session: ReadSession;
}

const MAX_RESTRICTION_BYTES = 2 ** 20;

/** Opens a read session for the plan, which is free. Undefined where the plan needs a query. */
export async function openScan(
  { project, catalog, storage }: BigQueryClients,
  plan: Plan,
  streams: number,
  { transport, signal, meter }: CallContext,
): Promise<StorageScan | undefined> {
  if (transport === 'STORAGE' && storage.obstacle) throw storageUnsupported(storage.obstacle);
  const source = plainTable(plan);
  if (plan.kind !== 'select' || !source || !canPushDown(plan, source)) return undefined;
  if (transport === 'REST' || needsRest(plan.fields, transport)) return undefined;
  if (storage.obstacle || !project.config.read.pushdown) return undefined;

  const { ref, fields } = source.table;
  const columns = projectionPaths(plan.fields, fields).map((path) => path.join('.'));
  const rowRestriction = restrictionOf(plan, source);
  if (Buffer.byteLength(rowRestriction ?? '') > MAX_RESTRICTION_BYTES) return undefined;
  const [policies, { checkSchema }] = await untilAborted(Promise.all([catalog.rowPolicies(ref), loadArrow()]), signal);
  if (policies === 'some') return undefined;

  const request = { table: ref, columns, rowRestriction, asOf: source.asOf, streams };
  const filter = restrictionOf(plan, source, () => '?');
  project.logger.debug({ table: tableId(ref), columns, filter }, 'BigQuery read session');
  let session: ReadSession;
  try {
    session = await storage.createSession(request, signal);
  } catch (error) {
    if (hasReason(error, 'notFound')) throw staleMetadata('NOT_FOUND', `${tableId(ref)} was not found.`);
    if (transport === 'STORAGE' && storage.obstacle) throw storageUnsupported(storage.obstacle);
    // A query either manages, or says more exactly what is wrong.
    if (hasReason(error, 'invalid', 'expired', 'accessDenied', 'notImplemented')) return undefined;
    throw error;
  }
  if (session.schema) checkSchema(session.schema, plan.fields);
  // While a filter matches nothing, a stream reports no progress to stop it by. Only a query has a hard limit.
  if (rowRestriction !== undefined && session.estimatedBytes > meter.cap) return undefined;
  return { plan, request, session };
}

function canPushDown(plan: Select, { table }: TableSource): boolean {
  // To a read session, no columns means all of them.
  if (!isStored(table) || plan.orderBy.length > 0 || plan.fields.length === 0) return false;
  const isPseudo = (field: Field | undefined): boolean => !findField(table.fields, field?.name ?? '');
  const filtered = predicatePaths(plan.where);
  return !(
    plan.fields.some(isPseudo) ||
    filtered.some((fieldPath) => isPseudo(fieldPath[0]) || fieldPath.some((field) => field.collation)) ||
    // A test of a list needs a subquery, and a read session takes no function of JSON.
    (plan.where && testsOf(plan.where).some(({ kind }) => kind === 'any' || kind === 'all' || kind === 'computed'))
  );
}

function restrictionOf({ where }: Select, { restriction }: TableSource, bind?: Bind): string | undefined {
  // The line break ends any comment that the restriction closes with.
  const parts = [restriction && `(${restriction}\n)`, where && rowRestrictionSql(where, bind)];
  return parts.filter(Boolean).join(' AND ') || undefined;
}

/** Undefined where the plan needs a query, or the cursor is into a query's result. */
export async function scanPage(
  services: BigQueryClients,
  plan: Plan,
  request: PageRequest,
  context: CallContext,
): Promise<Page | undefined> {
  const { after } = request;
  if (plan.kind === 'select' && after?.kind === 'bigQueryScan') {
    context.usage.asOf ??= after.asOf;
    return readPage(services, plan, { from: after }, request, context).catch((error: unknown) => {
      throw hasReason(error, 'notFound', 'expired', 'invalid') ? cursorExpired() : error;
    });
  }
  const scan = after ? undefined : await openScan(services, plan, 1, context);
  if (!scan) return undefined;
  const { streams, estimatedBytes: bytes, schema } = scan.session;
  const from = { kind: 'bigQueryScan', stream: streams[0], row: 0, bytes, progress: 0, asOf: Date.now() } as const;
  return readPage(services, scan.plan, { from, schema }, request, context);
}

async function readPage(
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

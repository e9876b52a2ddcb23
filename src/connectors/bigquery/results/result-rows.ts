import { GadwallError } from '../../../errors.ts';
import type { Relation, RelationStream } from '../../../duckdb/relation.ts';
import type { Field } from '../../../plan/field.ts';
import type { CallContext } from '../../../duckdb/reader/reader.ts';
import { needsRest, refusePicoseconds } from '../catalog/fields.ts';
import { refOf } from '../catalog/table-info.ts';
import type { BigQueryClients } from '../services.ts';
import type { ReadSession, ReadBlock } from '../storage/read-api.ts';
import { hasReason, staleMetadata } from '../wire/errors.ts';
import { getResults, type QueryReply } from './replies.ts';
import { restRelation } from './rest-cells.ts';
import { loadArrow } from '../storage/load-arrow.ts';

/** Up to about twice this, a result is read before a read session could be opened. */
const FIRST_REPLY_ROWS = 5000;
const MIN_STORAGE_ROWS = 1000;
/** Keeps memory flat however narrow the rows are. */
const MAX_REPLY_ROWS = 10_000;

/** How many of the `wanted` rows to ask for along with the query. */
export function firstReplyRows({ storage }: BigQueryClients, wanted: number, { transport }: CallContext): number {
  if (transport === 'STORAGE') return 0;
  return Math.min(wanted, transport === 'AUTO' && !storage.obstacle ? FIRST_REPLY_ROWS : MAX_REPLY_ROWS);
}

/** The result's own types, under the names that the plan gave its columns. */
export function resultFields({ fields }: QueryReply, planned: readonly Field[] | undefined): readonly Field[] {
  refusePicoseconds(fields);
  if (!planned) return fields;
  const changed = planned.find((field, index) => !isSameType(field, fields[index]));
  if (changed) throw staleMetadata('INVALID_QUERY', `The column ${changed.name} has changed its type.`);
  return planned.map(({ name }, index) => ({ ...(fields[index] as Field), name }));
}

function isSameType(planned: Field, found: Field | undefined): boolean {
  if (planned.type === 'UNKNOWN') return found !== undefined;
  if (planned.type !== found?.type || planned.rangeOf !== found.rangeOf) return false;
  if ((planned.mode === 'REPEATED') !== (found.mode === 'REPEATED')) return false;
  const members = found.fields ?? [];
  const isSameMember = (member: Field, index: number): boolean =>
    member.name.toLowerCase() === members[index]?.name.toLowerCase() && isSameType(member, members[index]);
  return (planned.fields?.length ?? 0) === members.length && (planned.fields ?? []).every(isSameMember);
}

/** At least `wanted` rows, from those of `first` on. The next reply is fetched while one is in use. */
export async function* restParts(
  services: BigQueryClients,
  first: QueryReply,
  fields: readonly Field[],
  wanted: number,
  signal: AbortSignal,
): AsyncGenerator<Relation> {
  const database = await services.project.engine.scratch();
  for (let reply: QueryReply | undefined = first, left = wanted; reply && left > 0;) {
    const { job, pageToken, rowCount, body }: QueryReply = reply;
    left -= rowCount;
    let next: Promise<QueryReply> | undefined;
    if (left > 0) {
      if (!job || !pageToken) throw new GadwallError('UNAVAILABLE', 'BigQuery ended a result before its last row.');
      next = getResults(services, job, { pageToken, maxResults: Math.min(left, MAX_REPLY_ROWS) }, signal);
      // Its failure is thrown below, unless the reader has left by then.
      next.catch(() => undefined);
    }
    if (rowCount > 0) yield restRelation(database, body, fields);
    reply = await next;
  }
}

/** A free read session on the job's stored result, where that beats REST or was asked for. */
export async function resultSession(
  { jobs, storage }: BigQueryClients,
  reply: QueryReply,
  { wanted, streams }: { wanted: number; streams: number },
  { transport, signal }: CallContext,
): Promise<ReadSession | undefined> {
  const isForced = transport === 'STORAGE';
  const isLarge = wanted > Math.max(MIN_STORAGE_ROWS, 2 * reply.rowCount);
  if (wanted === 0 || transport === 'REST' || !(isForced || isLarge)) return undefined;
  let obstacle = needsRest(reply.fields, transport)
    ? 'a column has a type that Gadwall does not know'
    : storage.obstacle;
  if (!obstacle && reply.job) {
    const table = refOf((await jobs.get(reply.job, signal)).configuration?.query?.destinationTable);
    try {
      // A table that someone named is billed, and may have changed since the job wrote it.
      if (table.dataset.startsWith('_')) return await storage.createSession({ table, streams }, signal);
    } catch (error) {
      if (!hasReason(error, 'accessDenied', 'notImplemented', 'invalid', 'notFound')) throw error;
      obstacle = error.message;
    }
  }
  if (isForced) throw storageUnsupported(obstacle ?? 'the result is not in a temporary table');
  return undefined;
}

export function storageUnsupported(obstacle: string): GadwallError {
  return new GadwallError('UNSUPPORTED', `Storage Read cannot be used: ${obstacle.replace(/\.$/, '')}.`, {
    hint: 'Leave transport at AUTO.',
  });
}

/** A whole result, from its first reply on: by REST where it is small, and by Storage Read where it is not. */
export async function resultStream(
  services: BigQueryClients,
  reply: QueryReply,
  fields: readonly Field[],
  mayBeOrdered: boolean,
  context: CallContext,
): Promise<RelationStream> {
  const { project, storage } = services;
  const { totalRows, fields: stored } = reply;
  // Several streams would lose the order.
  const streams = mayBeOrdered ? 1 : project.config.read.streams;
  const session = await resultSession(services, reply, { wanted: totalRows, streams }, context);

  async function* storageParts({ streams: names, schema }: ReadSession): AsyncGenerator<Relation> {
    const { streamParts } = await loadArrow();
    let rows = 0;
    async function* counted(name: string, signal: AbortSignal): AsyncGenerator<ReadBlock> {
      for await (const block of storage.readStream(name, 0, signal)) {
        rows += block.rowCount;
        yield block;
      }
    }
    const open = (signal: AbortSignal): AsyncIterable<ReadBlock>[] => names.map((name) => counted(name, signal));
    for await (const part of streamParts(project, open, stored, schema, context.signal)) yield { ...part, fields };
    if (rows !== totalRows) throw new GadwallError('UNAVAILABLE', `BigQuery sent ${rows} of ${totalRows} rows.`);
  }

  context.usage.servedBy.add(session ? 'BIGQUERY_STORAGE' : 'BIGQUERY_REST');
  const parts = session ? storageParts(session) : restParts(services, reply, fields, totalRows, context.signal);
  return { fields, estimatedRows: totalRows, parts };
}

import type { Relation, RelationStream } from '../../../duckdb/relation.ts';
import { GadwallError } from '../../../errors.ts';
import type { Field } from '../../../plan/field.ts';
import type { CallContext } from '../../../duckdb/reader/reader.ts';
import type { BigQueryClients } from '../services.ts';
import { loadArrow } from '../storage/load-arrow.ts';
import type { ReadBlock, ReadSession } from '../storage/read-api.ts';
import type { QueryReply } from './replies.ts';
import { restParts, resultSession } from './result-rows.ts';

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

import { GadwallError } from '../../../errors.ts';
import { tableId } from '../../../plan/ids.ts';
import type { StreamWrite, WriteContext, Writer } from '../../writes.ts';
import type { BigQueryClients } from '../services.ts';
import { streamedBatches } from './batches.ts';
import { insertBatches } from './insert.ts';
import { protoRows } from './proto-columns.ts';

/** Any other note says that an earlier try made the table. */
const NO_TABLE = '{"dropped":true}';
const CLEAN_UP_MS = 60_000;

/** A table that was made for the rows is deleted again unless they may have landed. Gives their number. */
export async function writeStream(
  services: BigQueryClients,
  ddl: Writer['ddl'],
  write: StreamWrite,
  context: WriteContext,
): Promise<number> {
  const { ref, rows, create } = write;
  const { attempt } = context;
  if (!create || (attempt?.note ?? NO_TABLE) !== NO_TABLE) return append(services, write, context);
  await ddl(
    { kind: 'createTable', ref, fields: rows.fields, options: create, ifNotExists: false, replace: false },
    context,
  );
  try {
    await attempt?.saveNote('{}');
    return await append(services, write, context);
  } catch (error) {
    if (error instanceof GadwallError && error.details.outcomeUnknown) throw error;
    try {
      await ddl({ kind: 'deleteTable', ref }, { ...context, signal: AbortSignal.timeout(CLEAN_UP_MS) });
      await attempt?.saveNote(NO_TABLE);
    } catch (err) {
      services.project.logger.warn({ err, table: tableId(ref) }, 'An empty new table could not be deleted');
    }
    throw error;
  }
}

async function append(
  services: BigQueryClients,
  { ref, rows, buffered }: StreamWrite,
  context: WriteContext,
): Promise<number> {
  const table = await services.catalog.getTable(ref, context.signal);
  if (!table) throw new GadwallError('NOT_FOUND', `${tableId(ref)} was not found.`);
  async function* encoded(): AsyncGenerator<Uint8Array[]> {
    for await (const part of rows.parts) {
      for await (const { bytes, ends } of buffered(part, (signal) => protoRows(part, signal))) {
        const { buffer, byteOffset } = bytes;
        yield Array.from(ends, (end, row) => {
          const start = ends[row - 1] ?? 0;
          return new Uint8Array(buffer, byteOffset + start, end - start);
        });
      }
    }
  }
  const batches = streamedBatches(rows.fields, encoded(), services.project.config.write.requestBytes);
  return insertBatches(services, table, rows.fields, batches, context);
}

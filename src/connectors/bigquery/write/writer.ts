import type { Writer } from '../../writes.ts';
import { changeDataset } from '../ddl/datasets.ts';
import { changeTable } from '../ddl/tables.ts';
import type { BigQueryClients } from '../services.ts';
import { untilAborted } from '../../../until-aborted.ts';
import { outcomeUnknown } from '../wire/errors.ts';
import type { Upserts } from './upserts.ts';

export function createWriter(services: BigQueryClients): Writer {
  const { catalog, streams } = services;
  let upserts: Upserts | undefined;
  const writer: Writer = {
    async ddl(change, context) {
      context.signal.throwIfAborted();
      catalog.requireInScope(change.ref);
      const { signal } = context;
      const work =
        change.kind === 'createDataset' || change.kind === 'alterDataset' || change.kind === 'deleteDataset'
          ? changeDataset(services, change, signal)
          : changeTable(services, change, context).finally(() => streams.forget(change.ref));
      await untilAborted(work, signal).catch((error: unknown) => {
        throw signal.aborted ? outcomeUnknown(signal.reason) : error;
      });
    },
    async rows(write, context) {
      context.signal.throwIfAborted();
      catalog.requireInScope(write.ref);
      // Protocol buffers take a while to load, and most projects are never written.
      const [{ insert, updateOrDelete }, upserting] = await Promise.all([import('./dml.ts'), import('./upserts.ts')]);
      if (write.kind === 'upsert') return (upserts ??= new upserting.Upserts(services)).run(write, context);
      if (write.kind !== 'insert') return updateOrDelete(services, write, context);
      await insert(services, write, context);
      return write.rows.count;
    },
    async stream(write, context) {
      catalog.requireInScope(write.ref);
      const { writeStream } = await import('./insert.ts');
      return writeStream(services, writer.ddl, write, context);
    },
  };
  return writer;
}

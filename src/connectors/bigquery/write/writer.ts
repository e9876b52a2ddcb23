import type { Writer } from '../../writes.ts';
import { changeDataset } from '../ddl/datasets.ts';
import { changeTable } from '../ddl/tables.ts';
import type { BigQueryClients } from '../services.ts';
import { untilAborted } from '../../../until-aborted.ts';
import { outcomeUnknown } from '../wire/errors.ts';

export function createWriter(services: BigQueryClients): Writer {
  const { catalog, streams } = services;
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
      const [{ insertRows }, { updateOrDelete, upsert }] = await Promise.all([
        import('./insert.ts'),
        import('./dml.ts'),
      ]);
      if (write.kind === 'upsert') return upsert(services, write, context);
      if (write.kind !== 'insert') return updateOrDelete(services, write, context);
      await insertRows(services, write.table, write.rows, context);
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

import PQueue from 'p-queue';
import { ApiError } from './errors.ts';
import type { Table } from './table.ts';

const RUNNING = 2;
const QUEUED = 20;
const queues = new WeakMap<Table, PQueue>();

/** Admits an UPDATE, DELETE or MERGE. `work` is told whether it had to wait. */
export function inDmlQueue(table: Table, work: (hasWaited: boolean) => Promise<void>): Promise<void> {
  const queue = queues.get(table) ?? new PQueue({ concurrency: RUNNING });
  queues.set(table, queue);
  if (queue.size >= QUEUED) {
    const cause = `Too many DML statements outstanding against table ${table.id}, limit is ${QUEUED}.`;
    throw new ApiError('resourcesExceeded', `Resources exceeded during query execution: ${cause}`);
  }
  const hasWaited = queue.pending >= RUNNING;
  return queue.add(() => work(hasWaited));
}

import pRetry from 'p-retry';
import type { TableInfo } from '../../../plan/catalog.ts';
import { findField, type Field } from '../../../plan/field.ts';
import { tableId } from '../../../plan/ids.ts';
import type { BigQueryClients } from '../services.ts';
import { failureOf, hasReason, staleMetadata } from '../wire/errors.ts';

/** Repeats a Storage Write call for as long as that API lags behind the catalog. */
export type RetryWhileLagging = <T>(call: () => Promise<T>) => Promise<T>;

/** Storage Write can take a minute to learn of a new table, and longer of a new column. `fields` are those written. */
export function patienceFor(
  { project, catalog }: BigQueryClients,
  table: TableInfo,
  fields: readonly Field[],
  signal: AbortSignal,
): RetryWhileLagging {
  const { retries, write } = project.config;
  async function isLagging(error: unknown): Promise<boolean> {
    const lacksColumn = hasReason(error, 'invalid') && /more fields than/i.test(error.message);
    if (!lacksColumn && !hasReason(error, 'notFound')) return false;
    const current = await catalog.getTable(table.ref, signal);
    if (!current) throw staleMetadata('NOT_FOUND', `${tableId(table.ref)} was not found.`);
    if (current.createdAt === table.createdAt && holds(current.fields, fields)) return true;
    throw staleMetadata('BAD_INPUT', `${tableId(table.ref)} has changed since the rows were checked against it.`);
  }
  return (call) => {
    const deadline = Date.now() + write.patience;
    async function shouldRetry({ error }: { error: Error }): Promise<boolean> {
      if (!(await isLagging(error))) return false;
      if (Date.now() < deadline) return true;
      throw failureOf('tableUnavailable', `Storage Write has not yet caught up with ${tableId(table.ref)}.`);
    }
    const pauses = { minTimeout: retries.minDelay, maxTimeout: retries.maxDelay };
    return pRetry(call, { ...pauses, retries: Infinity, signal, shouldRetry });
  };
}

function holds(whole: readonly Field[], part: readonly Field[]): boolean {
  return part.every(({ name, fields = [] }) => {
    const found = findField(whole, name);
    return found !== undefined && holds(found.fields ?? [], fields);
  });
}

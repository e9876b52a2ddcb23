import { createHash } from 'node:crypto';
import type { Connector } from '../connectors/connector.ts';
import type { TableInfo, TableSummary } from '../plan/catalog.ts';
import type { Place } from '../state/epochs.ts';

// How to tell, at no cost, that a table has changed.

/** Where a write through the gateway can change what the table shows. A view can read anything within reach. */
export function placesBehind(connectors: ReadonlyMap<string, Connector>, { ref, kind }: TableSummary): Place[] {
  if (kind === 'TABLE' || kind === 'SNAPSHOT') return [ref];
  const reaches = (id: string): boolean => connectors.get(id)?.capabilities.reachesOtherProjects ?? false;
  return [...connectors.keys()]
    .filter((id) => id === ref.project || (reaches(id) && reaches(ref.project)))
    .map((project) => ({ project }));
}

/** Differs after any change of rows or schema that the table's metadata shows. */
export function stampOf(table: TableInfo): string {
  const { kind, fields, primaryKey, rowCount, hasStreamingBuffer, createdAt, modifiedAt, viewSql } = table;
  const signs = [kind, fields, primaryKey, rowCount, hasStreamingBuffer, createdAt, modifiedAt, viewSql];
  return createHash('sha256').update(JSON.stringify(signs)).digest('base64');
}

/** Whether the table's rows cannot change while its stamp stays the same. */
export function showsEveryChange({ kind, modifiedAt, hasStreamingBuffer, partitioning }: TableInfo): boolean {
  const isStored = kind === 'TABLE' || kind === 'SNAPSHOT';
  return isStored && modifiedAt !== undefined && !hasStreamingBuffer && !partitioning?.expirationMs;
}

import type { Logger } from 'pino';
import type { BigQueryProjectConfig } from '../../config/bigquery.ts';
import type { Engine } from '../../duckdb/engine.ts';
import type { Usage } from '../../duckdb/reader/reader.ts';
import type { IdempotencyKeys } from '../../state/idempotency.ts';

/** What every part of the connector knows of its project. */
export interface Project {
  readonly id: string;
  /** Where jobs and read sessions are created, and paid for. */
  readonly billingProject: string;
  readonly config: BigQueryProjectConfig;
  readonly engine: Engine;
  /** Locks and notes that replicas share. */
  readonly keys: IdempotencyKeys;
  readonly logger: Logger;
}

/** Says which project a job was run for, since several can share the one that pays. */
export const PROJECT_LABEL = 'gadwall_project';

export function projectLabel({ id }: Project): string {
  return id
    .toLowerCase()
    .replaceAll(/[^a-z0-9-]/g, '_')
    .slice(-63);
}

/** One call can run several things, such as a page and its count. */
export function addBytes(usage: Usage, processed: number | undefined, billed: number | undefined): void {
  if (processed !== undefined) usage.bytesProcessed = (usage.bytesProcessed ?? 0) + processed;
  if (billed !== undefined) usage.bytesBilled = (usage.bytesBilled ?? 0) + billed;
}

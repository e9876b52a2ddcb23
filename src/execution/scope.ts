import { setMaxListeners } from 'node:events';
import type { Logger } from 'pino';
import type { Access, Caller, RequestedChange } from '../auth/access.ts';
import type { Entitlement } from '../auth/entitlement.ts';
import type { Policy } from '../auth/policy.ts';
import { Catalog, type CatalogServices } from '../catalog/catalog.ts';
import type { ExposedTables } from '../catalog/exposed/index.ts';
import type { Watcher } from '../catalog/watcher.ts';
import type { Config } from '../config.ts';
import type { Connector } from '../connectors/connector.ts';
import type { Engine } from '../duckdb/engine.ts';
import type { Reader, Transport } from '../duckdb/reader/reader.ts';
import type { Snapshots } from '../duckdb/reader/snapshots.ts';
import type { Federated } from '../plan/federated.ts';
import type { JobRef } from '../plan/job.ts';
import type { Plan } from '../plan/plan.ts';
import type { Place } from '../state/epochs.ts';
import type { State } from '../state/state.ts';
import type { ResultCache } from './cache/result-cache.ts';
import type { Cursors } from './reads/cursors.ts';
import { ResponseBudget } from './response/response-size.ts';

/** What a request may ask of one call. It can lower the caller's limits, never raise them. */
export interface CallOptions {
  readonly transport?: Transport | null;
  readonly timeoutMs?: number | null;
  readonly maxBytesBilled?: number | null;
  readonly maxStalenessMs?: number | null;
  readonly location?: string | null;
  readonly labels?: unknown;
}

export interface MirrorRoute {
  readonly reader: Reader<Plan>;
  /** Names the rows that the reader will use. Undefined where it passes the read on to the connector. */
  readonly version: string | undefined;
  /** The time as of which those rows are known to be right. It moves on while the version stays. */
  readonly asOf: number | undefined;
}

/** `unknown`: it has ended, and may have changed rows. `running`: it may yet do so. */
export type WriteOutcome = 'changed' | 'unchanged' | 'unknown' | 'running';

export interface RunningWrite {
  /** Names the job that carries the write out, so that it can be followed after a restart. */
  becameJob(project: string, ref: JobRef): Promise<void>;
  end(outcome: WriteOutcome): Promise<void>;
}

/** What an operation needs of the gateway. Mirrors, federation and telemetry implement the last four. */
export interface ScopeServices extends CatalogServices {
  readonly config: Config;
  readonly logger: Logger;
  readonly engine: Engine;
  readonly state: State;
  readonly policy: Policy;
  readonly watcher: Watcher;
  readonly exposed: ExposedTables;
  readonly results: Pick<ResultCache, 'answer' | 'forget'>;
  readonly snapshots: Snapshots;
  readonly cursors: Cursors;
  /** Aborts when the gateway closes, to end work that outlives its request. */
  readonly stopping: AbortSignal;
  /** Whether the latest configuration still recognises the caller, and gives them all of `entitlement`. */
  keepsAccess(caller: Caller, entitlement: Entitlement): boolean;
  /** Calls `end` once a later configuration than this one takes access from the caller. Gives the way to stop waiting. */
  onAccessLost(caller: Caller, end: () => void): () => void;
  /** Takes an authorised plan. Undefined for one that no mirror could ever answer. */
  mirrorRoute(plan: Plan, source: Connector, options: CallOptions): Promise<MirrorRoute | undefined>;
  /** Call before a write starts. Undefined where it can reach no mirror or rollup. */
  tellCopies(change: RequestedChange, places: readonly Place[], timeoutMs: number): Promise<RunningWrite | undefined>;
  federatedReader(scope: Scope, options: CallOptions): Reader<Federated>;
  countBilled(project: string, kind: string, bytes: number): void;
}

/** One operation of one caller. */
export interface Scope {
  readonly services: ScopeServices;
  readonly access: Access;
  readonly catalog: Catalog;
  readonly responseBudget: ResponseBudget;
  /** Aborts when the caller leaves. */
  readonly signal: AbortSignal;
  readonly operationName?: string;
  /** Its logger adds the request's id to each line. */
  readonly log: { readonly logger: Logger };
  /** Set for the reads that make up a federated query, which has one audit line and one byte cap for all of them. */
  readonly isFederated?: boolean;
  /** Set for the refresh of a mirror or rollup, which draws on the copies' share of the budget. */
  readonly isCopying?: boolean;
  /** Set for the calls of a write: the table or project whose slots they take. See `writingTo`. */
  readonly writeTarget?: string;
}

export function openScope(
  services: ScopeServices,
  caller: Caller,
  signal: AbortSignal,
  operationName?: string,
  log: Scope['log'] = services,
): Scope {
  // Each root field listens for it.
  setMaxListeners(0, signal);
  const access = services.policy.accessOf(caller);
  const responseBudget = new ResponseBudget(access.limits.maxResponseBytes);
  return { services, access, catalog: new Catalog(services, access), responseBudget, signal, operationName, log };
}

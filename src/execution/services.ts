import type { Logger } from 'pino';
import type { Policy } from '../auth/policy.ts';
import type { Config } from '../config.ts';
import type { Connector } from '../connectors/connector.ts';
import type { Reader } from '../duckdb/reader/reader.ts';
import type { Snapshots } from '../duckdb/reader/snapshots.ts';
import type { Engine } from '../duckdb/engine.ts';
import type { Federated } from '../plan/federated.ts';
import type { State } from '../state/state.ts';
import type { ResultCache } from './cache/result-cache.ts';
import type { CallOptions } from './call.ts';
import type { Cursors } from './reads/cursors.ts';
import type { MetadataCache } from '../catalog/metadata-cache.ts';
import type { Mirrors } from '../mirrors/index.ts';
import type { Scope } from './scope.ts';
import type { Metrics } from '../telemetry/metrics.ts';
import type { Tracer } from '../telemetry/tracer.ts';

/** What all requests share. */
export interface Services {
  readonly config: Config;
  readonly logger: Logger;
  readonly metrics: Metrics;
  /** Only where tracing is on. */
  readonly tracer: Tracer | undefined;
  readonly engine: Engine;
  readonly state: State;
  readonly policy: Policy;
  /** By project id. */
  readonly connectors: ReadonlyMap<string, Connector>;
  readonly metadata: MetadataCache;
  readonly results: ResultCache;
  readonly snapshots: Snapshots;
  readonly mirrors: Mirrors;
  /** Handed in, because it reads its tables by the very road that leads to it. */
  federatedReader(scope: Scope, options: CallOptions): Reader<Federated>;
  readonly cursors: Cursors;
  /** Aborts when the gateway closes, to end work that outlives its request. */
  readonly stopping: AbortSignal;
}

import { setMaxListeners } from 'node:events';
import { mkdir } from 'node:fs/promises';
import { destination, pino, type Logger } from 'pino';
import { Policy } from './auth/policy.ts';
import type { Config } from './config.ts';
import type { Connector } from './connectors/connector.ts';
import { createEmbeddedConnector } from './connectors/embedded/index.ts';
import { Snapshots } from './duckdb/reader/snapshots.ts';
import { Engine } from './duckdb/engine.ts';
import { GadwallError, messageOf } from './errors.ts';
import { ResultCache } from './execution/cache/result-cache.ts';
import { Cursors } from './execution/reads/cursors.ts';
import { federatedReader } from './federation/index.ts';
import { MetadataCache } from './catalog/metadata-cache.ts';
import { NO_MIRRORS, openMirrors } from './mirrors/index.ts';
import type { Services } from './execution/services.ts';
import { Metrics } from './telemetry/metrics.ts';
import { safeLogger } from './telemetry/safe-logger.ts';
import { Spans } from './telemetry/spans.ts';
import { openState } from './state/state.ts';

export interface RunningServices extends Services {
  close(): Promise<void>;
}

export interface StartOptions {
  /** For a command that serves nothing, and so leaves mirrors alone. */
  readonly offline?: boolean;
  /** Takes lines for a person who waits for a mirror's first copy. */
  readonly onProgress?: (line: string) => void;
}

/** JSON lines on standard error. */
export function createLogger({ log }: Config): Logger {
  return pino({ level: log.level, base: undefined, timestamp: pino.stdTimeFunctions.isoTime }, destination(2));
}

/** Opens all that lies behind the API. Where a part fails, those already open are closed again. */
export async function startServices(
  config: Config,
  output: Logger,
  options: StartOptions = {},
): Promise<RunningServices> {
  await mkdir(config.dataDir, { recursive: true, mode: 0o700 }).catch((error: unknown) => {
    throw new GadwallError('UNAVAILABLE', `Cannot use ${config.dataDir} as the data directory: ${messageOf(error)}.`);
  });
  const logger = safeLogger(output, config);
  const tracer = config.tracing && (await (await import('./telemetry/tracer.ts')).Tracer.open(config.tracing, logger));
  const spans = tracer && new Spans(tracer);
  const projects = Object.entries(config.projects);
  // One share for each embedded project, one for staging, and one for any mirrors.
  const shares =
    projects.filter(([, project]) => project.engine === 'duckdb').length + 1 + Math.min(1, config.mirrors.length);
  const engine = new Engine(config.dataDir, config.duckdb, shares);
  const snapshots = new Snapshots(engine, config.duckdb.maxSnapshotBytes);
  const connectors = new Map<string, Connector>();
  let mirrors = NO_MIRRORS;
  const stopping = new AbortController();
  setMaxListeners(0, stopping.signal);
  const close = async (): Promise<void> => {
    stopping.abort(new GadwallError('UNAVAILABLE', 'The gateway is stopping.'));
    snapshots.clear();
    await mirrors.close();
    await Promise.allSettled([...connectors.values()].map((connector) => connector.close()));
    await Promise.all([engine.close(), tracer?.close()]);
  };
  try {
    const state = await openState(engine, config, logger);
    await engine.resetTempDir();
    for (const [id, project] of projects) {
      if (project.engine === 'duckdb') {
        connectors.set(
          id,
          await createEmbeddedConnector({ id, config: project, settings: config, engine, snapshots, logger }),
        );
      } else {
        // Google's libraries are slow to load, and an embedded project has no use for them.
        const { createBigQueryConnector } = await import('./connectors/bigquery/index.ts');
        connectors.set(id, await createBigQueryConnector({ id, config: project, engine, logger }));
      }
    }
    const shared = {
      config,
      logger,
      metrics: new Metrics(projects.filter(([, project]) => project.engine === 'bigquery').map(([id]) => id)),
      tracer,
      engine,
      state,
      connectors,
      snapshots,
      metadata: new MetadataCache(config.cache.metadataTtl, state.epochs),
      results: new ResultCache(config.cache.maxBytes, engine.queue),
      federatedReader: spans?.federation(federatedReader) ?? federatedReader,
      policy: new Policy(config),
      cursors: new Cursors(state.secret),
      stopping: stopping.signal,
    };
    for (const connector of connectors.values()) spans?.connector(connector);
    spans?.cache(shared.results);
    if (!options.offline) {
      mirrors = await openMirrors(shared, options.onProgress);
      spans?.mirrors(mirrors);
    }
    return { ...shared, mirrors, close };
  } catch (error) {
    await close();
    throw error;
  }
}

import { setMaxListeners } from 'node:events';
import { mkdir } from 'node:fs/promises';
import { destination, pino, type Logger } from 'pino';
import { ExposedTables } from './catalog/exposed/index.ts';
import { Watcher } from './catalog/watcher.ts';
import type { Caller } from './auth/access.ts';
import type { Entitlement } from './auth/entitlement.ts';
import { Identities } from './auth/identity.ts';
import { ADMIN, Policy } from './auth/policy.ts';
import type { Config } from './config.ts';
import type { Connector } from './connectors/connector.ts';
import { createEmbeddedConnector } from './connectors/embedded/index.ts';
import { Snapshots } from './duckdb/reader/snapshots.ts';
import type { Database } from './duckdb/database.ts';
import { Engine } from './duckdb/engine.ts';
import { GadwallError, messageOf } from './errors.ts';
import { ResultCache } from './execution/cache/result-cache.ts';
import { newUsage, withCall } from './execution/call.ts';
import { Cursors } from './execution/reads/cursors.ts';
import { federatedReader } from './federation/index.ts';
import { openPlanner } from './federation/workspace.ts';
import { MetadataCache } from './catalog/metadata-cache.ts';
import { Mirrors } from './mirrors/index.ts';
import { CopyStore } from './mirrors/store.ts';
import { openScope, type ScopeServices } from './execution/scope.ts';
import type { Field } from './plan/field.ts';
import type { Statement } from './plan/plan.ts';
import { Metrics } from './telemetry/metrics.ts';
import { safeLogger, type SafeLogger } from './telemetry/safe-logger.ts';
import { Spans } from './telemetry/spans.ts';
import type { Tracer } from './telemetry/tracer.ts';
import { openState } from './state/state.ts';
import type { UsageLedger } from './state/usage.ts';

/** Everything behind the API. Only the server and the command see all of it. */
export interface Services extends ScopeServices {
  readonly logger: SafeLogger;
  readonly identities: Identities;
  readonly metrics: Metrics;
  /** Only where tracing is on. */
  readonly tracer: Tracer | undefined;
  /** `results` without its tracing, for metrics. */
  readonly resultCache: ResultCache;
  readonly mirrors: Mirrors;
  /** Readies a configuration from `reloadedConfig`, or throws. Nothing changes until it is committed. */
  prepare(config: Config): Promise<PreparedReload>;
  close(): Promise<void>;
}

export interface PreparedReload {
  /** They share all that is long-lived with the services before them, which go on working for requests in flight. */
  readonly services: Services;
  commit(): void;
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
export async function startServices(config: Config, output: Logger, options: StartOptions = {}): Promise<Services> {
  await mkdir(config.dataDir, { recursive: true, mode: 0o700 }).catch((error: unknown) => {
    throw new GadwallError('UNAVAILABLE', `Cannot use ${config.dataDir} as the data directory: ${messageOf(error)}.`);
  });
  const logger = safeLogger(output, config);
  const tracer = config.tracing && (await (await import('./telemetry/tracer.ts')).Tracer.open(config.tracing, logger));
  const spans = tracer && new Spans(tracer);
  const projects = Object.entries(config.projects);
  // One share for each embedded project, one for staging, and one for any mirrors and rollups.
  const shares =
    projects.filter(([, project]) => project.engine === 'duckdb').length +
    1 +
    Math.min(1, config.mirrors.length + config.rollups.length);
  const engine = new Engine(config.dataDir, config.duckdb, shares);
  const snapshots = new Snapshots(engine, config.duckdb.maxSnapshotBytes);
  const connectors = new Map<string, Connector>();
  const mirrors = new Mirrors(new CopyStore(config.dataDir, config.mirrorStore.maxBytes, engine, snapshots, logger));
  const stopping = new AbortController();
  setMaxListeners(0, stopping.signal);
  let usage: UsageLedger | undefined;
  const close = async (): Promise<void> => {
    stopping.abort(new GadwallError('UNAVAILABLE', 'The gateway is stopping.'));
    snapshots.clear();
    await mirrors.close();
    await Promise.allSettled([...connectors.values()].map((connector) => connector.close()));
    await usage?.close();
    await Promise.all([engine.close(), tracer?.close()]);
  };
  try {
    const state = await openState(engine, config, logger);
    ({ usage } = state);
    await engine.resetTempDir();
    for (const [id, project] of projects) {
      // Google's libraries are slow to load, and an embedded project has no use for them.
      const connector = await (project.engine === 'duckdb'
        ? createEmbeddedConnector({ id, config: project, settings: config, engine, snapshots, logger })
        : (await import('./connectors/bigquery/index.ts')).createBigQueryConnector({
            id,
            config: project,
            engine,
            keys: state.idempotencyKeys,
            logger,
          }));
      connectors.set(id, spans?.connector(connector) ?? connector);
    }
    const metrics = new Metrics(projects.filter(([, project]) => project.engine === 'bigquery').map(([id]) => id));
    const resultCache = new ResultCache(config.cache.maxBytes, engine.queue);
    let planner: Promise<Database> | undefined;
    const metadata = new MetadataCache(config.cache.metadataTtl, state.epochs);
    const catalog = { connectors, metadata, logger, stopping: stopping.signal };
    const watcher = new Watcher({ ...catalog, epochs: state.epochs }, config.cache.metadataTtl);
    const lasting: LastingServices = {
      ...catalog,
      engine,
      state,
      snapshots,
      watcher,
      results: spans?.cache(resultCache) ?? resultCache,
      cursors: new Cursors(state.secret),
      async mirrorRoute(plan, source, call) {
        const route = await mirrors.route(plan, source, call);
        return spans?.mirror(route, source.project.id) ?? route;
      },
      tellCopies: (change, places, timeoutMs) => mirrors.beginWrite(change, places, timeoutMs),
      federatedReader(scope, call) {
        const reader = federatedReader(scope, call, () => (planner ??= openPlanner(engine)));
        return spans?.reader(reader, 'federated') ?? reader;
      },
      countBilled: (project, kind, bytes) => metrics.billedBytes.inc({ project, kind }, bytes),
      metrics,
      tracer,
      resultCache,
      mirrors,
      close,
    };
    const services = configurable(lasting, config);
    if (!options.offline) await mirrors.start(services, options.onProgress);
    return services;
  } catch (error) {
    await close();
    throw error;
  }
}

/** What no reload replaces. */
type LastingServices = Omit<
  Services,
  'config' | 'policy' | 'identities' | 'exposed' | 'keepsAccess' | 'onAccessLost' | 'prepare'
>;

/** Adds the parts that follow from the configuration, and which each reload makes anew. */
function configurable(lasting: LastingServices, first: Config): Services {
  const afterReload = new Set<() => void>();
  let latest = servicesFor(first);

  function servicesFor(config: Config, previous?: Services): Services {
    const policy = new Policy(config);
    return {
      ...lasting,
      config,
      policy,
      identities: new Identities(config, previous?.identities),
      exposed: new ExposedTables({ ...lasting, config, fieldsOf: fieldsOfLatest }, previous?.exposed),
      keepsAccess,
      onAccessLost(caller, end) {
        const check = (): void => {
          if (latest.policy === policy || keepsAccess(caller, policy.entitlementOf(caller.role))) return;
          afterReload.delete(check);
          end();
        };
        afterReload.add(check);
        check();
        return () => void afterReload.delete(check);
      },
      prepare,
    };
  }

  function keepsAccess(caller: Caller, entitlement: Entitlement): boolean {
    return latest.identities.stillRecognises(caller) && latest.policy.upholds(entitlement);
  }

  function fieldsOfLatest(select: Statement): Promise<readonly Field[]> {
    return fieldsOf(latest, select);
  }

  async function prepare(config: Config): Promise<PreparedReload> {
    const services = servicesFor(config, latest);
    const switchCopies = await lasting.mirrors.prepare(services);
    await services.exposed.prepare();
    const commit = (): void => {
      latest = services;
      services.exposed.takeOver();
      switchCopies();
      for (const check of afterReload) check();
    };
    return { services, commit };
  }

  return latest;
}

/** Explains an operator's SELECT as admin. It comes from the configuration, so what it may reach is not checked. */
async function fieldsOf(services: ScopeServices, select: Statement): Promise<readonly Field[]> {
  const scope = openScope(services, ADMIN, services.stopping);
  const { fields = [] } = await withCall(scope, select.project, {}, newUsage(), (call) =>
    scope.catalog.connector(select.project).explain(select, { ...call, checkReach: undefined }),
  );
  return fields;
}

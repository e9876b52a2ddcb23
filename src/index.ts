import { randomUUID } from 'node:crypto';
import type { IncomingMessage, Server, ServerResponse } from 'node:http';
import type { Duplex } from 'node:stream';
import type { FormattedExecutionResult } from 'graphql';
import type { Logger } from 'pino';
import type { Caller } from './auth/access.ts';
import { checkSignIn } from './auth/identity.ts';
import { ADMIN } from './auth/policy.ts';
import { parseConfig, reloadedConfig, type Config, type ConfigChanges, type ConfigInput } from './config.ts';
import { badInput, quoted } from './errors.ts';
import { plainResult, withText, type Application, type GatewayContext, type Operation } from './server/application.ts';
import type { Authenticate, SessionCaller } from './server/callers.ts';
import { listen } from './server/listen.ts';
import { runOperation } from './server/operations.ts';
import { Router } from './server/router.ts';
import { stoppingError, Traffic } from './server/traffic.ts';
import { RequestTrace } from './server/request-trace.ts';
import { createGraphQLServer, type Generation } from './server/yoga.ts';
import { createLogger, startServices } from './services.ts';

export { GadwallError, type ErrorCode } from './errors.ts';
export type { Authenticate, ConfigChanges, ConfigInput as GatewayConfig, GatewayContext, Operation, SessionCaller };

type Values = Record<string, unknown>;

/** Whom an operation in this process runs as. The embedding program vouches for them. */
export interface GatewayCaller {
  readonly role: string;
  readonly subject?: string;
  readonly claims?: Caller['claims'];
}

export interface Gateway {
  /** A request listener for `server.path` and all that lies under it. */
  readonly handler: (request: IncomingMessage, response: ServerResponse) => Promise<void>;
  /** A listener for a server's `upgrade` event, for WebSockets. It leaves other paths alone and returns false. */
  readonly upgrade: (request: IncomingMessage, socket: Duplex, head: Buffer) => boolean;
  /** Starts a server of its own on `server.host` and `server.port`, and gives the endpoint's URL. */
  listen(): Promise<string>;
  /** Runs a query or mutation in this process, by default as admin. */
  execute<Data = Values, Variables = Values>(
    operation: Operation<Data, Variables>,
    caller?: GatewayCaller,
  ): Promise<FormattedExecutionResult<Data>>;
  /** Runs a subscription in this process, by default as admin. */
  subscribe<Data = Values, Variables = Values>(
    operation: Operation<Data, Variables>,
    caller?: GatewayCaller,
  ): AsyncGenerator<FormattedExecutionResult<Data>>;
  /** Puts a whole new configuration in force, and drops no request. Where it throws, the old one stays. */
  reload(config: ConfigInput): Promise<ConfigChanges>;
  /** Takes no more work, lets what is running finish within `server.drainTimeout`, and releases the data directory. */
  close(): Promise<void>;
}

export interface GatewayOptions extends Application {
  readonly logger?: Logger;
  /** Takes lines for a person who waits for a mirror's first copy. */
  readonly onProgress?: (line: string) => void;
  /** Recognises the application's own sessions. With it, a request that nothing recognises is refused. */
  readonly authenticate?: Authenticate;
}

/** `input` has the shape of gadwall.yaml. Relative paths start from the working directory. */
export async function createGateway(input: ConfigInput = {}, options: GatewayOptions = {}): Promise<Gateway> {
  const { authenticate } = options;
  const configOf = (given: ConfigInput): Config => {
    const parsed = parseConfig(authenticate ? { ...given, auth: given.auth ?? {} } : given);
    if (!authenticate) checkSignIn(parsed);
    return parsed;
  };
  const config = configOf(input);
  const logger = options.logger ?? createLogger(config);
  const services = await startServices(config, logger, { onProgress: options.onProgress });
  const traffic = new Traffic(services);
  let current: Generation;
  try {
    current = { services, yoga: createGraphQLServer(services, traffic, options) };
  } catch (error) {
    await services.close();
    throw error;
  }
  const router = new Router(() => current, traffic, authenticate);
  let own: { server: Server; url: string } | undefined;
  let reloading: Promise<unknown> = Promise.resolve();
  let closing: Promise<void> | undefined;

  async function* subscribe<Data, Variables>(
    operation: Operation<Data, Variables>,
    caller: GatewayCaller = ADMIN,
  ): AsyncGenerator<FormattedExecutionResult<Data>> {
    const { role, subject, claims = {} } = caller;
    const { services: inForce, yoga } = current;
    if (!inForce.policy.hasRole(role)) throw badInput(`There is no role ${quoted(role)}.`);
    const results = runOperation({ yoga, traffic }, withText(operation), {
      caller: { role, subject, claims },
      endpoint: config.server.publicUrl ?? own?.url ?? config.server.path,
      controller: new AbortController(),
      trace: new RequestTrace(services, randomUUID(), {}),
    });
    for await (const result of results) yield plainResult<Data>(result);
  }

  async function switchTo(next: Config): Promise<ConfigChanges> {
    if (closing) throw stoppingError();
    const { config: merged, ...changes } = reloadedConfig(current.services.config, next);
    const prepared = await current.services.prepare(merged);
    if (closing) throw stoppingError();
    current = { services: prepared.services, yoga: createGraphQLServer(prepared.services, traffic, options) };
    prepared.commit();
    return changes;
  }

  async function reload(given: ConfigInput): Promise<ConfigChanges> {
    const log = services.logger;
    try {
      const next = configOf(given);
      log.hideSecretsOf(next);
      const switched = reloading.then(() => switchTo(next));
      reloading = switched.catch(() => {});
      const { changed, needsRestart } = await switched;
      if (needsRestart.length > 0) log.warn({ settings: needsRestart }, 'These changes need a restart');
      log.info({ changed }, 'Configuration reloaded');
      return { changed, needsRestart };
    } catch (err) {
      log.error({ err }, 'The configuration was not reloaded, and the old one stays in force');
      throw err;
    }
  }

  async function close(): Promise<void> {
    // The server listens on meanwhile, so that probes are answered.
    await traffic.drain();
    own?.server.close().closeAllConnections();
    await router.close();
    await services.close();
    for (const plugin of options.plugins ?? []) await plugin.onDispose?.();
  }

  return {
    handler: (request, response) => router.handle(request, response),
    upgrade: (request, socket, head) => router.upgrade(request, socket, head),
    listen: async () => (own ??= await listen(router, config)).url,
    subscribe,
    async execute(operation, caller) {
      for await (const result of subscribe(operation, caller)) return result;
      return {};
    },
    reload,
    close: () => (closing ??= close()),
  };
}

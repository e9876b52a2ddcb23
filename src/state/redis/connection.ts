import { isIP } from 'node:net';
import type { ConnectionOptions } from 'node:tls';
import { Redis } from 'ioredis';
import type { Logger } from 'pino';
import type { RedisConfig } from '../../config/redis.ts';
import { GadwallError, messageOf } from '../../errors.ts';
import { trustedAuthorities } from '../../outbound.ts';

export type LuaScript<Reply> = (keys: readonly string[], ...args: (string | number)[]) => Promise<Reply>;

const TIMEOUT_MS = 2000;
/** Redis's own clock, so that replicas need not agree on the time. */
const CLOCK = "local clock = redis.call('TIME') local now = clock[1] * 1000 + math.floor(clock[2] / 1000)\n";

/** One connection, which reconnects by itself. While it is down, every command fails at once with UNAVAILABLE. */
export class RedisConnection {
  readonly client: Redis;
  readonly leaseMs: number;
  readonly #logger: Logger;
  readonly #tasks = new Set<() => Promise<unknown>>();
  readonly #timer: NodeJS.Timeout;
  #problem: string | undefined;

  constructor(config: RedisConfig, logger: Logger) {
    const { url, keyPrefix, lease } = config;
    this.leaseMs = lease;
    this.#logger = logger;
    this.client = new Redis(url, {
      keyPrefix,
      tls: tlsOptions(config),
      protocol: 2,
      lazyConnect: true,
      // A command that is sent late, or twice, could spend or lock for a request that has been refused.
      enableOfflineQueue: false,
      autoResendUnfulfilledCommands: false,
      maxRetriesPerRequest: 0,
      connectTimeout: TIMEOUT_MS,
      commandTimeout: TIMEOUT_MS,
      socketTimeout: TIMEOUT_MS,
      retryStrategy: (tries) => Math.min(tries * 50, 500),
      // After a failover, the old primary only takes reads.
      reconnectOnError: ({ message }) => message.startsWith('READONLY'),
    });
    this.client.on('error', (error) => this.#logProblem(error));
    this.client.on('ready', () => {
      if (this.#problem) logger.info('Redis is back');
      this.#problem = undefined;
      this.#runTasks();
    });
    this.#timer = setInterval(() => this.#runTasks(), lease / 4).unref();
  }

  /** The gateway starts whether or not Redis answers. */
  async open(): Promise<void> {
    await this.client.connect().catch(() => {});
  }

  /** Why Redis cannot be used, as a code that is safe to show. Undefined if it answers. */
  async probe(): Promise<string | undefined> {
    await this.open();
    return this.run((client) => client.ping()).then(
      () => undefined,
      () => this.#problem ?? 'no answer',
    );
  }

  async close(): Promise<void> {
    clearInterval(this.#timer);
    await this.client.quit().catch(() => {});
    this.client.disconnect();
  }

  async run<Reply>(command: (client: Redis) => Promise<Reply>): Promise<Reply> {
    try {
      return await command(this.client);
    } catch (error) {
      if (this.client.status === 'ready') this.#logProblem(error);
      throw new GadwallError('UNAVAILABLE', "This needs the gateway's shared store, which is not answering.", {
        hint: 'Try again shortly.',
        retryAfterMs: 1000,
      });
    }
  }

  /** A Lua script, which runs atomically and has the time in milliseconds as `now`. */
  script<Reply>(name: string, lua: string): LuaScript<Reply> {
    this.client.defineCommand(name, { lua: CLOCK + lua });
    const command = Reflect.get(this.client, name) as (...args: (string | number)[]) => Promise<Reply>;
    return (keys, ...args) => this.run((client) => command.call(client, keys.length, ...keys, ...args));
  }

  /** Runs `task` several times in each lease, and on reconnecting, until the result is called. It may fail. */
  repeat(task: () => Promise<unknown>): () => void {
    this.#tasks.add(task);
    return () => void this.#tasks.delete(task);
  }

  #runTasks(): void {
    if (this.client.status === 'ready') for (const task of this.#tasks) task().catch(() => {});
  }

  /** Only a code is logged: an error can quote its command, and with it the password. */
  #logProblem(error: unknown): void {
    const problem = (error as NodeJS.ErrnoException).code ?? /^[A-Z]{3,}\b/.exec(messageOf(error))?.[0] ?? 'no answer';
    if (problem !== this.#problem) this.#logger.warn({ problem }, 'Redis cannot be used');
    this.#problem = problem;
  }
}

/** Hosted servers route by the server name, which Node sends only when it is given one. An address is not a name. */
function tlsOptions({ url, caBundlePath }: RedisConfig): ConnectionOptions | undefined {
  const { protocol, hostname } = new URL(url);
  if (protocol !== 'rediss:') return undefined;
  const isAddress = hostname.startsWith('[') || isIP(hostname) !== 0;
  return {
    servername: isAddress ? undefined : hostname,
    secureContext: trustedAuthorities(caBundlePath, 'redis.caBundlePath')(),
  };
}

import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { GadwallError } from '../errors.ts';
import type { Services } from '../services.ts';
import { traitsOf } from '../sql/engines.ts';
import type { RequestTrace } from './request-trace.ts';

const POLL_MS = 10;
/** For the last errors to reach their clients. */
const FINAL_FLUSH_MS = 1000;

export function stoppingError(): GadwallError {
  return new GadwallError('UNAVAILABLE', 'The gateway is stopping.', {
    hint: 'Try again: another replica, or this one once it is back, will answer.',
    retryAfterMs: 1000,
  });
}

/** The requests in hand on every transport, and the orderly end of them. */
export class Traffic {
  readonly #services: Services;
  readonly #open = new Map<RequestTrace, AbortController>();
  readonly #closed = new AbortController();
  #isReady = true;

  constructor(services: Services) {
    this.#services = services;
    setMaxListeners(0, this.#closed.signal);
  }

  get isReady(): boolean {
    return this.#isReady;
  }

  /** Aborts when no more work is taken, and subscriptions must end. */
  get closed(): AbortSignal {
    return this.#closed.signal;
  }

  /** Throws UNAVAILABLE once closed. `controller` is aborted where the request outlasts the drain. */
  enter(trace: RequestTrace, controller: AbortController): void {
    this.closed.throwIfAborted();
    this.#open.set(trace, controller);
  }

  leave(trace: RequestTrace, wasDelivered: boolean): void {
    this.#open.delete(trace);
    trace.end(wasDelivered);
  }

  async drain(): Promise<void> {
    const { config, logger } = this.#services;
    const { drainDelay, drainTimeout } = config.server;
    this.#isReady = false;
    if (drainDelay > 0) await sleep(drainDelay);
    this.#closed.abort(stoppingError());

    const deadline = drainTimeout > 0 ? performance.now() + drainTimeout : Infinity;
    // A subscription has been told to end, and only a client that has stopped reading keeps it open.
    const requests = (): number => [...this.#open.keys()].filter(({ type }) => type !== 'subscription').length;
    if (requests() > 0) logger.info({ requests: requests() }, 'Draining');
    const isDrained = await until(deadline, async () => requests() === 0 && !(await this.#hasEmbeddedJobs()));
    if (!isDrained) logger.warn({ requests: requests() }, 'Work that outlasted server.drainTimeout is being stopped');
    for (const controller of this.#open.values()) controller.abort(stoppingError());
    await until(performance.now() + FINAL_FLUSH_MS, () => this.#open.size === 0);
  }

  /** BigQuery's own jobs go on without the gateway. */
  async #hasEmbeddedJobs(): Promise<boolean> {
    for (const { project, jobs } of this.#services.connectors.values()) {
      if (!traitsOf(project).runsJobsInProcess) continue;
      const filter = { allUsers: true, states: ['PENDING', 'RUNNING'] as const };
      // A project that cannot list its jobs cannot finish them either.
      const found = await jobs.list(filter, 1, undefined).catch(() => undefined);
      if (found?.jobs.length || found?.next) return true;
    }
    return false;
  }
}

/** False where the deadline came first. */
async function until(deadline: number, isDone: () => boolean | Promise<boolean>): Promise<boolean> {
  for (let pause = POLL_MS; !(await isDone()); pause = Math.min(pause * 2, 10 * POLL_MS)) {
    if (performance.now() >= deadline) return false;
    await sleep(pause);
  }
  return true;
}

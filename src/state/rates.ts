import { RateLimiterMemory, RateLimiterRes, type RateLimiterAbstract } from 'rate-limiter-flexible';

/** Puts a shared count in front of this process's own, which remains as its fallback. */
type SharedRateLimiter = (local: RateLimiterMemory) => RateLimiterAbstract;

/** Requests for each caller and minute. */
export class Rates {
  readonly #limiters = new Map<number, RateLimiterAbstract>();
  readonly #share: SharedRateLimiter;

  constructor(share: SharedRateLimiter = (local) => local) {
    this.#share = share;
  }

  /** Counts one request. Past the rate, gives the milliseconds until there is room again. */
  async count(caller: string, perMinute: number): Promise<number | undefined> {
    const limiter =
      this.#limiters.get(perMinute) ?? this.#share(new RateLimiterMemory({ points: perMinute, duration: 60 }));
    this.#limiters.set(perMinute, limiter);
    try {
      await limiter.consume(caller);
      return undefined;
    } catch (refusal) {
      if (refusal instanceof RateLimiterRes) return Math.max(1, refusal.msBeforeNext);
      throw refusal;
    }
  }
}

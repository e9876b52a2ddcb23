import { randomUUID } from 'node:crypto';
import { countersToRead, countersToWrite, LocalEpochs, type Epochs, type Place } from '../epochs.ts';
import type { RedisConnection, LuaScript } from './connection.ts';

// One hash holds a random mark for each counter, and a generation that is part of every epoch. Marks are never
// reused, and the generation is lost together with them. Each counter has a sorted set of its running writes.
const MARKS = 'epochs';

/** Arguments: the write's id, its lease (0 once it has ended), a new mark, and each counter's name. */
const MARK = `
  for i = 2, #KEYS do
    redis.call('HSET', KEYS[1], ARGV[i + 2], ARGV[3])
    redis.call('ZADD', KEYS[i], now + ARGV[2], ARGV[1])
    redis.call('ZREMRANGEBYSCORE', KEYS[i], '-inf', now)
    if redis.call('PTTL', KEYS[i]) < tonumber(ARGV[2]) then redis.call('PEXPIRE', KEYS[i], ARGV[2]) end
  end`;

/** Arguments: a generation to start where there is none, and each counter's name. */
const READ = `
  redis.call('HSETNX', KEYS[1], 'generation', ARGV[1])
  local marks = { redis.call('HGET', KEYS[1], 'generation') }
  for i = 2, #KEYS do
    if redis.call('ZCOUNT', KEYS[i], now + 1, '+inf') > 0 then return false end
    marks[i] = redis.call('HGET', KEYS[1], ARGV[i]) or ''
  end
  return table.concat(marks, ',')`;

function keysOf(counters: readonly string[]): string[] {
  return [MARKS, ...counters.map((name) => `writing:${name}`)];
}

export class RedisEpochs implements Epochs {
  readonly #redis: RedisConnection;
  readonly #mark: LuaScript<void>;
  readonly #read: LuaScript<string | null>;
  /** This replica's own writes, which it knows of whatever Redis has lost. */
  readonly #own = new LocalEpochs();
  /** Redis may have missed a write, or have gone back to a snapshot from before one. */
  #mayBeStale = true;

  constructor(redis: RedisConnection) {
    this.#redis = redis;
    this.#mark = redis.script('markWrite', MARK);
    this.#read = redis.script('readEpoch', READ);
    redis.client.on('close', () => (this.#mayBeStale = true));
    redis.repeat(() => this.#resetIfStale());
  }

  async begin(places: readonly Place[]): Promise<() => Promise<void>> {
    const endOwn = await this.#own.begin(places);
    const counters = countersToWrite(places);
    if (counters.length === 0) return endOwn;
    const id = randomUUID();
    const mark = (leaseMs: number): Promise<unknown> =>
      this.#mark(keysOf(counters), id, leaseMs, randomUUID(), ...counters).catch(() => (this.#mayBeStale = true));
    await mark(this.#redis.leaseMs);
    const stopRenewing = this.#redis.repeat(() => mark(this.#redis.leaseMs));
    return async () => {
      stopRenewing();
      await mark(0);
      await endOwn();
    };
  }

  async read(places: readonly Place[]): Promise<string | undefined> {
    if ((await this.#own.read(places)) === undefined) return undefined;
    const counters = countersToRead(places);
    try {
      // Both are sent at once and in order, so that no read overtakes a new generation.
      const [, epoch] = await Promise.all([
        this.#resetIfStale(),
        this.#read(keysOf(counters), randomUUID(), ...counters),
      ]);
      return epoch ?? undefined;
    } catch {
      return undefined;
    }
  }

  /** Starts a new generation, which ends every epoch on every replica. */
  async #resetIfStale(): Promise<void> {
    if (!this.#mayBeStale) return;
    this.#mayBeStale = false;
    try {
      await this.#redis.run((client) => client.del(MARKS));
    } catch (error) {
      this.#mayBeStale = true;
      throw error;
    }
  }
}

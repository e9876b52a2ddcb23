import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { GadwallError } from '../../errors.ts';
import { KEY_LIFETIME_MS, type IdempotencyKeys, type KeyRecord, type KeyWork } from '../idempotency.ts';
import type { RedisConnection, LuaScript } from './connection.ts';

const RETRY_MS = 50;

/** Keys: the lease and the record. Arguments: the holder, the lease's length (0 gives it up), and a record to save. */
const KEEP = `
  if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
  if ARGV[3] then redis.call('SET', KEYS[2], ARGV[3], 'PX', ${KEY_LIFETIME_MS}) end
  return redis.call('PEXPIRE', KEYS[1], ARGV[2])`;

/** A key is held by a lease, which its replica renews for as long as it lives. */
export class RedisIdempotencyKeys implements IdempotencyKeys {
  readonly #redis: RedisConnection;
  readonly #keep: LuaScript<0 | 1>;

  constructor(redis: RedisConnection) {
    this.#redis = redis;
    this.#keep = redis.script('keepKey', KEEP);
  }

  async hold<T>(id: string, signal: AbortSignal, work: KeyWork<T>): Promise<T> {
    const redis = this.#redis;
    const keys = [`lease:${id}`, `key:${id}`] as const;
    const holder = randomUUID();
    for (;;) {
      signal.throwIfAborted();
      if (await redis.run((client) => client.set(keys[0], holder, 'PX', redis.leaseMs, 'NX'))) break;
      await sleep(RETRY_MS);
    }
    const stopRenewing = redis.repeat(() => this.#keep(keys, holder, redis.leaseMs));
    const save = async (record: KeyRecord): Promise<void> => {
      if (await this.#keep(keys, holder, redis.leaseMs, JSON.stringify(record))) return;
      throw new GadwallError('UNAVAILABLE', 'The gateway lost its hold on the idempotencyKey during the write.', {
        hint: 'Send the same request again, with the same key.',
      });
    };
    try {
      const text = await redis.run((client) => client.get(keys[1]));
      return await work(text ? (JSON.parse(text) as KeyRecord) : undefined, save);
    } finally {
      stopRenewing();
      // A lease that cannot be given up lapses.
      await this.#keep(keys, holder, 0).catch(() => {});
    }
  }
}

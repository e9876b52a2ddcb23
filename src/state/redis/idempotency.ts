import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { GadwallError } from '../../errors.ts';
import { KEY_LIFETIME_MS, type IdempotencyKeys, type KeyRecord, type KeyWork } from '../idempotency.ts';
import type { RedisConnection, LuaScript } from './connection.ts';

const RETRY_MS = 50;

/**
 * Keys: the lease, and who is next in line. Arguments: the holder and the lease's length. The line stops a busy
 * replica from taking a key again and again while another waits.
 */
const TAKE = `
  if (redis.call('GET', KEYS[2]) or ARGV[1]) ~= ARGV[1] then return 0 end
  if redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2], 'NX') then redis.call('DEL', KEYS[2]) return 1 end
  redis.call('SET', KEYS[2], ARGV[1], 'PX', ${RETRY_MS * 10})
  return 0`;

/** Keys: the lease and the record. Arguments: the holder, the lease's length (0 gives it up), and a record to save. */
const KEEP = `
  if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
  if ARGV[3] then redis.call('SET', KEYS[2], ARGV[3], 'PX', ${KEY_LIFETIME_MS}) end
  return redis.call('PEXPIRE', KEYS[1], ARGV[2])`;

/** A key is held by a lease, which its replica renews for as long as it lives. */
export class RedisIdempotencyKeys implements IdempotencyKeys {
  readonly #redis: RedisConnection;
  readonly #take: LuaScript<0 | 1>;
  readonly #keep: LuaScript<0 | 1>;

  constructor(redis: RedisConnection) {
    this.#redis = redis;
    this.#take = redis.script('takeKey', TAKE);
    this.#keep = redis.script('keepKey', KEEP);
  }

  async hold<T>(id: string, signal: AbortSignal, work: KeyWork<T>): Promise<T> {
    const redis = this.#redis;
    const keys = [`lease:${id}`, `key:${id}`] as const;
    const holder = randomUUID();
    for (;;) {
      signal.throwIfAborted();
      if (await this.#take([keys[0], `next:${id}`], holder, redis.leaseMs)) break;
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

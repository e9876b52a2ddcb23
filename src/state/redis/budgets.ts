import { randomUUID } from 'node:crypto';
import {
  ABANDONED_MS,
  PENDING_MS,
  type Account,
  type Budgets,
  type BudgetHold,
  type AccountBalance,
} from '../budgets.ts';
import type { RedisConnection, LuaScript } from './connection.ts';

// Each account has two keys a day: a hash of what is spent and of each unsettled hold, and a sorted set of the
// pending holds by when they lapse.

const KEEP_MS = 2 * 24 * 3600_000;
/** Corrections kept while Redis is down. Past this, holds simply stay spent. */
const MAX_UNSENT_CORRECTIONS = 10_000;

/** Arguments: the hold's id, or nothing just to look; its bytes; each account's limit. */
const RESERVE = `
  local fits, left = ARGV[1] ~= '', {}
  for i = 1, #KEYS, 2 do
    redis.call('ZREMRANGEBYSCORE', KEYS[i + 1], '-inf', now)
    left[i] = math.max(0, ARGV[2 + (i + 1) / 2] - (redis.call('HGET', KEYS[i], 'spent') or 0))
    fits = fits and left[i] >= tonumber(ARGV[2])
  end
  local standings = {}
  for i = 1, #KEYS, 2 do
    if fits then
      redis.call('HINCRBY', KEYS[i], 'spent', ARGV[2])
      redis.call('HSET', KEYS[i], ARGV[1], ARGV[2])
      redis.call('PEXPIRE', KEYS[i], ${KEEP_MS})
      redis.call('ZADD', KEYS[i + 1], now + ${PENDING_MS}, ARGV[1])
      redis.call('PEXPIRE', KEYS[i + 1], ${PENDING_MS})
    else
      local pending = 0
      for _, id in ipairs(redis.call('ZRANGE', KEYS[i + 1], 0, -1)) do
        pending = pending + (redis.call('HGET', KEYS[i], id) or 0)
      end
      table.insert(standings, { left[i], pending })
    end
  end
  return standings`;

/** Arguments: the hold's id, and the correction. It applies once, and only to a hold that Redis has. */
const SETTLE = `
  for i = 1, #KEYS, 2 do
    if redis.call('HDEL', KEYS[i], ARGV[1]) == 1 then redis.call('HINCRBY', KEYS[i], 'spent', ARGV[2]) end
    redis.call('ZREM', KEYS[i + 1], ARGV[1])
  end`;

const ABANDON = `for i = 2, #KEYS, 2 do redis.call('ZADD', KEYS[i], 'XX', 'LT', now + ${ABANDONED_MS}, ARGV[1]) end`;

/** Arguments: an id, by which it applies once, and the bytes. */
const CHARGE = `
  for i = 1, #KEYS, 2 do
    if redis.call('HSETNX', KEYS[i], ARGV[1], 0) == 1 then redis.call('HINCRBY', KEYS[i], 'spent', ARGV[2]) end
    redis.call('PEXPIRE', KEYS[i], ${KEEP_MS})
  end`;

function keysOf(day: string, accounts: readonly Account[]): string[] {
  return accounts.flatMap(({ id }) => [`spent:${day}:${id}`, `pending:${day}:${id}`]);
}

export class RedisBudgets implements Budgets {
  readonly #reserve: LuaScript<[left: number, pending: number][]>;
  readonly #settle: LuaScript<void>;
  readonly #abandon: LuaScript<void>;
  readonly #charge: LuaScript<void>;
  readonly #unsentCorrections: (() => Promise<void>)[] = [];

  constructor(redis: RedisConnection) {
    this.#reserve = redis.script('reserveBytes', RESERVE);
    this.#settle = redis.script('settleBytes', SETTLE);
    this.#abandon = redis.script('abandonBytes', ABANDON);
    this.#charge = redis.script('chargeBytes', CHARGE);
    redis.repeat(() =>
      Promise.all(this.#unsentCorrections.splice(0).map((correct) => this.#sendOrRetryLater(correct))),
    );
  }

  async reserve(hold: BudgetHold): Promise<AccountBalance[] | undefined> {
    try {
      const standings = await this.#runReserve(hold);
      return standings.length > 0 ? standings : undefined;
    } catch (error) {
      // It may be only the reply that was lost.
      void this.settle(hold, 0);
      throw error;
    }
  }

  standings(day: string, accounts: readonly Account[]): Promise<AccountBalance[]> {
    return this.#runReserve({ id: '', day, accounts, bytes: 0 });
  }

  settle({ id, day, accounts, bytes }: BudgetHold, billed: number): Promise<void> {
    return this.#sendOrRetryLater(() => this.#settle(keysOf(day, accounts), id, billed - bytes));
  }

  abandon({ id, day, accounts }: BudgetHold): Promise<void> {
    return this.#sendOrRetryLater(() => this.#abandon(keysOf(day, accounts), id));
  }

  charge(day: string, accounts: readonly Account[], bytes: number): Promise<void> {
    const id = randomUUID();
    return this.#sendOrRetryLater(() => this.#charge(keysOf(day, accounts), id, bytes));
  }

  async #runReserve({ id, day, accounts, bytes }: BudgetHold): Promise<AccountBalance[]> {
    const reply = await this.#reserve(keysOf(day, accounts), id, bytes, ...accounts.map(({ limit }) => limit));
    return reply.map(([left, pending], index) => ({ account: accounts[index] as Account, left, pending }));
  }

  async #sendOrRetryLater(correct: () => Promise<void>): Promise<void> {
    await correct().catch(
      () => this.#unsentCorrections.length < MAX_UNSENT_CORRECTIONS && this.#unsentCorrections.push(correct),
    );
  }
}

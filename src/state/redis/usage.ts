import { DAY_MS, USAGE_DAYS, type UsageStore } from '../usage.ts';
import type { RedisConnection } from './connection.ts';

/** A hash for each day, to which all replicas add. */
export function redisUsageStore(redis: RedisConnection): UsageStore {
  return {
    async add(day, counts) {
      await redis.run((client) => {
        const transaction = client.multi();
        for (const [name, amount] of counts) transaction.hincrby(`usage:${day}`, name, amount);
        return transaction.pexpire(`usage:${day}`, USAGE_DAYS * DAY_MS).exec();
      });
    },
    async read(day) {
      const counts = await redis.run((client) => client.hgetall(`usage:${day}`));
      return new Map(Object.entries(counts).map(([name, amount]) => [name, Number(amount)]));
    },
  };
}

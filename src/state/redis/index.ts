import type { Logger } from 'pino';
import { RateLimiterRedis } from 'rate-limiter-flexible';
import type { RedisConfig } from '../../config/redis.ts';
import type { Engine } from '../../duckdb/engine.ts';
import { Rates } from '../rates.ts';
import type { SharedState } from '../shared-state.ts';
import { UsageLedger } from '../usage.ts';
import { RedisBudgets } from './budgets.ts';
import { RedisConnection } from './connection.ts';
import { RedisEpochs } from './epochs.ts';
import { RedisIdempotencyKeys } from './idempotency.ts';
import { RedisLinks } from './links.ts';
import { redisUsageStore } from './usage.ts';

export async function openSharedState(config: RedisConfig, engine: Engine, logger: Logger): Promise<SharedState> {
  const redis = new RedisConnection(config, logger);
  engine.afterClose(() => redis.close());
  const state = {
    budgets: new RedisBudgets(redis),
    epochs: new RedisEpochs(redis),
    idempotencyKeys: new RedisIdempotencyKeys(redis),
    links: new RedisLinks(redis),
    rates: ratesIn(redis),
    usage: new UsageLedger(redisUsageStore(redis), logger),
  };
  await redis.open();
  return state;
}

function ratesIn({ client }: RedisConnection): Rates {
  return new Rates(
    (local) =>
      new RateLimiterRedis({
        storeClient: client,
        keyPrefix: 'rate',
        points: local.points,
        duration: local.duration,
        insuranceLimiter: local,
        rejectIfRedisNotReady: true,
        // A caller who is past the rate costs Redis nothing more.
        inMemoryBlockOnConsumed: local.points + 1,
      }),
  );
}

import { randomBytes } from 'node:crypto';
import { resolve } from 'node:path';
import type { Logger } from 'pino';
import type { Config } from '../config.ts';
import type { Engine } from '../duckdb/engine.ts';
import { openStoredFile, OWN_SCHEMA } from '../duckdb/stored-file.ts';
import { badInput } from '../errors.ts';
import { LocalBudgets } from './budgets.ts';
import { LocalEpochs } from './epochs.ts';
import { KEYS_TABLE, LocalIdempotencyKeys } from './idempotency.ts';
import { LocalLinks } from './links.ts';
import { Rates } from './rates.ts';
import type { SharedState } from './shared-state.ts';
import { Slots } from './slots.ts';
import { localUsageStore, UsageLedger } from './usage.ts';

/** What the gateway itself remembers. */
export interface State extends SharedState {
  /** Seals cursors. */
  readonly secret: string;
  readonly slots: Slots;
}

const FORMAT = {
  version: 1,
  create: `
    CREATE TABLE ${OWN_SCHEMA}.secret (value VARCHAR NOT NULL);
    CREATE TABLE ${KEYS_TABLE} (id VARCHAR PRIMARY KEY, record VARCHAR NOT NULL, saved_at BIGINT NOT NULL);
    CREATE TABLE ${OWN_SCHEMA}.spending (day VARCHAR, account VARCHAR, bytes BIGINT NOT NULL, PRIMARY KEY (day, account))`,
};
const MEMORY_LIMIT = 256 * 2 ** 20;

/** Opening the state also claims the data directory for this process. */
export async function openState(engine: Engine, config: Config, logger: Logger): Promise<State> {
  if (config.redis && !config.server.secret) {
    throw badInput(
      'Bad configuration: redis needs server.secret.',
      "Give every replica the same secret, so that they accept each other's cursors.",
    );
  }
  const path = resolve(config.dataDir, 'state.duckdb');
  const database = await openStoredFile(engine, { path, memoryLimit: MEMORY_LIMIT }, FORMAT);
  const [stored] = await database.all<{ value: string }>(`SELECT value FROM ${OWN_SCHEMA}.secret`);
  const ownSecret = stored?.value ?? randomBytes(32).toString('base64url');
  if (!stored) await database.run({ sql: `INSERT INTO ${OWN_SCHEMA}.secret VALUES ($1)`, values: [ownSecret] });
  const own = { secret: config.server.secret ?? ownSecret, slots: new Slots() };
  if (config.redis) {
    const { openSharedState } = await import('./redis/index.ts');
    return { ...own, ...(await openSharedState(config.redis, engine, logger)) };
  }
  return {
    ...own,
    budgets: await LocalBudgets.load(database, logger),
    links: new LocalLinks(),
    epochs: new LocalEpochs(),
    idempotencyKeys: new LocalIdempotencyKeys(database),
    rates: new Rates(),
    usage: new UsageLedger(await localUsageStore(database), logger),
  };
}

import type { Budgets } from './budgets.ts';
import type { Epochs } from './epochs.ts';
import type { IdempotencyKeys } from './idempotency.ts';
import type { Links } from './links.ts';
import type { Rates } from './rates.ts';
import type { UsageLedger } from './usage.ts';

/** What replicas have in common where there is a Redis. */
export interface SharedState {
  readonly budgets: Budgets;
  readonly links: Links;
  readonly epochs: Epochs;
  readonly idempotencyKeys: IdempotencyKeys;
  readonly rates: Rates;
  readonly usage: UsageLedger;
}

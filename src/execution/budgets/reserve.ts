import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { today, type Account, type BudgetHold, type AccountBalance } from '../../state/budgets.ts';
import { maySee, overBudget } from './accounts.ts';
import type { Scope } from '../scope.ts';

export interface ReservationRequest {
  readonly least: number;
  readonly most: number;
  /** Whether to wait for `most` rather than take less now. A job fails where its hold proves too small. */
  readonly waitsForMost: boolean;
}

const RETRY_MS = 50;
/** After this, half of what could be had will do: on a busy budget, all of it is never free at once. */
const PATIENCE_MS = 2000;

/** Sets bytes aside. Where only pending holds are in the way, it waits for them to settle or lapse. */
export async function reserveBytes(
  scope: Scope,
  accounts: readonly Account[],
  { least, most, waitsForMost }: ReservationRequest,
  signal: AbortSignal,
): Promise<BudgetHold> {
  const startedAt = performance.now();
  for (let bytes = most; ;) {
    signal.throwIfAborted();
    const hold = { id: randomUUID(), day: today(), accounts, bytes };
    const standings = await scope.services.state.budgets.reserve(hold);
    if (!standings) return hold;
    const short = standings.find(({ left, pending }) => left + pending < least);
    if (short) throw overBudget(scope, least, short);

    const tightest = (amount: (standing: AccountBalance) => number): number =>
      Math.min(most, ...standings.map((standing) => shown(scope, standing.account, amount(standing), least)));
    const free = tightest(({ left }) => left);
    const possible = tightest(({ left, pending }) => left + pending);
    const enough = waitsForMost ? possible / (performance.now() - startedAt > PATIENCE_MS ? 2 : 1) : least;
    const isEnough = free >= Math.max(least, enough);
    bytes = isEnough ? free : most;
    if (!isEnough) await sleep(RETRY_MS * (0.5 + Math.random()));
  }
}

/** A hold's size can show in BigQuery's refusal, so it follows a budget that the caller may not see only coarsely. */
function shown(scope: Scope, account: Account, bytes: number, least: number): number {
  return maySee(scope, account) || bytes < least ? bytes : Math.max(least, 2 ** Math.floor(Math.log2(bytes)));
}

import { personOf } from '../../auth/access.ts';
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { budgetHolderOf, paysForHiddenRows, tenantOf } from '../../auth/tenants.ts';
import { ADMIN_ROLE } from '../../config/auth.ts';
import { formatBytes } from '../../config/units.ts';
import { GadwallError, quoted } from '../../errors.ts';
import type { Scope } from '../scope.ts';
import { today, type Account, type AccountBalance, type BudgetHold } from '../../state/budgets.ts';

const OWN = 'caller ';
/** It takes this many callers to use up a project's day, unless their role is given more. */
const SHARES = 10;

export const COST_HINTS = {
  bytesPerDay: 'Budgets start afresh at midnight UTC.',
  maxBytesPerQuery: 'Select fewer columns, or filter on a partitioning or clustering column.',
};

/** The budgets that a call draws on, the caller's own first. None where the project bills nothing. */
export function accountsOf(scope: Scope, project: string): Account[] {
  const settings = scope.services.config.projects[project];
  if (!settings || !('bytesPerDay' in settings)) return [];
  const whole = { id: `project ${project}`, limit: settings.bytesPerDay };
  if (scope.isCopying) {
    const limit = Math.floor(whole.limit * scope.services.config.mirrorStore.budgetShare);
    return [{ id: `the mirrors and rollups of ${project}`, limit }, whole];
  }
  return [...ownAccount(scope), ...shareOf(scope, project, whole), whole];
}

/** Callers without a subject share one, since an address is cheap to change. */
function ownAccount(scope: Scope): Account[] {
  const { caller, limits } = scope.access;
  if (limits.bytesPerDay === undefined) return [];
  const holder = budgetHolder(scope) ?? personOf(caller);
  return [{ id: OWN + JSON.stringify([caller.role, ...holder]), limit: limits.bytesPerDay }];
}

/** A tenant has one share, however many people and roles it has. */
function shareOf(scope: Scope, project: string, whole: Account): Account[] {
  const { access, services } = scope;
  const { caller, limits } = access;
  if (caller.role === ADMIN_ROLE) return [];
  const holder = budgetHolder(scope);
  const tenant = holder ? [[holder[0], [holder[1]]]] : tenantOf(services.config, access, project);
  const id = `${OWN}in ${JSON.stringify([project, tenant ?? personOf(caller)])}`;
  return [{ id, limit: Math.max(Math.floor(whole.limit / SHARES), limits.bytesPerDay ?? 0) }];
}

/** The claim that `budgetBy` names, and the caller's value of it. */
function budgetHolder({ access }: Scope): [claim: string, value: string] | undefined {
  const holder = budgetHolderOf(access);
  if (holder || !access.limits.budgetBy) return holder;
  const { claim } = access.limits.budgetBy;
  const message = `Your budget is kept by the claim ${quoted(claim)}, which your credentials do not have.`;
  throw new GadwallError('FORBIDDEN', message, { hint: 'It must be one string or number.' });
}

/** What is left of a project's budget tells of other callers' spending, which only `admin` may know. */
function maySee({ access }: Scope, { id }: Account): boolean {
  return id.startsWith(OWN) || access.caller.role === ADMIN_ROLE;
}

function overBudget(scope: Scope, bytesNeeded: number, { account, left }: AccountBalance): GadwallError {
  const needs = `This needs ${formatBytes(bytesNeeded)}`;
  const details = { hint: COST_HINTS.bytesPerDay, limit: 'bytesPerDay', bytesNeeded };
  if (!maySee(scope, account)) {
    const message = `${needs}, which is more than is left of the project's budget today.`;
    return new GadwallError('COST_LIMIT', message, details);
  }
  const budget = account.id.startsWith(OWN) ? 'your budget for today' : `today's budget for ${account.id}`;
  return new GadwallError('COST_LIMIT', `${needs}, and ${formatBytes(left)} is left of ${budget}.`, {
    ...details,
    bytesLeft: left,
  });
}

function accountsSeen(scope: Scope): Account[] {
  const all = scope.catalog.projects().flatMap(({ id }) => accountsOf(scope, id));
  return all.filter((account) => maySee(scope, account));
}

/** The smallest of the caller's own budgets; undefined where there is none. */
export function bytesPerDay(scope: Scope): number | undefined {
  const { limits } = scope.access;
  const own = limits.bytesPerDay === undefined ? accountsSeen(scope).filter(({ id }) => id.startsWith(OWN)) : [];
  return own.length > 0 ? Math.min(...own.map(({ limit }) => limit)) : limits.bytesPerDay;
}

/** The least that is left of any budget that the caller may see; undefined where there is none. */
export async function bytesLeftToday(scope: Scope): Promise<number | undefined> {
  const accounts = accountsSeen(scope);
  if (accounts.length === 0) return undefined;
  const balances = await scope.services.state.budgets.standings(today(), accounts);
  // The exact figure before and after a read would give its bill.
  const isCoarse = paysForHiddenRows(scope.services.config, scope.access);
  const inHundredths = ({ left, account: { limit } }: AccountBalance): number =>
    left && Math.floor((Math.floor((left * 100) / limit) * limit) / 100);
  return Math.min(...balances.map((balance) => (isCoarse ? inHundredths(balance) : balance.left)));
}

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
    const balances = await scope.services.state.budgets.reserve(hold);
    if (!balances) return hold;
    const short = balances.find(({ left, pending }) => left + pending < least);
    if (short) throw overBudget(scope, least, short);

    const tightest = (amount: (balance: AccountBalance) => number): number =>
      Math.min(most, ...balances.map((balance) => visibleBytes(scope, balance.account, amount(balance), least)));
    const free = tightest(({ left }) => left);
    const possible = tightest(({ left, pending }) => left + pending);
    const enough = waitsForMost ? possible / (performance.now() - startedAt > PATIENCE_MS ? 2 : 1) : least;
    const isEnough = free >= Math.max(least, enough);
    bytes = isEnough ? free : most;
    if (!isEnough) await sleep(RETRY_MS * (0.5 + Math.random()));
  }
}

/** A hold's size can show in BigQuery's refusal, so it follows a budget that the caller may not see only coarsely. */
function visibleBytes(scope: Scope, account: Account, bytes: number, least: number): number {
  return maySee(scope, account) || bytes < least ? bytes : Math.max(least, 2 ** Math.floor(Math.log2(bytes)));
}

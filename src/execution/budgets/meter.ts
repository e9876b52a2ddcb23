import { formatBytes } from '../../config/units.ts';
import type { Meter, Reservation } from '../../duckdb/reader/reader.ts';
import { GadwallError } from '../../errors.ts';
import { today, type Account, type Budgets, type BudgetHold } from '../../state/budgets.ts';
import { accountsOf, COST_HINTS, reserveBytes } from './accounts.ts';
import { countUsage } from './usage.ts';
import type { Scope } from '../scope.ts';

const MB = 2 ** 20;
/** BigQuery bills no less for a query that reads a table. */
const SMALLEST_BILL = 10 * MB;
/** A flowing read pays ahead by as much as it has read, within these bounds, and gets back what it does not use. */
const LEAST_AHEAD = 4 * MB;
const MOST_AHEAD = 256 * MB;

/** Holds one call to its byte cap and to the daily budgets that it draws on. */
export class BudgetMeter implements Meter {
  readonly cap: number;
  readonly #scope: Scope;
  readonly #budgets: Budgets;
  readonly #project: string;
  readonly #signal: AbortSignal;
  #unsettled: Set<BudgetHold> | undefined;
  #isClosed = false;
  #flowed = 0;
  /** The part of what has flowed that is settled. The rest comes out of `#advance`. */
  #paid = 0;
  #advance: BudgetHold | undefined;
  #renewing: Promise<void> | undefined;

  constructor(scope: Scope, project: string, cap: number, signal: AbortSignal) {
    this.#scope = scope;
    this.#budgets = scope.services.state.budgets;
    this.#project = project;
    this.cap = cap;
    this.#signal = signal;
  }

  async reserve(estimate: number | undefined, atLeast: number = 0): Promise<Reservation> {
    const most = Math.ceil(estimate ?? this.cap);
    checkCap(Math.max(most, atLeast), this.cap);
    const accounts = this.#accounts();
    if (most === 0 || accounts.length === 0) {
      const settle = (billed: number): Promise<void> => {
        this.#report('job', billed);
        return this.#charge(billed);
      };
      countUsage(this.#scope, 'jobs');
      return { bytes: most, settle };
    }
    const least = estimate === undefined ? Math.min(most, Math.max(SMALLEST_BILL, atLeast)) : most;
    const hold = await reserveBytes(this.#scope, accounts, { least, most, waitsForMost: true }, this.#signal);
    const unsettled = (this.#unsettled ??= new Set()).add(hold);
    if (this.#isClosed) void this.#budgets.abandon(hold);
    const settle = async (billed: number): Promise<void> => {
      if (!unsettled.delete(hold)) return;
      this.#report('job', billed);
      await this.#budgets.settle(hold, billed);
    };
    countUsage(this.#scope, 'jobs');
    return { bytes: hold.bytes, settle };
  }

  /** Bytes that have been read count even where the read stops here. With 0, it checks that a read may start. */
  async spend(bytes: number): Promise<void> {
    this.#flowed += bytes;
    this.#report('storage', bytes);
    try {
      checkCap(this.#flowed, this.cap);
      while (!this.#isClosed && (!this.#advance || this.#flowed - this.#paid > this.#advance.bytes)) {
        // A call's parallel streams share one advance.
        await (this.#renewing ??= this.#renew().finally(() => (this.#renewing = undefined)));
      }
    } catch (error) {
      await this.#payUp();
      throw error;
    }
    if (this.#isClosed) await this.#payUp();
  }

  /** The call has ended. A job may still settle its reservation later, but nobody should wait for that. */
  close(): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    for (const hold of this.#unsettled ?? []) void this.#budgets.abandon(hold);
    if (this.#advance) void this.#payUp();
  }

  async #renew(): Promise<void> {
    const spent = this.#advance;
    if (spent) {
      this.#advance = undefined;
      this.#paid += spent.bytes;
      // The reservation below is saved together with this.
      void this.#budgets.settle(spent, spent.bytes);
    }
    const least = Math.max(1, this.#flowed - this.#paid);
    const most = least + Math.min(MOST_AHEAD, Math.max(LEAST_AHEAD, this.#flowed));
    const request = { least, most, waitsForMost: false };
    this.#advance = await reserveBytes(this.#scope, this.#accounts(), request, this.#signal);
  }

  async #payUp(): Promise<void> {
    const [advance, due] = [this.#advance, this.#flowed - this.#paid];
    this.#advance = undefined;
    this.#paid = this.#flowed;
    await (advance ? this.#budgets.settle(advance, due) : this.#charge(due));
  }

  async #charge(bytes: number): Promise<void> {
    if (bytes > 0) await this.#budgets.charge(today(), this.#accounts(), bytes);
  }

  #report(kind: 'job' | 'storage', bytes: number): void {
    if (bytes <= 0) return;
    this.#scope.services.countBilled(this.#project, kind, bytes);
    countUsage(this.#scope, 'bytesBilled', Math.round(bytes));
  }

  #accounts(): Account[] {
    return accountsOf(this.#scope, this.#project);
  }
}

/** Throws COST_LIMIT where `bytes` is more than one query may bill. `subject` starts the message. */
export function checkCap(bytes: number, cap: number, subject: string = 'This needs'): void {
  if (bytes <= cap) return;
  const message = `${subject} ${formatBytes(bytes)}, and one query may bill ${formatBytes(cap)}.`;
  const hint = COST_HINTS.maxBytesPerQuery;
  throw new GadwallError('COST_LIMIT', message, {
    hint,
    limit: 'maxBytesPerQuery',
    bytesNeeded: bytes,
    bytesLeft: cap,
  });
}

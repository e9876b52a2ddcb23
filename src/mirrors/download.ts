import { ADMIN } from '../auth/policy.ts';
import type { MirrorConfig } from '../config/mirrors.ts';
import { GadwallError, hasCode, type ErrorCode } from '../errors.ts';
import type { TableInfo } from '../plan/catalog.ts';
import type { Select, TableSource } from '../plan/plan.ts';
import { today } from '../state/budgets.ts';
import { accountsOf } from '../execution/budgets/accounts.ts';
import { beginCall, newUsage } from '../execution/call.ts';
import { BudgetMeter } from '../execution/budgets/meter.ts';
import { openScope, type ScopeServices } from '../execution/scope.ts';
import type { Copy } from './copy.ts';
import { extentOf } from './extent.ts';
import { fillCopy } from './fill.ts';
import { soleKeyOf } from './local-plan.ts';
import { showsEveryChange, stampOf } from '../catalog/watcher.ts';
import type { MirrorStore } from './store.ts';

/** What all mirrors share. */
export interface MirrorContext {
  readonly services: ScopeServices;
  readonly store: MirrorStore;
  /** Aborts when the mirrors close. */
  readonly signal: AbortSignal;
  /** Runs a copy when its turn has come. */
  inTurn<T>(work: () => Promise<T>): Promise<T>;
  readonly onProgress?: (line: string) => void;
}

export interface CopyRequest {
  readonly config: MirrorConfig;
  readonly table: TableInfo;
  /** From before `table` was looked up. */
  readonly startedAt: number;
  readonly showsProgress: boolean;
  makeRoom(): Promise<void>;
}

const PROGRESS_MS = 2000;
const HINTS: Partial<Record<ErrorCode, string>> = {
  COST_LIMIT: "A copy must fit both mirrorStore.maxBytesPerCopy and what is left of the project's bytesPerDay.",
  TIMEOUT: 'Mirror fewer columns or rows, or raise mirrorStore.copyTimeout.',
};

/** Copies a mirror's part of its table, as admin, under the cap for copies and the project's daily budget. */
export async function download(
  context: MirrorContext,
  { config, table, startedAt, showsProgress, makeRoom }: CopyRequest,
): Promise<Copy> {
  const { services, store } = context;
  const { maxBytes, maxBytesPerCopy, copyTimeout } = services.config.mirrorStore;
  const { project } = table.ref;
  const extent = extentOf(config, table);
  const { fields, where } = extent;
  const plan: Select = { kind: 'select', from: { kind: 'table', table }, fields, where, orderBy: [] };
  const scope = openScope(services, ADMIN, context.signal, 'mirror');
  // A copy that the budget would stop halfway is better refused at the start.
  const standings = await services.state.budgets.standings(today(), accountsOf(scope, project));
  const cap = Math.min(maxBytesPerCopy, ...standings.map(({ left, pending }) => Math.max(0, left + pending)));
  const call = beginCall(scope, project, {}, copyTimeout, newUsage());
  const meter = new BudgetMeter(scope, project, cap, call.signal);

  let [rows, total, hasShown] = [0, undefined as number | undefined, false];
  const show = (text: string): void => {
    hasShown = true;
    context.onProgress?.(`Mirror ${config.table}: ${text}`);
  };
  const showRows = (): void => show(`${count(rows)}${total ? ` of ${count(total)}` : ''} rows copied`);
  const timer = showsProgress ? setInterval(showRows, PROGRESS_MS) : undefined;
  try {
    const stream = await scope.catalog.connector(project).read(plan, { ...call, meter });
    total = stream.estimatedRows;
    const stamp = showsEveryChange(table) ? stampOf(table) : undefined;
    const copy = await fillCopy(
      { ...stream, fields },
      { kind: table.kind, extent, stamp, copiedAt: startedAt, asOf: startedAt },
      {
        engine: services.engine,
        snapshots: services.snapshots,
        store,
        maxBytes,
        signal: call.signal,
        makeRoom,
        onRows: (now) => (rows = now),
      },
    );
    // Now, rather than during the first read.
    await soleKeyOf(copy, plan.from as TableSource);
    if (hasShown) show(`ready, with ${count(rows)} rows`);
    return copy;
  } catch (error) {
    if (!hasCode(error, 'COST_LIMIT', 'TIMEOUT')) throw error;
    throw new GadwallError(error.code, error.message, { ...error.details, hint: HINTS[error.code] }, error);
  } finally {
    clearInterval(timer);
    call.cancel();
    meter.close();
  }
}

function count(rows: number): string {
  return rows.toLocaleString('en');
}

import { paysForHiddenRows, shareHolderOf } from '../auth/tenants.ts';
import type { CallContext, Usage } from '../duckdb/reader/reader.ts';
import { GadwallError } from '../errors.ts';
import { admitQuery } from './admission.ts';
import { jobLabels } from './labels.ts';
import { BudgetMeter } from './budgets/meter.ts';
import type { CallOptions, Scope } from './scope.ts';
import { checkSqlReach } from './reads/sql-reach.ts';

export interface Call extends CallContext {
  /** Stops the clock. */
  end(): void;
  /** Stops the clock and whatever still runs for this call. */
  cancel(): void;
}

/** The longest delay that a timer takes. */
const MAX_TIMEOUT_MS = 2 ** 31 - 1;

export function callerLeft(): GadwallError {
  return new GadwallError('ABORTED', 'The caller left before the answer was ready.');
}

/** Starts the clock on one call to a connector. `allowedMs` is the caller's own limit, 0 for none. */
export function beginCall(scope: Scope, project: string, options: CallOptions, allowedMs: number, usage: Usage): Call {
  const labels = jobLabels(scope, options.labels);
  const limits = [allowedMs, options.timeoutMs ?? 0].filter((ms) => ms > 0);
  const timeoutMs = limits.length > 0 ? Math.min(...limits, MAX_TIMEOUT_MS) : 0;
  const controller = new AbortController();
  scope.services.engine.queue.assign(controller.signal, shareHolderOf(scope.services.config, scope.access));
  const meter = new BudgetMeter(scope, project, capOf(scope, options), controller.signal);
  const expire = (): void => {
    const hint = 'Read less, or stream the result. A request can lower its time limit, but not raise it.';
    controller.abort(new GadwallError('TIMEOUT', `There was no answer within ${timeoutMs} ms.`, { hint }));
    end();
  };
  const timer = timeoutMs > 0 ? setTimeout(expire, timeoutMs) : undefined;
  const end = (): void => {
    clearTimeout(timer);
    meter.close();
    scope.signal.removeEventListener('abort', cancel);
  };
  const cancel = (): void => {
    end();
    controller.abort(scope.signal.reason instanceof GadwallError ? scope.signal.reason : callerLeft());
  };
  if (scope.signal.aborted) cancel();
  else scope.signal.addEventListener('abort', cancel);

  return {
    signal: controller.signal,
    timeoutMs,
    transport: options.transport ?? 'AUTO',
    location: options.location ?? undefined,
    labels,
    meter,
    usage,
    checkReach: (reach) => checkSqlReach(scope, project, reach),
    end,
    cancel,
  };
}

/** A refusal is free, so a cap that could be set to the byte would measure hidden rows by trial and error. */
function capOf({ access, services }: Scope, { maxBytesBilled }: CallOptions): number {
  const most = access.limits.maxBytesPerQuery;
  const asked = maxBytesBilled ?? most;
  if (asked >= most) return most;
  return paysForHiddenRows(services.config, access) ? 2 ** Math.floor(Math.log2(asked)) : asked;
}

/** Runs `work` as one call within the caller's time limit, when it is their turn. */
export async function withCall<T>(
  scope: Scope,
  project: string,
  options: CallOptions,
  usage: Usage,
  work: (call: Call) => Promise<T>,
): Promise<T> {
  const call = beginCall(scope, project, options, scope.access.limits.timeout, usage);
  let release: (() => void) | undefined;
  try {
    release = await admitQuery(scope, call.signal);
    return await work(call);
  } finally {
    release?.();
    call.end();
  }
}

export function newUsage(): Usage {
  return { servedBy: new Set() };
}

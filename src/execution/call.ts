import { paysForHiddenRows, shareHolderOf, tenantNameOf } from '../auth/tenants.ts';
import type { CallContext, Usage } from '../duckdb/reader/reader.ts';
import { badInput, GadwallError, quoted } from '../errors.ts';
import type { Labels } from '../plan/catalog.ts';
import { OWNER_LABEL } from '../plan/job.ts';
import { admitQuery } from './admission.ts';
import { BudgetMeter } from './budgets/meter.ts';
import { checkSqlReach } from './reads/sql-reach.ts';
import type { CallOptions, Scope } from './scope.ts';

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

const OWN_PREFIX = 'gadwall';
const MAX_LABELS = 56;
const KEY = /^[\p{Ll}\p{Lo}][\p{Ll}\p{Lo}\p{N}_-]{0,62}$/u;
const VALUE = /^[\p{Ll}\p{Lo}\p{N}_-]{0,63}$/u;
const RULE = 'Label keys and values have at most 63 lower-case letters, digits, _ and -, and keys start with a letter.';

/** Checks a client's labels by BigQuery's rules. */
export function parseLabels(input: unknown): Labels {
  if (input === undefined || input === null) return {};
  if (typeof input !== 'object' || Array.isArray(input)) throw badInput('Labels must be an object of strings.', RULE);
  const entries = Object.entries(input);
  if (entries.length > MAX_LABELS) throw badInput(`There are more than ${MAX_LABELS} labels.`);
  for (const [key, value] of entries) {
    if (!KEY.test(key)) throw badInput(`${quoted(key)} cannot be a label key.`, RULE);
    if (typeof value !== 'string' || !VALUE.test(value))
      throw badInput(`${quoted(value)} cannot be the value of the label ${key}.`, RULE);
  }
  return Object.fromEntries(entries) as Labels;
}

/** A client's labels, and the gateway's own, which say who ran a job and why. */
function jobLabels({ services, access, operationName }: Scope, input: unknown): Labels {
  const given = parseLabels(input);
  const reserved = Object.keys(given).find((key) => key.startsWith(OWN_PREFIX));
  if (reserved)
    throw badInput(`The label ${reserved} is reserved.`, `Keys that start with ${OWN_PREFIX} are the gateway's own.`);
  const tenant = tenantNameOf(services.config, access);
  return {
    ...given,
    ...(tenant !== undefined && { gadwall_tenant: labelValue(tenant) }),
    [OWNER_LABEL]: access.ownerLabel,
    gadwall_role: labelValue(access.caller.role),
    gadwall_caller: labelValue(access.caller.subject ?? 'anonymous'),
    gadwall_operation: labelValue(operationName ?? 'unnamed'),
  };
}

function labelValue(text: string): string {
  return text
    .slice(0, 63)
    .toLowerCase()
    .replaceAll(/[^a-z0-9_-]/g, '_')
    .slice(0, 63);
}

import { tenantNameOf } from '../../auth/tenants.ts';
import { ADMIN_ROLE } from '../../config/auth.ts';
import { badInput, GadwallError } from '../../errors.ts';
import { scalar } from '../../plan/field.ts';
import { parseValue } from '../../plan/values/parse.ts';
import { today } from '../../state/budgets.ts';
import { DAY_MS, USAGE_DAYS, type UsageCount } from '../../state/usage.ts';
import type { Scope } from '../scope.ts';

export const USAGE_KEYS = ['DAY', 'TENANT', 'ROLE', 'OPERATION'] as const;

export interface UsageRequest {
  readonly from?: string | null;
  readonly to?: string | null;
  readonly groupBy?: readonly (typeof USAGE_KEYS)[number][] | null;
}

export type UsageRow = Record<UsageCount, number> & {
  readonly day?: string;
  readonly tenant?: string;
  readonly role?: string;
  readonly operation?: string;
};

const DEFAULT_DAYS = 30;

export function countUsage({ services, access, operationName }: Scope, kind: UsageCount, amount: number = 1): void {
  const tenant = tenantNameOf(services.config, access) ?? null;
  services.state.usage.add({ tenant, role: access.caller.role, operation: operationName ?? null }, kind, amount);
}

/** In order of day, and within a day the most billed first. */
export async function usageOf({ services, access, signal }: Scope, request: UsageRequest): Promise<UsageRow[]> {
  if (access.caller.role !== ADMIN_ROLE) throw new GadwallError('FORBIDDEN', 'Only admin can see usage.');
  const keys = request.groupBy ?? USAGE_KEYS;
  const rows = new Map<string, UsageRow>();
  for (const day of daysOf(request)) {
    signal.throwIfAborted();
    for (const { tenant, role, operation, kind, amount } of await services.state.usage.read(day)) {
      const all = { DAY: day, TENANT: tenant, ROLE: role, OPERATION: operation };
      const group = Object.fromEntries(keys.map((key) => [key.toLowerCase(), all[key] ?? undefined]));
      const name = JSON.stringify(group);
      const row = rows.get(name) ?? { ...group, bytesBilled: 0, jobs: 0, reads: 0, localReads: 0 };
      row[kind] += amount;
      if (rows.set(name, row).size <= access.limits.maxPageSize) continue;
      throw new GadwallError('LIMIT_EXCEEDED', `usage has more than ${access.limits.maxPageSize} rows.`, {
        hint: 'Ask for fewer days, or group by fewer keys.',
      });
    }
  }
  return [...rows.values()].sort(
    (a, b) => (a.day ?? '').localeCompare(b.day ?? '') || b.bytesBilled - a.bytesBilled || b.reads - a.reads,
  );
}

/** Those of the days asked for that can have any usage. */
function daysOf({ from, to }: UsageRequest): string[] {
  const timeOf = (day: string, name: string): number => Date.parse(parseValue(day, scalar('DATE'), name) as string);
  const now = Date.parse(today());
  const last = to == null ? now : timeOf(to, 'to');
  const first = from == null ? last - (DEFAULT_DAYS - 1) * DAY_MS : timeOf(from, 'from');
  if (first > last) throw badInput('from is after to.');
  const days: string[] = [];
  for (let time = Math.max(first, now - USAGE_DAYS * DAY_MS); time <= Math.min(last, now); time += DAY_MS)
    days.push(new Date(time).toISOString().slice(0, 10));
  return days;
}

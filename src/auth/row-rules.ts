import type { RowRule } from '../config/auth.ts';
import { nameOf } from '../config/grant-scope.ts';
import { GadwallError, hasCode } from '../errors.ts';
import { bindFilter, type Columns, type Filter } from '../plan/filter.ts';
import { sourceFields } from '../plan/inspect.ts';
import type { BaseSource, Exact, Predicate } from '../plan/plan.ts';
import { visitPredicate } from '../plan/walk.ts';
import type { Caller, Resource } from './access.ts';
import { claimsNamedIn, withClaims } from './claims.ts';
import type { Role } from './role.ts';
import { ruleForTable, TABLE_SUFFIX } from './shards.ts';

/** The rule of a source with nothing hidden, for one caller. A rule that does not fit denies. */
export function bindRowRule(
  role: Role,
  { claims }: Caller,
  resource: Resource,
  source: BaseSource,
): Predicate | undefined {
  const grant = role.ruleOn(resource);
  if (!grant?.where) return undefined;
  const owner = nameOf(resource);
  try {
    const filter = ruleForTable(withClaims(grant.where, claims), grant, resource, claims);
    if (typeof filter === 'boolean') return filter ? undefined : { kind: 'or', parts: [] };
    const isStored = source.kind === 'table' && source.table.kind === 'TABLE' && !owner.endsWith('*');
    return withExactComparisons(
      bindFilter(filter, { owner, fields: sourceFields(source) }),
      isStored ? 'stored' : 'derived',
    );
  } catch (error) {
    if (!hasCode(error, 'BAD_INPUT')) throw error;
    const details = {
      hint: "A claim has the wrong type, or the rule is wrong. The gateway's debug log has the cause.",
    };
    throw new GadwallError('FORBIDDEN', `The row rule of the role ${role.name} does not fit ${owner}.`, details, error);
  }
}

/** Throws BAD_INPUT where a rule could fit these columns for no caller. */
export function checkRuleColumns(rule: RowRule, columns: Columns): void {
  bindFilter(withoutClaims(rule), columns);
}

/** Each test of a claim becomes one that takes no value. */
function withoutClaims(rule: RowRule): Filter {
  const parts = Object.entries(rule).map(([key, part]) => {
    if (key === 'and' || key === 'or') return [key, (part as RowRule[]).map(withoutClaims)];
    if (key === 'not' || key === 'any' || key === 'all') return [key, withoutClaims(part as RowRule)];
    return claimsNamedIn(part).length > 0 ? ['isNull', false] : [key, part];
  });
  return Object.fromEntries(parts) as Filter;
}

/** Tenants "a" and "A" are two, whatever the column's collation. */
function withExactComparisons(rule: Predicate, exact: Exact): Predicate {
  return visitPredicate(rule, {
    test(test) {
      if (test.kind !== 'compare' && test.kind !== 'in' && test.kind !== 'match') return test;
      return test.column.type.type === 'STRING' && test.column.type !== TABLE_SUFFIX ? { ...test, exact } : test;
    },
  });
}

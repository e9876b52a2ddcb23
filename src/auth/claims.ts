import type { ClaimSource, RowRule } from '../config/auth.ts';
import { GadwallError, quoted } from '../errors.ts';
import type { Filter } from '../plan/filter.ts';
import type { Caller } from './access.ts';

type Claims = Caller['claims'];

/** The caller lacks a claim, as opposed to having one of the wrong shape. */
class AbsentClaimError extends GadwallError {}

/**
 * A claim by name or dotted path. Names can hold dots themselves, as https://example.com/roles does. A step `*` goes
 * into every item of a list or map, so `orgs.*.id` is a list of ids.
 */
export function claimOf(claims: unknown, path: string): unknown {
  if (typeof claims !== 'object' || claims === null) return undefined;
  if (path === '*') return Object.values(claims);
  if (path.startsWith('*.')) {
    // An item without the member stays, as undefined, so that a misspelt path is refused and not taken for no items.
    return Object.values(claims).flatMap((item) => claimOf(item, path.slice(2)));
  }
  const member = (name: string): unknown =>
    Object.hasOwn(claims, name) ? (claims as Record<string, unknown>)[name] : undefined;
  let found = member(path);
  for (let dot = path.indexOf('.'); found === undefined && dot >= 0; dot = path.indexOf('.', dot + 1)) {
    found = claimOf(member(path.slice(0, dot)), path.slice(dot + 1));
  }
  return found;
}

/** A token's claims, with those that its provider's settings define. A defined name hides the token's own. */
export function withDefinedClaims(claims: Claims, sources: Readonly<Record<string, ClaimSource>>): Claims {
  const defined = Object.entries(sources).map(([name, { from, split, keys }]) => {
    const value = claimOf(claims, from);
    if (keys && typeof value === 'object' && value !== null && !Array.isArray(value)) return [name, Object.keys(value)];
    if (split === undefined || typeof value !== 'string') return [name, value];
    // Cognito puts brackets round a list that it has joined.
    const items = value.replace(/^\[(.*)\]$/s, '$1').split(split);
    const listed = items.map((item) => item.trim()).filter(Boolean);
    // Empty text is a missing claim, as it is without `split`.
    return [name, listed.length > 0 ? listed : undefined];
  });
  return { ...claims, ...Object.fromEntries(defined) };
}

export function claimsNamedIn(rule: unknown): string[] {
  if (typeof rule !== 'object' || rule === null) return [];
  return 'claim' in rule ? [rule.claim as string] : Object.values(rule).flatMap(claimsNamedIn);
}

/** The rule as a filter for one caller. Throws FORBIDDEN where they lack a claim that it cannot do without. */
export function withClaims(rule: RowRule, claims: Claims, isNegated: boolean = false): Filter {
  const filled = Object.entries(rule).map(([key, part]) => {
    const inner = (each: unknown): Filter => withClaims(each as RowRule, claims, isNegated !== (key === 'not'));
    if (key === 'or' && !isNegated) return [key, usableBranches(part as RowRule[], inner)];
    if (key === 'or' || key === 'and') return [key, (part as RowRule[]).map(inner)];
    if (key === 'not' || key === 'any' || key === 'all') return [key, inner(part)];
    if (Array.isArray(part)) return [key, part.map((item) => operandOf(item, claims, false))];
    return [key, operandOf(part, claims, key === 'in' || key === 'notIn')];
  });
  return Object.fromEntries(filled) as Filter;
}

/** The branches of an `or` whose claims the caller has. Leaving one out narrows the rule, except under a `not`. */
export function usableBranches<Branch, Filled>(
  branches: readonly Branch[],
  fill: (branch: Branch) => Filled,
): Filled[] {
  let absence: unknown;
  const usable = branches.flatMap((branch) => {
    try {
      return [fill(branch)];
    } catch (error) {
      if (!(error instanceof AbsentClaimError)) throw error;
      absence ??= error;
      return [];
    }
  });
  if (usable.length === 0) throw absence;
  return usable;
}

function operandOf(given: unknown, claims: Claims, takesList: boolean): unknown {
  if (typeof given !== 'object' || given === null || !('claim' in given)) return given;
  const name = given.claim as string;
  const value = claimOf(claims, name) ?? '';
  const needs = `Your role needs the claim ${quoted(name)}`;
  const shape = `It must be a string, number or boolean${takesList ? ', or a list of them' : ''}.`;
  // Every text starts with the empty one.
  if (value === '') throw new AbsentClaimError('FORBIDDEN', `${needs}, which is missing.`, { hint: shape });
  if (takesList && typeof value === 'string' && /[\s,]/.test(value)) {
    const hint = "Define it in the provider's `claims`, with `split` set to what separates its items.";
    throw new GadwallError('FORBIDDEN', `${needs} as a list, but it is text that may hold several values.`, { hint });
  }
  // Identity providers write a list of one as its only item.
  const items = (takesList ? [value].flat() : [value]).map(scalarOf);
  if (!items.includes(undefined)) return takesList ? items : items[0];
  throw new GadwallError('FORBIDDEN', `${needs}, which is unusable.`, {
    hint: `${shape} A number must be below 2^53. For objects, use a path such as orgs.*.id, or \`keys\`.`,
  });
}

/** A number becomes text, which fits a column of text as well as one of numbers. */
function scalarOf(item: unknown): string | boolean | undefined {
  // A longer number was rounded when the token was parsed, and may now be someone else's.
  if (typeof item === 'number') return Math.abs(item) < 2 ** 53 ? String(item) : undefined;
  return (typeof item === 'string' && item !== '') || typeof item === 'boolean' ? item : undefined;
}

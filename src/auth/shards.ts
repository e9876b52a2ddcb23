import { isSuffixColumn, testsSuffix, type Grant, type Resource } from '../config/grant-scope.ts';
import { hasCode } from '../errors.ts';
import { scalar, type Field } from '../plan/field.ts';
import { bindFilter, type Filter } from '../plan/filter.ts';
import { PASSING_ORDERS, type Predicate } from '../plan/plan.ts';
import type { PredicateOf } from '../sql/predicate.ts';
import type { Caller } from './access.ts';
import { usableBranches, withClaims } from './claims.ts';

// In a rule, _TABLE_SUFFIX is what follows the grant's prefix. To BigQuery it is what follows the prefix that is read,
// and a shard that is read by its name has none. So a rule is restated for each name.

/** A name inside a wildcard grant. For `orders_1*` in `orders_*`, `head` is "1". */
interface Name {
  readonly head: string;
  readonly isWildcard: boolean;
}

type TextTest = PredicateOf<'compare' | 'in' | 'match'>;

export const TABLE_SUFFIX: Field = { name: '_TABLE_SUFFIX', ...scalar('STRING') };

/** The grant's rule as it applies to one of its tables. True or false where the name alone settles it. */
export function ruleForTable(rule: Filter, grant: Grant, table: Resource, claims: Caller['claims']): Filter | boolean {
  const [granted = '', read = ''] = [grant.scope.table, table.table];
  if (!granted.endsWith('*') || !testsSuffix(grant.where)) return rule;
  const isWildcard = read.endsWith('*');
  return restateFilter(
    rule,
    { head: read.slice(granted.length - 1, isWildcard ? -1 : undefined), isWildcard },
    claims,
    true,
  );
}

/** Whether the name of a shard, or of a narrower wildcard, shows that none of its rows pass the rule. */
export function excludesTable(grant: Grant, table: Resource, claims: Caller['claims']): boolean {
  if (!grant.where || grant.scope.table === table.table) return false;
  try {
    return ruleForTable(grant.where, grant, table, claims) === false;
  } catch (error) {
    // A claim is missing, or of the wrong type.
    if (hasCode(error, 'FORBIDDEN', 'BAD_INPUT')) return true;
    throw error;
  }
}

/** `wanted` is false under a `not`. A test that cannot be restated turns out against the caller. */
function restateFilter(filter: Filter, name: Name, claims: Caller['claims'], wanted: boolean): Filter | boolean {
  const { and = [], or, not, ...tests } = filter;
  const inner = (part: Filter): Filter | boolean => restateFilter(part, name, claims, wanted);
  const parts = (and ?? []).map(inner);
  if (or) parts.push(joined('or', wanted ? usableBranches(or, inner) : or.map(inner)));
  if (not) parts.push(negated(restateFilter(not, name, claims, !wanted)));
  if (isSuffixColumn(tests.column)) {
    const bound = bindFilter(withClaims(tests, claims), { owner: 'The wildcard', fields: [TABLE_SUFFIX] });
    parts.push(restateTest(bound, name, wanted));
  } else if (Object.keys(tests).length > 0) parts.push(tests);
  return joined('and', parts);
}

function restateTest(test: Predicate, name: Name, wanted: boolean): Filter | boolean {
  if (test.kind === 'and')
    return joined(
      'and',
      test.parts.map((part) => restateTest(part, name, wanted)),
    );
  if (test.kind === 'not') return negated(restateTest(test.part, name, !wanted));
  // What is left is isNull, and a suffix never is.
  if (test.kind !== 'compare' && test.kind !== 'in' && test.kind !== 'match') return false;
  if (!name.isWildcard) return passes(name.head, test);
  const rest = name.head === '' ? test : afterHead(name.head, test);
  return typeof rest === 'object' ? { bound: rest } : (rest ?? !wanted);
}

/** The test that the rest of a suffix must pass, given its start. Undefined where there is no such test. */
function afterHead(head: string, test: TextTest): TextTest | boolean | undefined {
  if (test.ignoreCase || (test.kind === 'match' && test.how !== 'startsWith')) return undefined;
  const restOf = (text: unknown): string[] =>
    (text as string).startsWith(head) ? [(text as string).slice(head.length)] : [];
  if (test.kind === 'in') {
    const values = test.values.flatMap(restOf);
    return values.length > 0 && { ...test, values };
  }
  const [rest] = restOf(test.kind === 'match' ? test.text : test.value);
  if (rest === undefined) return passes(head, test);
  return test.kind === 'match' ? { ...test, text: rest } : { ...test, value: rest };
}

function passes(whole: string, test: TextTest): boolean {
  const folded = (text: unknown): string =>
    test.ignoreCase ? (text as string).replaceAll('İ', 'i').toLowerCase().replaceAll('ς', 'σ') : (text as string);
  const suffix = folded(whole);
  if (test.kind === 'in') return test.values.some((value) => folded(value) === suffix);
  if (test.kind === 'compare')
    return PASSING_ORDERS[test.operator].includes(Buffer.compare(Buffer.from(suffix), Buffer.from(folded(test.value))));
  const text = folded(test.text);
  if (test.how === 'like') return likeRegExp(text).test(suffix);
  return suffix[test.how === 'contains' ? 'includes' : test.how](text);
}

function likeRegExp(pattern: string): RegExp {
  const source = pattern.replaceAll(/\\?(.)/gsu, (token, character: string) =>
    token === '%' ? '.*' : token === '_' ? '.' : `\\u{${character.codePointAt(0)?.toString(16)}}`,
  );
  return new RegExp(`^${source}$`, 'su');
}

function negated(part: Filter | boolean): Filter | boolean {
  return typeof part === 'boolean' ? !part : { not: part };
}

function joined(kind: 'and' | 'or', parts: readonly (Filter | boolean)[]): Filter | boolean {
  const settles = kind === 'or';
  if (parts.includes(settles)) return settles;
  const open = parts.filter((part) => typeof part === 'object');
  return open.length > 1 ? { [kind]: open } : (open[0] ?? !settles);
}

import { allOf, type Comparison, type Predicate, type TextMatch } from '../../plan/plan.ts';
import { comparison, portableColumn } from './comparisons.ts';
import { cellOf } from './constants.ts';
import type { Term } from './terms.ts';

/** Passes every row for which DuckDB finds a condition true, and where `isExact` no other. No `where` passes all. */
export interface PushedFilter {
  readonly where?: Predicate;
  readonly isExact: boolean;
}

/** Each comparison, its negation, and itself with the sides swapped. */
const COMPARISONS: Readonly<Record<string, readonly [Comparison, Comparison, string]>> = {
  COMPARE_EQUAL: ['=', '<>', 'COMPARE_EQUAL'],
  COMPARE_NOTEQUAL: ['<>', '=', 'COMPARE_NOTEQUAL'],
  COMPARE_LESSTHAN: ['<', '>=', 'COMPARE_GREATERTHAN'],
  COMPARE_LESSTHANOREQUALTO: ['<=', '>', 'COMPARE_GREATERTHANOREQUALTO'],
  COMPARE_GREATERTHAN: ['>', '<=', 'COMPARE_LESSTHAN'],
  COMPARE_GREATERTHANOREQUALTO: ['>=', '<', 'COMPARE_LESSTHANOREQUALTO'],
};
const MATCHES = new Map<string, TextMatch>([
  ['prefix', 'startsWith'],
  ['starts_with', 'startsWith'],
  ['suffix', 'endsWith'],
  ['ends_with', 'endsWith'],
  ['contains', 'contains'],
  ['~~', 'like'],
  ['!~~', 'like'],
]);

export function pushConditions(conditions: readonly Term[]): PushedFilter {
  return every(conditions.map((term) => push(term, false)));
}

function every(parts: readonly PushedFilter[]): PushedFilter {
  return { where: allOf(...parts.map(({ where }) => where)), isExact: parts.every(({ isExact }) => isExact) };
}

export function anyOf(wheres: readonly (Predicate | undefined)[]): Predicate | undefined {
  if (!wheres.every((where) => where !== undefined)) return undefined;
  return wheres.length === 1 ? wheres[0] : { kind: 'or', parts: wheres };
}

/** NOT is moved down to the tests, since the negation of a weaker condition would be a stronger one. */
function push(term: Term, negated: boolean): PushedFilter {
  if (term?.kind === 'call' && term.name === 'OPERATOR_NOT') return push(term.args[0], !negated);
  if (term?.kind === 'call' && term.name.startsWith('CONJUNCTION_')) {
    const parts = term.args.map((part) => push(part, negated));
    if ((term.name === 'CONJUNCTION_AND') !== negated) return every(parts);
    return { where: anyOf(parts.map(({ where }) => where)), isExact: parts.every(({ isExact }) => isExact) };
  }
  const where = testOf(term, negated);
  return { where, isExact: where !== undefined };
}

function testOf(term: Term, negated: boolean): Predicate | undefined {
  const negatedIf = (negate: boolean, part: Predicate): Predicate => (negate ? { kind: 'not', part } : part);
  const flag = portableColumn(term);
  if (flag?.type.type === 'BOOL') return { kind: 'compare', column: flag, operator: '=', value: !negated };
  if (term?.kind !== 'call') return undefined;
  const { name, args } = term;
  const [subject, operand] = args;
  const signs = name.startsWith('COMPARE_') ? COMPARISONS[name] : undefined;
  if (signs && operand?.kind === 'constant') return comparison(subject, signs[negated ? 1 : 0], operand.constant);
  if (signs && subject?.kind === 'constant')
    return testOf({ ...term, name: signs[2], args: [operand, subject] }, negated);

  const column = portableColumn(subject);
  if (!column) return undefined;
  if (name === 'OPERATOR_IS_NULL' || name === 'OPERATOR_IS_NOT_NULL') {
    return negatedIf(negated !== name.includes('NOT'), { kind: 'isNull', column });
  }
  const how = MATCHES.get(name);
  if (!how && name !== 'COMPARE_IN' && name !== 'COMPARE_NOT_IN') return undefined;
  if (how && column.type.type !== 'STRING') return undefined;
  const values = args
    .slice(1)
    .map((each) => (each?.kind === 'constant' ? cellOf(each.constant, column.type.type) : undefined));
  if (!values.every((value) => value !== undefined)) return undefined;
  if (!how) return negatedIf(negated !== name.includes('NOT'), { kind: 'in', column, values });
  // In DuckDB's LIKE, a backslash is an ordinary character.
  const text = how === 'like' ? String(values[0]).replaceAll('\\', '\\\\') : String(values[0]);
  return negatedIf(negated !== name.startsWith('!'), { kind: 'match', column, how, text });
}

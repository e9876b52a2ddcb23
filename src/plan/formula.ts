import { badInput, GadwallError, quoted } from '../errors.ts';
import { arithmetic, integer, literal, type Operator } from './expression.ts';
import type { Expression } from './plan.ts';
import { parseValue } from './values/parse.ts';

const TOKEN = /(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|[\p{L}_][\p{L}\p{N}_]*|`[^`]+`|\S/giu;
const NUMBER = /^\.?\d/;
const MAX_TOKENS = 100;

/** A number as it was written. Its type depends on what it stands beside. */
type FormulaOperand = Expression | string;

/** Parses + - * /, brackets, numbers and names. `valueOf` gives what a name stands for. */
export function parseFormula(text: string, valueOf: (name: string) => Expression): Expression {
  const tokens = text.match(TOKEN) ?? [];
  if (tokens.length > MAX_TOKENS)
    throw new GadwallError('LIMIT_EXCEEDED', `A formula can have at most ${MAX_TOKENS} names, numbers and signs.`);
  let at = 0;
  const refuse = (wanted: string): never => {
    const found = at < tokens.length ? `has ${quoted(tokens[at])}` : 'ends';
    throw badInput(
      `The formula ${quoted(text)} ${found} where it needs ${wanted}.`,
      "Use + - * /, brackets, numbers and other measures' names. Put a name with other characters in backticks.",
    );
  };

  function chain(operators: readonly string[], operand: () => FormulaOperand): FormulaOperand {
    let left = operand();
    while (operators.includes(tokens[at] ?? '')) {
      const operator = tokens[at++] as Operator;
      const right = operand();
      left = arithmetic(operator, typed(left, right), typed(right, left));
    }
    return left;
  }
  const sum = (): FormulaOperand => chain(['+', '-'], () => chain(['*', '/'], factor));

  function factor(): FormulaOperand {
    const token = tokens[at] ?? '';
    if (!/^(?:[-+(\p{L}_]|\.?\d|`.)/u.test(token)) return refuse('a name or a number');
    at++;
    if (token === '+') return factor();
    if (token === '-') {
      const value = factor();
      if (typeof value !== 'string') return arithmetic('-', integer(0), value);
      return value.startsWith('-') ? value.slice(1) : `-${value}`;
    }
    if (token !== '(') return NUMBER.test(token) ? token : valueOf(token.replaceAll('`', ''));
    const inner = sum();
    if (tokens[at] !== ')') refuse('a closing bracket');
    at++;
    return inner;
  }

  const whole = sum();
  if (at < tokens.length) refuse('an operator');
  return typed(whole, '');
}

/** As in BigQuery, a number with a fraction is a FLOAT64, except beside an exact decimal. */
function typed(operand: FormulaOperand, other: FormulaOperand): Expression {
  if (typeof operand !== 'string') return operand;
  const beside = typeof other === 'string' ? undefined : other.type.type;
  const type = beside === 'NUMERIC' || beside === 'BIGNUMERIC' ? beside : /^-?\d+$/.test(operand) ? 'INT64' : 'FLOAT64';
  return literal(parseValue(operand, { type, mode: 'REQUIRED' }, 'A number in a formula'), type);
}

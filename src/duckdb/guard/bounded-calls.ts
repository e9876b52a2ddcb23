import { exceed } from '../../sql/duckdb-raise.ts';
import { builtin, bytesIn, isBounded, LEAST_VALUE_BYTES, usesLambda, writtenOut } from './bounds.ts';
import { errorAt } from './text.ts';
import { folded, piecesOf, type Token } from './tokens.ts';

// Where the macros of bounds.ts cannot reach a call, its text is changed.

/** A short, fixed replacement needs no measuring, so that a chain of them stays short. */
const MAX_PLAIN_REPLACEMENT = 32;
const MAX_WRITTEN_OUT = 100_000;

/** A CHECK, default or generated column cannot hold a lambda, so there a call's macro is written out without one. */
export function withoutLambdas(source: string, definition: readonly Token[]): Token[] {
  // What follows USING converts the rows once, and is not kept.
  const using = definition.findIndex(({ key, depth }) => key === 'USING' && depth === 0);
  if (using >= 0) return [...withoutLambdas(source, definition.slice(0, using)), ...definition.slice(using)];
  const found = definition.findIndex(({ key }) => key === 'DEFAULT');
  const firstDefault = found < 0 ? Infinity : found;
  const kept: Token[] = [];
  for (let index = 0; index < definition.length; index++) {
    const token = definition[index] as Token;
    const isName = ['.', 'REFERENCES'].includes(definition[index - 1]?.key ?? '');
    const isCall = (token.depth > 0 || index > firstDefault) && definition[index + 1]?.key === '(' && !isName;
    if (!isCall || !usesLambda(nameOf(token))) {
      kept.push(token);
      continue;
    }
    const values: Token[][] = [[]];
    for (index += 2; (definition[index] as Token).depth > token.depth; index++) {
      const inner = definition[index] as Token;
      if (inner.key === ',' && inner.depth === token.depth + 1) values.push([]);
      else values.at(-1)?.push(inner);
    }
    kept.push({ ...token, replacement: ` ${plainCall(source, token, values)} ` });
  }
  return kept;
}

function plainCall(source: string, call: Token, values: readonly Token[][]): string {
  const name = nameOf(call);
  const texts = values.map((value) =>
    piecesOf(withoutLambdas(source, value))
      .map(({ text }) => text)
      .join(''),
  );
  const [by, more] = values[2] ?? [];
  const isPlain = name.endsWith('replace') && by?.kind === 'string' && !more && by.text.length <= MAX_PLAIN_REPLACEMENT;
  const sql = isPlain ? builtin(name, ...texts) : writtenOut(name, texts);
  if (sql.length <= MAX_WRITTEN_OUT) return sql;
  const message = `A CHECK, default or generated column nests too many calls such as ${name}.`;
  throw errorAt(source, call.at, 'LIMIT_EXCEEDED', message, 'Compute the value in a view instead.');
}

/** A caller's statement, changed so that the limits reach the calls that a macro cannot. */
export function withBounds(tokens: readonly Token[]): Token[] {
  return withReduceLimits(withoutSystem(tokens));
}

function nameOf(token: Token | undefined): string {
  return folded((token?.kind === 'quoted' ? token.text.slice(1, -1) : token?.text) ?? '');
}

export function namesSystem(tokens: readonly Token[]): boolean {
  return withoutSystem(tokens).length < tokens.length;
}

/** `system.main.lpad` would go past the macro. */
function withoutSystem(tokens: readonly Token[]): Token[] {
  const kept: Token[] = [];
  for (const [index, token] of tokens.entries()) {
    const isCall = tokens[index + 1]?.key === '(' && isBounded(nameOf(token));
    const before = isCall ? kept.slice(-4).map(nameOf).join(' ') : '';
    const length = before === 'system . main .' ? 4 : /(?:^|[^.] )system \.$/.test(before) ? 2 : 0;
    kept.length -= length;
    kept.push(length > 0 ? { ...token, gap: ' ' } : token);
  }
  return kept;
}

const REDUCERS = new Set(['list_reduce', 'array_reduce', 'reduce']);
/** Words before a bracket that make no more than they are given. */
const ADDING = new Set(
  'greatest least coalesce if abs len length concat list_concat list_append when then else and or not in'.split(' '),
);
const REDUCED_LIMIT = `invoke(lambda "$reduced": CASE WHEN (CASE WHEN ${bytesIn('"$reduced"')} > ${LEAST_VALUE_BYTES} THEN ${exceed(
  `list_reduce cannot make a value of more than ${LEAST_VALUE_BYTES.toLocaleString('en-US')} bytes.`,
  'Join texts with array_to_string, and lists with flatten.',
)} ELSE true END) THEN "$reduced" END, `;

/** The bodies of the reducing lambdas that could multiply their value at each item, as first and last tokens. */
export function multiplyingReduces(tokens: readonly Token[]): [Token, Token][] {
  return tokens.flatMap((call, index): [Token, Token][] => {
    if (tokens[index + 1]?.key !== '(' || !REDUCERS.has(nameOf(call))) return [];
    const next = (from: number, isIt: (token: Token) => boolean): number => {
      let at = from;
      for (let token; (token = tokens[at]) && token.depth > call.depth; at++)
        if (token.depth === call.depth + 1 && isIt(token)) break;
      return at;
    };
    const lambda = next(index + 2, ({ key }) => key === 'LAMBDA');
    if (tokens[lambda]?.key !== 'LAMBDA') return [];
    const start = next(lambda, ({ key }) => key === ':') + 1;
    const body = tokens.slice(
      start,
      next(start, ({ key }) => key === ','),
    );
    const accumulator = nameOf(tokens[lambda + 1]);
    const multiplies =
      body.filter((token) => nameOf(token) === accumulator).length > 1 ||
      body.some(
        (token, at) =>
          token.key === ':' ||
          token.key === 'FOR' ||
          (body[at + 1]?.key === '(' && token.kind !== 'other' && !ADDING.has(nameOf(token))),
      );
    return multiplies ? [[body[0], body.at(-1)] as [Token, Token]] : [];
  });
}

/** A macro cannot take a lambda, so each step's value is measured in the text, which a view then keeps. */
function withReduceLimits(tokens: readonly Token[]): Token[] {
  const bodies = multiplyingReduces(tokens);
  const [firsts, lasts] = [new Set(bodies.map(([first]) => first)), new Set(bodies.map(([, last]) => last))];
  const added = (beside: Token, replacement: string): Token => ({
    ...beside,
    kind: 'other',
    key: '',
    text: '',
    replacement,
  });
  return tokens.flatMap((token) => [
    ...(firsts.has(token) ? [added(token, ` ${REDUCED_LIMIT}`)] : []),
    token,
    ...(lasts.has(token) ? [added(token, ')')] : []),
  ]);
}

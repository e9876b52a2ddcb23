import { exceed, reject } from '../../sql/duckdb-raise.ts';
import { quoteName, quoteText } from '../../sql/duckdb-types.ts';
import type { Session } from '../session.ts';
import { errorAt } from './text.ts';
import { folded, type Token } from './tokens.ts';

// DuckDB's memory limit does not count the values that a function makes, and an interrupt does not reach into a call.
// So each function that can make or cost far more than its input is hidden behind a macro of the same name, which
// measures the arguments first. The macros stand on the search path, so views and generated columns use them too.

const CATALOG = '"$bounds"';

/** DuckDB makes the values of this many rows at a time, on each thread. */
const ROWS_AT_ONCE = 2048;
const LEAST_VALUE_BYTES = 256 * 2 ** 10;
const ITEM_BYTES = 8;

interface Bound {
  readonly limit: (valueBytes: number) => number;
  readonly claim: (limit: string) => string;
  readonly hint: string;
}

const BYTES: Bound = {
  limit: (valueBytes) => valueBytes,
  claim: (limit) => `make a value of more than ${limit} bytes`,
  hint: 'Make a shorter value, or raise duckdb.memoryLimit.',
};
const ITEMS: Bound = {
  limit: (valueBytes) => Math.floor(valueBytes / ITEM_BYTES),
  claim: (limit) => `make a list of more than ${limit} items`,
  hint: 'For many rows, use range or generate_series in FROM.',
};
const PAIRS: Bound = {
  limit: () => 1_000_000,
  claim: (limit) => `compare texts whose lengths multiply to more than ${limit}`,
  hint: 'Compare their beginnings, as in left(text, 1000).',
};

/** A replacement may always make a text this many times as long. */
const FREE_GROWTH = 4;
const MAX_FORMAT_VALUES = 32;

const [A, B, C] = ['"$a"', '"$b"', '"$c"'] as const;

/** One form of a macro: its parameters and body. A parameter with a type breaks lateral joins and aggregates. */
type Form = (name: string, valueBytes: number, isStored?: boolean) => string;

const builtin = (name: string, ...values: string[]): string => `system.main.${quoteName(name)}(${values.join(', ')})`;
const real = (sql: string): string => `CAST(${sql} AS DOUBLE)`;
const bytesIn = (sql: string): string => real(`strlen(CAST(${sql} AS VARCHAR))`);

/** Each argument is given its cast, which may be empty. */
function formOf(
  casts: readonly string[],
  bodyOf: (name: string, valueBytes: number, values: string[]) => string,
): Form {
  const values = [A, B, C, '"$d"'].slice(0, casts.length);
  const parameters = casts.map((_, index) => `p${index}`);
  const given = casts.map((cast, index) => `p${index}${cast}`);
  return (name, valueBytes, isStored) => {
    const body = bodyOf(name, valueBytes, values);
    // Through a lambda, each argument is planned and computed once, however deeply calls are nested.
    const call = isStored
      ? body.replace(/"\$[a-d]"/g, (value) => given[values.indexOf(value)] as string)
      : `invoke(lambda ${values.join(', ')}: ${body}, ${given.join(', ')})`;
    return `(${parameters.join(', ')}) AS ${call}`;
  };
}

function bounded(casts: readonly string[], bound: Bound, size: string): Form {
  return formOf(casts, (name, valueBytes, values) =>
    withSizeLimit(name, bound, valueBytes, size, builtin(name, ...values)),
  );
}

function withSizeLimit(name: string, bound: Bound, valueBytes: number, size: string, call: string): string {
  const limit = bound.limit(valueBytes);
  const refusal = exceed(`${name} cannot ${bound.claim(limit.toLocaleString('en-US'))}.`, bound.hint);
  return `CASE WHEN (CASE WHEN ${size} > ${limit} THEN ${refusal} ELSE true END) THEN ${call} END`;
}

/** Makes a series of each kind that its arguments may call for. Their types pick one while the query is planned. */
function seriesOf(name: string, valueBytes: number, values: string[]): string {
  const types = `concat(${values.map((value) => `typeof([${value}]), ';'`).join(', ')})`;
  const kind = `CASE WHEN contains(${types}, 'TIME ZONE') THEN 'zoned'
    WHEN regexp_matches(${types}, 'DATE|TIME|INTERVAL') THEN 'times' ELSE 'numbers' END`;
  const made = (end: string, step: string, measure: (sql: string) => string): string => {
    const cast = values.map((value, index) => `CAST(${value} AS ${index < 2 ? end : step})`);
    const [first = '', last, by] = cast.map(measure);
    const size = last ? `(${last} - ${first}) / nullif(${by ?? 1}, 0)` : first;
    return withSizeLimit(name, ITEMS, valueBytes, size, builtin(name, ...cast));
  };
  const numbers = `CASE WHEN (CASE WHEN regexp_matches(${types}, 'DECIMAL|DOUBLE|FLOAT|BOOLEAN')
    THEN ${reject(`${name} takes integers, or two times and an interval.`, 'Cast the arguments.')} ELSE true END)
    THEN ${made('BIGINT', 'BIGINT', real)} END`;
  if (values.length < 3) return numbers;
  const times = (type: string): string => made(type, 'INTERVAL', (sql) => `epoch(${sql})`);
  const members = Object.entries({ numbers, times: times('TIMESTAMP'), zoned: times('TIMESTAMPTZ') }).map(
    ([key, list]) => `${key}: CASE WHEN ${kind} = '${key}' THEN ${list} END`,
  );
  return `struct_extract({${members.join(', ')}}, ${kind})`;
}

const series = [[''], ['', ''], ['', '', '']].map((casts) => formOf(casts, seriesOf));

/** `without` is the text with every match left out, and `marked` has one byte in the place of each. */
function replaced(without: string, marked: string, each: string): string {
  const free = `${FREE_GROWTH} * ${bytesIn(A)}`;
  const atMost = `(${bytesIn(A)} + 1) * (${bytesIn(C)} + 1)`;
  const size = `strlen(${without}) + (strlen(${marked}) - strlen(${without})) * ${bytesIn(C)} + ${each}`;
  return `CASE WHEN ${atMost} <= greatest(${LEAST_VALUE_BYTES}, ${free}) THEN 0 WHEN ${size} > ${free} THEN ${size} END`;
}

/** Without options it replaces one match. The pattern and options stay outside the lambda, to be compiled once. */
function regexpReplaced(): Form[] {
  const to = (text: string): string => builtin('regexp_replace', A, 'pattern', text, 'options');
  // Each reference to a group can copy all that was matched.
  const references = `(strlen(${C}) - strlen(${builtin('replace', C, `'\\'`, `''`)}))`;
  const size = replaced(to(`''`), to(`'.'`), `${references} * (${bytesIn(A)} - strlen(${to(`''`)}))`);
  return [
    (name) => `(a, b, c) AS ${builtin(name, 'a', 'b', 'c')}`,
    (name, valueBytes) =>
      `(a, pattern, c, options) AS invoke(lambda ${A}, ${C}: ${withSizeLimit(name, BYTES, valueBytes, size, to(C))}, a, c)`,
  ];
}

/** A macro has no variable arguments, so there is a form for each count. */
function formatted(escape: string, wide: string): Form[] {
  return Array.from({ length: MAX_FORMAT_VALUES + 1 }, (_, count) => (name) => {
    const values = Array.from({ length: count }, (_, index) => `p${index}`);
    return `(${['f', ...values].join(', ')}) AS ${builtin(name, `${CATALOG}.main."$format"(f, '${escape}', '${wide}')`, ...values)}`;
  });
}

const FORMAT_CHECK = `(f, mark, wide) AS CASE WHEN regexp_matches(${builtin('replace', 'f', 'mark', `''`)}, wide)
  THEN CAST(${exceed('A width or precision must be written in the format, and be below 10,000.', 'Pad with lpad or rpad.')} AS VARCHAR)
  ELSE f END`;

const padded: Form[] = [
  (name, valueBytes) =>
    `(a, n, c) AS ${builtin(name, 'a', withSizeLimit(name, BYTES, valueBytes, 'n::INTEGER', 'n::INTEGER'), 'c')}`,
];
const resized = [
  bounded(['', ''], ITEMS, `${real(B)} - len(${A})`),
  bounded(['', '', ''], ITEMS, `(${real(B)} - len(${A})) * ceil(coalesce(${bytesIn(C)}, 1) / 20)`),
];
const compared = [bounded(['', ''], PAIRS, `${bytesIn(A)} * ${bytesIn(B)}`)];
const matched = [
  ['', ''],
  ['', '', '::DOUBLE'],
].map((types) => bounded(types, PAIRS, `${bytesIn(A)} * ${bytesIn(B)}`));

const MACROS: Readonly<Record<string, readonly Form[]>> = {
  range: series,
  generate_series: series,
  list_resize: resized,
  array_resize: resized,
  equi_width_bins: [bounded(['', '', '::BIGINT', '::BOOLEAN'], ITEMS, C)],
  // An item of a list takes 8 bytes, however short its text.
  repeat: [
    bounded(['', '::BIGINT'], BYTES, `${bytesIn(A)} * ${B} * CASE WHEN typeof(${A}) LIKE '%]' THEN 3 ELSE 1 END`),
  ],
  lpad: padded,
  rpad: padded,
  bitstring: [bounded(['', '::INTEGER'], BYTES, `${B} / 8`)],
  replace: [
    bounded(['', '', ''], BYTES, replaced(builtin('replace', A, B, `''`), builtin('replace', A, B, `'.'`), '0')),
  ],
  regexp_replace: regexpReplaced(),
  printf: formatted('%%', String.raw`%[^a-zA-Z]*(\d{5}|\*)`),
  format: formatted('{{', String.raw`\{[^{}]*:[^{}]*(\d{5}|\{)`),
  levenshtein: compared,
  editdist3: compared,
  damerau_levenshtein: compared,
  jaro_similarity: matched,
  jaro_winkler_similarity: matched,
};

function isBounded(name: string): boolean {
  return Object.hasOwn(MACROS, name);
}

function usesLambda(name: string): boolean {
  return isBounded(name) && (MACROS[name] ?? []).some((form) => form(name, 0).includes('invoke('));
}

/** A CHECK, default or generated column cannot hold a lambda. Replacing is common in them, so there it is DuckDB's own. */
export function withoutLambdas(source: string, definition: readonly Token[]): Token[] {
  // What follows USING converts the rows once, and is not kept.
  const using = definition.findIndex(({ key, depth }) => key === 'USING' && depth === 0);
  if (using >= 0) return [...withoutLambdas(source, definition.slice(0, using)), ...definition.slice(using)];
  const found = definition.findIndex(({ key }) => key === 'DEFAULT');
  const firstDefault = found < 0 ? Infinity : found;
  return definition.map((token, index) => {
    const name = token.key.toLowerCase();
    const isName = ['.', 'REFERENCES'].includes(definition[index - 1]?.key ?? '');
    const isCall = (token.depth > 0 || index > firstDefault) && definition[index + 1]?.key === '(' && !isName;
    if (!isCall || !usesLambda(name)) return token;
    if (name.endsWith('replace')) return { ...token, replacement: ` system.main.${token.text}` };
    const message = `A CHECK, default or generated column cannot call ${name}.`;
    throw errorAt(source, token.at, 'UNSUPPORTED', message, 'Compute the value in a view instead.');
  });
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
  `list_reduce cannot ${BYTES.claim(LEAST_VALUE_BYTES.toLocaleString('en-US'))}.`,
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

/** Makes `schema`, which is quoted and qualified, the default, with the bounded functions in force. */
export function searchPathOf(schema: string): string {
  return `SET search_path = ${quoteText(`${schema},${CATALOG}.main`)}`;
}

/** Call once for an instance, before any use of `searchPathOf`. */
export async function defineBounds(session: Session): Promise<void> {
  const definitions = await session.all<{ sql: string }>(`
    SELECT expression AS sql FROM duckdb_constraints() WHERE constraint_type = 'CHECK'
    UNION ALL SELECT coalesce(generation_expression, column_default) AS sql FROM duckdb_columns() WHERE sql IS NOT NULL`);
  const isStored = (name: string): boolean =>
    definitions.some(({ sql }) => new RegExp(`(?<![\\w."])"?${name}"?\\(`, 'i').test(sql.replace(/'[^']*'/g, '')));
  const stored = new Set(Object.keys(MACROS).filter(isStored));
  const [share] = await session.all<{ bytes: string }>(
    `SELECT parse_formatted_bytes(current_setting('memory_limit')) // current_setting('threads') AS bytes`,
  );
  const valueBytes = Math.max(LEAST_VALUE_BYTES, Math.floor(Number(share?.bytes) / ROWS_AT_ONCE));
  const macros = Object.entries(MACROS)
    // With a lambda in one of its definitions, a stored table could take no more rows. Without one, a macro repeats
    // its arguments, which a chain of replacements could not bear.
    .filter(([name]) => !(name.endsWith('replace') && stored.has(name)))
    .map(
      ([name, forms]) =>
        `CREATE MACRO ${CATALOG}.main.${quoteName(name)}${forms.map((form) => form(name, valueBytes, stored.has(name))).join()}`,
    );
  await session.run(
    [`ATTACH ':memory:' AS ${CATALOG}`, `CREATE MACRO ${CATALOG}.main."$format"${FORMAT_CHECK}`, ...macros].join(';\n'),
  );
}

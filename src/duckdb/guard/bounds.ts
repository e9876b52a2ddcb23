import { exceed } from '../../sql/duckdb-raise.ts';
import { quoteName, quoteText } from '../../sql/duckdb-types.ts';
import type { Session } from '../session.ts';
import { errorAt } from './text.ts';
import type { Token } from './tokens.ts';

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

/** One form of a macro: its parameters and body. */
type Form = (name: string, valueBytes: number) => string;

const builtin = (name: string, ...values: string[]): string => `system.main.${quoteName(name)}(${values.join(', ')})`;
const real = (sql: string): string => `CAST(${sql} AS DOUBLE)`;
const bytesIn = (sql: string): string => real(`strlen(CAST(${sql} AS VARCHAR))`);

/** In `type::cast`, the type chooses the form and the argument is then cast. Either may be left out. */
function bounded(types: readonly string[], bound: Bound, size: string): Form {
  const values = [A, B, C, '"$d"'].slice(0, types.length);
  const parameters = types.map((type, index) => `p${index} ${type.replace(/::.*/, '')}`);
  const given = types.map((type, index) => `p${index}${type.replace(/^[^:]*/, '')}`);
  return (name, valueBytes) => {
    const body = withSizeLimit(name, bound, valueBytes, size, builtin(name, ...values));
    // Through a lambda, each argument is planned and computed once, however deeply calls are nested.
    return `(${parameters.join(', ')}) AS invoke(lambda ${values.join(', ')}: ${body}, ${given.join(', ')})`;
  };
}

function withSizeLimit(name: string, bound: Bound, valueBytes: number, size: string, call: string): string {
  const limit = bound.limit(valueBytes);
  const refusal = exceed(`${name} cannot ${bound.claim(limit.toLocaleString('en-US'))}.`, bound.hint);
  return `CASE WHEN (CASE WHEN ${size} > ${limit} THEN ${refusal} ELSE true END) THEN ${call} END`;
}

function series(): Form[] {
  const steps = (span: string, step: string): string => `(${span}) / nullif(${step}, 0)`;
  const span = `${real(B)} - ${real(A)}`;
  return [
    bounded(['::BIGINT'], ITEMS, A),
    bounded(['::BIGINT', '::BIGINT'], ITEMS, span),
    bounded(['BIGINT', 'BIGINT', 'BIGINT'], ITEMS, steps(span, C)),
    ...['TIMESTAMP', 'TIMESTAMPTZ']
      .flatMap((type) => [
        [type, type],
        [type, `VARCHAR::${type}`],
        [`VARCHAR::${type}`, type],
      ])
      .map((ends) => bounded([...ends, '::INTERVAL'], ITEMS, steps(`epoch(${B}) - epoch(${A})`, `epoch(${C})`))),
  ];
}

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
  range: series(),
  generate_series: series(),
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

export function isBounded(name: string): boolean {
  return Object.hasOwn(MACROS, name);
}

function usesLambda(name: string): boolean {
  return isBounded(name) && (MACROS[name] ?? []).some((form) => form(name, 0).includes('invoke('));
}

/** A CHECK, default or generated column cannot hold a lambda. Replacing is common in them, so there it is DuckDB's own. */
export function withoutLambdas(source: string, definition: readonly Token[]): Token[] {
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
  const [share] = await session.all<{ bytes: string }>(
    `SELECT parse_formatted_bytes(current_setting('memory_limit')) // current_setting('threads') AS bytes`,
  );
  const valueBytes = Math.max(LEAST_VALUE_BYTES, Math.floor(Number(share?.bytes) / ROWS_AT_ONCE));
  const macros = Object.entries(MACROS)
    // With a lambda in one of its definitions, a stored table could take no more rows.
    .filter(([name]) => !(usesLambda(name) && isStored(name)))
    .map(
      ([name, forms]) =>
        `CREATE MACRO ${CATALOG}.main.${quoteName(name)}${forms.map((form) => form(name, valueBytes)).join()}`,
    );
  await session.run(
    [`ATTACH ':memory:' AS ${CATALOG}`, `CREATE MACRO ${CATALOG}.main."$format"${FORMAT_CHECK}`, ...macros].join(';\n'),
  );
}

import { scalar } from '../../plan/field.ts';
import { exceed, reject } from '../../sql/duckdb-raise.ts';
import { duckDbType, quoteName, quoteText, WKT } from '../../sql/duckdb-types.ts';
import type { Session } from '../session.ts';

// DuckDB's memory limit does not count the values that a function makes, and an interrupt does not reach into a call.
// So each function that can make or cost far more than its input is hidden behind a macro of the same name, which
// measures the arguments first. The macros stand on the search path, so views and generated columns use them too.

const CATALOG = '"$bounds"';

/** DuckDB makes the values of this many rows at a time, on each thread. */
const ROWS_AT_ONCE = 2048;
export const LEAST_VALUE_BYTES = 256 * 2 ** 10;
const ITEM_BYTES = 8;

interface FunctionLimit {
  readonly limit: (valueBytes: number) => number;
  readonly claim: (limit: string) => string;
  readonly hint: string;
}

const BYTES: FunctionLimit = {
  limit: (valueBytes) => valueBytes,
  claim: (limit) => `make a value of more than ${limit} bytes`,
  hint: 'Make a shorter value, or raise duckdb.memoryLimit.',
};
const ITEMS: FunctionLimit = {
  limit: (valueBytes) => Math.floor(valueBytes / ITEM_BYTES),
  claim: (limit) => `make a list of more than ${limit} items`,
  hint: 'For many rows, use range or generate_series in FROM.',
};
const PAIRS: FunctionLimit = {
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

export const builtin = (name: string, ...values: string[]): string =>
  `system.main.${quoteName(name)}(${values.join(', ')})`;
const real = (sql: string): string => `CAST(${sql} AS DOUBLE)`;
export const bytesIn = (sql: string): string => real(`strlen(CAST(${sql} AS VARCHAR))`);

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

function bounded(casts: readonly string[], bound: FunctionLimit, size: string): Form {
  return formOf(casts, (name, valueBytes, values) =>
    withSizeLimit(name, bound, valueBytes, size, builtin(name, ...values)),
  );
}

function withSizeLimit(name: string, bound: FunctionLimit, valueBytes: number, size: string, call: string): string {
  const limit = bound.limit(valueBytes);
  const refusal = exceed(`${name} cannot ${bound.claim(limit.toLocaleString('en-US'))}.`, bound.hint);
  return `CASE WHEN (CASE WHEN ${size} > ${limit} THEN ${refusal} ELSE true END) THEN ${call} END`;
}

/** Makes a series of each kind that its arguments may call for. Their types pick one while the query is planned. */
function seriesOf(name: string, valueBytes: number, values: string[]): string {
  const types = `concat(${values.map((value) => `typeof([${value}]), ';'`).join(', ')})`;
  const kind = `CASE WHEN contains(${types}, 'TIME ZONE') THEN 'zoned'
    WHEN regexp_matches(${types}, 'DATE|TIME|INTERVAL') THEN 'times' ELSE 'numbers' END`;
  // Every kind is planned, so those that do not apply are made of NULLs.
  const made = (key: string, end: string, step: string, measure: (sql: string) => string): string => {
    const cast = values.map(
      (value, index) =>
        `CAST(${values.length < 3 ? value : `CASE WHEN ${kind} = '${key}' THEN ${value} END`} AS ${index < 2 ? end : step})`,
    );
    const [first = '', last, by] = cast.map(measure);
    const size = last ? `(${last} - ${first}) / nullif(${by ?? 1}, 0)` : first;
    return withSizeLimit(name, ITEMS, valueBytes, size, builtin(name, ...cast));
  };
  const numbers = `CASE WHEN (CASE WHEN regexp_matches(${types}, 'DECIMAL|DOUBLE|FLOAT|BOOLEAN')
    THEN ${reject(`${name} takes integers, or two times and an interval.`, 'Cast the arguments.')} ELSE true END)
    THEN ${made('numbers', 'BIGINT', 'BIGINT', real)} END`;
  if (values.length < 3) return numbers;
  const times = (key: string, type: string): string =>
    `${key}: ${made(key, type, 'INTERVAL', (sql) => `epoch(${sql})`)}`;
  return `struct_extract({numbers: ${numbers}, ${times('times', 'TIMESTAMP')}, ${times('zoned', 'TIMESTAMPTZ')}}, ${kind})`;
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
  const to = (text: string): string => builtin('regexp_replace', A, 'p1', text, 'p3');
  // Each reference to a group can copy all that was matched.
  const references = `(strlen(${C}) - strlen(${builtin('replace', C, `'\\'`, `''`)}))`;
  const size = replaced(to(`''`), to(`'.'`), `${references} * (${bytesIn(A)} - strlen(${to(`''`)}))`);
  return [
    (name) => `(p0, p1, p2) AS ${builtin(name, 'p0', 'p1', 'p2')}`,
    (name, valueBytes, isStored) => {
      const body = withSizeLimit(name, BYTES, valueBytes, size, to(C));
      const call = isStored
        ? body.replaceAll(A, 'p0').replaceAll(C, 'p2')
        : `invoke(lambda ${A}, ${C}: ${body}, p0, p2)`;
      return `(p0, p1, p2, p3) AS ${call}`;
    },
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

/** Lets a function of GEOMETRY values take a GEOGRAPHY, which is a struct around its WKT. */
function spatial(count: number): Form[] {
  const geometry = (value: string): string =>
    `CASE WHEN typeof(${value}) = ${quoteText(duckDbType(scalar('GEOGRAPHY')))}
      THEN CAST(to_json(${value}) ->> '/${WKT}' AS GEOMETRY) ELSE CAST(${value} AS GEOMETRY) END`;
  return [formOf(Array(count).fill(''), (name, _, values) => builtin(name, ...values.map(geometry)))];
}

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
  st_astext: spatial(1),
  st_aswkt: spatial(1),
  st_asbinary: spatial(1),
  st_aswkb: spatial(1),
  st_asgeojson: spatial(1),
  st_intersects_extent: spatial(2),
};

export function isBounded(name: string): boolean {
  return Object.hasOwn(MACROS, name);
}

export function usesLambda(name: string): boolean {
  return isBounded(name) && (MACROS[name] ?? []).some((form) => form(name, 0).includes('invoke('));
}

/** A call, with its limit, as SQL that needs neither a macro nor a lambda. It repeats the `values`. */
export function writtenOut(name: string, values: readonly string[]): string {
  const head = `(${values.map((_, index) => `p${index}`).join(', ')}) AS `;
  const macro = MACROS[name]?.map((form) => form(name, LEAST_VALUE_BYTES, true)).find((sql) => sql.startsWith(head));
  // With no form for so many arguments, DuckDB has none either, and says so.
  if (!macro) return builtin(name, ...values);
  return `(${macro.slice(head.length).replace(/\bp(\d)\b/g, (_, index: string) => `(${values[Number(index)]})`)})`;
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

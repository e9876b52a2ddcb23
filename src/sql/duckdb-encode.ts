import {
  elementOf,
  findField,
  listLevels,
  rangeBounds,
  type Field,
  type FieldType,
  type ValueType,
} from '../plan/field.ts';
import { plainShape, type NumberStyle, type Shape } from '../plan/shape.ts';
import {
  arrayJson,
  jsonByLevels,
  MAX_PLAIN_LEVELS,
  placedMember,
  type DeferList,
  type Placed,
} from './duckdb-nested-json.ts';
import { raise } from './duckdb-raise.ts';
import { boundName, DIGITS, mapList, memberOf, quoteText, unlessNull, WKT } from './duckdb-types.ts';

// The one encoder: SQL with which DuckDB writes values in their one spelling. It joins text rather than calling
// to_json on a row, which rounds long decimals inside JSON values and writes a bare NaN.

/** Their text needs quotes and no escapes. */
const PLAINLY_QUOTED: ReadonlySet<FieldType> = new Set([
  'INT64',
  'NUMERIC',
  'BIGNUMERIC',
  'BYTES',
  'DATE',
  'TIME',
  'DATETIME',
  'TIMESTAMP',
  'INTERVAL',
]);
/** Joined text runs fastest, but takes several times as long to plan, which is most of the work for a wide row. */
const MAX_JOINED_MEMBERS = 200;
const CLOCK = '%H:%M:%S.%f';

/** SQL for a value's text, without quotes; NULL for NULL. Lists, structs and ranges come as JSON. */
export function toText(sql: string, type: ValueType): string {
  if (type.mode === 'REPEATED') return toJson(sql, type);
  switch (type.type) {
    case 'STRING':
    case 'UNKNOWN':
      return sql;
    case 'FLOAT64':
      return `CAST(to_json(${sql}) AS VARCHAR)`;
    case 'NUMERIC':
      return numericText(sql, type);
    case 'BIGNUMERIC':
      return memberOf(sql, DIGITS);
    case 'BYTES':
      return `to_base64(${sql})`;
    case 'TIME':
      return `strftime(DATE '1970-01-01' + ${sql}, '${CLOCK}')`;
    case 'DATETIME':
      return `strftime(${sql}, '%Y-%m-%dT${CLOCK}')`;
    case 'TIMESTAMP':
      // Going by microseconds skips the time zone library. DuckDB's "infinity" has none.
      return `coalesce(strftime(make_timestamp(epoch_us(${sql})), '%Y-%m-%dT${CLOCK}Z'), CAST(${sql} AS VARCHAR))`;
    case 'INTERVAL':
      return intervalText(sql);
    case 'GEOGRAPHY':
      return memberOf(sql, WKT);
    case 'JSON':
      return strictJson(sql);
    case 'RANGE':
    case 'STRUCT':
      return nullableJson(sql, type, undefined, 0);
    default:
      return `CAST(${sql} AS VARCHAR)`;
  }
}

/** SQL for a value's JSON, on one line; never NULL. */
export function toJson(sql: string, type: ValueType, shape?: Shape, depth: number = 0): string {
  if (type.mode !== 'REPEATED') return `coalesce(${nullableJson(sql, type, shape, depth)}, 'null')`;
  if (listLevels(type) > MAX_PLAIN_LEVELS)
    return jsonByLevels(sql, depth, (value, defer) => deepJson(value, type, shape, depth, defer));
  return arrayJson(sql, depth, (element) => toJson(element, elementOf(type), shape, depth + 1));
}

function deepJson(value: Placed, type: ValueType, shape: Shape | undefined, depth: number, defer: DeferList): string {
  if (listLevels(type) <= MAX_PLAIN_LEVELS) return toJson(value.sql, type, shape, depth + 1);
  if (type.mode === 'REPEATED') return defer(value, (item) => deepJson(item, elementOf(type), shape, depth, defer));
  const fields = type.fields ?? [];
  const object = objectJson(shape ?? plainShape(fields), fields, ({ name }) => memberOf(value.sql, name), {
    depth: depth + 1,
    fieldJson: (field, own) => deepJson(placedMember(value, field.name, depth), field, own, depth, defer),
  });
  return `coalesce(${unlessNull(value.sql, object)}, 'null')`;
}

/** SQL for a number, or a list of them, without quotes. It fails where GraphQL's type cannot hold the value. */
function numberJson(sql: string, field: Field, style: NumberStyle, depth: number): string {
  if (field.mode === 'REPEATED')
    return arrayJson(sql, depth, (element) => numberJson(element, elementOf(field), style, depth + 1));
  const text = toText(sql, field);
  const unfit = (values: string): string =>
    raise(
      `The column ${field.name} holds a value that ${style} cannot: it takes ${values}.`,
      `Expose the column without \`as: ${style}\`.`,
    );
  if (style === 'Float') {
    const finite =
      field.type === 'FLOAT64'
        ? `CASE WHEN NOT isfinite(${sql}) THEN ${unfit('finite numbers')} ELSE ${text} END`
        : text;
    return `coalesce(${finite}, 'null')`;
  }
  const whole = `TRY_CAST(${field.type === 'BIGNUMERIC' ? text : sql} AS INTEGER)`;
  const isExact = field.type === 'BIGNUMERIC' ? `CAST(${whole} AS VARCHAR) = ${text}` : `${whole} = ${sql}`;
  const range = 'whole numbers from -2147483648 to 2147483647';
  return `CASE WHEN ${sql} IS NULL THEN 'null' WHEN ${isExact} THEN CAST(${whole} AS VARCHAR) ELSE ${unfit(range)} END`;
}

interface ObjectOptions {
  readonly depth?: number;
  readonly suffix?: string;
  readonly neverNull?: ReadonlySet<Field>;
  /** Writes the members in place of `toJson`. */
  readonly fieldJson?: (field: Field, shape: Shape | undefined) => string;
}

/** SQL for a JSON object of `fields`, followed by `suffix`. `valueOf` gives the SQL of a field. */
export function objectJson(
  shape: Shape,
  fields: readonly Field[],
  valueOf: (field: Field) => string,
  { depth = 0, suffix = '', neverNull, fieldJson }: ObjectOptions = {},
): string {
  const members = shape.length > MAX_JOINED_MEMBERS ? withRuns(shape, fields, valueOf) : shape;
  const parts = members.flatMap((member, index) => {
    const lead = index === 0 ? '{' : ',';
    if (Array.isArray(member)) return [quoteText(lead), `CAST(json_object(${member.join(', ')}) AS VARCHAR)[2:-2]`];
    const key = `${lead}${JSON.stringify(member.key)}:`;
    if (member.kind === 'text') return [quoteText(key + JSON.stringify(member.text))];
    if (member.kind === 'object')
      return [quoteText(key), objectJson(member.shape, fields, valueOf, { depth, fieldJson })];
    const field = findField(fields, member.name);
    if (!field) throw new Error(`The shape names ${member.name}, which the plan does not read.`);
    const sql = valueOf(field);
    if (!member.as && neverNull?.has(field) && field.mode !== 'REPEATED')
      return [quoteText(key), ...presentJson(sql, field, member.shape, depth)];
    return [
      quoteText(key),
      member.as
        ? numberJson(sql, field, member.as, depth)
        : (fieldJson?.(field, member.shape) ?? toJson(sql, field, member.shape, depth)),
    ];
  });
  return concatOf([...parts, quoteText(`${shape.length === 0 ? '{' : ''}}${suffix}`)]);
}

/** Gathers each run of members that are JSON strings into the arguments of one `json_object`. */
function withRuns(
  shape: Shape,
  fields: readonly Field[],
  valueOf: (field: Field) => string,
): (Shape[number] | string[])[] {
  const members: (Shape[number] | string[])[] = [];
  for (const member of shape) {
    const field = member.kind !== 'text' && member.kind !== 'object' && !member.as && findField(fields, member.name);
    if (!field || field.mode === 'REPEATED' || !(field.type === 'STRING' || PLAINLY_QUOTED.has(field.type))) {
      members.push(member);
      continue;
    }
    if (!Array.isArray(members.at(-1))) members.push([]);
    (members.at(-1) as string[]).push(quoteText(member.key), toText(valueOf(field), field));
  }
  return members;
}

/** Joins each quotation mark to the fixed text beside it. */
function concatOf(parts: readonly string[]): string {
  const joined: string[] = [];
  let isLastFixed = false;
  for (const part of parts) {
    const isFixed = /^'(?:[^']|'')*'$/.test(part);
    joined.push(isFixed && isLastFixed ? (joined.pop() as string).slice(0, -1) + part.slice(1) : part);
    isLastFixed = isFixed;
  }
  return `concat(${joined.join(', ')})`;
}

/** Arguments for `concat`, for a value that is known to be there. They cost a third less to plan and run. */
function presentJson(sql: string, type: ValueType, shape?: Shape, depth: number = 0): string[] {
  return PLAINLY_QUOTED.has(type.type) ? [`'"'`, toText(sql, type), `'"'`] : [nullableJson(sql, type, shape, depth)];
}

function nullableJson(sql: string, type: ValueType, shape: Shape | undefined, depth: number): string {
  switch (type.type) {
    case 'STRUCT':
    case 'RANGE': {
      const fields = type.fields ?? rangeBounds(type);
      const valueOf = ({ name }: Field): string => memberOf(sql, type.type === 'RANGE' ? boundName(name) : name);
      return unlessNull(sql, objectJson(shape ?? plainShape(fields), fields, valueOf, { depth }));
    }
    case 'STRING':
    case 'GEOGRAPHY':
    case 'UNKNOWN':
      return `CAST(to_json(${toText(sql, type)}) AS VARCHAR)`;
    case 'FLOAT64':
      return `CASE WHEN isfinite(${sql}) THEN ${toText(sql, type)} ELSE '"' || ${toText(sql, type)} || '"' END`;
    case 'BOOL':
    case 'JSON':
      return toText(sql, type);
    default:
      return `'"' || ${toText(sql, type)} || '"'`;
  }
}

/** SQL for DuckDB's text of a decimal that has a fraction, without its trailing zeros. */
export function trimmedDecimal(text: string): string {
  return String.raw`regexp_replace(${text}, '\.?0*$', '')`;
}

function numericText(sql: string, { precision = 38, scale = 0 }: ValueType): string {
  if (precision <= 18 && scale < precision) {
    const text = `CAST(${sql} AS VARCHAR)`;
    if (scale === 0) return text;
    // Trimming costs three times as much as printing, and only a last digit of 0 needs it.
    const tenUnits = scale === 1 ? '1' : `0.${'1'.padStart(scale - 1, '0')}`;
    return `CASE WHEN ${sql} % ${tenUnits} = 0 THEN ${trimmedDecimal(text)} ELSE ${text} END`;
  }
  // 64-bit decimals print several times faster than 128-bit ones, and most values fit.
  const narrow = `CAST(TRY_CAST(${sql} AS DECIMAL(18, 9)) AS VARCHAR)`;
  return trimmedDecimal(`coalesce(${narrow}, CAST(CAST(${sql} AS DECIMAL(38, 9)) AS VARCHAR))`);
}

function intervalText(sql: string): string {
  const [years, months, days, hours, minutes, micros] = ['year', 'month', 'day', 'hour', 'minute', 'microsecond'].map(
    (part) => `${part}(${sql})`,
  );
  const sign = (...parts: (string | undefined)[]): string =>
    `CASE WHEN least(${parts.join(', ')}) < 0 THEN '-' ELSE '' END`;
  const text =
    `printf('%s%d-%d %d %s%d:%d:%d.%06d', ${sign(years, months)}, abs(${years}), abs(${months}), ${days}, ` +
    `${sign(hours, minutes, micros)}, abs(${hours}), abs(${minutes}), abs(${micros}) // 1000000, abs(${micros}) % 1000000)`;
  // BigQuery writes the fraction in groups of three digits.
  return String.raw`regexp_replace(${text}, '\.000000$|000$', '')`;
}

/** DuckDB's JSON type keeps text as given, and allows line breaks, trailing commas and NaN. */
function strictJson(sql: string): string {
  const text = `CAST(${sql} AS VARCHAR)`;
  const tokens = String.raw`regexp_extract_all(${text}, '"(?:[^"\\]|\\.)*"|,\s*[\]}]|[-+.\w]+|\S')`;
  const mended = mapList(tokens, 99, (token) =>
    [
      `CASE WHEN starts_with(${token}, ',') THEN right(${token}, 1)`,
      `WHEN ltrim(lower(${token}), '-') = 'nan' THEN '"NaN"'`,
      `WHEN ${token} ILIKE 'inf%' THEN '"Infinity"' WHEN ${token} ILIKE '-inf%' THEN '"-Infinity"'`,
      `ELSE ${token} END`,
    ].join(' '),
  );
  const suspect = String.raw`regexp_matches(${text}, '(?i)[\r\n]|,\s*[\]}]|(?:^|[\[:,])\s*-?(?:nan|inf)')`;
  return `CASE WHEN ${suspect} THEN array_to_string(${mended}, '') ELSE ${text} END`;
}

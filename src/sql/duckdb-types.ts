import { GadwallError } from '../errors.ts';
import { elementOf, rangeBounds, type FieldType, type ValueType } from '../plan/field.ts';

// How each of BigQuery's types is held in DuckDB. The three that DuckDB lacks are structs whose member names
// start with "$", which no BigQuery name can, so the type is still known after a view or a caller's SELECT.

/** BIGNUMERIC: the value in units of 10^-38, which compares and sums exactly, then its text. */
export const UNITS = '$units';
export const DIGITS = '$digits';
/** GEOGRAPHY: its WKT, untouched. */
export const WKT = '$wkt';
/** RANGE: `$start` and `$end`. */
export function boundName(bound: string): string {
  return `$${bound}`;
}

export function quoteName(identifier: string): string {
  return `"${identifier.replaceAll('"', '""')}"`;
}

/** For the gateway's own text and for names. Clients' values are bound. */
export function quoteText(text: string): string {
  return `'${text.replaceAll("'", "''")}'`;
}

export function memberOf(sql: string, name: string): string {
  return `struct_extract(${sql}, ${quoteText(name)})`;
}

export function structOf(members: readonly (readonly [name: string, sql: string])[]): string {
  return `struct_pack(${members.map(([name, sql]) => `${quoteName(name)} := ${sql}`).join(', ')})`;
}

/** `value`, or NULL where `sql` is NULL. */
export function unlessNull(sql: string, value: string): string {
  return `CASE WHEN ${sql} IS NOT NULL THEN ${value} END`;
}

/** DuckDB's work to plan a lambda doubles with each lambda around it. */
export const MAX_NESTED_LAMBDAS = 10;
/** A list whose lambdas nest this deeply is converted beside the list that holds it, and not inside its lambda. */
const LIFTED_FROM = 5;

/** One use of `mapList`. */
interface Mapping {
  readonly list: string;
  readonly body: string;
  readonly sql: string;
  /** The same conversion of another list. */
  readonly of: (list: string) => string;
}

/** Those made directly in the lambda whose body is being written. */
let mappings: Mapping[] | undefined;

function bodyOf(element: string, write: (element: string) => string): [body: string, inner: Mapping[]] {
  const outer = mappings;
  const inner: Mapping[] = (mappings = []);
  try {
    return [write(element), inner];
  } finally {
    mappings = outer;
  }
}

/** How many lambdas lie inside one another. */
function lambdaDepth(sql: string): number {
  if (!sql.includes('lambda ')) return 0;
  const depths = [0];
  let most = 0;
  for (const [token] of sql.matchAll(/'[^']*'|"[^"]*"|[()[\]{},]|lambda [^:]*/g)) {
    const outer = depths.at(-2) ?? 0;
    if ('([{'.includes(token)) depths.push(depths.at(-1) ?? 0);
    else if (')]}'.includes(token)) depths.pop();
    else if (token === ',') depths[depths.length - 1] = outer;
    else if (token.startsWith('lambda')) most = Math.max(most, (depths[depths.length - 1] = outer + 1));
  }
  return most;
}

function lambda(parameters: string, body: string): string {
  if (lambdaDepth(body) < MAX_NESTED_LAMBDAS) return `lambda ${parameters}: ${body}`;
  throw new GadwallError('LIMIT_EXCEEDED', "A column's lists nest too deeply to be converted.", {
    hint: 'Leave the column out, or select it as JSON.',
  });
}

export function lambdaOf(depth: number, write: (element: string) => string): string {
  const element = quoteName(`$e${depth}`);
  return lambda(element, bodyOf(element, write)[0]);
}

export function mapList(list: string, depth: number, map: (element: string) => string): string {
  const [element, own, place] = ['e', 'own', 'at'].map((name) => quoteName(`$${name}${depth}`)) as [
    string,
    string,
    string,
  ];
  const [body, inner] = bodyOf(element, map);
  const lifted = new Map<string, Mapping>();
  let rest = body;
  for (const mapping of inner.toReversed()) {
    if (lambdaDepth(mapping.body) + 1 < LIFTED_FROM || mapping.body.includes(element) || !rest.includes(mapping.sql))
      continue;
    const name = quoteName(`$lifted${depth}_${lifted.size}`);
    lifted.set(name, mapping);
    rest = rest.replaceAll(mapping.sql, () => `${name}[${place}]`);
  }
  const each = lambda(lifted.size === 0 ? element : `${element}, ${place}`, rest);
  const of = (sql: string): string => {
    if (lifted.size === 0) return `list_transform(${sql}, ${each})`;
    const lists = [...lifted.values()].map((mapping) =>
      mapEach(`list_transform(${sql}, ${lambda(element, mapping.list)})`, mapping),
    );
    return `invoke(lambda ${[own, ...lifted.keys()].join(', ')}: list_transform(${own}, ${each}), ${sql}, ${lists.join(', ')})`;
  };
  const sql = of(list);
  mappings?.push({ list, body, sql, of });
  return sql;
}

/** Converts the items of a list of lists all at once, and cuts them into their lists again. */
function mapEach(lists: string, mapping: Mapping): string {
  // With a mark before each list's items, the places of the marks tell where the lists start.
  const marks = `flatten(list_transform("$lists", lambda "$l": list_concat([true], list_transform("$l", lambda "$x": false))))`;
  const starts = `list_where(list_transform(${marks}, lambda "$x", "$i": "$i"), ${marks})`;
  const slice = unlessNull('"$l"', `"$items"["$starts"["$i"] - "$i" + 1 : "$starts"["$i"] - "$i" + len("$l")]`);
  const cut = `invoke(lambda "$starts": list_transform("$lists", lambda "$l", "$i": ${slice}), ${starts})`;
  return `invoke(lambda "$lists", "$items": ${cut}, ${lists}, ${mapping.of(`flatten(${lists})`)})`;
}

const SIMPLE_TYPES: Record<Exclude<FieldType, 'NUMERIC' | 'RANGE' | 'STRUCT'>, string> = {
  BOOL: 'BOOLEAN',
  INT64: 'BIGINT',
  FLOAT64: 'DOUBLE',
  BIGNUMERIC: `STRUCT("${UNITS}" BIGNUM, "${DIGITS}" VARCHAR)`,
  STRING: 'VARCHAR',
  BYTES: 'BLOB',
  DATE: 'DATE',
  TIME: 'TIME',
  DATETIME: 'TIMESTAMP',
  TIMESTAMP: 'TIMESTAMPTZ',
  INTERVAL: 'INTERVAL',
  GEOGRAPHY: `STRUCT("${WKT}" VARCHAR)`,
  JSON: 'JSON',
  UNKNOWN: 'VARCHAR',
};

export function duckDbType(type: ValueType): string {
  if (type.mode === 'REPEATED') return `${duckDbType(elementOf(type))}[]`;
  switch (type.type) {
    case 'NUMERIC':
      return type.precision === undefined ? 'DECIMAL(38, 9)' : `DECIMAL(${type.precision}, ${type.scale ?? 0})`;
    case 'RANGE':
      return `STRUCT(${rangeBounds(type)
        .map((bound) => `"${boundName(bound.name)}" ${duckDbType(bound)}`)
        .join(', ')})`;
    case 'STRUCT':
      return `STRUCT(${(type.fields ?? []).map((field) => `${quoteName(field.name)} ${duckDbType(field)}`).join(', ')})`;
    default:
      return SIMPLE_TYPES[type.type];
  }
}

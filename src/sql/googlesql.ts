import { badInput, quoted } from '../errors.ts';
import { scalar, type ValueType } from '../plan/field.ts';
import { tableId } from '../plan/ids.ts';
import type { FunctionCall, SqlSource } from '../plan/plan.ts';
import { spelledOutList, type Bind, type Dialect } from './dialect.ts';

/** Short lists are spelled out, a form that BigQuery prunes partitions by. */
const MAX_SPELLED_OUT_VALUES = 100;
const RESERVED_PREFIX = /^(?:_TABLE_|_FILE_|_PARTITION|_ROW_TIMESTAMP|__ROOT__|_COLIDENTIFIER|_CHANGE_)/i;
/** In an ORDER BY, an output of such a name would hide one of the compiler's own aliases. */
const ALIAS = /^_(?:t|level)\d*$/i;

/** Escapes text for use between backticks or quotes. */
export function escapeGoogleSql(text: string): string {
  return text.replace(/[\\`'"]|\p{Cc}/gu, (character) =>
    /\p{Cc}/u.test(character) ? `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}` : `\\${character}`,
  );
}

function quote(identifier: string): string {
  return `\`${escapeGoogleSql(identifier)}\``;
}

export const googleSql: Dialect = {
  nanIsLargest: false,
  likeEscape: '',
  declaresCollation: true,
  materializes: false,
  enforcesKeys: false,
  quote,
  parameter: (position) => `@${parameterName(position)}`,
  outputName: (name, index) =>
    /^[A-Za-z_]\w{0,127}$/.test(name) && !RESERVED_PREFIX.test(name) && !ALIAS.test(name) ? name : `_column${index}`,
  table({ table, asOf, restriction }, alias, bind) {
    const time = asOf === undefined ? '' : ` FOR SYSTEM_TIME AS OF ${bind(asOf, scalar('TIMESTAMP'))}`;
    return {
      from: `${quote(tableId(table.ref))} AS ${alias}${time}`,
      // The line break ends any comment that the restriction closes with.
      where: restriction === undefined ? undefined : `(${restriction}\n)`,
    };
  },
  computed: ({ sql }) => `(${sql}\n)`,
  operatorSelect: (source, bind) => `(${withBoundParameters(source, bind)}\n)`,
  unnest: (from, _alias, list, depth) => ({
    from: `${from} CROSS JOIN UNNEST(${list}) AS _u${depth}`,
    element: `_u${depth}`,
  }),
  groupKey(sql, { column, bucket, timeZone }, bind) {
    const zone = timeZone === undefined ? '' : `, ${bind(timeZone, scalar('STRING'))}`;
    return { value: bucket ? `${column.type.type}_TRUNC(${sql}, ${bucket}${zone})` : sql };
  },
  measure(sql, { type }, { function: name, quantile, output }) {
    if (quantile) return `APPROX_QUANTILES(${sql}, ${quantile.parts})[SAFE_OFFSET(${quantile.part})]`;
    if (name === 'SUM' && output.type !== type) return `SUM(CAST(${sql} AS ${output.type}))`;
    if (name !== 'AVG' || type !== 'FLOAT64') return `${name}(${sql})`;
    // A running mean makes NaN of an infinity or not, by the order in which the rows come.
    return `IF(IS_INF(MIN(${sql})) OR IS_INF(MAX(${sql})), MIN(${sql}) + MAX(${sql}), AVG(${sql}))`;
  },
  call: callSql,
  range: (count) => `GENERATE_ARRAY(0, ${count} - 1)`,
  firstElement: (sql, depth, test, member) =>
    `(SELECT ${member(`_e${depth}`)} FROM UNNEST(${sql}) AS _e${depth} WITH OFFSET AS _i${depth} WHERE ${test(`_e${depth}`)} ORDER BY _i${depth} LIMIT 1)`,
  // BigQuery does not partition by a FLOAT64.
  partitionKey: (sql, { type }) => (type === 'FLOAT64' ? `TO_JSON_STRING(${sql})` : sql),
  // Plain equalities, which BigQuery can join by hash. Text stays text, to keep its collation.
  isSameGroup: (left, right, { type }) =>
    type === 'STRING'
      ? `(${left} IS NULL) = (${right} IS NULL) AND IFNULL(${left}, '') = IFNULL(${right}, '')`
      : `TO_JSON_STRING(${left}) = TO_JSON_STRING(${right})`,
  member: (sql, parent, { name }) =>
    parent.type === 'RANGE' ? `RANGE_${name.toUpperCase()}(${sql})` : `${sql}.${quote(name)}`,
  struct: (members) => `STRUCT(${members.map(([name, sql]) => `${sql} AS ${quote(name)}`).join(', ')})`,
  digest: (values) =>
    `TO_HEX(MD5(TO_JSON_STRING(STRUCT(${values.map(([sql, type]) => encodable(sql, type)).join(', ')}))))`,
  rankedList: (sql, rank) => `ARRAY_AGG(${sql} ORDER BY ${rank})`,
  nullWitness(sql, { mode, fields = [] }) {
    if (mode === 'REQUIRED') return undefined;
    // To test the struct itself is to read all of its leaves.
    const leaf = fields.find((field) => field.mode === 'REQUIRED' && !field.fields);
    return leaf ? `${sql}.${quote(leaf.name)}` : sql;
  },
  mapList: (sql, depth, map) =>
    `ARRAY(SELECT ${map(`_e${depth}`)} FROM UNNEST(${sql}) AS _e${depth} WITH OFFSET AS _i${depth} ORDER BY _i${depth})`,
  anyElement: (sql, depth, test) => `EXISTS(SELECT 1 FROM UNNEST(${sql}) AS _e${depth} WHERE ${test(`_e${depth}`)})`,
  comparable: (sql) => sql,
  uncollated: (sql) => `COLLATE(${sql}, '')`,
  isNaN: (sql) => `IS_NAN(${sql})`,
  inList(sql, values, type, context) {
    if (values.length <= MAX_SPELLED_OUT_VALUES) return spelledOutList(sql, values, type, context);
    const list = context.bind(values, { ...type, mode: 'REPEATED' });
    const mapped = context.map('_v');
    return mapped === '_v' ? `${sql} IN UNNEST(${list})` : `${sql} IN (SELECT ${mapped} FROM UNNEST(${list}) AS _v)`;
  },
};

function callSql({ name, type: { type }, unit, timeZone }: FunctionCall, args: readonly string[], bind: Bind): string {
  const [a, b] = args;
  const zone = (): string => (timeZone === undefined ? '' : `, ${bind(timeZone, scalar('STRING'))}`);
  switch (name) {
    case '+':
    case '-':
    case '*':
      return `(${a} ${name} ${b})`;
    case '/':
      return `(${a} / NULLIF(${b}, 0))`;
    case 'FLOOR_TO':
      return `(${a} - MOD(MOD(${a}, ${b}) + ${b}, ${b}))`;
    case 'DIV':
    case 'MOD':
    case 'CONCAT':
    case 'ABS':
    case 'LENGTH':
    case 'SUBSTR':
    case 'STRPOS':
    case 'FLOOR':
    case 'COALESCE':
    case 'JSON_VALUE':
      return `${name}(${args.join(', ')})`;
    case 'CAST':
      return `CAST(${a} AS ${type})`;
    case 'PARSE':
      return `SAFE_CAST(REGEXP_EXTRACT(${a}, ${b}) AS ${type})`;
    case 'LIST':
      return `ARRAY(SELECT _v FROM UNNEST([${args.join(', ')}]) AS _v WITH OFFSET AS _i WHERE _v IS NOT NULL ORDER BY _i)`;
    case 'LOCAL':
      return `DATETIME(${a}${zone()})`;
    case 'INSTANT':
      return `TIMESTAMP(${a}${zone()})`;
    case 'EXTRACT':
      return `EXTRACT(${unit} FROM ${a})`;
    case 'ADD':
      return `DATETIME_ADD(${a}, INTERVAL ${b} ${unit})`;
    case 'SINCE_EPOCH':
      return `DATETIME_DIFF(${a}, DATETIME '1970-01-01', ${unit})`;
  }
}

/** The value with its geographies as text and its ranges as structs, which TO_JSON_STRING is sure to take. */
function encodable(sql: string, type: ValueType, depth: number = 1): string {
  if (isEncodable(type)) return sql;
  if (type.mode === 'REPEATED')
    return googleSql.mapList(sql, depth, (element) => encodable(element, { ...type, mode: 'REQUIRED' }, depth + 1));
  if (type.type === 'GEOGRAPHY') return `ST_ASTEXT(${sql})`;
  const members =
    type.type === 'RANGE'
      ? [`RANGE_START(${sql})`, `RANGE_END(${sql})`]
      : (type.fields ?? []).map((member) => encodable(googleSql.member(sql, type, member), member, depth));
  return `STRUCT(${sql} IS NULL, ${members.join(', ')})`;
}

function isEncodable({ type, fields = [] }: ValueType): boolean {
  return type !== 'GEOGRAPHY' && type !== 'RANGE' && fields.every(isEncodable);
}

export function parameterName(position: number): string {
  return `_p${position}`;
}

const inQuotes = (quote: string): string => String.raw`${quote}(?:\\[^]|[^\\])*?${quote}`;
const TOKEN = new RegExp(
  [
    String.raw`(?:--|#)[^\r\n]*|/\*[^]*?\*/|@@\w+|;`,
    ...["'''", '"""', "'", '"', '`'].map(inQuotes),
    '@(`?)(\\w+)\\1',
  ].join('|'),
  'g',
);

/**
 * An operator's SELECT, fit to stand in brackets, with each @name bound anew. So one statement can hold several
 * SELECTs that give one name different values.
 */
function withBoundParameters({ name: source, sql, params }: SqlSource, bind: Bind): string {
  const bound = new Map<string, string>();
  return sql.replace(TOKEN, (token, _quote, given: string | undefined) => {
    if (given === undefined) return token === ';' ? ' ' : token;
    const name = given.toLowerCase();
    const param = params.find((each) => each.name?.toLowerCase() === name);
    if (!param) throw badInput(`Parameter ${quoted(given)} of ${source} has no value.`);
    if (!bound.has(name)) bound.set(name, bind(param.value, param.type));
    return bound.get(name) as string;
  });
}

/** The text with no comments, strings or parameters, and names in double quotes, so that any SQL lexer can take it. */
export function withoutLiterals(sql: string): string {
  return sql.replace(TOKEN, (token) => {
    if (token.startsWith('`')) return `"${token.slice(1, -1).replaceAll('"', '""')}"`;
    return /^['"@]/.test(token) ? " '' " : ' ';
  });
}

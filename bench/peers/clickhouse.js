// Plain Yoga resolvers over ClickHouse, which runs in this process. The argument describes one table. With `parquet`
// in it, this loads that file into the table and ends.
import { createServer } from 'node:http';
import { Session } from 'chdb';
import { createSchema, createYoga } from 'graphql-yoga';

const { folder, parquet, table } = JSON.parse(process.argv[2]);
const { name, columns, key, tenant, time, amount, dimensions } = table;
const TYPES = {
  STRING: ['String', 'String'],
  INT64: ['Int64', 'String'],
  FLOAT64: ['Float64', 'Float'],
  NUMERIC: ['Decimal(12, 2)', 'String'],
  BOOL: ['Bool', 'Boolean'],
  TIMESTAMP: [`DateTime64(6, 'UTC')`, 'String'],
};

function storedType({ type, mode, fields, isLabel }) {
  if (fields) return `Tuple(${fields.map((field) => `${field.name} ${storedType(field)}`)})`;
  const [scalar] = TYPES[type];
  if (mode === 'REPEATED') return `Array(${scalar})`;
  return isLabel ? `LowCardinality(${scalar})` : scalar;
}

if (parquet) {
  const session = new Session(folder);
  session.query('CREATE DATABASE bench');
  session.query(`CREATE TABLE bench.${name} (${columns.map((column) => `${column.name} ${storedType(column)}`)},
    INDEX by_key ${key} TYPE bloom_filter(0.001) GRANULARITY 1) ENGINE = MergeTree ORDER BY (${tenant}, ${time})`);
  session.query(`INSERT INTO bench.${name} SELECT * FROM file('${parquet}')`);
  session.query(`OPTIMIZE TABLE bench.${name} FINAL`);
  session.close();
  process.exit();
}

/** A session runs one query at a time. More than this many gain nothing. */
const SESSIONS = 16;
const idle = Array.from({ length: SESSIONS }, () => new Session(folder));
const waiting = [];
for (const session of idle) {
  // The clients keep every core busy, so a query is cheapest on one thread.
  session.query(`SET max_threads = 1, date_time_output_format = 'iso', date_time_input_format = 'best_effort',
    output_format_json_quote_64bit_integers = 1, output_format_json_quote_decimals = 1`);
}

async function rows(sql) {
  const session = idle.pop() ?? (await new Promise((resolve) => waiting.push(resolve)));
  try {
    return (await session.queryAsync(sql, { format: 'JSON' })).json().data;
  } finally {
    if (waiting.length > 0) waiting.shift()(session);
    else idle.push(session);
  }
}

// chdb runs queries that have parameters one after another, so values are written into the text.
const quoted = (text) => `'${text.replace(/['\\]/g, '\\$&')}'`;
const instant = (text) => `fromUnixTimestamp64Milli(${Date.parse(text)}, 'UTC')`;
const KEYS = {
  DAY: `toStartOfDay(${time})`,
  MONTH: `toDateTime(toStartOfMonth(${time}), 'UTC')`,
  ...Object.fromEntries(dimensions.map((dimension) => [dimension, dimension])),
};

async function groups(_, { tenant: owner, from, to, by, top }) {
  const keys = by.map((_, index) => `key${index}`);
  const selected = [...by.map((each, index) => `${KEYS[each]} AS ${keys[index]}`), 'count() AS count'];
  const found = await rows(`SELECT ${selected}, sum(${amount}) AS total FROM bench.${name}
    WHERE ${time} >= ${instant(from)} AND ${time} < ${instant(to)} ${owner ? `AND ${tenant} = ${quoted(owner)}` : ''}
    ${by.length > 0 ? `GROUP BY ${keys} ORDER BY ${top ? `count DESC, ${keys} LIMIT ${top}` : keys}` : ''}`);
  return found.map((row) => ({
    count: row.count,
    total: Number(row.count) > 0 ? row.total : null,
    keys: keys.map((each) => row[each]),
  }));
}

function fieldOf({ name: field, type, mode, fields }) {
  const named = fields ? field : TYPES[type][1];
  return `${field}: ${mode === 'REPEATED' ? `[${named}]` : named}`;
}

const ofTenant = (owner) => `SELECT * FROM bench.${name} WHERE ${tenant} = ${quoted(owner)}`;
const structs = columns.filter((column) => column.fields);
const schema = createSchema({
  typeDefs: `
    ${structs.map((struct) => `type ${struct.name} { ${struct.fields.map(fieldOf)} }`).join('\n')}
    type Row { ${columns.map(fieldOf)} }
    type Group { keys: [String]!, count: Int!, total: String }
    enum Key { ${Object.keys(KEYS)} }
    type Query {
      groups(tenant: String, from: String!, to: String!, by: [Key!]!, top: Int): [Group!]!
      newest(tenant: String!, before: String!, first: Int!): [Row!]!
      row(tenant: String!, id: String!): Row
    }`,
  resolvers: {
    Query: {
      groups,
      newest: (_, { tenant: owner, before, first }) =>
        rows(`${ofTenant(owner)} AND ${time} < ${instant(before)} ORDER BY ${time} DESC LIMIT ${first}`),
      row: async (_, { tenant: owner, id }) => (await rows(`${ofTenant(owner)} AND ${key} = ${quoted(id)} LIMIT 1`))[0],
    },
  },
});

const server = createServer(createYoga({ schema, logging: false }));
server.listen(0, '127.0.0.1', () => console.log(`http://127.0.0.1:${server.address().port}/graphql`));

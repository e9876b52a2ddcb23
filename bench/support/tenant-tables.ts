// Tables as they are in BigQuery: many tenants, random ids, no primary key, and rows in order of arrival.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { version } from '@duckdb/node-api';
import { prepared } from './prepared.ts';
import { withDuckDb } from './shop.ts';

export const ROWS = Number(process.env.BENCH_ROWS ?? 5_000_000);
export const START_MS = Date.UTC(2025, 0, 1);
export const DAY_MS = 86_400_000;
export const DAYS = 365;
const SAMPLED_KEYS = 100_000;

/** SQL for a number from 0 up to 1, which depends on the row and on `salt` alone. */
const random = (salt) => `(hash(i::VARCHAR || '${salt}') % 1000003 / 1000003)`;
/** Below `limit`. The higher the `skew`, the more often it is small. */
const below = (limit, salt, skew = 1) => `floor(${limit} * pow(${random(salt)}, ${skew}))::BIGINT`;
const oneOf = (salt, words) => `string_split('${words}', ' ')[1 + ${below(words.split(' ').length, salt, 2)}]`;
const money = (salt) => `(${below(50_000, salt, 2)} / 100)::DECIMAL(12, 2)`;
const arrival = (rows) => `make_timestamptz(${START_MS * 1000} + i * ${Math.floor((DAYS * DAY_MS * 1000) / rows)})`;
const column = (name, type, sql, more) => ({ name, type, sql, ...more });
/** ClickHouse is told which columns have few values. */
const label = (name, words) => column(name, 'STRING', oneOf(name, words), { isLabel: true });

export const EVENTS = {
  name: 'events',
  rows: ROWS,
  key: 'event_id',
  tenant: 'tenant',
  time: 'created_at',
  amount: 'amount',
  /** What the panels group by. The first is also for all tenants together, and the last has many values. */
  dimensions: ['country', 'kind', 'device', 'page'],
  columns: [
    column('event_id', 'STRING', 'md5(i::VARCHAR)::UUID::VARCHAR'),
    column('tenant', 'STRING', `'tenant-' || ${below(400, 'tenant', 3)}`, { isLabel: true }),
    column('created_at', 'TIMESTAMP', arrival(ROWS)),
    column('user_id', 'STRING', `'user-' || ${below(1_000_000, 'user')}`),
    label('kind', 'view click search signup purchase refund'),
    label('country', 'US DE GB FR JP BR IN CA AU ES IT MX'),
    label('device', 'phone desktop tablet'),
    column('page', 'STRING', `'/page/' || ${below(2000, 'page', 3)}`, { isLabel: true }),
    column('amount', 'NUMERIC', money('amount')),
    column('duration_ms', 'INT64', below(60_000, 'duration', 2)),
  ],
};

/** Of another shape, to show whether speed on the events holds elsewhere. Do not tune to it. */
export const SHIPMENTS = {
  name: 'shipments',
  rows: Math.ceil(ROWS / 2),
  key: 'tracking',
  tenant: 'merchant',
  time: 'sent_at',
  amount: 'price',
  dimensions: ['carrier', 'status', 'service', 'depot'],
  columns: [
    label('status', 'delivered moving held returned lost'),
    column('note', 'STRING', `repeat(md5('note' || i) || ' ', 1 + ${below(8, 'note', 2)}) || 'end'`),
    column('sent_at', 'TIMESTAMP', arrival(Math.ceil(ROWS / 2))),
    column('merchant', 'INT64', `7919 * ${below(1500, 'merchant', 2)}`),
    // An odd factor gives each row a different number.
    column('tracking', 'INT64', '(i::HUGEINT * 2862933555777941757 % 4611686018427387904)::BIGINT'),
    label('carrier', 'air rail road sea bike post van'),
    label('service', 'standard express overnight freight'),
    column('depot', 'INT64', below(300, 'depot', 2)),
    column('price', 'NUMERIC', money('price')),
    column('duty', 'NUMERIC', money('duty')),
    column('weight', 'FLOAT64', `${below(40_000, 'weight')} / 8`),
    column('insured', 'BOOL', `${random('insured')} < 0.2`),
    column('recipient', 'STRING', `'Recipient ' || md5('recipient' || i)`),
    column('reference', 'STRING', `'ref-' || sha1('reference' || i)`),
    column(
      'address',
      'STRUCT',
      `{ street: 'Street ' || ${below(90_000, 'street')}, city: 'City ' || ${below(900, 'city', 2)} }`,
      { fields: ['street', 'city'].map((name) => ({ name, type: 'STRING' })) },
    ),
    column('tags', 'STRING', `['fragile', 'cold', 'gift', 'heavy'][1:${below(5, 'tags')}]`, { mode: 'REPEATED' }),
  ],
};

export const fieldsOf = ({ columns }) => columns.map(({ name, type, mode, fields }) => ({ name, type, mode, fields }));

/** The folder that holds the table as rows.parquet, from which every side loads it. */
export function filesOf({ name, rows, columns, key, tenant }) {
  const select = `SELECT ${columns.map((each) => `${each.sql} AS ${each.name}`)} FROM range(${rows}) AS _(i)`;
  return prepared(`${name}-${rows}`, [select, version()], (folder) =>
    withDuckDb(async (duckDb) => {
      await duckDb.run(`COPY (${select}) TO '${folder}/rows.parquet'`);
      await duckDb.run(`COPY (SELECT ${key}::VARCHAR AS id, ${tenant}::VARCHAR AS tenant FROM '${folder}/rows.parquet'
        USING SAMPLE reservoir(${SAMPLED_KEYS} ROWS) REPEATABLE (1)) TO '${folder}/keys.json' (ARRAY)`);
    }),
  );
}

/** The `id` and `tenant` of rows from all over the table. */
export const sampledKeys = (files) => JSON.parse(readFileSync(join(files, 'keys.json'), 'utf8'));

import type { Database } from '../../duckdb/database.ts';
import { scalar } from '../../plan/field.ts';
import { saveDetails, type TableDetails } from './details.ts';

const DEMO_ORDERS = 50_000;
const ORDERS_PER_CUSTOMER = 20;
const PRODUCTS = 60;
const TWO_YEARS_IN_SECONDS = 731 * 86_400;
const TREES =
  'Alder Aspen Birch Bramble Cedar Elm Fern Hazel Heather Holly Juniper Larch Linden Maple Oak Pine Rowan Willow';
const PLACES = 'Bay Brook Cove Creek Dale Fell Glen Harbour Hill Lake Meadow Moor Point Ridge Valley';
const TRADES = 'Birders Camp College Gallery Guides Lodge Museum Outfitters Reserve School Studio Supply Tours Trust';
const WEB_USERS = 3600;
/** From 1 July to 31 December 2025. */
const WEB_DAYS = 184;

/** A number below `range` that depends on `seed` and `salt` alone, so the data is the same everywhere. */
function pick(seed: string, salt: number, range: number): string {
  return `CAST(hash(hash(${seed}) // 64 + ${salt}) % ${range} AS BIGINT)`;
}

function oneOf(seed: string, salt: number, choices: string): string {
  const list = choices.split(' ');
  return `[${list.map((choice) => `'${choice}'`).join(', ')}][1 + ${pick(seed, salt, list.length)}]`;
}

function shopSql(orders: number): string {
  const customers = Math.ceil(orders / ORDERS_PER_CUSTOMER);
  const country = (customer: string): string => oneOf(customer, 1, 'US US US DE DE GB FR JP BR IN CA AU');
  const customer = `(1 + ${pick('i', 2, customers)})`;
  return `
    CREATE SCHEMA shop;
    CREATE TABLE shop.customers (
      id BIGINT PRIMARY KEY, name VARCHAR NOT NULL, country VARCHAR NOT NULL, tier VARCHAR NOT NULL,
      address STRUCT(street VARCHAR, postcode VARCHAR), tags VARCHAR[], joined_on DATE NOT NULL);
    INSERT INTO shop.customers
    SELECT i, concat_ws(' ', ${oneOf('i', 19, TREES)}, ${oneOf('i', 20, PLACES)}, ${oneOf('i', 21, TRADES)}),
      ${country('i')}, ${oneOf('i', 3, 'basic basic basic plus plus premium')},
      {street: (1 + ${pick('i', 4, 200)}) || ' ' || ${oneOf('i', 5, 'Marsh Reed Willow Heron')} || ' Road',
       postcode: printf('%05d', ${pick('i', 6, 100_000)})},
      ['newsletter', 'wholesale', 'early-adopter'][1:${pick('i', 7, 4)}],
      DATE '2022-01-01' + CAST(${pick('i', 8, 730)} AS INTEGER)
    FROM range(1, ${customers + 1}) AS _(i);

    CREATE TABLE shop.products (id BIGINT PRIMARY KEY, name VARCHAR NOT NULL, category VARCHAR NOT NULL, price DECIMAL(12, 2) NOT NULL);
    INSERT INTO shop.products
    SELECT i, ${oneOf('i', 9, 'Field Pocket Marsh Winter')} || ' ' || ${oneOf('i', 10, 'binoculars guide jacket flask tripod')} || ' ' || i,
      ${oneOf('i', 11, 'optics books clothing gear')}, (199 + ${pick('i', 12, 20_000)}) * 0.01
    FROM range(1, ${PRODUCTS + 1}) AS _(i);

    CREATE TABLE shop.items (
      id BIGINT PRIMARY KEY, order_id BIGINT NOT NULL, product_id BIGINT NOT NULL, quantity BIGINT NOT NULL, price DECIMAL(12, 2) NOT NULL);
    INSERT INTO shop.items
    SELECT i, (i + 1) // 2, product.id, 1 + ${pick('i', 14, 4)}, product.price
    FROM range(1, ${orders * 2 + 1}) AS _(i) JOIN shop.products AS product ON product.id = 1 + ${pick('i', 13, PRODUCTS)}
    ORDER BY i;

    CREATE TABLE shop.orders (
      id BIGINT PRIMARY KEY, customer_id BIGINT NOT NULL, status VARCHAR NOT NULL, country VARCHAR NOT NULL,
      amount DECIMAL(12, 2) NOT NULL, quantity BIGINT NOT NULL, discount DOUBLE, created_at TIMESTAMPTZ NOT NULL, note VARCHAR);
    INSERT INTO shop.orders
    SELECT i, ${customer}, ${oneOf('i', 15, 'paid paid paid paid shipped shipped pending refunded')}, ${country(customer)},
      amount, quantity, nullif(${pick('i', 16, 6)}, 0) / 20,
      CAST(make_timestamp(CAST(1704067200 + (i - 1) * ${TWO_YEARS_IN_SECONDS} // ${orders} AS BIGINT) * 1000000 + ${pick('i', 17, 1_000_000)}) AS TIMESTAMPTZ),
      ['Leave at the door', 'Gift wrap, please', 'Call on arrival'][1 + ${pick('i', 18, 8)}]
    FROM (SELECT order_id AS i, sum(price * quantity) AS amount, sum(quantity) AS quantity FROM shop.items GROUP BY order_id)
    ORDER BY i`;
}

/** Three online stores that gain users, lose them as they age, and each have their own busy days and hours. */
function webSql(): string {
  const chance = (seed: string, salt: number): string => `(${pick(seed, salt, 10_000)} / 10000)`;
  const countries = (home: string): string =>
    oneOf('i', 32, `${home} ${home} ${home} ${home} ${home} US US US US GB GB DE DE FR FR CA NL ES SE IT`);
  return `
    CREATE SCHEMA web;
    CREATE TABLE web.users (
      id BIGINT PRIMARY KEY, tenant VARCHAR NOT NULL, country VARCHAR NOT NULL, tier VARCHAR NOT NULL, joined_on DATE NOT NULL);
    INSERT INTO web.users
    SELECT i, tenant,
      CASE tenant WHEN 'alder' THEN ${countries('US')} WHEN 'kestrel' THEN ${countries('DE')} ELSE ${countries('GB')} END,
      ${oneOf('i', 33, 'basic basic basic basic basic basic plus plus plus premium')},
      -- The lower the power, the more of a store's users joined late in the year.
      DATE '2025-01-01' + CAST(floor(365 * pow((i - 0.5) / ${WEB_USERS},
        CASE tenant WHEN 'alder' THEN 0.5 WHEN 'kestrel' THEN 1.3 ELSE 0.3 END)) AS INTEGER)
    FROM (SELECT i, ${oneOf('i', 31, 'alder alder alder kestrel kestrel tern')} AS tenant FROM range(1, ${WEB_USERS + 1}) AS _(i));

    CREATE TABLE web.events (
      tenant VARCHAR NOT NULL, user_id BIGINT NOT NULL, name VARCHAR NOT NULL, country VARCHAR NOT NULL,
      amount DECIMAL(12, 2), occurred_at TIMESTAMPTZ NOT NULL);
    INSERT INTO web.events
    WITH days AS MATERIALIZED (
      SELECT n, DATE '2025-07-01' + CAST(n AS INTEGER) AS day, isodow(day) > 5 AS weekend,
        if(day BETWEEN '2025-11-27' AND '2025-12-01', 1.6, if(day BETWEEN '2025-12-24' AND '2025-12-26', 0.6, 1))::DOUBLE AS season
      FROM range(${WEB_DAYS}) AS _(n)
    ), visits AS (
      SELECT users.*, day, id * ${WEB_DAYS} + n AS seed, ${chance('seed', 35)} * if(tier = 'basic', 1, 0.7) AS reluctance,
        CASE WHEN weekend THEN 13 WHEN tenant = 'tern' THEN 8 WHEN tenant = 'kestrel' THEN 13
          WHEN ${chance('seed', 36)} < 0.35 THEN 12 ELSE 19 END AS peak
      FROM (SELECT *, joined_on + CAST(500 * pow(${chance('id', 42)}, 3) AS INTEGER) AS left_on FROM web.users) AS users
      JOIN days ON day BETWEEN joined_on AND left_on
      WHERE day = joined_on OR ${chance(`id * ${WEB_DAYS} + n`, 34)} < season * (0.15 + 2 / (day - joined_on + 7))
        * if(weekend, if(tenant = 'kestrel', 1.35, 0.7), 1)
    )
    SELECT tenant, id, name, country,
      if(name = 'purchase', 6 + 30 * pow(${chance('seed', 40)} + ${chance('seed', 41)}, 2)
        * CASE tier WHEN 'basic' THEN 0.7 WHEN 'plus' THEN 1 ELSE 1.5 END, NULL),
      make_timestamptz(1000000 * CAST(epoch(day) + step * 90 + 3600 * if(${chance('seed', 37)} < 0.12, 23.9 * ${chance('seed', 38)},
        peak + 4.9 * (${chance('seed', 38)} - ${chance('seed', 39)})) AS BIGINT)) AS occurred_at
    FROM visits JOIN (VALUES (0, 'visit', 1), (1, 'add_to_cart', 0.25), (2, 'purchase', 0.1)) AS _(step, name, share)
      ON reluctance < share
    ORDER BY occurred_at, id`;
}

/** Foreign keys, from columns to the `id` of other tables in the dataset. */
function references(project: string, dataset: string, keys: Record<string, string>): TableDetails {
  return {
    foreignKeys: Object.entries(keys).map(([from, table]) => ({
      table: { project, dataset, table },
      columns: [{ from, to: 'id' }],
    })),
  };
}

/** Leaves a dataset of that name as it is, since the user may have changed it or made it. */
async function generateDataset(
  database: Database,
  dataset: string,
  sql: string,
  details: Record<string, TableDetails>,
): Promise<void> {
  const [existing] = await database.all(
    `FROM duckdb_schemas() WHERE database_name = current_database() AND lower(schema_name) = '${dataset}'`,
  );
  if (existing) return;
  await database.transaction(async (session) => {
    await session.run(sql);
    for (const [table, value] of Object.entries(details)) {
      await saveDetails(session, { dataset, table }, { ...value, createdAt: Date.now() });
    }
  });
}

export function generateShop(database: Database, project: string, orders: number = DEMO_ORDERS): Promise<void> {
  return generateDataset(database, 'shop', shopSql(orders), {
    '': { description: 'A generated shop, to try Gadwall on.' },
    customers: { description: 'Generated customers, with a struct and a repeated column.' },
    products: { description: 'Generated products.' },
    orders: {
      description: 'Generated orders of 2024 and 2025.',
      fields: [
        { name: 'amount', ...scalar('NUMERIC'), description: 'The sum of the items, before any discount.' },
        { name: 'discount', ...scalar('FLOAT64'), description: 'A fraction of the amount.' },
      ],
      ...references(project, 'shop', { customer_id: 'customers' }),
    },
    items: {
      description: 'The lines of each order.',
      ...references(project, 'shop', { order_id: 'orders', product_id: 'products' }),
    },
  });
}

/** Generates whichever of the datasets `shop` and `web` the project lacks. */
export async function generateDemo(database: Database, project: string): Promise<void> {
  await generateShop(database, project);
  await generateDataset(database, 'web', webSql(), {
    '': { description: 'Generated traffic of three online stores, which are the tenants alder, kestrel and tern.' },
    users: { description: 'Generated users, who joined during 2025.' },
    events: {
      description: 'Generated events from July to December 2025, named visit, add_to_cart or purchase.',
      fields: [{ name: 'amount', ...scalar('NUMERIC'), description: 'What a purchase cost. Other events have none.' }],
      ...references(project, 'web', { user_id: 'users' }),
    },
  });
}

import type { Database } from '../../duckdb/database.ts';
import { scalar } from '../../plan/field.ts';
import { saveDetails, type TableDetails } from './details.ts';

const DEMO_ORDERS = 50_000;
const ORDERS_PER_CUSTOMER = 20;
const PRODUCTS = 60;
const TWO_YEARS_IN_SECONDS = 731 * 86_400;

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
    SELECT i, 'Customer ' || i, ${country('i')}, ${oneOf('i', 3, 'basic basic basic plus plus premium')},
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

/** Generates the dataset `shop`, unless the project has one. */
export async function generateShop(database: Database, project: string, orders: number = DEMO_ORDERS): Promise<void> {
  const [existing] = await database.all(
    `FROM duckdb_schemas() WHERE database_name = current_database() AND lower(schema_name) = 'shop'`,
  );
  if (existing) return;
  const references = (keys: Record<string, string>): TableDetails => ({
    foreignKeys: Object.entries(keys).map(([from, table]) => ({
      table: { project, dataset: 'shop', table },
      columns: [{ from, to: 'id' }],
    })),
  });
  const details: Record<string, TableDetails> = {
    '': { description: 'A generated shop, to try Gadwall on.' },
    customers: { description: 'Generated customers, with a struct and a repeated column.' },
    products: { description: 'Generated products.' },
    orders: {
      description: 'Generated orders of 2024 and 2025.',
      fields: [
        { name: 'amount', ...scalar('NUMERIC'), description: 'The sum of the items, before any discount.' },
        { name: 'discount', ...scalar('FLOAT64'), description: 'A fraction of the amount.' },
      ],
      ...references({ customer_id: 'customers' }),
    },
    items: { description: 'The lines of each order.', ...references({ order_id: 'orders', product_id: 'products' }) },
  };
  await database.transaction(async (session) => {
    await session.run(shopSql(orders));
    for (const [table, value] of Object.entries(details)) {
      await saveDetails(session, { dataset: 'shop', table }, { ...value, createdAt: Date.now() });
    }
  });
}

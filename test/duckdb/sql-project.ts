import { mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { defineBounds, searchPathOf } from '../../src/duckdb/guard/bounds.ts';
import { ClientSql } from '../../src/duckdb/guard/index.ts';
import { rowsOf, startEngine } from '../support/engine.ts';

const SET_UP = `
  ATTACH ':memory:' AS "$served";
  CREATE TABLE "$served".people AS SELECT 'Ada' AS name;
  CREATE SCHEMA files; CREATE VIEW files.people AS SELECT * FROM "$served".main.people;
  CREATE SCHEMA "$own"; CREATE TABLE "$own".ledger AS SELECT 'classified' AS note;
  CREATE TABLE main.stray AS SELECT 1 AS n;
  CREATE SCHEMA shop;
  CREATE TABLE shop.orders (id BIGINT PRIMARY KEY, city VARCHAR NOT NULL, amount DECIMAL(10, 2), day DATE);
  INSERT INTO shop.orders VALUES (1, 'Oslo', 10.5, '2024-01-01'), (2, 'Rome', 20, '2024-01-02'), (3, 'Oslo', 5, NULL);
  CREATE VIEW shop.oslo AS SELECT * FROM orders WHERE city = 'Oslo'`;

export const param = (type, value, name?, more = {}) => ({ name, type: { type, mode: 'NULLABLE', ...more }, value });

/** An embedded project beside things that its callers must not reach. */
export async function startProject() {
  const { engine, dataDir, stop } = await startEngine();
  const filesDir = join(dataDir, 'files');
  const file = join(filesDir, 'private.csv');
  mkdirSync(filesDir);
  writeFileSync(file, 'note\nclassified\n');
  const database = await engine.open({
    path: join(dataDir, 'local.duckdb'),
    allowedDirs: [filesDir],
    setUp: async (session) => void (await session.run(SET_UP)),
  });
  await database.exclusive(defineBounds);
  database.startSessionsWith(searchPathOf('local.main'));
  const client = new ClientSql({ database, project: 'local' });
  const statement = (sql, more = {}) => ({ kind: 'statement', project: 'local', sql, params: [], ...more });
  const prepare = (sql, more?) => client.prepareRead(statement(sql, more));
  const query = async (sql, more?) => rowsOf([(await prepare(sql, more)).relation]);

  const execute = async (sql, more?) => {
    const script = await client.split(statement(sql, more));
    try {
      return await database.exclusive(async (session) => {
        await client.enter(statement(sql, more), session);
        const changes = [];
        for (const part of script) {
          const checked = await part.check(session);
          await session.run(checked.query).catch((error) => Promise.reject(checked.explainError(error)));
          changes.push(...checked.changes);
        }
        return changes;
      });
    } finally {
      client.forget();
    }
  };

  /** All that a refused statement must leave as it was. */
  const state = async () => [
    await database.all('SELECT sql FROM duckdb_tables() UNION ALL SELECT sql FROM duckdb_views() ORDER BY 1'),
    await database.all('SELECT database_name, schema_name FROM duckdb_schemas() ORDER BY ALL'),
    await database.all('SELECT * FROM shop.orders, "$own".ledger, "$served".people ORDER BY ALL'),
    readdirSync(filesDir),
  ];
  return { engine, database, client, dataDir, filesDir, file, statement, prepare, query, execute, state, stop };
}

/** The error that some work ends in, as a client would get it. */
export function failureOf(work) {
  return work.then(
    () => ({ code: 'no error' }),
    (error) => ({ message: error.message, ...error.extensions }),
  );
}

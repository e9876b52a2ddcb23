import { parseConfig } from '../../src/config.ts';
import { openStore } from '../../src/connectors/embedded/store.ts';
import { Engine } from '../../src/duckdb/engine.ts';
import { fromText, textType } from '../../src/sql/duckdb-decode.ts';
import { duckDbType, quoteName } from '../../src/sql/duckdb-types.ts';
import { parseValue } from '../../src/plan/values/parse.ts';

/** Opens the project `local` of a data directory that no gateway is using. */
export async function withStore(dataDir, work) {
  const engine = new Engine(dataDir, parseConfig({}).duckdb, 1);
  await engine.resetTempDir();
  try {
    return await work(await openStore(engine, dataDir, 'local'));
  } finally {
    await engine.close();
  }
}

/** Creates `dataset.name` from `{ fields, rows, primaryKey }` or `{ view }`. */
export async function storeTable(database, dataset, name, { fields, rows, primaryKey, view }) {
  const table = `${quoteName(dataset)}.${quoteName(name)}`;
  await database.run(`CREATE SCHEMA IF NOT EXISTS ${quoteName(dataset)}`);
  if (view) return database.run(`CREATE VIEW ${table} AS ${view}`);
  const columns = fields.map(
    (field) => `${quoteName(field.name)} ${duckDbType(field)}${field.mode === 'REQUIRED' ? ' NOT NULL' : ''}`,
  );
  if (primaryKey) columns.push(`PRIMARY KEY (${primaryKey.map(quoteName)})`);
  await database.run(`CREATE TABLE ${table} (${columns})`);
  const list = { type: 'STRUCT', mode: 'REPEATED', fields };
  const values = fromText(`CAST(CAST($1 AS JSON) AS ${duckDbType(textType(list))})`, list);
  const json = JSON.stringify(parseValue(rows, list, 'rows'));
  await database.run({ sql: `INSERT INTO ${table} SELECT r.* FROM (SELECT unnest(${values}) AS r)`, values: [json] });
}

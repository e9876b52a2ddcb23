import { mkdir } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import type { Database } from '../../duckdb/database.ts';
import type { Engine } from '../../duckdb/engine.ts';
import { defineBounds, searchPathOf } from '../../duckdb/guard/bounds.ts';
import { openStoredFile, OWN_SCHEMA } from '../../duckdb/stored-file.ts';
import type { TableRef } from '../../plan/ids.ts';
import { quoteName } from '../../sql/duckdb-types.ts';
import { attachSql, ROW_GROUP_SIZE } from '../../duckdb/layout/layout.ts';

/** What DuckDB has no place for, as JSON. A dataset's row has an empty table name. */
export const DETAILS_TABLE = `${OWN_SCHEMA}.details`;
/** Jobs, each with its outcome, which is committed with its data. */
export const JOBS_TABLE = `${OWN_SCHEMA}.jobs`;
/** Proof that a write with an idempotency key took effect. */
export const RECEIPTS_TABLE = `${OWN_SCHEMA}.receipts`;
/** Holds the rows of served files, in memory and spilling to disk. */
export const SERVED_CATALOG = '"$served"';

const FORMAT = {
  version: 1,
  create: `
    CREATE TABLE ${DETAILS_TABLE} (
      dataset VARCHAR NOT NULL, "table" VARCHAR NOT NULL, modified_at BIGINT NOT NULL, details JSON NOT NULL);
    CREATE TABLE ${JOBS_TABLE} (
      id VARCHAR NOT NULL, parent VARCHAR, position BIGINT NOT NULL, created_at BIGINT NOT NULL,
      keyed BOOLEAN NOT NULL, done BOOLEAN NOT NULL, record VARCHAR NOT NULL);
    CREATE TABLE ${RECEIPTS_TABLE} (attempt VARCHAR NOT NULL, affected_rows BIGINT NOT NULL, written_at BIGINT NOT NULL)`,
};

/** How long a retry can still learn that an earlier try took effect. */
export const RECEIPT_LIFETIME_MS = 7 * 86_400_000;

/** Where the rows of a project's query jobs lie. */
export function resultsDirectory(dataDir: string, project: string): string {
  return resolve(dataDir, 'results', project);
}

export function storePath(dataDir: string, project: string): string {
  return resolve(dataDir, 'projects', `${project}.duckdb`);
}

/** The project's file. DuckDB names the catalog after it, so SQL can say project.dataset.table. */
export async function openStore(engine: Engine, dataDir: string, project: string): Promise<Database> {
  const path = storePath(dataDir, project);
  const results = resultsDirectory(dataDir, project);
  for (const directory of [dirname(path), results]) await mkdir(directory, { recursive: true });
  const database = await openStoredFile(
    engine,
    {
      path,
      isLaidOut: true,
      allowedDirs: [results],
      setUp: async (session) => {
        await session.run(`
          ${attachSql(':memory:', SERVED_CATALOG)};
          SET allowed_configs = ['enable_progress_bar', 'enable_progress_bar_print']`);
      },
    },
    FORMAT,
  );
  await compactOwnTables(database).catch(() => {});
  await database.exclusive(defineBounds);
  database.startSessionsWith(searchPathOf(`${quoteName(project)}.main`));
  return database;
}

/** No checkpoint moves rows together, so a few old records could each keep a whole row group of deleted ones. */
async function compactOwnTables(database: Database): Promise<void> {
  for (const table of [JOBS_TABLE, RECEIPTS_TABLE]) {
    const [isWasteful] = await database.all(
      `SELECT 1 FROM ${table} HAVING max(rowid) - min(rowid) > 2 * count(*) + ${ROW_GROUP_SIZE}`,
    );
    if (isWasteful)
      await database.transaction((session) => session.run(`CREATE OR REPLACE TABLE ${table} AS FROM ${table}`));
  }
}

export function qualifiedName({ project, dataset, table }: TableRef): string {
  return [project, dataset, table].map(quoteName).join('.');
}

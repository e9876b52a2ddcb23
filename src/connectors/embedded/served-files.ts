import { constants } from 'node:fs';
import { copyFile, stat } from 'node:fs/promises';
import { basename } from 'node:path';
import type { ServedFile } from '../../config/embedded.ts';
import type { Database } from '../../duckdb/database.ts';
import type { Engine } from '../../duckdb/engine.ts';
import { readFile } from '../../formats/read/index.ts';
import type { Session } from '../../duckdb/session.ts';
import { badInput, GadwallError } from '../../errors.ts';
import { parseFields } from '../../plan/field-input.ts';
import { quoteName } from '../../sql/duckdb-types.ts';
import { renumbered, saveDetails } from './details.ts';
import { DETAILS_TABLE, qualifiedName, SERVED_CATALOG } from './store.ts';
import { layoutOf, type ConfiguredUse } from '../../duckdb/layout/layout.ts';
import { orderSql } from '../../duckdb/layout/runs.ts';
import type { TableRef } from '../../plan/ids.ts';

// A served file is read once, at start. Its rows are not stored: the project's file holds only a view of them,
// so that SQL can name it, and the next start removes that view.

const DATASET = 'files';
const IS_SERVED = `(details ->> 'kind') = 'EXTERNAL'`;

export function servedTableName(table: string): string {
  return `${SERVED_CATALOG}.main.${quoteName(table)}`;
}

export async function serveFiles(
  engine: Engine,
  database: Database,
  project: string,
  files: readonly ServedFile[],
  warn: (warning: string) => void,
  useOf: (ref: TableRef) => ConfiguredUse,
): Promise<void> {
  const tables = new Map<string, string>();
  for (const { path } of files) {
    const table = tableNameOf(path);
    const other = tables.get(table.toLowerCase());
    if (other) throw badInput(`${other} and ${path} would both be the table ${table}.`, 'Rename one of them.');
    tables.set(table.toLowerCase(), path);
  }
  await database.transaction((session) => removeViews(session, project));
  for (const file of files) {
    const use = useOf({ project, dataset: DATASET, table: tableNameOf(file.path) });
    for (const warning of await copyRows(engine, database, file, use).catch(withWayToSetOptions)) warn(warning);
    await database.transaction((session) => addView(session, project, file.path));
  }
}

/** A table id cannot hold a dot. */
function tableNameOf(path: string): string {
  return basename(path)
    .replace(/(?<=.)\.[^.]+(?:\.gz)?$/i, '')
    .replaceAll('.', '_');
}

function withWayToSetOptions(error: unknown): never {
  if (!(error instanceof GadwallError) || !error.details.hint?.includes('option')) throw error;
  const hint = `${error.details.hint} To set an option, add --load name=value to the command, or put it beside the file's path under files.`;
  throw new GadwallError(error.code, error.message, { ...error.details, hint }, error);
}

/** Gives the reader's warnings. */
async function copyRows(
  engine: Engine,
  database: Database,
  file: ServedFile,
  use: ConfiguredUse,
): Promise<readonly string[]> {
  const { path, fields: declared, ...given } = file;
  const options = declared ? { ...given, fields: parseFields(declared) } : given;
  const found = await stat(path).catch(() => undefined);
  if (!found?.isFile())
    throw new GadwallError('NOT_FOUND', found ? `${path} is not a file.` : `There is no file ${path}.`);
  // DuckDB may read the temporary directory alone.
  return engine.withTempPath(async (reachable) => {
    await copyFile(path, reachable, constants.COPYFILE_FICLONE);
    return readFile({ path: reachable, name: basename(path) }, options, { engine, database }, async (rows) => {
      const { sql, fields, warnings } = rows;
      const order = orderSql(layoutOf({ fields }, use).order.map(quoteName));
      await database.run(`CREATE TABLE ${servedTableName(tableNameOf(path))} AS FROM (${sql}\n)${order}`);
      return warnings;
    });
  });
}

async function addView(session: Session, project: string, path: string): Promise<void> {
  const table = tableNameOf(path);
  const [schema] = await session.all<{ name: string }>(
    `SELECT schema_name AS name FROM duckdb_schemas() WHERE database_name = current_database() AND lower(schema_name) = '${DATASET}'`,
  );
  if (!schema) await session.run(`CREATE SCHEMA ${DATASET}`);
  const dataset = schema?.name ?? DATASET;
  const name = qualifiedName({ project, dataset, table });
  await session.run(`CREATE VIEW ${name} AS SELECT * FROM ${servedTableName(table)}`).catch((error: unknown) => {
    throw new GadwallError(
      'ALREADY_EXISTS',
      `${path} cannot be served: ${project}.${DATASET}.${table} is a stored table.`,
      { hint: 'Rename the file.' },
      error,
    );
  });
  // The mark on the dataset says that it too was made for served files. A change to its options removes the mark.
  for (const marked of schema ? [table] : [table, '']) {
    await saveDetails(
      session,
      { dataset, table: marked },
      marked ? renumbered({ kind: 'EXTERNAL' }) : { kind: 'EXTERNAL' },
    );
  }
}

async function removeViews(session: Session, project: string): Promise<void> {
  const marks = await session.all<{ table: string }>(
    `DELETE FROM ${DETAILS_TABLE} WHERE ${IS_SERVED} RETURNING "table"`,
  );
  for (const { table } of marks.filter((mark) => mark.table !== '')) {
    await session.run(`DROP VIEW IF EXISTS ${qualifiedName({ project, dataset: DATASET, table })}`);
  }
  const [kept] = await session.all(
    `FROM information_schema.tables WHERE table_catalog = current_database() AND table_schema = '${DATASET}'`,
  );
  if (!kept && marks.some(({ table }) => table === '')) await session.run(`DROP SCHEMA IF EXISTS ${DATASET}`);
}

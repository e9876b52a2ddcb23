import { basename } from 'node:path';
import { GadwallError, messageOf } from '../errors.ts';
import type { Database } from './database.ts';
import type { Engine, OpenOptions } from './engine.ts';

/** The schema for the gateway's own tables. No dataset can have this name. */
export const OWN_SCHEMA = '"$gadwall"';

interface StorageFormat {
  readonly version: number;
  /** Statements that lay out a new file. */
  readonly create: string;
}

// A file lock only keeps other processes out.
const openPaths = new Set<string>();

/** Opens a DuckDB file that records its format version, creating it where absent. */
export async function openStoredFile(engine: Engine, options: OpenOptions, format: StorageFormat): Promise<Database> {
  const name = basename(options.path);
  const database = await openAlone(engine, options).catch((error: unknown) => {
    if (error instanceof GadwallError) throw error;
    if (/Could not set lock|already open/i.test(messageOf(error))) throw inUse(name);
    const reason = /not a valid DuckDB database/.test(messageOf(error))
      ? 'it is not a DuckDB file'
      : messageOf(error).split('\n')[0];
    throw new GadwallError('UNAVAILABLE', `Cannot open ${name} in the data directory: ${reason}.`, {}, error);
  });
  const [marked] = await database.all(
    `SELECT 1 FROM duckdb_tables() WHERE schema_name = '$gadwall' AND table_name = 'format'`,
  );
  if (!marked) {
    await database.transaction((session) =>
      session.run(`
        CREATE SCHEMA ${OWN_SCHEMA};
        CREATE TABLE ${OWN_SCHEMA}.format AS SELECT ${format.version} AS version;
        ${format.create}`),
    );
  }
  const [stored] = await database.all<{ version: number }>(`SELECT version FROM ${OWN_SCHEMA}.format`);
  if (stored?.version !== format.version) {
    throw new GadwallError(
      'UNSUPPORTED',
      `${name} has storage format ${stored?.version}; this Gadwall reads format ${format.version}.`,
      {
        hint: 'Upgrade Gadwall, or use another data directory.',
      },
    );
  }
  return database;
}

async function openAlone(engine: Engine, options: OpenOptions): Promise<Database> {
  if (openPaths.has(options.path)) throw inUse(basename(options.path));
  openPaths.add(options.path);
  engine.afterClose(() => openPaths.delete(options.path));
  return engine.open(options);
}

function inUse(name: string): GadwallError {
  return new GadwallError('UNAVAILABLE', `The data directory is in use: another process has ${name} open.`, {
    hint: 'Stop the other gateway, or choose another directory with --data-dir.',
    inUse: true,
  });
}

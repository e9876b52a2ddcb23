import { mkdir, readdir, readFile, rename, rm, stat, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import type { Logger } from 'pino';
import { formatBytes } from '../config/units.ts';
import { copyRows } from '../duckdb/copy-rows.ts';
import type { Database } from '../duckdb/database.ts';
import type { Engine } from '../duckdb/engine.ts';
import type { Snapshots } from '../duckdb/reader/snapshots.ts';
import { columnAt, selectFrom, type Relation } from '../duckdb/relation.ts';
import type { Query } from '../duckdb/session.ts';
import { GadwallError } from '../errors.ts';
import type { Field } from '../plan/field.ts';
import { quoteText } from '../sql/duckdb-types.ts';
import { CopyTable, columnsSql, type CopyFile, type CopyRecord } from './table.ts';
import { attachSql } from '../duckdb/layout/layout.ts';

/** Part of every copy's key, so that a copy in another format is made again. */
export const FORMAT = 3;
/** A copy's key, then a number that grows each time that it is made anew. Earlier formats had no number. */
const OWN_FILE = /^([0-9a-f]{32})(?:_(\d+))?\.(?:json|next|duckdb|duckdb\.wal)$/;
const NOTES = ['writes', 'metadata'] as const;

export interface StagingOptions {
  readonly signal: AbortSignal;
  /** Called when the store is full, before giving up. */
  makeRoom(): Promise<void>;
  onRows(rowCount: number): void;
}

/** The directory of copies: a DuckDB file for each, which one instance has attached, and a few notes in JSON. */
export class CopyStore {
  /** All files, with rows on their way in and copies that only readers still hold. */
  usedBytes: number = 0;
  readonly snapshots: Snapshots;
  readonly #directory: string;
  readonly #maxBytes: number;
  readonly #engine: Engine;
  readonly #logger: Logger;
  #database: Promise<Database> | undefined;
  #lastNumber = 0;
  #useOf: CopyFile['useOf'] | undefined;
  #saving: Promise<unknown> = Promise.resolve();
  readonly #unsaved = new Map<string, Promise<void>>();

  constructor(dataDir: string, maxBytes: number, engine: Engine, snapshots: Snapshots, logger: Logger) {
    this.#directory = resolve(dataDir, 'gadwall-mirrors');
    this.#maxBytes = maxBytes;
    this.#engine = engine;
    this.snapshots = snapshots;
    this.#logger = logger;
  }

  /** The tables that these copies had when the gateway last ran. Every other copy is removed. */
  async restore(keys: readonly string[], useOf: CopyFile['useOf']): Promise<Map<string, CopyTable>> {
    this.#useOf = useOf;
    const names = await readdir(this.#directory).catch(() => [] as string[]);
    const files = names.flatMap((name) => {
      const [, key, number = 0] = OWN_FILE.exec(name) ?? [];
      return key ? [{ name, key, number: Number(number) }] : [];
    });
    files.sort((a, b) => b.number - a.number);
    this.#lastNumber = files[0]?.number ?? 0;
    const found = new Map<string, CopyTable>();
    for (const { name, key, number } of files) {
      if (!keys.includes(key) || found.has(key) || !name.endsWith('.duckdb')) continue;
      let file: CopyFile | undefined;
      try {
        file = await this.#attach(key, number);
        if (this.usedBytes > this.#maxBytes) throw new Error('It is over the disk budget.');
        found.set(key, await CopyTable.open(file, this.snapshots));
      } catch (err) {
        this.#logger.warn({ err }, 'A saved copy cannot be used, and will be made again');
        await file?.remove();
      }
    }
    const unwanted = files.filter(({ key, number }) => found.get(key)?.file.catalog !== catalogOf(key, number));
    for (const { name } of unwanted) await rm(join(this.#directory, name), { force: true });
    if (keys.length === 0) for (const note of NOTES) await rm(join(this.#directory, `${note}.json`), { force: true });
    else await this.makeDirectory();
    return found;
  }

  /** Call before there is a copy. */
  async makeDirectory(): Promise<void> {
    await mkdir(this.#directory, { recursive: true, mode: 0o700 });
  }

  /** An empty table in a new file. */
  async create(key: string, record: CopyRecord): Promise<CopyTable> {
    const file = await this.#attach(key, ++this.#lastNumber);
    return CopyTable.create(file, record, this.snapshots).catch(async (error: unknown) => {
      await file.remove();
      throw error;
    });
  }

  /**
   * Gathers rows in a temporary file, within the disk budget, and lends `work` a query for them. A transaction that
   * took them as they arrived would keep them all in memory, and would hold up inserts for as long as they took.
   */
  async withStaged<T>(
    fields: readonly Field[],
    parts: AsyncIterable<Relation>,
    { signal, makeRoom, onRows }: StagingOptions,
    work: (rows: Query) => Promise<T>,
  ): Promise<T> {
    // BigQuery's rows arrive in this instance, which can reach no directory but the temporary one.
    const [scratch, database] = await Promise.all([this.#engine.scratch(), this.#open()]);
    const temp = this.#engine.tempFiles();
    const path = temp.newPath('.duckdb');
    const catalog = `fetched_${++this.#lastNumber}`;
    let [byteCount, rowCount] = [0, 0];
    const fits = async (): Promise<boolean> => {
      const size = await sizeOf(path);
      this.usedBytes += size - byteCount;
      byteCount = size;
      return this.usedBytes <= this.#maxBytes;
    };
    const claimRoom = async (): Promise<void> => {
      // Rows take far more room in the log than once they are compressed. A slow reader keeps the copy that it began on.
      const remedies = [
        () => scratch.run(`CHECKPOINT ${catalog}`, signal),
        makeRoom,
        () => this.snapshots.release(database),
      ];
      while (!(await fits())) await (remedies.shift() ?? (() => Promise.reject(this.#full())))();
    };
    try {
      await scratch.run(
        `ATTACH ${quoteText(path)} AS ${catalog}; CREATE TABLE ${catalog}.rows (${columnsSql(fields)})`,
      );
      const columns = fields.map((_, index) => columnAt(index));
      for await (const part of parts) {
        const query = selectFrom(part, columns);
        rowCount += await (part.database === scratch
          ? scratch.run({ ...query, sql: `INSERT INTO ${catalog}.rows ${query.sql}` }, signal)
          : scratch.session((session) => copyRows(part, session, { catalog, schema: 'main', table: 'rows' }), signal));
        await claimRoom();
        onRows(rowCount);
      }
      await scratch.run(`CHECKPOINT ${catalog}`, signal);
      await claimRoom();
      await scratch.run(`DETACH ${catalog}`);
      await database.run(`ATTACH ${quoteText(path)} AS ${catalog} (READ_ONLY)`);
      return await work({ sql: `SELECT * FROM ${catalog}.rows` });
    } finally {
      for (const each of [scratch, database]) await each.run(`DETACH DATABASE IF EXISTS ${catalog}`).catch(() => {});
      await temp.remove([path, `${path}.wal`]);
      this.usedBytes -= byteCount;
    }
  }

  /** Undefined where there is none. */
  async readNote<T>(name: (typeof NOTES)[number]): Promise<T | undefined> {
    const text = await readFile(join(this.#directory, `${name}.json`), 'utf8').catch(() => undefined);
    return text === undefined ? undefined : (JSON.parse(text) as T);
  }

  /** Resolves once a value from after this call is on disk. Calls that wait together share one write. */
  saveNote(name: (typeof NOTES)[number], value: () => unknown): Promise<void> {
    const path = join(this.#directory, `${name}.json`);
    const write = async (): Promise<void> => {
      this.#unsaved.delete(name);
      await writeFile(`${path}.new`, JSON.stringify(value()), { flush: true });
      await rename(`${path}.new`, path);
    };
    if (!this.#unsaved.has(name)) {
      const saved = this.#saving.then(write);
      this.#unsaved.set(name, saved);
      this.#saving = saved.catch(() => {});
    }
    return this.#unsaved.get(name) as Promise<void>;
  }

  async close(): Promise<void> {
    await this.#saving;
  }

  #open(): Promise<Database> {
    return (this.#database ??= this.#engine.open({
      path: ':memory:',
      allowedDirs: [this.#directory],
      isLaidOut: true,
    }));
  }

  async #attach(key: string, number: number): Promise<CopyFile> {
    const database = await this.#open();
    const [path, catalog] = [join(this.#directory, `${key}_${number}.duckdb`), catalogOf(key, number)];
    await database.run(attachSql(path, catalog));
    const resize = (size: number): void => {
      this.usedBytes += size - file.byteCount;
      file.byteCount = size;
    };
    const file = {
      database,
      catalog,
      byteCount: 0,
      useOf: this.#useOf as CopyFile['useOf'],
      checkFits: (): void => {
        if (file.byteCount > this.#maxBytes) throw this.#full();
      },
      hasRoomToDouble: (): boolean => this.usedBytes + file.byteCount <= this.#maxBytes,
      warn: (err: unknown) => this.#logger.warn({ err }, 'A copy could not be sorted or indexed'),
      measure: async () => resize(await sizeOf(path)),
      remove: async () => {
        // The file goes even where the engine has closed first.
        await database.run(`DETACH ${catalog}`).catch((err: unknown) => this.#logger.debug({ err }, 'DETACH failed'));
        await Promise.all([path, `${path}.wal`].map((each) => rm(each, { force: true }))).then(
          () => resize(0),
          (err: unknown) => this.#logger.warn({ err }, 'An old copy could not be removed'),
        );
      },
    };
    await file.measure();
    return file;
  }

  #full(): GadwallError {
    const message = `The mirrors need more than their ${formatBytes(this.#maxBytes)} of disk.`;
    return new GadwallError('LIMIT_EXCEEDED', message, {
      hint: 'Mirror fewer columns or rows, or raise mirrorStore.maxBytes.',
    });
  }
}

function catalogOf(key: string, number: number): string {
  return `copy_${key}_${number}`;
}

/** A DuckDB file with its log. */
async function sizeOf(path: string): Promise<number> {
  const found = await Promise.all([path, `${path}.wal`].map((file) => stat(file).catch(() => undefined)));
  return found.reduce((sum, file) => sum + (file?.size ?? 0), 0);
}

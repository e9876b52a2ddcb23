import { mkdir, readdir, readFile, rename, rm, stat, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import type { Logger } from 'pino';
import type { Database } from '../duckdb/database.ts';
import type { Engine } from '../duckdb/engine.ts';
import { quoteText } from '../sql/duckdb-types.ts';
import { catalogOf, Copy, type CopyRecord } from './copy.ts';

/** Of records and of the files that they name. A copy in another format is made again. */
const FORMAT = 2;
const OWN_FILE = /^[0-9a-f]{32}\.(?:json|next|duckdb)$/;

export interface SavedCopy {
  readonly record: CopyRecord;
  /** False where the gateway may have written to the table, and stopped before it could say so here. */
  readonly isCertain: boolean;
}

/**
 * The mirrors' directory: a DuckDB file for each copy, and a record for each mirror that names its copy. Renaming a
 * record is the swap, so a crash leaves either the old copy or the new one.
 */
export class MirrorStore {
  /** All files, with those being written and those that only readers still hold. */
  usedBytes: number = 0;
  readonly #directory: string;
  readonly #engine: Engine;
  readonly #logger: Logger;
  #database: Promise<Database> | undefined;
  #saving: Promise<unknown> = Promise.resolve();

  constructor(dataDir: string, engine: Engine, logger: Logger) {
    this.#directory = resolve(dataDir, 'gadwall-mirrors');
    this.#engine = engine;
    this.#logger = logger;
  }

  /** The instance that has every copy attached. */
  database(): Promise<Database> {
    return (this.#database ??= mkdir(this.#directory, { recursive: true, mode: 0o700 }).then(() =>
      this.#engine.open({ path: ':memory:', allowedDirs: [this.#directory] }),
    ));
  }

  /** The copies that these mirrors had when the gateway last ran. Every other file of the store is removed. */
  async restore(keys: readonly string[], maxBytes: number): Promise<Map<string, { copy: Copy; isCertain: boolean }>> {
    const names = await readdir(this.#directory).catch(() => [] as string[]);
    const found = new Map<string, { copy: Copy; isCertain: boolean }>();
    for (const key of keys.filter((each) => names.includes(`${each}.json`))) {
      try {
        const saved = JSON.parse(await readFile(this.#path(key, 'json'), 'utf8')) as SavedCopy & { format: number };
        if (saved.format !== FORMAT) throw new Error(`It has storage format ${saved.format}.`);
        if (this.usedBytes + saved.record.byteCount > maxBytes) throw new Error('It is over the disk budget.');
        found.set(key, { copy: await this.#attach(saved.record), isCertain: saved.isCertain });
      } catch (err) {
        this.#logger.warn({ err }, 'A saved mirror cannot be used, and will be copied again');
      }
    }
    const kept = new Set([...found].flatMap(([key, { copy }]) => [`${key}.json`, `${copy.record.version}.duckdb`]));
    for (const name of names) if (OWN_FILE.test(name) && !kept.has(name)) await rm(join(this.#directory, name));
    return found;
  }

  /** Moves a finished file into the store. */
  async adopt(path: string, record: CopyRecord): Promise<Copy> {
    await this.database();
    const target = this.#path(record.version, 'duckdb');
    await rename(path, target);
    return this.#attach(record).catch((error: unknown) => rm(target).then(() => Promise.reject(error)));
  }

  /** Replaces a mirror's record, or removes it. Calls take effect in order. */
  save(key: string, saved: SavedCopy | undefined): Promise<void> {
    const [path, next] = [this.#path(key, 'json'), this.#path(key, 'next')];
    const done = this.#saving.then(async () => {
      if (!saved) return rm(path, { force: true });
      await writeFile(next, JSON.stringify({ format: FORMAT, ...saved }), { flush: true });
      await rename(next, path);
    });
    this.#saving = done.catch(() => {});
    return done;
  }

  async #attach(record: CopyRecord): Promise<Copy> {
    const database = await this.database();
    const [path, catalog] = [this.#path(record.version, 'duckdb'), catalogOf(record.version)];
    if ((await stat(path)).size !== record.byteCount) throw new Error('Its file has the wrong size.');
    await database.run(`ATTACH ${quoteText(path)} AS ${catalog} (READ_ONLY)`);
    this.usedBytes += record.byteCount;
    return new Copy(record, database, async () => {
      // The file goes even where the engine has closed first.
      await database.run(`DETACH ${catalog}`).catch((err: unknown) => this.#logger.debug({ err }, 'DETACH failed'));
      await rm(path, { force: true }).then(
        () => (this.usedBytes -= record.byteCount),
        (err: unknown) => this.#logger.warn({ err }, 'An old copy of a mirror could not be removed'),
      );
    });
  }

  #path(name: string, extension: 'json' | 'next' | 'duckdb'): string {
    return join(this.#directory, `${name}.${extension}`);
  }
}

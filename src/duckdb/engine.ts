import { mkdir, rm } from 'node:fs/promises';
import { availableParallelism, totalmem } from 'node:os';
import { resolve } from 'node:path';
import type { Config } from '../config.ts';
import { Database, type DatabaseOptions } from './database.ts';
import { StatementQueue } from './queue.ts';
import { TempFiles, type FileLimit, type TempAccount } from './temp-files.ts';

export type OpenOptions = Pick<DatabaseOptions, 'path' | 'setUp' | 'isLaidOut'> &
  Partial<Pick<DatabaseOptions, 'allowedDirs' | 'memoryLimit'>>;

const MAX_WAITING_STATEMENTS = 1000;

/** The process's DuckDB instances, under one divided memory limit, and their temporary files. */
export class Engine {
  /** Emptied at each start and stop. Every instance may read and write here. */
  readonly tempDir: string;
  readonly queue: StatementQueue;
  /** The memory limit of each instance. */
  readonly memoryShare: number;
  readonly #settings: Config['duckdb'];
  readonly #tempAccount: TempAccount;
  readonly #databases: Promise<Database>[] = [];
  readonly #cleanUps: (() => unknown)[] = [];
  #scratch: Promise<Database> | undefined;

  /** `shares` is how many instances divide the memory limit. */
  constructor(dataDir: string, settings: Config['duckdb'], shares: number) {
    this.tempDir = resolve(dataDir, 'gadwall-temp');
    this.#settings = settings;
    this.queue = new StatementQueue(MAX_WAITING_STATEMENTS);
    this.#tempAccount = {
      directory: this.tempDir,
      maxBytes: settings.maxTempBytes,
      writers: new Set(),
      ownerOf: (signal) => this.queue.ownerOf(signal),
    };
    const machineMemory = Math.min(totalmem(), process.constrainedMemory() || Infinity);
    this.memoryShare = Math.floor((settings.memoryLimit ?? machineMemory / 2) / shares);
  }

  get maxTempBytes(): number {
    return this.#settings.maxTempBytes;
  }

  /** Call once the data directory is known to be this process's own. */
  async resetTempDir(): Promise<void> {
    const remove = (): Promise<void> => rm(this.tempDir, { recursive: true, force: true, maxRetries: 3 });
    await remove();
    await mkdir(this.tempDir, { recursive: true, mode: 0o700 });
    this.afterClose(remove);
  }

  /** Every temporary file is named and removed by one of these. */
  tempFiles(fileLimit?: FileLimit): TempFiles {
    return new TempFiles(this.#tempAccount, fileLimit);
  }

  /** Lends `work` the name of a temporary file or folder, and removes it afterwards. */
  withTempPath<T>(work: (path: string) => Promise<T>): Promise<T> {
    const files = this.tempFiles();
    return work(files.newPath()).finally(() => files.remove());
  }

  open({ allowedDirs = [], memoryLimit = this.memoryShare, ...rest }: OpenOptions): Promise<Database> {
    const options = {
      ...rest,
      memoryLimit,
      allowedDirs: [this.tempDir, ...allowedDirs],
      threads: this.#settings.threads ?? availableParallelism(),
      spillDir: this.tempFiles().newPath('.spill'),
      maxSpillBytes: this.#settings.maxTempBytes,
    };
    const database = Database.open(options, this.queue);
    this.#databases.push(database);
    return database;
  }

  /** An instance in memory, where rows from elsewhere are staged. */
  scratch(): Promise<Database> {
    return (this.#scratch ??= this.open({ path: ':memory:' }));
  }

  afterClose(cleanUp: () => unknown): void {
    this.#cleanUps.push(cleanUp);
  }

  async close(): Promise<void> {
    const opened = await Promise.allSettled(this.#databases.splice(0).reverse());
    for (const result of opened) if (result.status === 'fulfilled') await result.value.close();
    for (const cleanUp of this.#cleanUps.splice(0).reverse()) await cleanUp();
  }
}

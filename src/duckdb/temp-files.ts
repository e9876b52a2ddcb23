import { statSync } from 'node:fs';
import { open, rm } from 'node:fs/promises';
import { formatBytes } from '../config/units.ts';
import { GadwallError } from '../errors.ts';
import type { Engine } from './engine.ts';

const CHECK_EVERY_MS = 50;

/** The exports of an engine that hold files. */
const exportsByEngine = new WeakMap<Engine, Set<TempFiles>>();

/** A lower limit for each file by itself. */
interface FileLimit {
  readonly bytes: number;
  readonly error: GadwallError;
}

/** One export's temporary files. Those of all exports together stay within `duckdb.maxTempBytes`. */
export class TempFiles {
  readonly #engine: Engine;
  readonly #fileLimit: FileLimit | undefined;
  readonly #all: Set<TempFiles>;
  readonly #sizes = new Map<string, number>();
  #owner = '';
  #offered: AbortController | undefined;

  constructor(engine: Engine, fileLimit?: FileLimit) {
    this.#engine = engine;
    this.#fileLimit = fileLimit;
    this.#all = exportsByEngine.get(engine) ?? new Set();
    exportsByEngine.set(engine, this.#all);
  }

  /** Has `work` write a new file, and stops it at the limit. Gives the file's path. */
  async write(work: (path: string, signal: AbortSignal) => Promise<unknown>, signal: AbortSignal): Promise<string> {
    const limit = this.#engine.maxTempBytes;
    const path = this.#engine.tempPath();
    this.#owner = this.#engine.queue.ownerOf(signal);
    this.#sizes.set(path, 0);
    this.#all.add(this);
    const stop = new AbortController();
    const check = (): void => {
      const written = statSync(path, { throwIfNoEntry: false })?.size ?? 0;
      this.#sizes.set(path, written);
      if (this.#fileLimit && written > this.#fileLimit.bytes) stop.abort(this.#fileLimit.error);
      if (!this.#makeRoom(limit)) stop.abort(tooLarge(limit));
    };
    const forward = (): void => stop.abort(signal.reason);
    signal.throwIfAborted();
    signal.addEventListener('abort', forward);
    const timer = setInterval(check, CHECK_EVERY_MS);
    try {
      await work(path, stop.signal);
      check();
    } finally {
      clearInterval(timer);
      signal.removeEventListener('abort', forward);
    }
    stop.signal.throwIfAborted();
    return path;
  }

  /** Says that the files now only wait for a reader. The signal aborts if they are removed to make room for another's. */
  offer(): AbortSignal {
    return (this.#offered = new AbortController()).signal;
  }

  async remove(paths: Iterable<string> = this.#sizes.keys()): Promise<void> {
    const gone = [...paths];
    for (const path of gone) this.#sizes.delete(path);
    if (this.#sizes.size === 0) this.#all.delete(this);
    await Promise.all(gone.map((path) => rm(path, { force: true })));
  }

  /** Takes back the oldest offered files of callers who hold more than this one, the largest holder's first. */
  #makeRoom(limit: number): boolean {
    for (;;) {
      const held = new Map<string, number>();
      for (const files of this.#all) {
        for (const size of files.#sizes.values()) held.set(files.#owner, (held.get(files.#owner) ?? 0) + size);
      }
      if ([...held.values()].reduce((sum, size) => sum + size, 0) <= limit) return true;
      const heldBy = (files: TempFiles): number => held.get(files.#owner) ?? 0;
      const [oldest] = [...this.#all]
        .filter((files) => files.#offered && heldBy(files) > heldBy(this))
        .sort((a, b) => heldBy(b) - heldBy(a));
      if (!oldest) return false;
      oldest.#offered?.abort(tooLarge(limit));
      oldest.remove().catch(() => {});
    }
  }
}

/** Returns once a file's bytes would outlast a power cut. */
export async function flushToDisk(path: string): Promise<void> {
  const file = await open(path, 'r+');
  await file.sync().finally(() => file.close());
}

function tooLarge(limit: number): GadwallError {
  return new GadwallError(
    'LIMIT_EXCEEDED',
    `The file needs more than the ${formatBytes(limit)} of temporary disk allowed.`,
    {
      hint: 'Ask for fewer rows or columns, use another format, or raise duckdb.maxTempBytes.',
    },
  );
}

import { randomUUID } from 'node:crypto';
import { statSync } from 'node:fs';
import { open, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { formatBytes } from '../config/units.ts';
import { GadwallError } from '../errors.ts';

const CHECK_EVERY_MS = 50;

/** What all the temporary files of an engine share. */
export interface TempAccount {
  readonly directory: string;
  /** The limit on all files made by `write` together. */
  readonly maxBytes: number;
  readonly writers: Set<TempFiles>;
  ownerOf(signal: AbortSignal): string;
}

/** A lower limit for each file by itself. */
export interface FileLimit {
  readonly bytes: number;
  readonly error: GadwallError;
}

/** The temporary files of one piece of work, which calls `remove` when it ends. */
export class TempFiles {
  readonly #account: TempAccount;
  readonly #fileLimit: FileLimit | undefined;
  readonly #sizes = new Map<string, number>();
  #owner = '';
  #offered: AbortController | undefined;

  constructor(account: TempAccount, fileLimit?: FileLimit) {
    this.#account = account;
    this.#fileLimit = fileLimit;
  }

  /** Names a new file or folder whose size has a limit of its own, as an upload's or a snapshot's does. */
  newPath(extension: string = ''): string {
    const path = join(this.#account.directory, randomUUID() + extension);
    this.#sizes.set(path, 0);
    return path;
  }

  /** Has `work` write a new file, and stops it at the account's limit. Gives the file's path. */
  async write(work: (path: string, signal: AbortSignal) => Promise<unknown>, signal: AbortSignal): Promise<string> {
    const limit = this.#account.maxBytes;
    const path = this.newPath();
    this.#owner = this.#account.ownerOf(signal);
    this.#account.writers.add(this);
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
    if (this.#sizes.size === 0) this.#account.writers.delete(this);
    await Promise.all(gone.map((path) => rm(path, { recursive: true, force: true })));
  }

  /** Takes back the oldest offered files of callers who hold more than this one, the largest holder's first. */
  #makeRoom(limit: number): boolean {
    for (;;) {
      const held = new Map<string, number>();
      for (const files of this.#account.writers) {
        for (const size of files.#sizes.values()) held.set(files.#owner, (held.get(files.#owner) ?? 0) + size);
      }
      if ([...held.values()].reduce((sum, size) => sum + size, 0) <= limit) return true;
      const heldBy = (files: TempFiles): number => held.get(files.#owner) ?? 0;
      const [oldest] = [...this.#account.writers]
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

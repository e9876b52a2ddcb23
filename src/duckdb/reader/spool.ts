import { appendFile, open } from 'node:fs/promises';
import type { TempFiles } from '../temp-files.ts';
import { TextRows } from '../text-rows.ts';
import { checkPageSize } from '../json-rows.ts';
import { cursorExpired } from '../../errors.ts';

interface SpoolBlock {
  readonly firstRow: number;
  readonly count: number;
  /** In the file: the rows' ends, then their text. */
  readonly offset: number;
  readonly length: number;
}

export type OpenRows = (signal: AbortSignal) => AsyncIterator<TextRows>;

export interface SpoolOptions {
  readonly files: TempFiles;
  readonly source: OpenRows;
  /** The longest that the query may run on at a stretch with nobody waiting. 0 is no limit. */
  readonly timeoutMs: number;
  /** Called with the file's next size. Throws to refuse. */
  readonly claim: (bytes: number) => void;
}

/** Most results fit in this, and then give their connection back at once. */
const READ_AHEAD_BYTES = 16 * 2 ** 20;

/** One run of a query, copied to a file. It is read either by `rows`, for pages, or once through by `take`. */
export class Spool {
  readonly #options: SpoolOptions;
  readonly #abort = new AbortController();
  readonly #removal = new AbortController();
  readonly #source: AsyncIterator<TextRows>;
  readonly #blocks: SpoolBlock[] = [];
  #path: string;
  #pulling: Promise<void> | undefined;
  #rows = 0;
  #size = 0;
  #ended = false;
  #waiting = 0;
  /** How often `take` has found nothing left in the file. */
  #catchUps = 0;

  constructor(options: SpoolOptions) {
    this.#options = options;
    this.#path = options.files.newPath('.rows');
    this.#source = options.source(this.#abort.signal);
  }

  get isRunning(): boolean {
    return !this.#ended && !this.#abort.signal.aborted;
  }

  /** Whether a reader is waiting for the query, rather than the query for its reader. */
  get isAwaited(): boolean {
    return this.#waiting > 0;
  }

  get removed(): AbortSignal {
    return this.#removal.signal;
  }

  /** Runs the query to its end, and gives the number of its rows. */
  async count(signal: AbortSignal): Promise<number> {
    await this.rows(Infinity, 0, Infinity, signal);
    return this.#rows;
  }

  /** Up to `count` rows from number `start`. A caller who leaves while the query runs for them stops it. */
  async rows(start: number, count: number, maxBytes: number, signal: AbortSignal): Promise<TextRows> {
    const stop = (): void => this.stop();
    const end = start + count;
    signal.throwIfAborted();
    signal.addEventListener('abort', stop);
    this.#waiting++;
    try {
      while (!this.#ended && this.#rows < end) await this.#pull();
    } catch (error) {
      signal.throwIfAborted();
      throw error;
    } finally {
      this.#waiting--;
      signal.removeEventListener('abort', stop);
    }
    const blocks = this.#blocks.filter((block) => block.firstRow < end && block.firstRow + block.count > start);
    return this.#read(blocks, start, end, maxBytes);
  }

  /** The next block of rows, or undefined at the end. A reader that has caught up is served past the file. */
  async take(): Promise<TextRows | undefined> {
    if (this.#blocks.length === 0) {
      this.#catchUps++;
      this.#waiting++;
      try {
        await this.#pulling;
        if (this.#blocks.length === 0) {
          this.#emptyFile();
          return await this.#next();
        }
      } finally {
        this.#waiting--;
      }
    }
    return this.#read(this.#blocks.splice(0, 1), 0, Infinity, Infinity);
  }

  readAhead(): void {
    const target = this.#size + READ_AHEAD_BYTES;
    void this.fill(() => this.#size < target);
  }

  /** Copies rows while `goesOn`, until `take` catches up. A failure waits for the reader that needs those rows. */
  async fill(goesOn: () => boolean): Promise<void> {
    const { timeoutMs } = this.#options;
    const timer = timeoutMs > 0 ? setTimeout(() => this.stop(), timeoutMs).unref() : undefined;
    const catchUps = this.#catchUps;
    while (this.isRunning && catchUps === this.#catchUps && goesOn()) await this.#pull().catch(() => {});
    clearTimeout(timer);
  }

  /** Ends the query. Rows already copied stay readable; later ones throw `reason`. */
  stop(reason: unknown = cursorExpired('its query was stopped')): void {
    if (!this.isRunning) return;
    this.#abort.abort(reason);
    this.#source.return?.().catch(() => {});
  }

  async remove(): Promise<void> {
    this.#removal.abort(cursorExpired('its snapshot is no longer kept'));
    this.stop();
    if (!this.#pulling && this.#size === 0) return;
    await this.#pulling?.catch(() => {});
    await this.#options.files.remove();
  }

  #emptyFile(): void {
    if (this.#size === 0 || this.removed.aborted) return;
    this.#options.files.remove().catch(() => {});
    this.#path = this.#options.files.newPath('.rows');
    this.#options.claim((this.#size = 0));
  }

  #pull(): Promise<void> {
    return (this.#pulling ??= this.#copyBlock().finally(() => (this.#pulling = undefined)));
  }

  async #next(): Promise<TextRows | undefined> {
    this.#abort.signal.throwIfAborted();
    const next = await this.#source.next();
    this.#abort.signal.throwIfAborted();
    return next.done ? void (this.#ended = true) : next.value;
  }

  async #copyBlock(): Promise<void> {
    try {
      const rows = await this.#next();
      if (!rows) return;
      const { bytes, ends, count } = rows;
      const block = Buffer.concat([new Uint8Array(ends.buffer, ends.byteOffset, ends.byteLength), bytes]);
      const offset = this.#size;
      this.#options.claim(offset + block.length);
      this.#size += block.length;
      await appendFile(this.#path, block);
      this.#blocks.push({ firstRow: this.#rows, count, offset, length: block.length });
      this.#rows += count;
    } catch (error) {
      this.stop(error);
      throw error;
    }
  }

  async #read(blocks: readonly SpoolBlock[], start: number, end: number, maxBytes: number): Promise<TextRows> {
    if (blocks.length === 0) return TextRows.EMPTY;
    const parts: TextRows[] = [];
    const file = await open(this.#path).catch((error: unknown) => Promise.reject(this.removed.reason ?? error));
    try {
      let size = 0;
      for (const { firstRow, count, offset, length } of blocks) {
        const { buffer } = await file.read(Buffer.allocUnsafeSlow(length), 0, length, offset);
        const rows = new TextRows(buffer.subarray(count * 4), new Uint32Array(buffer.buffer, 0, count));
        const part = rows.slice(Math.max(0, start - firstRow), end - firstRow);
        checkPageSize((size += part.bytes.length), maxBytes);
        parts.push(part);
      }
    } finally {
      await file.close();
    }
    return TextRows.concat(parts);
  }
}

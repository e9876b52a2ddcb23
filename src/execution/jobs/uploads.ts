import { createHash } from 'node:crypto';
import { createReadStream, createWriteStream } from 'node:fs';
import type { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import type { Engine } from '../../duckdb/engine.ts';
import type { TempFiles } from '../../duckdb/temp-files.ts';

/** A file that came with a request. It stays on disk until the request and every job that reads it have ended. */
export class Upload {
  readonly name: string;
  readonly path: string;
  size = 0;
  readonly #files: TempFiles;
  #holders = 1;

  constructor(engine: Engine, name: string) {
    this.name = name;
    this.#files = engine.tempFiles();
    this.path = this.#files.newPath();
  }

  async receive(content: Readable): Promise<void> {
    const file = createWriteStream(this.path, { highWaterMark: 2 ** 20 });
    await pipeline(content, file);
    this.size = file.bytesWritten;
  }

  /** Gives the function that lets go again. */
  hold(): () => Promise<void> {
    this.#holders++;
    return () => this.release();
  }

  async release(): Promise<void> {
    if (--this.#holders === 0) await this.#files.remove();
  }

  async sha256(): Promise<string> {
    const hash = createHash('sha256');
    await pipeline(createReadStream(this.path), hash);
    return hash.digest('hex');
  }
}

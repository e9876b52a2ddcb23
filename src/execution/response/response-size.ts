import PQueue from 'p-queue';
import { formatBytes } from '../../config/units.ts';
import type { Page, PageRoom } from '../../duckdb/reader/reader.ts';
import { GadwallError, hasCode } from '../../errors.ts';
import { RawJson } from './raw-json.ts';

export function responseTooLarge(maxBytes: number): GadwallError {
  return new GadwallError('LIMIT_EXCEEDED', `The response is larger than the ${formatBytes(maxBytes)} allowed.`, {
    hint: 'Ask for fewer rows or columns, or stream them with a subscription or downloadUrl.',
    limit: 'maxResponseBytes',
  });
}

type HasRows = Pick<Page, 'rows'>;
type ReadPage<T> = (room: PageRoom) => Promise<T>;

/** A page of this size is never read twice. */
const LEAST_SHARE = 2 * 2 ** 20;

/** Shares `maxResponseBytes` among an operation's pages, so that each cannot fill all of it at the same time. */
export class ResponseBudget {
  readonly #size: number;
  #left: number;
  #expected = 0;
  /** Pages that were too large for their share. */
  #large: PQueue | undefined;
  #isOverfull = false;

  constructor(size: number) {
    this.#size = this.#left = size;
  }

  /** Keeps a share for `work`, which comes to call `fill`. */
  async expect<T>(work: () => Promise<T>): Promise<T> {
    this.#expected++;
    try {
      return await work();
    } finally {
      this.#expected--;
    }
  }

  /** A page that passes its share goes on alone, with all that is left. */
  async fill<T extends HasRows>(read: ReadPage<T>, signal: AbortSignal): Promise<T> {
    const share = Math.max(LEAST_SHARE, Math.floor(this.#left / this.#expected));
    if (share >= this.#left) return this.#take(read, { maxBytes: this.#left });
    let turn: Promise<number> | undefined;
    const moreRoom = (): Promise<number> => (turn ??= this.#turnFor(() => page, signal));
    const page: Promise<T> = this.#take(read, { maxBytes: share, moreRoom }).catch(async (error: unknown) => {
      if (turn || !hasCode(error, 'LIMIT_EXCEEDED') || this.#left < 0) throw error;
      return this.#take(read, { maxBytes: await moreRoom() });
    });
    return page;
  }

  /** Gives the room that is left, once no other large page is being read. The next waits for this one. */
  #turnFor(page: () => Promise<unknown>, signal: AbortSignal): Promise<number> {
    return new Promise((resolve, reject) => {
      const hold = async (): Promise<void> => {
        // Once one has not fitted, the others are not tried.
        if (this.#isOverfull || this.#left < 0) throw responseTooLarge(this.#size);
        resolve(this.#left);
        await page().catch((error: unknown) => (this.#isOverfull = hasCode(error, 'LIMIT_EXCEEDED')));
      };
      (this.#large ??= new PQueue({ concurrency: 1 })).add(hold, { signal }).catch(reject);
    });
  }

  async #take<T extends HasRows>(read: ReadPage<T>, room: PageRoom): Promise<T> {
    if (this.#left < 0) throw responseTooLarge(this.#size);
    const page = await read(room);
    if ((this.#left -= page.rows.bytes.length) < 0) throw responseTooLarge(this.#size);
    return page;
  }
}

/** What is left of `room` after `value` as JSON, escapes aside. It stops counting below zero. */
export function roomAfter(value: unknown, room: number): number {
  if (typeof value === 'string') return room - Buffer.byteLength(value) - 2;
  if (typeof value !== 'object' || value === null) return room - String(value).length;
  if (value instanceof RawJson) return value.parts.reduce((left, part) => left - part.length, room);
  let left = room - 1;
  if (Array.isArray(value)) {
    for (const item of value) if ((left = roomAfter(item, left - 1)) < 0) break;
  } else {
    for (const key in value) if ((left = roomAfter(Reflect.get(value, key), left - key.length - 4)) < 0) break;
  }
  return left;
}

import { folded } from '../../../duckdb/guard/tokens.ts';
import type { CatalogName } from '../details.ts';

/**
 * Lets the writes to one table, or to a dataset and all in it, take turns in the order in which they came.
 * DuckDB would fail the later of two. Each asks for all its names at once, so none can wait for another in a circle.
 */
export class Locks {
  /** For each name, when the last write that asked for it will have ended. */
  readonly #lastTurns = new Map<string, Promise<unknown>>();

  async hold<T>(names: readonly CatalogName[], signal: AbortSignal, work: () => Promise<T>): Promise<T> {
    signal.throwIfAborted();
    const keys = [...new Set(names.map(({ dataset, table = '' }) => folded(`${dataset}.${table}`)))];
    const myTurn = Promise.all(keys.flatMap((key) => this.#inTheWayOf(key)));
    let leave!: () => void;
    const left = new Promise<void>((resolve) => (leave = resolve));
    const ended = myTurn.then(() => left);
    for (const key of keys) this.#lastTurns.set(key, ended);
    void ended.then(() => {
      for (const key of keys) if (this.#lastTurns.get(key) === ended) this.#lastTurns.delete(key);
    });
    try {
      signal.addEventListener('abort', leave);
      await Promise.race([myTurn, left]);
      signal.removeEventListener('abort', leave);
      signal.throwIfAborted();
      return await work();
    } finally {
      leave();
    }
  }

  #inTheWayOf(key: string): (Promise<unknown> | undefined)[] {
    const dataset = key.slice(0, key.indexOf('.') + 1);
    const rivals =
      key === dataset ? [...this.#lastTurns.keys()].filter((other) => other.startsWith(key)) : [dataset, key];
    return rivals.map((rival) => this.#lastTurns.get(rival));
  }
}

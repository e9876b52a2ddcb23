import { afterRow } from '../../plan/keyset.ts';
import { allOf } from '../../plan/plan.ts';
import type { Cell } from '../../plan/values/cell.ts';
import type { Window } from '../../sql/compile.ts';
import type { JsonPage } from '../json-rows.ts';
import type { Upkeep } from '../layout/upkeep.ts';
import type { StatementQueue } from '../queue.ts';
import { givesKey, LookUps, type TableRead } from './look-ups.ts';
import { RangePages, upToLastRow } from './range-pages.ts';

/**
 * The faster ways to a page of one stored table. A DuckDB statement costs about a millisecond however little it reads,
 * and nested rows cost a scan of their tables, so look-ups and short pages that arrive together share one.
 */
export class StoredPages {
  readonly #lookUps: LookUps;
  readonly #ranges: RangePages;

  constructor(queue: StatementQueue) {
    this.#lookUps = new LookUps(queue);
    this.#ranges = new RangePages(queue);
  }

  /** The page after the row whose sort keys are `afterKeys`. Undefined where only the plain statement will do. */
  async read(
    read: TableRead,
    afterKeys: readonly Cell[] | undefined,
    window: Window & { readonly limit: number },
    upkeep: Upkeep | undefined,
  ): Promise<JsonPage | undefined> {
    const { plan, table } = read;
    if (window.offset) return undefined;
    if (upkeep && table.layout) {
      const { primaryKey, promisedKey } = table.layout;
      // A look-up finds every row that has the key. The check only makes sure that those are few.
      const key = [primaryKey, promisedKey].find(
        (each) =>
          each && !afterKeys && givesKey(plan, each) && (each === primaryKey || upkeep.keyState(each) !== 'unproven'),
      );
      const page = await (key ? this.#lookUps.read(read, key) : this.#ranges.read(read, afterKeys, window, upkeep));
      if (page) return page;
    }
    const where = allOf(plan.where, afterKeys && afterRow(plan.orderBy, afterKeys));
    return upToLastRow({ ...read, plan: { ...plan, where } }, window);
  }
}

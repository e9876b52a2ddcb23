import type { Table } from '../table.ts';
import type { Cell } from '../values/cells.ts';
import { listRows, storedRows, type Rows } from '../values/rows.ts';

/** Changes that no other reader sees until they are committed. Dropping it rolls them back. */
export class Transaction {
  #tables = new Map<Table, { base: Rows; rows: Rows; added: Cell[][]; updated: Cell[][] }>();

  rowsOf(table: Table): Rows {
    if (!this.#tables.has(table))
      this.#tables.set(table, { base: table.current, rows: table.current, added: [], updated: [] });
    return this.#tables.get(table)!.rows;
  }

  stage(table: Table, rows: Rows, added: Cell[][], updated: Cell[][]): void {
    const staged = this.#tables.get(table)!;
    Object.assign(staged, { rows, added: staged.added.concat(added), updated: staged.updated.concat(updated) });
  }

  /** Rows that were streamed in meanwhile are kept. APPENDS misses a row that was added and then changed. */
  commit(): void {
    for (const [table, { base, rows, added, updated }] of this.#tables) {
      if (rows === base) continue;
      const all = listRows(rows).concat(listRows(table.current, base.count));
      const remaining = new Set(all);
      const kept = (list: Cell[][]) =>
        storedRows(
          rows.fields,
          list.filter((row) => remaining.has(row)),
        );
      table.commit(storedRows(rows.fields, all), { added: kept(added), updated: kept(updated) });
    }
  }
}

/**
 * A checked value in its one spelling (docs/values.md). A JSON value is held as its text, which keeps
 * the digits of big numbers. Struct cells are keyed by their fields' own names.
 */
export type Cell = null | boolean | number | string | readonly Cell[] | { readonly [name: string]: Cell };

/** The text of a scalar cell, as both engines parse it. */
export function cellText(cell: Cell): string {
  if (typeof cell === 'string') return cell;
  return Object.is(cell, -0) ? '-0.0' : JSON.stringify(cell);
}

/** Nested cells as JSON with text at the leaves. */
export function cellJson(cell: Cell): string {
  return JSON.stringify(cell, (_, item: Cell) => (typeof item === 'number' ? cellText(item) : item));
}

/** Why a value does not fit its type. Whoever knows where the value came from makes it a client error. */
export class ValueError extends Error {
  /** Struct members and list indexes that lead to the value, outermost first. */
  readonly path: (string | number)[] = [];
  readonly hint: string | undefined;

  constructor(reason: string, hint?: string) {
    super(reason);
    this.hint = hint;
  }
}

import { randomUUID } from 'node:crypto';
import type { TextRows } from '../../duckdb/text-rows.ts';

const OPEN = Buffer.from('[');
const CLOSE = Buffer.from(']');

/** Set only while `jsonParts` runs. */
let splicing: { marker: string | undefined; found: RawJson[] } | undefined;

/** JSON text that goes into a response as it is, never parsed. */
export class RawJson {
  readonly parts: readonly Uint8Array[];

  constructor(parts: readonly Uint8Array[]) {
    this.parts = parts;
  }

  /** An array, from rows that each end in a comma. */
  static arrayOf(rows: TextRows): RawJson {
    return new RawJson([OPEN, rows.bytes.subarray(0, -1), CLOSE]);
  }

  toJSON(): unknown {
    if (!splicing) return JSON.parse(Buffer.concat(this.parts).toString());
    splicing.found.push(this);
    // Drawn after all data is fixed, so no value or argument can hold it.
    return (splicing.marker ??= randomUUID());
  }
}

/** The JSON of `value`, as pieces to be written in order. */
export function jsonParts(value: unknown): Uint8Array[] {
  const state: NonNullable<typeof splicing> = (splicing = { marker: undefined, found: [] });
  let text: string;
  try {
    text = JSON.stringify(value);
  } finally {
    splicing = undefined;
  }
  if (!state.marker) return [Buffer.from(text)];
  return text
    .split(`"${state.marker}"`)
    .flatMap((piece, index) => [Buffer.from(piece), ...(state.found[index]?.parts ?? [])]);
}

interface RawJsonPlacement {
  readonly path: readonly string[];
  readonly json: RawJson;
}

const placements = new WeakMap<object, RawJsonPlacement[]>();

/** Books `json` for a place in an operation's next result, where its resolver leaves an empty value. */
export function placeAt(context: object, path: readonly string[], json: RawJson): void {
  const booked = placements.get(context);
  if (booked) booked.push({ path, json });
  else placements.set(context, [{ path, json }]);
}

/** Puts what was booked into `data`. A place under a field that an error made null stays away. */
export function fillPlaces(context: object, data: unknown): void {
  for (const { path, json } of placements.get(context)?.splice(0) ?? []) {
    type Holder = Record<string, unknown> | null | undefined;
    const holder = path.slice(0, -1).reduce((outer, key) => outer?.[key] as Holder, data as Holder);
    if (holder) holder[path.at(-1) as string] = json;
  }
}

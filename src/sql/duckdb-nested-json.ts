import { lambdaOf, mapList, memberOf } from './duckdb-types.ts';

// DuckDB's work to plan a lambda doubles with each lambda around it. So deeply nested lists are written one level at a
// time: a list's text gets a hole for each item, and the items of all that level's lists, flattened, then fill the holes.

/** Values whose lists nest no deeper than this are written with plain nested lambdas, which run faster. */
export const MAX_PLAIN_LEVELS = 4;

/** A value, with the SQL of a list of all the values that stand in the same place of their row, in order. */
export interface Placed {
  readonly sql: string;
  readonly all: string;
}

/** Gives the JSON of a list whose items `write` will fill in. */
export type DeferList = (list: Placed, write: (item: Placed) => string) => string;

export function arrayJson(sql: string, depth: number, elementJson: (element: string) => string): string {
  // array_to_string is a macro that repeats its argument, which doubles the planning for each level of nesting.
  return `concat('[', list_aggregate(${mapList(sql, depth, elementJson)}, 'string_agg', ','), ']')`;
}

/** `write` must give no NULL. Its own lambdas may use any depth above `depth`. */
export function jsonByLevels(sql: string, depth: number, write: (value: Placed, defer: DeferList) => string): string {
  const levels: { hole: string; all: string; write: (item: Placed) => string }[] = [];
  const defer: DeferList = (list, writeItem) => {
    // JSON text cannot hold a control character.
    const hole = `concat(chr(1), '${levels.length};')`;
    levels.push({ hole, all: `flatten(${list.all})`, write: writeItem });
    return arrayJson(list.sql, depth + 1, () => hole);
  };
  let text = write({ sql, all: `[${sql}]` }, defer);
  // Writing a level adds those below it.
  for (const { hole, all, write: writeItem } of levels) {
    const items = mapList(all, depth, (item) => writeItem({ sql: item, all }));
    const pairs = `list_zip(string_split(${text}, ${hole}), ${items})`;
    text = `list_aggregate(${mapList(pairs, depth, (pair) => `concat(${pair}[1], ${pair}[2])`)}, 'string_agg', '')`;
  }
  return text;
}

/** A NULL struct is written without its members, so it leaves no holes for them. */
export function placedMember({ sql, all }: Placed, name: string, depth: number): Placed {
  const present = `list_filter(${all}, ${lambdaOf(depth, (struct) => `${struct} IS NOT NULL`)})`;
  return { sql: memberOf(sql, name), all: mapList(present, depth, (struct) => memberOf(struct, name)) };
}

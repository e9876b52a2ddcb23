import { checkPageSize, jsonPage, type JsonPage, type JsonPageOptions } from '../../../duckdb/json-rows.ts';
import type { Relation } from '../../../duckdb/relation.ts';
import { TextRows } from '../../../duckdb/text-rows.ts';
import type { Cell } from '../../../plan/values/cell.ts';
import type { PageRoom } from '../../../duckdb/reader/reader.ts';
import { withinRoom } from '../../../duckdb/reader/page-room.ts';

/** Encodes the first `limit` rows of some parts as one page. */
export async function encodePage(
  parts: AsyncIterable<Relation>,
  { moreRoom, ...options }: JsonPageOptions & PageRoom & { readonly limit: number },
): Promise<JsonPage> {
  const pages: JsonPage[] = [];
  let count = 0;
  let size = 0;
  let room: PageRoom = { maxBytes: options.maxBytes, moreRoom };
  for await (const part of parts) {
    const page = await withinRoom(room, async (maxBytes) => {
      if (maxBytes !== room.maxBytes) room = { maxBytes };
      const encoded = await jsonPage(part, { ...options, maxBytes, limit: options.limit - count });
      checkPageSize(size + encoded.rows.bytes.length, maxBytes);
      return encoded;
    });
    size += page.rows.bytes.length;
    count += page.rows.count;
    pages.push(page);
  }
  const sortKeysAt = (row: number): Cell[] => {
    let rest = row;
    for (const page of pages) {
      if (rest < page.rows.count) return page.sortKeysAt(rest);
      rest -= page.rows.count;
    }
    return [];
  };
  return { rows: TextRows.concat(pages.map((page) => page.rows)), sortKeysAt };
}

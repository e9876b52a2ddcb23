import { GadwallError } from '../../../errors.ts';
import type { Field } from '../../../plan/field.ts';
import type { Cell } from '../../../plan/values/cell.ts';
import type { RowSet } from '../../../plan/write.ts';
import { descriptorOf, rowEncoder } from './proto-rows.ts';

/** The rows of one append. */
export interface AppendBatch {
  readonly descriptor: object;
  readonly rows: readonly Uint8Array[];
  /** Where one of `rows` stands among the client's, from 0. */
  placeOf(index: number): number;
  /** What a missing cell means, by column. Every column is named, since a call remembers the last list that had any. */
  readonly missing: Readonly<Record<string, 'NULL_VALUE' | 'DEFAULT_VALUE'>>;
}

const MAX_REQUEST_BYTES = 10_000_000;
/** For the stream's name, the offset and framing. */
const REQUEST_OVERHEAD = 4096;
const ROW_OVERHEAD = 5;

function isBlank(cell: Cell | undefined): boolean {
  return cell === null || (Array.isArray(cell) && cell.length === 0);
}

/** Gathers encoded rows into requests of at most `requestBytes`. A larger row goes alone. */
async function* packed(
  common: Pick<AppendBatch, 'descriptor' | 'missing'>,
  encoded: Iterable<Iterable<Uint8Array>> | AsyncIterable<Iterable<Uint8Array>>,
  placeOf: (index: number) => number,
  requestBytes: number,
): AsyncGenerator<AppendBatch, void> {
  const overhead = REQUEST_OVERHEAD + Buffer.byteLength(JSON.stringify([common.descriptor, common.missing]));
  let rows: Uint8Array[] = [];
  let size = overhead;
  let sent = 0;
  const batchFrom = (start: number): AppendBatch => ({ ...common, rows, placeOf: (index) => placeOf(start + index) });
  for await (const some of encoded) {
    for (const row of some) {
      if (overhead + row.length > MAX_REQUEST_BYTES) {
        const place = placeOf(sent + rows.length);
        throw new GadwallError('LIMIT_EXCEEDED', `Row ${place + 1} is larger than the 10 MB that one write holds.`, {
          hint: 'Upload it with load, which takes rows of up to 100 MB.',
        });
      }
      if (rows.length > 0 && size + row.length + ROW_OVERHEAD > requestBytes) {
        yield batchFrom(sent);
        [sent, rows, size] = [sent + rows.length, [], overhead];
      }
      rows.push(row);
      size += row.length + ROW_OVERHEAD;
    }
  }
  if (rows.length > 0) yield batchFrom(sent);
}

/** Encodes rows as they are asked for. */
export async function* batchesOf(rowSet: RowSet, requestBytes: number): AsyncGenerator<AppendBatch, void> {
  const { fields, columns } = rowSet;
  const descriptor = descriptorOf(fields);
  const encode = rowEncoder(fields);
  function* encoded(places: readonly number[]): Generator<Uint8Array> {
    for (const place of places) yield encode((column) => columns[column]?.[place]);
  }
  for (const { members, missing } of groupsOf(rowSet)) {
    yield* packed({ descriptor, missing }, [encoded(members)], (index) => members[index] ?? 0, requestBytes);
  }
}

/** For rows that are encoded already, and in which a missing cell is NULL. */
export function streamedBatches(
  fields: readonly Field[],
  encoded: AsyncIterable<readonly Uint8Array[]>,
  requestBytes: number,
): AsyncGenerator<AppendBatch> {
  const missing = Object.fromEntries(fields.map(({ name }) => [name, 'NULL_VALUE' as const]));
  return packed({ descriptor: descriptorOf(fields), missing }, encoded, (index) => index, requestBytes);
}

/**
 * On the wire, NULL and an omitted cell look alike, and each request says which they mean. So where a column with a
 * default has both, the rows that omit it travel apart from the others.
 */
function groupsOf({ count, fields, columns }: RowSet): { members: number[]; missing: AppendBatch['missing'] }[] {
  const withBlanks = fields
    .map((field, index) => ({ field, cells: columns[index] ?? [] }))
    .filter(({ cells }) => cells.some(isBlank));
  const mixed = withBlanks.filter(({ field, cells }) => field.defaultValue !== undefined && cells.includes(undefined));
  const groups = new Map<string, number[]>();
  for (let row = 0; row < count; row++) {
    let key = '';
    for (const { cells } of mixed) key += cells[row] === undefined ? 'd' : 'n';
    const members = groups.get(key);
    if (members) members.push(row);
    else groups.set(key, [row]);
  }
  return [...groups].map(([key, members]) => {
    const meanings = withBlanks.map((column) => [
      column.field.name,
      key[mixed.indexOf(column)] === 'd' ? 'DEFAULT_VALUE' : 'NULL_VALUE',
    ]);
    return {
      members,
      missing: Object.fromEntries([...fields.map(({ name }) => [name, 'DEFAULT_VALUE']), ...meanings]),
    };
  });
}

import { GadwallError } from '../../../errors.ts';
import type { Field } from '../../../plan/field.ts';
import type { Cell } from '../../../plan/values/cell.ts';
import type { RowSet } from '../../../plan/write.ts';
import { descriptorOf, rowEncoder } from './proto-rows.ts';

/** The rows of one append. */
export interface AppendBatch {
  readonly descriptor: object;
  readonly rows: readonly Uint8Array[];
  /** Where each row stands among the client's, from 0. */
  readonly places: readonly number[];
  /** What a missing cell means, by column. In a column that is not named it means the default. */
  readonly missing: Readonly<Record<string, 'NULL_VALUE' | 'DEFAULT_VALUE'>>;
}

const MAX_REQUEST_BYTES = 10_000_000;
/** For the stream's name, the offset and framing. */
const REQUEST_OVERHEAD = 4096;
const ROW_OVERHEAD = 5;

function isBlank(cell: Cell | undefined): boolean {
  return cell === null || (Array.isArray(cell) && cell.length === 0);
}

/** Gathers rows into requests of at most `requestBytes`. A larger row goes alone. */
class BatchBuilder {
  readonly #common: Pick<AppendBatch, 'descriptor' | 'missing'>;
  readonly #overhead: number;
  readonly #requestBytes: number;
  #rows: Uint8Array[] = [];
  #places: number[] = [];
  #size = 0;

  constructor(descriptor: object, missing: AppendBatch['missing'], requestBytes: number) {
    this.#common = { descriptor, missing };
    this.#overhead = REQUEST_OVERHEAD + Buffer.byteLength(JSON.stringify([descriptor, missing]));
    this.#requestBytes = requestBytes;
  }

  /** Gives the batch that had no room for the row, if any. */
  add(row: Uint8Array, place: number): AppendBatch | undefined {
    if (this.#overhead + row.length > MAX_REQUEST_BYTES) {
      throw new GadwallError('LIMIT_EXCEEDED', `Row ${place + 1} is larger than the 10 MB that one write holds.`, {
        hint: 'Upload it with load, which takes rows of up to 100 MB.',
      });
    }
    const size = row.length + ROW_OVERHEAD;
    const full = this.#overhead + this.#size + size > this.#requestBytes ? this.take() : undefined;
    this.#rows.push(row);
    this.#places.push(place);
    this.#size += size;
    return full;
  }

  take(): AppendBatch | undefined {
    const batch = { ...this.#common, rows: this.#rows, places: this.#places };
    [this.#rows, this.#places, this.#size] = [[], [], 0];
    return batch.rows.length > 0 ? batch : undefined;
  }
}

/** Encodes rows as they are asked for. */
export function* batchesOf(rowSet: RowSet, requestBytes: number): Generator<AppendBatch, void> {
  const { fields, columns } = rowSet;
  const descriptor = descriptorOf(fields);
  const encode = rowEncoder(fields);
  for (const { members, missing } of groupsOf(rowSet)) {
    const packer = new BatchBuilder(descriptor, missing, requestBytes);
    for (const place of members) {
      const row = encode((column) => columns[column]?.[place]);
      const full = packer.add(row, place);
      if (full) yield full;
    }
    yield packer.take() as AppendBatch;
  }
}

/** For rows that are encoded already, and in which a missing cell is NULL. */
export async function* streamedBatches(
  fields: readonly Field[],
  encoded: AsyncIterable<readonly Uint8Array[]>,
  requestBytes: number,
): AsyncGenerator<AppendBatch> {
  const missing = Object.fromEntries(fields.map(({ name }) => [name, 'NULL_VALUE' as const]));
  const packer = new BatchBuilder(descriptorOf(fields), missing, requestBytes);
  let place = 0;
  for await (const rows of encoded) {
    for (const row of rows) {
      const full = packer.add(row, place++);
      if (full) yield full;
    }
  }
  const last = packer.take();
  if (last) yield last;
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
    return { members, missing: Object.fromEntries(meanings) };
  });
}

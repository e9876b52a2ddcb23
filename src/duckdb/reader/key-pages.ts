import { LRUCache } from 'lru-cache';
import type { StatementQueue } from '../queue.ts';
import type { JsonPage } from '../json-rows.ts';
import type { KeyedRows } from '../keyed-rows.ts';
import { digestOf } from '../../plan/digest.ts';
import { tableId } from '../../plan/ids.ts';
import { keyRangeOf } from '../../plan/keyset.ts';
import { allOf, type Column, type Predicate, type Select, type SortKey } from '../../plan/plan.ts';
import type { Window } from '../../sql/compile.ts';
import { cellText, type Cell } from '../../plan/values/cell.ts';
import { Batcher } from '../batcher.ts';

/** Each runs a variant of one plan, which gives at most `atMost` rows. With 0 the size is left to DuckDB's limit. */
export interface PageRunner {
  page(plan: Select, window: Window, atMost: number, signal: AbortSignal): Promise<JsonPage>;
  /** For an order by one INT64 that the filter bounds. */
  keyed(plan: Select, atMost: number, signal: AbortSignal): Promise<KeyedRows>;
}

interface KeySpan {
  readonly from: bigint;
  readonly to: bigint;
}

/** A plan apart from what it says of its key. */
interface KeyedRead {
  readonly plan: Select;
  readonly column: Column;
  readonly rest: Predicate | undefined;
  readonly run: PageRunner;
}

const MAX_INT64 = 2n ** 63n - 1n;
/** Longer spans gain nothing from sharing a statement. */
const MAX_SHARED_SPAN = 512;
/** A shared statement looks at each key of the table, which pays where it saves a statement for this many. */
const KEYS_FOR_EACH_STATEMENT = 600_000;
const MAX_SPAN_FOR_EACH_ROW = 200;
/** Past this limit DuckDB sorts every row that passes the filter, with all its columns. */
const MAX_TOP_N = 5000;

/**
 * Faster ways to the first `limit` rows of an ordered plan. A DuckDB statement costs about a millisecond however little
 * it reads, and nested rows cost a scan of their tables, so look-ups and small pages that arrive together share one.
 * An open-ended page is read as a span of keys, guessed from earlier pages; a guess that brings too few rows only costs
 * the plain statement afterwards.
 */
export class KeyPages {
  readonly #lookUps: Batcher<Cell, JsonPage>;
  readonly #spans: Batcher<KeySpan, JsonPage>;
  /** How far apart matching keys have lain, for each table and filter. */
  readonly #strides = new LRUCache<string, number>({ maxSize: 2 ** 20, sizeCalculation: (_, key) => key.length + 100 });

  constructor(queue: StatementQueue) {
    this.#lookUps = new Batcher(queue);
    this.#spans = new Batcher(queue);
  }

  async read(
    plan: Select,
    window: Window & { limit: number },
    run: PageRunner,
    signal: AbortSignal,
  ): Promise<JsonPage> {
    const plain = (): Promise<JsonPage> => run.page(plan, window, window.limit, signal);
    const { from: source, orderBy } = plan;
    const [leading] = orderBy;
    if (source.kind !== 'table' || source.restriction !== undefined || !leading || window.offset) return plain();

    const { column } = leading;
    // A key that an operator declared, or that is collated, may not be unique after all.
    const isByKey =
      !source.key &&
      !source.table.mayCollateKey &&
      orderBy.length === 1 &&
      column.type.type !== 'FLOAT64' &&
      column.type.type !== 'INTERVAL';
    const { equals, least, most, rest } = keyRangeOf(isByKey ? plan.where : undefined, column);
    const question = { plan, column, rest, run };
    const rows = JSON.stringify([tableId(source.table.ref), column.fieldPath, rest]);
    const kind = (): string => rows + digestOf(plan.fields) + digestOf(plan.shape) + digestOf(plan.nested);

    if (equals !== undefined && least === undefined && most === undefined) {
      const found = await this.#lookUps.add(kind(), equals, (keys, stop) => lookUp(question, keys, stop), signal);
      return found ?? plain();
    }
    if (equals !== undefined || least === undefined || least > MAX_INT64 || leading.descending) {
      return (window.limit > MAX_TOP_N && (await upToLastRow(plan, leading, window, run, signal))) || plain();
    }

    const stride = this.#strides.get(rows) ?? 1;
    const length = Math.ceil(window.limit * stride);
    const end = most ?? MAX_INT64;
    const span = { from: least, to: least + BigInt(length - 1) < end ? least + BigInt(length - 1) : end };
    if (stride <= MAX_SPAN_FOR_EACH_ROW && span.from <= span.to) {
      const keysToScan = plan.nested ? 0 : (source.table.rowCount ?? Infinity);
      const shared =
        length <= MAX_SHARED_SPAN &&
        (await this.#spans.add(kind(), span, (spans, stop) => readSpans(question, spans, keysToScan, stop), signal));
      const found = shared || (await readSpan(question, span, window, signal));
      if (found.rows.count >= window.limit || span.to === end) return found;
    }
    const page = await run.page(plan, { ...window, withSortKeys: true }, window.limit, signal);
    if (page.rows.count === window.limit) {
      const measured = Number(BigInt(page.sortKeysAt(window.limit - 1)[0] as string) - least + 1n) / window.limit;
      this.#strides.set(rows, measured === 1 ? 1 : measured * 1.4);
    }
    return page;
  }
}

async function lookUp(
  { plan, column, rest, run }: KeyedRead,
  keys: readonly Cell[],
  signal: AbortSignal,
): Promise<(JsonPage | undefined)[]> {
  // Alone, a heavy read is better run at once under its caller's own limits.
  if (keys.length === 1 && plan.nested) return [];
  // A few list lengths mean a few statements to prepare.
  const length = keys.length <= 4 ? keys.length : Math.ceil(keys.length / 4) * 4;
  const values = Array.from({ length }, (_, index) => keys[index % keys.length] as Cell);
  // DuckDB gives up its index for a scan that has a second filter. With two columns in it, that filter stays outside.
  const outside: Predicate | undefined = rest && { kind: 'or', parts: [rest, { kind: 'isNull', column }] };
  const where = allOf({ kind: 'in', column, values }, outside);
  // The keys bound the rows. With a LIMIT, DuckDB would not use its index.
  const page = await run.page({ ...plan, where }, { withSortKeys: true, isUnsorted: true }, 0, signal);
  const rowOf = new Map(
    Array.from({ length: page.rows.count }, (_, row) => [cellText(page.sortKeysAt(row)[0] as Cell), row]),
  );
  return keys.map((key) => {
    const row = rowOf.get(cellText(key));
    return { rows: page.rows.slice(row ?? 0, row === undefined ? 0 : row + 1), sortKeysAt: () => [key] };
  });
}

function readSpan(
  { plan, column, rest, run }: KeyedRead,
  { from, to }: KeySpan,
  window: Window & { limit: number },
  signal: AbortSignal,
): Promise<JsonPage> {
  const where = allOf(
    { kind: 'compare', column, operator: '>=', value: String(from) },
    { kind: 'compare', column, operator: '<=', value: String(to) },
    rest,
  );
  return to - from < window.limit
    ? run.keyed({ ...plan, where }, window.limit, signal)
    : run.page({ ...plan, where }, window, window.limit, signal);
}

async function readSpans(
  { plan, column, rest, run }: KeyedRead,
  spans: readonly KeySpan[],
  keysToScan: number,
  signal: AbortSignal,
): Promise<JsonPage[]> {
  if (spans.length < 2 || keysToScan > (spans.length - 1) * KEYS_FOR_EACH_STATEMENT) return [];
  const values: string[] = [];
  for (const { from, to } of spans) for (let key = from; key <= to; key++) values.push(String(key));
  const rows = await run.keyed({ ...plan, where: allOf({ kind: 'in', column, values }, rest) }, 0, signal);
  return spans.map(({ from, to }) => rows.between(from, to));
}

/** Sorts the leading column alone to find where the page ends, and then only the rows up to there. */
async function upToLastRow(
  plan: Select,
  leading: SortKey,
  window: Window & { limit: number },
  run: PageRunner,
  signal: AbortSignal,
): Promise<JsonPage | undefined> {
  const { column, descending } = leading;
  if (column.type.type === 'FLOAT64' || column.fieldPath.some(({ mode }) => mode !== 'REQUIRED')) return undefined;
  const probe = { ...plan, fields: [], nested: undefined, shape: [], orderBy: [leading] };
  const last = await run.page(probe, { limit: 1, offset: window.limit - 1, withSortKeys: true }, 1, signal);
  if (last.rows.count === 0) return undefined;
  const bound: Predicate = {
    kind: 'compare',
    column,
    operator: descending ? '>=' : '<=',
    value: last.sortKeysAt(0)[0] as Cell,
  };
  const page = await run.page({ ...plan, where: allOf(plan.where, bound) }, window, window.limit, signal);
  return page.rows.count === window.limit ? page : undefined;
}

import { readFile, rename, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Logger } from 'pino';
import type { CallContext, Reader, Usage } from '../../duckdb/reader/reader.ts';
import { sourceName, tablesOf } from '../../plan/inspect.ts';
import type { Plan, Select } from '../../plan/plan.ts';
import { DAY } from '../rollups/buckets.ts';
import { shapesOf, type ReadShape } from './shapes.ts';

/** The reads of one shape that went to BigQuery. */
export interface ShapeTotals {
  readonly shape: ReadShape;
  readonly reads: number;
  readonly bytes: number;
  /** The start of the first day on which there was one, in epoch milliseconds. */
  readonly since: number;
}

interface ShapeHistory {
  readonly shape: ReadShape;
  /** By the number of the day since 1970. */
  readonly days: Record<string, { reads: number; bytes: number }>;
}

const FORMAT = 1;
const DAYS_KEPT = 7;
const MAX_SHAPES = 1000;
/** Of the shapes as JSON, all together and one alone. */
const MAX_LENGTH = 2 ** 21;
const MAX_SHAPE_LENGTH = 2 ** 15;
const SAVE_DELAY_MS = 1000;
/** A read that gives this many groups has a key that no rollup should have. */
const MANY_GROUPS = 100_000;

/** The last week's reads that went to BigQuery, by shape. They are saved in the data directory, for `gadwall advise`. */
export class ReadHistory {
  readonly #path: string;
  readonly #logger: Logger;
  /** By the shape as JSON. */
  readonly #entries = new Map<string, ShapeHistory>();
  #length = 0;
  #timer: NodeJS.Timeout | undefined;
  #saved: Promise<void> = Promise.resolve();

  private constructor(path: string, logger: Logger) {
    this.#path = path;
    this.#logger = logger;
  }

  static async open(dataDir: string, logger: Logger): Promise<ReadHistory> {
    const history = new ReadHistory(join(dataDir, 'read-shapes.json'), logger);
    try {
      const { format, entries } = JSON.parse(await readFile(history.#path, 'utf8'));
      for (const entry of format === FORMAT ? (entries as ShapeHistory[]) : []) history.#add(entry);
    } catch (err) {
      if ((err as NodeJS.ErrnoException).code !== 'ENOENT')
        logger.warn({ err }, 'The saved shapes of reads could not be read, so advice starts afresh');
    }
    return history;
  }

  /** Notes each read that `reader` passes on to BigQuery. */
  watch(reader: Reader<Plan>): Reader<Plan> {
    const begin = (plan: Plan, { usage }: CallContext): ((rows?: number) => void) => {
      const before = bytesOf(usage);
      return (rows = 0) => {
        const isRemote = usage.servedBy.has('BIGQUERY_REST') || usage.servedBy.has('BIGQUERY_STORAGE');
        if (isRemote && plan.kind === 'select') this.record(plan, bytesOf(usage) - before, rows);
      };
    };
    return {
      explain: (plan, context) => reader.explain(plan, context),
      async page(plan, request, context) {
        const end = begin(plan, context);
        const page = await reader.page(plan, request, context);
        end(page.total ?? page.rows.count);
        return page;
      },
      async count(plan, context) {
        const end = begin(plan, context);
        const count = await reader.count(plan, context);
        end(count);
        return count;
      },
      async read(plan, context) {
        const end = begin(plan, context);
        const stream = await reader.read(plan, context);
        // A stream is billed as it flows, and its call is cancelled once it has been consumed.
        context.signal.addEventListener('abort', () => end(stream.estimatedRows), { once: true });
        return stream;
      },
    };
  }

  /** `rows` is the least number of rows that its result had. A read of several tables is shared out by their sizes. */
  record(plan: Select, bytes: number, rows: number): void {
    try {
      const shapes = shapesOf(plan, Date.now());
      const sizes = new Map(tablesOf(plan).map((source) => [sourceName(source), source.table.byteCount]));
      const sizeOf = ({ origin }: ReadShape): number => sizes.get(origin) || 1;
      const whole = shapes.reduce((sum, shape) => sum + sizeOf(shape), 0);
      for (const found of shapes) {
        const shape = rows >= MANY_GROUPS ? { ...found, rollup: undefined } : found;
        const { days } = this.#entries.get(JSON.stringify(shape)) ?? this.#add({ shape, days: {} });
        const totals = (days[today()] ??= { reads: 0, bytes: 0 });
        totals.reads++;
        totals.bytes += Math.round((bytes * sizeOf(shape)) / whole);
      }
      this.#trim();
      this.#timer ??= setTimeout(() => void this.save(), SAVE_DELAY_MS).unref();
    } catch (err) {
      // The read has been paid for, and advice is no reason to lose it.
      this.#logger.warn({ err }, 'The shape of a read could not be noted');
    }
  }

  totals(): ShapeTotals[] {
    return [...this.#entries.values()].map(totalsOf).filter(({ reads }) => reads > 0);
  }

  /** Writes what has been noted since the last time, if anything. */
  save(): Promise<void> {
    if (!this.#timer) return this.#saved;
    clearTimeout(this.#timer);
    this.#timer = undefined;
    const write = async (): Promise<void> => {
      for (const [key, entry] of this.#entries) {
        for (const day of Object.keys(entry.days)) if (!isKept(day)) delete entry.days[day];
        if (Object.keys(entry.days).length === 0) this.#remove(key);
      }
      await writeFile(`${this.#path}.new`, JSON.stringify({ format: FORMAT, entries: [...this.#entries.values()] }));
      await rename(`${this.#path}.new`, this.#path);
    };
    const warn = (err: unknown): void => this.#logger.warn({ err }, 'The shapes of reads could not be saved');
    return (this.#saved = this.#saved.then(write).catch(warn));
  }

  #add(entry: ShapeHistory): ShapeHistory {
    const key = JSON.stringify(entry.shape);
    if (key.length > MAX_SHAPE_LENGTH) return entry;
    this.#entries.set(key, entry);
    this.#length += key.length;
    return entry;
  }

  #remove(key: string): void {
    this.#entries.delete(key);
    this.#length -= key.length;
  }

  /** The cheapest shapes go, so that a flood of odd reads cannot push out those that cost the most. */
  #trim(): void {
    if (this.#entries.size <= MAX_SHAPES && this.#length <= MAX_LENGTH) return;
    const byCost = [...this.#entries].map(([key, entry]) => ({ key, bytes: totalsOf(entry).bytes }));
    // With a tenth freed at once, a new shape has time to prove its cost.
    for (const { key } of byCost.sort((a, b) => a.bytes - b.bytes)) {
      if (this.#entries.size <= MAX_SHAPES * 0.9 && this.#length <= MAX_LENGTH * 0.9) return;
      this.#remove(key);
    }
  }
}

function bytesOf({ bytesBilled, bytesProcessed }: Usage): number {
  return bytesBilled ?? bytesProcessed ?? 0;
}

function today(): number {
  return Math.floor(Date.now() / DAY);
}

function isKept(day: string): boolean {
  return Number(day) > today() - DAYS_KEPT;
}

function totalsOf({ shape, days }: ShapeHistory): ShapeTotals {
  const kept = Object.entries(days).filter(([day]) => isKept(day));
  return {
    shape,
    reads: kept.reduce((sum, [, { reads }]) => sum + reads, 0),
    bytes: kept.reduce((sum, [, { bytes }]) => sum + bytes, 0),
    since: Math.min(...kept.map(([day]) => Number(day))) * DAY,
  };
}

import type { ServedBy } from '../duckdb/reader/reader.ts';
import type { Field } from '../plan/field.ts';
import type { TableRef } from '../plan/ids.ts';
import { selectsOf, sourceName } from '../plan/inspect.ts';
import type { BaseSource, Column, Select, TableSource, TimeBucket } from '../plan/plan.ts';
import type { RowSource } from '../plan/rows.ts';

// A copy holds the rows of one plan. Its kind says what that plan is and which reads its rows can answer. All else is
// the same for every kind: finding what changed, fetching and storing parts, staleness, writes, budgets and restarts.

/** A table, or an exposed SELECT by its name. */
export type CopyOrigin = TableRef | { readonly project: string; readonly select: string };

export interface CopyKind {
  /** Names the copy in logs, metrics and `plan`, such as "the mirror of p.d.t". */
  readonly title: string;
  /** The value of the metrics' `table` label. */
  readonly name: string;
  readonly servedBy: ServedBy;
  readonly origin: CopyOrigin;
  readonly settings: CopySettings;
  /** The configuration that decides the copy's rows, as plain data. A saved copy is dropped when this differs. */
  readonly identity: unknown;

  /**
   * The plan for the whole origin. For a part, a condition is added to its read of the origin. The rows of one fetch are
   * stored beside those of others, so a plan that groups must expect the same group more than once.
   * `rows.computed` has the exposed computed columns that depend on their own row alone.
   */
  plan(rows: RowSource, partKey: PartKey | undefined): CopyPlan;

  /**
   * Rewrites an authorised plan so that it reads `local` wherever it read the origin, or says why it cannot. Reads of
   * other origins stay as they are. `held` is what `plan` gave when the rows were fetched, and `local` has its fields.
   * The caller has already checked freshness, writes, the window of parts, `asOf` and row restrictions.
   */
  answer(plan: Select, held: CopyPlan, local: TableSource, spans?: TimeSpansByField): Select | Refusal;
}

export interface CopySettings {
  readonly maxStaleness: number;
  /** A rolling window on the partition column or the shard's date, in milliseconds. */
  readonly keep?: number;
  readonly appendOnly?: boolean;
}

/** What divides a table into parts: its partition column, `_PARTITIONTIME` or `_TABLE_SUFFIX`. */
export interface PartKey {
  readonly column: Column;
  /** All values in one such bucket, in UTC, lie in one part. Absent for shards and for ranges of integers. */
  readonly bucket?: TimeBucket;
}

/** Plain data, which is saved with the rows. */
export interface CopyPlan {
  /** It reads the origin exactly once, and has no order. */
  readonly select: Select;
  /** Where there is a part key: one of `select.fields`, which holds the key's value or the start of its bucket. */
  readonly partField?: Field;
  /** TIMESTAMP fields of which `answer` needs to know the earliest and latest value. */
  readonly spanFields?: readonly Field[];
}

/** Epoch milliseconds. Both ends are included, and either may be infinite. */
export interface TimeSpan {
  readonly from: number;
  readonly to: number;
}

/** By a field's name, times that include all of its values. */
export type TimeSpansByField = ReadonlyMap<string, TimeSpan>;

export interface Refusal {
  readonly kind: 'refusal';
  /** Completes "… did not answer, because", for example "it lacks the column amount". */
  readonly reason: string;
}

export function refusal(reason: string): Refusal {
  return { kind: 'refusal', reason };
}

/** Equal to `sourceName` of a plan's source that reads the origin. */
export function originName(origin: CopyOrigin): string {
  return 'select' in origin ? origin.select : `${origin.project}.${origin.dataset}.${origin.table}`;
}

/** Each Select of the plan that reads the origin of this name directly. */
export function readsOf(plan: Select, name: string): (Select & { readonly from: BaseSource })[] {
  return selectsOf(plan).filter(
    (read): read is Select & { from: BaseSource } => !('input' in read.from) && sourceName(read.from) === name,
  );
}

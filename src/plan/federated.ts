import type { TableRef } from './ids.ts';
import type { JobResult } from './job.ts';
import type { Param, Plan } from './plan.ts';
import type { TableOptions } from './write.ts';

/** A caller's SELECT in DuckDB SQL, over tables of any projects. */
export interface Federated {
  readonly kind: 'federated';
  readonly sql: string;
  readonly params: readonly Param[];
  /** `project.dataset`, which completes names of one and two parts. */
  readonly defaultDataset?: string;
}

/** Anything whose rows can be read. */
export type ReadPlan = Plan | JobResult | Federated;

/** Appends the rows of a federated SELECT to a table. */
export interface InsertFrom {
  readonly kind: 'insertFrom';
  readonly ref: TableRef;
  readonly plan: Federated;
  /** The table is to be made, with these options. */
  readonly create?: TableOptions;
}

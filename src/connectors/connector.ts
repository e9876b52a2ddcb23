import type { Reader, CallContext, Explanation } from '../duckdb/reader/reader.ts';
import type { DatasetInfo, DatasetSummary, ProjectInfo, TableInfo, TableSummary } from '../plan/catalog.ts';
import type { TableRef } from '../plan/ids.ts';
import type { JobRef } from '../plan/job.ts';
import type { Plan, Statement } from '../plan/plan.ts';
import type { JobRunner, Writer } from './writes.ts';

export type { JobRef };

/** One project. Callers were authorised above; a connector throws GadwallError for all that a client may see. */
export interface Connector extends Reader<Plan> {
  readonly project: ProjectInfo;
  readonly capabilities: Capabilities;

  listDatasets(): Promise<DatasetSummary[]>;
  /** Undefined where it is absent or outside the project's scope, here and below. */
  getDataset(dataset: string): Promise<DatasetInfo | undefined>;
  listTables(dataset: string): Promise<TableSummary[] | undefined>;
  getTable(ref: TableRef): Promise<TableInfo | undefined>;

  /** Throws what a read of the plan would be refused with before any call, so that a copy of its tables refuses alike. */
  precheck?(plan: Plan): void;
  /** False where the answer may depend on time or chance, and so must not be shared. */
  isDeterministic(plan: Plan, signal: AbortSignal): Promise<boolean>;
  /** Checks and prices any statement without running it. */
  dryRun(statement: Statement, context: CallContext): Promise<Explanation>;

  readonly writer: Writer;
  readonly jobs: JobRunner;

  /** Tries credentials and permissions, and bills nothing. */
  check(): Promise<CheckResult[]>;
  close(): Promise<void>;
}

export interface Capabilities {
  /** Reads can name a past time. */
  readonly timeTravel: boolean;
  /** Reads cost money. */
  readonly billed: boolean;
  /** Data and metadata can change without going through this gateway. */
  readonly changesOutside: boolean;
  /** Its SQL and copies can name tables of any other project that has this capability. */
  readonly reachesOtherProjects: boolean;
}

export interface CheckResult {
  readonly name: string;
  /** A warning means that the gateway works, with less. */
  readonly status: 'ok' | 'warning' | 'failed';
  readonly detail?: string;
}

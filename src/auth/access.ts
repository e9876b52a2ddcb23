import { PERMISSIONS } from '../config/auth.ts';
import type { Resource } from '../config/grant-scope.ts';
import type { CallerLimits } from '../config/limits.ts';
import type { TableInfo } from '../plan/catalog.ts';
import type { InsertFrom } from '../plan/federated.ts';
import type { JobInfo, JobSpec } from '../plan/job.ts';
import type { BaseSource, Plan, Predicate } from '../plan/plan.ts';
import type { Ddl, RowWrite } from '../plan/write.ts';

export { PERMISSIONS, type Resource };
export type Permission = (typeof PERMISSIONS)[number];
export type RequestedChange = Ddl | RowWrite | InsertFrom | JobSpec;

/** Who is calling. Plain data, so that a download link can carry it. */
export interface Caller {
  readonly subject?: string;
  /** Who vouches for the subject, where the gateway accepts tokens from more than one issuer. */
  readonly issuer?: string;
  readonly role: string;
  readonly claims: Readonly<Record<string, unknown>>;
  /** How they were recognised. Absent in this process, and where there is no `auth`. */
  readonly via?: 'key' | 'jwt' | 'session' | 'anonymous';
  /** A digest of the settings that recognised them, by which a later configuration knows whether it still would. */
  readonly recognisedBy?: string;
  /** When their token ends, in epoch milliseconds. */
  readonly expiresAt?: number;
  /** The network address of a caller who has no subject, by which their limits are counted. */
  readonly address?: string;
}

/** Equal only for one person. Equal subjects are two people where they were recognised in different ways. */
export function personOf({ via, subject, issuer }: Caller): unknown[] {
  return issuer === undefined ? [via, subject] : [via, subject, issuer];
}

/** What an answer about an authorised plan must not give away. */
export interface HiddenData {
  /** Some rows are hidden, so sizes are too. */
  readonly rows: boolean;
  /** Whether a text names a hidden column. */
  areNamedIn(text: string): boolean;
}

/** What one caller may see and do. Pure: it answers from the configuration alone. */
export interface Access {
  readonly caller: Caller;
  /** Equal for two callers only where they are the same person with the same rules. Cursors are bound to it. */
  readonly identity: string;
  readonly limits: CallerLimits;
  /** What is not seen must look the same as what is absent. Without claims, no shard that a claim would pick is seen. */
  sees(resource: Resource): boolean;
  /** This and the next three do not depend on claims. */
  permissions(resource: Resource): readonly Permission[];
  /** The widest resources on which the caller holds a permission. */
  grantedOn(permission: Permission): readonly Resource[];
  /** Whether a row or column rule applies. */
  isRuled(resource: Resource): boolean;
  /** The table without what is hidden from this caller. For an exposed SELECT, give its Resource too. */
  describe(table: TableInfo, resource?: Resource): TableInfo;
  /** Throws FORBIDDEN. */
  require(permission: Permission, resource: Resource): void;
  /**
   * The one authorisation step of every read: refuses the plan, or rewrites its table nodes.
   * `whole` gives each ruled table or exposed SELECT with nothing hidden.
   */
  authorise(plan: Plan, whole: (source: BaseSource) => BaseSource): Plan;
  /** The same for every change, whose `table` has nothing hidden. The rows that it leaves must pass `rowRule`. */
  authoriseChange<Asked extends RequestedChange>(change: Asked): Asked;
  /** What the caller's rows have in common, in a table with nothing hidden. */
  rowRule(table: TableInfo): Predicate | undefined;
  /** Undefined where the caller may know all about the plan or write. */
  secretsOf(authorised: Plan | RowWrite): HiddenData | undefined;
  /** The value of the label that marks this caller's jobs. */
  readonly ownerLabel: string;
  ownsJob(job: JobInfo): boolean;
  seesJob(project: string, job: JobInfo): boolean;
  /** An engine's words about a job can quote any value that the job read. */
  seesJobErrors(project: string, job: JobInfo): boolean;
}

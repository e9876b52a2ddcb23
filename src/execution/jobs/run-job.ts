import type { Connector } from '../../connectors/connector.ts';
import type { Attempt } from '../../connectors/writes.ts';
import { badInput, GadwallError } from '../../errors.ts';
import { tableId } from '../../plan/ids.ts';
import type { JobInfo, JobRef, JobSpec } from '../../plan/job.ts';
import { writingTo } from '../admission.ts';
import { audited, type AuditEvent } from '../audit.ts';
import { countUsage } from '../budgets/usage.ts';
import { beginCall, newUsage, withCall, type Call } from '../call.ts';
import { onlyOnce, type Idempotency } from '../writes/idempotency.ts';
import { encodeJobId, keyOf, failureOf, findJobs, followToEnd, requireJob, withJobId, type Job } from './jobs.ts';
import { SQL_WRITES } from '../reads/sql-reach.ts';
import type { CallOptions, RunningWrite, Scope, WriteOutcome } from '../scope.ts';
import { outcomeOfFailure, projectOf, routeWrite, writableConnector, type WriteRoute } from '../writes/route.ts';

export interface JobRequest extends CallOptions {
  readonly wait?: boolean | null;
  readonly idempotency?: Idempotency;
  /** The key's job has just been started, and this request lacks what starting another would need. */
  readonly isReplay?: boolean;
  /** Called as a job starts, to keep what it reads; the result is called when it has ended. */
  readonly hold?: () => () => Promise<void>;
}

const REPLAYED_FAILURE = 'This is how the job of this idempotencyKey ended. Send a new key to run it again.';

/** Starts a job and, unless told otherwise, waits for it. A job goes on running when its caller leaves. */
export function runJob(scope: Scope, asked: JobSpec, request: JobRequest): Promise<Job> {
  return audited(
    scope,
    asked.kind === 'execute' ? 'sql' : 'write',
    auditEventOf(asked),
    () => startAndWait(scope, asked, request),
    (job) => ({ job: encodeJobId(keyOf(job)), state: job.info.state }),
  );
}

function auditEventOf(spec: JobSpec): AuditEvent {
  const action = spec.kind;
  if (spec.kind === 'extract') return { action, source: tableId(spec.source), target: spec.uris.join(' ') };
  return {
    action,
    target: spec.destination ? tableId(spec.destination.ref) : projectOf(spec),
    source: spec.kind === 'copy' ? tableId(spec.source) : undefined,
    sql: spec.kind === 'execute' ? spec.statement.sql : undefined,
  };
}

async function startAndWait(scope: Scope, asked: JobSpec, request: JobRequest): Promise<Job> {
  const route = await routeWrite(scope, asked);
  const { connector, change: spec } = route;
  const project = connector.project.id;
  if (spec.kind === 'execute') await checkStatement(scope, connector, spec, request);
  if (spec.kind === 'copy' || spec.kind === 'extract') await scope.catalog.requireTable(spec.source);
  if (spec.kind === 'copy') checkCopy(scope, connector, spec.source.project);

  let started: JobInfo | undefined;
  const ref = await onlyOnce(
    scope,
    request.idempotency,
    async (attempt) => (started = await start(scope, route, request, attempt)).ref,
    request.isReplay ? undefined : (earlier) => mayRunAgain(scope, project, earlier),
  );
  const job = started ? { project: connector.project, info: started } : await requireJob(scope, { ...ref, project });
  if (request.wait === false) return job;
  if (!started && job.info.error) throw replayedFailure(scope, job);
  const target = spec.kind !== 'extract' && spec.destination ? tableId(spec.destination.ref) : project;
  return waitFor(writingTo(scope, target), connector, job, request);
}

/** Whether the job failed for a passing cause and changed nothing, so that its idempotencyKey can start another. */
export async function mayRunAgain(scope: Scope, project: string, ref: JobRef): Promise<boolean> {
  const [job] = await findJobs(scope, [{ ...ref, project }]);
  return job?.info.error !== undefined && isTransient(failureOf(scope, job)) && isAllOrNothing(job.info);
}

function isTransient(error: GadwallError): boolean {
  return error.code === 'UNAVAILABLE' || error.code === 'RATE_LIMITED';
}

/** A script commits statement by statement. A query of unknown type may be one. */
function isAllOrNothing({ kind, destination, statementType = 'SCRIPT', hasCommitted }: JobInfo): boolean {
  if (kind !== 'QUERY' || destination || hasCommitted === false) return true;
  return statementType !== 'SCRIPT' && statementType !== 'CALL';
}

/** Never has a code that says to try again, unless that would run the job. */
function replayedFailure(scope: Scope, job: Job): GadwallError {
  const failure = failureOf(scope, job);
  if (!isTransient(failure)) return withJobId(failure, job, REPLAYED_FAILURE);
  if (isAllOrNothing(job.info)) return failure;
  const message = `The script of this idempotencyKey failed, and may have committed some changes. ${failure.message}`;
  return withJobId(badInput(message), job, 'Its child jobs show what ran. Send the rest with a new key.');
}

/** `sql` alone runs a SELECT, as a read-only project does. */
async function checkStatement(
  scope: Scope,
  connector: Connector,
  { statement }: Extract<JobSpec, { kind: 'execute' }>,
  options: CallOptions,
): Promise<void> {
  const project = { project: statement.project };
  const held = scope.catalog.permissions(project);
  if (SQL_WRITES.every((permission) => held.includes(permission))) return;
  const { statementType } = await withCall(scope, statement.project, options, newUsage(), (call) =>
    connector.dryRun(statement, call),
  );
  if (statementType === 'SELECT') return;
  writableConnector(scope, statement.project);
  for (const permission of SQL_WRITES) scope.access.require(permission, project);
}

function checkCopy({ catalog }: Scope, destination: Connector, sourceProject: string): void {
  const source = catalog.connector(sourceProject);
  if (source === destination) return;
  if (source.capabilities.reachesOtherProjects && destination.capabilities.reachesOtherProjects) return;
  const message = `A table cannot be copied from ${sourceProject} to ${destination.project.id}, as no one engine holds both.`;
  throw new GadwallError('UNSUPPORTED', message, { hint: 'Use insertFrom.' });
}

async function start(
  scope: Scope,
  { connector, change: spec, begin }: WriteRoute<JobSpec>,
  request: JobRequest,
  attempt: Attempt | undefined,
): Promise<JobInfo> {
  const { jobTimeout } = scope.access.limits;
  // The request's timeout is for waiting. Starting can include a long upload.
  const call = beginCall(scope, connector.project.id, { ...request, timeoutMs: 0 }, jobTimeout, newUsage());
  const ends: (() => Promise<void>)[] = [];
  let write: RunningWrite | undefined;
  const end = async (outcome: WriteOutcome): Promise<void> =>
    void (await Promise.allSettled([write?.end(outcome), ...ends.map((release) => release())]));
  try {
    if (request.hold) ends.push(request.hold());
    write = await begin(jobTimeout);
    const info = await connector.jobs.start(spec, jobTimeout, { ...call, attempt });
    // The meter counts a job that can bill.
    if (spec.kind !== 'execute' || !connector.capabilities.billed) countUsage(scope, 'jobs');
    if (spec.kind === 'load' || spec.kind === 'copy')
      ends.push(() => scope.services.exposed.tableLoaded(connector.project.id));
    await write.becameJob(connector.project.id, info.ref);
    const { services } = scope;
    // A job outlives the gateway.
    void followToEnd(services, connector, info.ref).then(() => end(services.stopping.aborted ? 'running' : 'unknown'));
    return info;
  } catch (error) {
    await end(outcomeOfFailure(error));
    throw error;
  } finally {
    call.end();
  }
}

async function waitFor(scope: Scope, connector: Connector, job: Job, options: CallOptions): Promise<Job> {
  let { info } = job;
  if (info.state !== 'DONE') {
    const wait = ({ signal }: Call): Promise<JobInfo> => untilDone(connector, job.info, signal);
    info = await withCall(scope, job.project.id, options, newUsage(), wait).catch((error: unknown) => {
      if (!(error instanceof GadwallError)) throw error;
      throw withJobId(error, job, 'The job goes on running. Follow or cancel it by jobId.');
    });
  }
  if (info.error) throw failureOf(scope, { ...job, info });
  return { ...job, info };
}

async function untilDone({ jobs }: Connector, job: JobInfo, signal: AbortSignal): Promise<JobInfo> {
  let latest = job;
  for await (latest of jobs.watch(job.ref, signal));
  return latest;
}

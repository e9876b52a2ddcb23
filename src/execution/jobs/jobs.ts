import { setTimeout as sleep } from 'node:timers/promises';
import type { Connector } from '../../connectors/connector.ts';
import { badInput, GadwallError, hasCode } from '../../errors.ts';
import type { JobFilter, JobInfo, JobProblem, JobResult, JobRef } from '../../plan/job.ts';
import { audited } from '../audit.ts';
import type { Scope } from '../scope.ts';
import type { ProjectInfo } from '../../plan/catalog.ts';

/** A job, as the gateway names it: by its own project, which need not be the one that pays. */
export interface JobKey {
  readonly project: string;
  readonly jobId: string;
  readonly location?: string;
}

export interface Job {
  readonly project: ProjectInfo;
  readonly info: JobInfo;
}

/** Where a listing goes on: the connector's page, and the last job taken from it. */
export interface JobPosition {
  readonly token?: string;
  readonly after: string;
  readonly createdAt: number;
}

export interface JobPage {
  readonly jobs: readonly { readonly job: Job; readonly position: JobPosition }[];
  readonly hasNext: boolean;
}

const LIST_PAGE_SIZE = 200;
/** A caller who sees few of a busy project's jobs is not made to wait for all the rest. */
const MAX_JOBS_SEARCHED = 200_000;
const WITHHELD = "The engine's message can quote rows, so it is shown only to a role with sql.";

function visible(scope: Scope, { project }: Connector, info: JobInfo | undefined): Job | undefined {
  return info && scope.access.seesJob(project.id, info) ? concealed(scope, { project, info }) : undefined;
}

function concealed({ access }: Scope, job: Job): Job {
  const { project, info } = job;
  if (access.seesJobErrors(project.id, info)) return job;
  const plain = ({ reason }: JobProblem): JobProblem => ({ reason, message: WITHHELD });
  return { project, info: { ...info, error: info.error && plain(info.error), warnings: info.warnings.map(plain) } };
}

/** One call for each project. Undefined for each job that is absent or hidden. */
export async function findJobs(scope: Scope, keys: readonly JobKey[]): Promise<(Job | undefined)[]> {
  const found = new Map<JobKey, Job | undefined>();
  const projects = new Set(keys.map(({ project }) => project).filter((project) => scope.catalog.project(project)));
  await Promise.all(
    [...projects].map(async (project) => {
      const connector = scope.catalog.connector(project);
      const own = keys.filter((key) => key.project === project);
      const infos = await connector.jobs.get(own.map((key) => refOf(connector.project, key)));
      for (const [index, key] of own.entries()) found.set(key, visible(scope, connector, infos[index]));
    }),
  );
  return keys.map((key) => found.get(key));
}

export async function requireJob(scope: Scope, key: JobKey | undefined): Promise<Job> {
  const [job] = key ? await findJobs(scope, [key]) : [];
  if (job) return job;
  throw new GadwallError('NOT_FOUND', 'There is no such job.', { hint: "Use a job's `id`, not its `jobId`." });
}

/** Newest first. */
export async function listJobs(
  scope: Scope,
  project: string,
  filter: JobFilter,
  first: number,
  after?: JobPosition,
): Promise<JobPage> {
  const connector = scope.catalog.connector(project);
  const jobs: JobPage['jobs'][number][] = [];
  // New jobs push older ones along, so a position is found again by time and id rather than by count.
  let isPast = after === undefined;
  for (let token = after?.token, searched = 0; ;) {
    scope.signal.throwIfAborted();
    const page = await connector.jobs.list(filter, LIST_PAGE_SIZE, token);
    for (const info of page.jobs) {
      isPast ||= info.createdAt < (after?.createdAt ?? 0);
      const job = isPast ? visible(scope, connector, info) : undefined;
      if (job) jobs.push({ job, position: { token, after: info.ref.jobId, createdAt: info.createdAt } });
      isPast ||= info.ref.jobId === after?.after;
    }
    if (jobs.length > first || !page.next) return { jobs: jobs.slice(0, first), hasNext: jobs.length > first };
    if ((searched += LIST_PAGE_SIZE) >= MAX_JOBS_SEARCHED) {
      throw new GadwallError('LIMIT_EXCEEDED', 'The listing has too many jobs to search.', {
        hint: 'Narrow it with createdAfter and createdBefore.',
      });
    }
    token = page.next;
  }
}

export function cancelJob(scope: Scope, key: JobKey | undefined): Promise<Job> {
  const event = { action: 'cancelJob', target: key && encodeJobId(key) };
  return audited(scope, 'write', event, async () => {
    const job = await requireJob(scope, key);
    if (job.info.state === 'DONE') return job;
    if (!job.project.writable && !scope.access.ownsJob(job.info)) {
      const message = `The project ${job.project.id} is read-only, so only your own jobs can be cancelled.`;
      throw new GadwallError('READ_ONLY', message);
    }
    const info = await scope.catalog.connector(job.project.id).jobs.cancel(job.info.ref);
    return info ? concealed(scope, { ...job, info }) : job;
  });
}

export async function* watchJob(scope: Scope, { project, info }: Job): AsyncGenerator<Job> {
  const { catalog, signal } = scope;
  for await (const now of catalog.connector(project.id).jobs.watch(info.ref, signal))
    yield concealed(scope, { project, info: now });
}

/** The error of a failed job, with the id to look it up by. */
export function failureOf({ catalog }: Scope, job: Job): GadwallError {
  return withJobId(catalog.connector(job.project.id).jobs.errorOf(job.info), job);
}

export function withJobId(
  { code, message, details, cause }: GadwallError,
  job: Job,
  hint: string | undefined = details.hint,
): GadwallError {
  return new GadwallError(code, message, { ...details, hint, jobId: encodeJobId(keyOf(job)) }, cause);
}

export async function authoriseJobResult(scope: Scope, plan: JobResult): Promise<void> {
  const job = await requireJob(scope, { ...plan.job, project: plan.project });
  scope.access.require('sql', { project: plan.project });
  if (job.info.kind !== 'QUERY') throw badInput(`A ${job.info.kind} job has no rows.`);
  if (job.info.state !== 'DONE') throw badInput('The job has not finished.', 'Follow it with the job subscription.');
  if (job.info.error) throw failureOf(scope, job);
}

export function keyOf({ project, info }: Job): JobKey {
  return { project: project.id, jobId: info.ref.jobId, location: info.ref.location };
}

export function refOf(project: ProjectInfo, { jobId, location }: Omit<JobKey, 'project'>): JobRef {
  return { project: project.billingProject ?? project.id, jobId, location };
}

export function encodeJobId({ project, location = '', jobId }: JobKey): string {
  return Buffer.from(`${project}/${location}/${jobId}`).toString('base64url');
}

/** Undefined for text that is no job's id. */
export function decodeJobId(id: string): JobKey | undefined {
  const [, project, location, jobId] =
    /^([^/]+)\/([\w-]*)\/([\w-]{1,1024})$/.exec(Buffer.from(id, 'base64url').toString()) ?? [];
  return project && jobId ? { project, jobId, location: location || undefined } : undefined;
}

const WATCH_RETRY_MS = 5000;

/** Resolves when the job has ended or the gateway stops. Losing touch with a job does not mean that it has stopped writing. */
export async function followToEnd(
  { stopping, logger }: Scope['services'],
  { jobs }: Connector,
  ref: JobRef,
): Promise<void> {
  while (!stopping.aborted) {
    try {
      for await (const _ of jobs.watch(ref, stopping));
      return;
    } catch (err) {
      if (stopping.aborted || hasCode(err, 'NOT_FOUND', 'FORBIDDEN')) return;
      logger.warn({ err, ...ref }, 'A running job could not be reached');
    }
    await sleep(WATCH_RETRY_MS, undefined, { ref: false });
  }
}

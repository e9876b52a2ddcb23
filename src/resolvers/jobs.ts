import type { GraphQLResolveInfo } from 'graphql';
import {
  cancelJob as cancelJobByKey,
  listJobs,
  requireJob,
  watchJob,
  decodeJobId,
  encodeJobId,
  keyOf,
  refOf,
  type JobPosition,
  type Job,
} from '../execution/jobs/jobs.ts';
import { badInput } from '../errors.ts';
import { pageSize, Read, type PageArguments } from '../execution/reads/read.ts';
import type { ProjectInfo } from '../plan/catalog.ts';
import type { JobFilter, JobRef, JobState } from '../plan/job.ts';
import { pageInfoOf, type Connection } from './connection.ts';
import type { Context } from './context.ts';
import type { Nullable } from './options.ts';
import { resultOf, type Result } from './results.ts';

export type { Job };

type JobListArguments = PageArguments &
  Nullable<{
    allUsers: boolean;
    states: readonly JobState[];
    createdAfter: string;
    createdBefore: string;
    parentJob: string;
  }>;

export function idOf(job: Job): string {
  return encodeJobId(keyOf(job));
}

export function jobById(id: string, { loaders }: Context): Promise<Job | undefined> | undefined {
  const key = decodeJobId(id);
  return key && loaders.job(key);
}

/** `jobId` is the engine's own, or the `id` that an error carries. */
export function jobOfProject(
  { id: project }: ProjectInfo,
  args: { jobId: string; location?: string | null },
  { loaders }: Context,
): Promise<Job | undefined> | undefined {
  const key = decodeJobId(args.jobId);
  if (key?.project === project) return loaders.job(key);
  return /^[\w-]{1,1024}$/.test(args.jobId)
    ? loaders.job({ project, jobId: args.jobId, location: args.location ?? undefined })
    : undefined;
}

export function jobByRef(
  project: string | undefined,
  ref: JobRef | undefined,
  { loaders }: Context,
): Promise<Job | undefined> | undefined {
  return project && ref ? loaders.job({ ...ref, project }) : undefined;
}

export async function jobsOf(
  project: ProjectInfo,
  args: JobListArguments,
  { scope }: Context,
): Promise<Connection<Job>> {
  const parent = args.parentJob ? decodeJobId(args.parentJob) : undefined;
  if (args.parentJob && parent?.project !== project.id)
    throw badInput(`parentJob is not the id of a job of ${project.id}.`);
  const filter: JobFilter = {
    allUsers: args.allUsers ?? false,
    states: args.states ?? undefined,
    createdAfter: args.createdAfter ? Date.parse(args.createdAfter) : undefined,
    createdBefore: args.createdBefore ? Date.parse(args.createdBefore) : undefined,
    parent: parent && refOf(project, parent),
  };
  const { cursors } = scope.services;
  const first = pageSize(args.first, scope.access.limits);
  const binding = JSON.stringify([scope.access.identity, 'jobs', project.id, filter]);
  const after = args.after ? cursors.open<JobPosition>(args.after, binding) : undefined;
  const page =
    filter.states?.length === 0
      ? { jobs: [], hasNext: false }
      : await listJobs(scope, project.id, filter, first, after);
  const cursorAt = (index: number): string => cursors.seal(page.jobs[index]?.position, binding);
  const pageInfo = pageInfoOf({ hasNext: page.hasNext, hasPrevious: after !== undefined, cursorAt }, page.jobs.length);
  return { nodes: page.jobs.map(({ job }) => job), cursorAt, pageInfo };
}

export function cancelJob(id: string, { scope }: Context): Promise<Job> {
  return cancelJobByKey(scope, decodeJobId(id));
}

export async function followJob(id: string, context: Context): Promise<AsyncGenerator<Job>> {
  const job = await requireJob(context.scope, decodeJobId(id));
  return freshEachTime(watchJob(context.scope, job), context);
}

/** The events of one subscription share a context, but must not share what its loaders found. */
export async function* freshEachTime<T>(events: AsyncIterable<T>, { loaders }: Context): AsyncGenerator<T> {
  for await (const event of events) {
    loaders.clear();
    yield event;
  }
}

/** Null for a job that has no rows, or none yet. */
export function jobResult(
  { project, info }: Job,
  args: PageArguments,
  { scope }: Context,
  resolve: GraphQLResolveInfo,
): Promise<Result> | undefined {
  const mayHaveRows = [undefined, 'SELECT', 'SCRIPT'].includes(info.statementType);
  if (info.kind !== 'QUERY' || info.state !== 'DONE' || info.error || !mayHaveRows) return undefined;
  const read = new Read(scope, () => ({ kind: 'jobResult', project: project.id, job: info.ref }), {});
  return resultOf(read, args, resolve);
}

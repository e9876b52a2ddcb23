import type { JobInfo, JobProblem } from '../plan/job.ts';
import {
  cancelJob,
  followJob,
  idOf,
  jobById,
  jobByRef,
  jobOfProject,
  jobResult,
  jobsOf,
  type Job,
} from '../resolvers/jobs.ts';
import { builder, idArg } from './builder.ts';
import { ProjectType, TableType } from './catalog-refs.ts';
import { connectionOf, pageArgs } from './connection.ts';
import { ResultType, StatsType } from './result.ts';

const JobState = builder.enumType('JobState', {
  description: 'A job that failed is DONE, with an error.',
  values: ['PENDING', 'RUNNING', 'DONE'] as const,
});
const JobKind = builder.enumType('JobKind', {
  description: 'What a job does.',
  values: ['QUERY', 'LOAD', 'EXTRACT', 'COPY'] as const,
});

const JobError = builder.objectRef<JobProblem>('JobError').implement({
  description: 'Something that went wrong in a job.',
  fields: (t) => ({
    reason: t.exposeString('reason', {
      nullable: false,
      description: "One of BigQuery's reasons, such as invalid, notFound or stopped.",
    }),
    message: t.exposeString('message', { nullable: false, description: 'The cause, for people.' }),
    location: t.exposeString('location', { description: 'Where in the input, if known.' }),
  }),
});

function detail<Key extends keyof JobInfo>(key: Key): (job: Job) => JobInfo[Key] {
  return ({ info }) => info[key];
}

export const JobType = builder.objectRef<Job>('Job');

JobType.implement({
  description: 'A statement, load, extract or copy that runs apart from the request that started it.',
  fields: (t) => ({
    id: t.id({ nullable: false, description: 'Opaque; it carries the project and location.', resolve: idOf }),
    jobId: t.string({
      nullable: false,
      description: "The engine's own id for it.",
      resolve: ({ info }) => info.ref.jobId,
    }),
    project: t.expose('project', { type: ProjectType, nullable: false, description: 'The project that runs it.' }),
    location: t.string({ description: 'Where BigQuery runs it.', resolve: ({ info }) => info.ref.location }),
    kind: t.field({ type: JobKind, nullable: false, description: 'What it does.', resolve: detail('kind') }),
    state: t.field({ type: JobState, nullable: false, description: 'How far it has come.', resolve: detail('state') }),
    error: t.field({ type: JobError, description: 'Why it failed; null otherwise.', resolve: detail('error') }),
    warnings: t.field({
      type: [JobError],
      nullable: false,
      description: 'Problems that did not stop it.',
      resolve: detail('warnings'),
    }),
    user: t.string({ description: 'Who the engine says started it.', resolve: detail('user') }),
    labels: t.field({ type: 'JSON', description: 'An object of strings.', resolve: detail('labels') }),
    createdAt: t.field({
      type: 'Timestamp',
      nullable: false,
      description: 'When it was accepted.',
      resolve: detail('createdAt'),
    }),
    startedAt: t.field({ type: 'Timestamp', description: 'When it began to run.', resolve: detail('startedAt') }),
    endedAt: t.field({ type: 'Timestamp', description: 'When it was done.', resolve: detail('endedAt') }),
    progress: t.float({ description: 'From 0 to 1, where the engine reports it.', resolve: detail('progress') }),
    sql: t.string({ description: "A query job's text.", resolve: detail('sql') }),
    statementType: t.string({ description: 'SELECT, INSERT, SCRIPT and so on.', resolve: detail('statementType') }),
    cacheHit: t.boolean({ description: "Whether BigQuery's own cache answered.", resolve: detail('cacheHit') }),
    bytesProcessed: t.field({
      type: 'Count',
      description: 'What BigQuery scanned.',
      resolve: detail('bytesProcessed'),
    }),
    bytesBilled: t.field({ type: 'Count', description: 'What BigQuery billed.', resolve: detail('bytesBilled') }),
    inputBytes: t.field({ type: 'Count', description: "The size of a load's files.", resolve: detail('inputBytes') }),
    affectedRows: t.field({
      type: 'Count',
      description: 'The rows that DML changed.',
      resolve: detail('affectedRows'),
    }),
    outputRows: t.field({ type: 'Count', description: 'The rows that it wrote.', resolve: detail('outputRows') }),
    badRecords: t.field({ type: 'Count', description: 'The rows that a load skipped.', resolve: detail('badRecords') }),
    outputFileCounts: t.field({
      type: ['Count'],
      description: "An extract's files, for each of its URIs.",
      resolve: detail('outputFileCounts'),
    }),
    destination: t.field({
      type: TableType,
      description: 'The table that it writes, if that exists.',
      resolve: ({ info }, _, { loaders }) => info.destination && loaders.table(info.destination),
    }),
    parent: t.field({
      type: JobType,
      description: 'The script that it is part of.',
      resolve: ({ project, info }, _, context) => jobByRef(project.id, info.parent, context),
    }),
    configuration: t.field({
      type: 'JSON',
      description: "Its settings, in the shape of BigQuery's job resource.",
      resolve: detail('configuration'),
    }),
    statistics: t.field({
      type: 'JSON',
      description: "Its figures, in the shape of BigQuery's job resource.",
      resolve: detail('statistics'),
    }),
    result: t.field({
      type: ResultType,
      description: "A finished query's rows, without running it again. Null for any other job.",
      args: pageArgs,
      resolve: jobResult,
    }),
  }),
});

const JobConnection = connectionOf(JobType);

builder.objectFields(ProjectType, (t) => ({
  job: t.field({
    type: JobType,
    description: "One job by the engine's own id, or null.",
    args: { jobId: t.arg.string({ required: true }), location: t.arg.string() },
    resolve: jobOfProject,
  }),
  jobs: t.field({
    type: JobConnection,
    description: 'Its jobs that the caller may see, newest first.',
    args: {
      ...pageArgs,
      allUsers: t.arg.boolean({ description: "Also BigQuery jobs that the gateway's credentials did not start." }),
      states: t.arg({ type: [JobState] }),
      createdAfter: t.arg({ type: 'Timestamp' }),
      createdBefore: t.arg({ type: 'Timestamp' }),
      parentJob: t.arg.id({ description: "Lists that script's child jobs, which are otherwise left out." }),
    },
    resolve: jobsOf,
  }),
}));

builder.objectField(StatsType, 'job', (t) =>
  t.field({
    type: JobType,
    description: 'The BigQuery job behind the read, if there was one.',
    resolve: ({ project, job }, _, context) => jobByRef(project, job, context),
  }),
);

builder.queryField('job', (t) =>
  t.field({
    type: JobType,
    description: 'One job by its id, or null.',
    args: idArg,
    resolve: (_, { id }, context) => jobById(id, context),
  }),
);

builder.mutationField('cancelJob', (t) =>
  t.field({
    type: JobType,
    description: 'Asks a job to stop. It may still finish; one that does stop ends with the reason `stopped`.',
    args: idArg,
    resolve: (_, { id }, context) => cancelJob(id, context),
  }),
);

builder.subscriptionField('job', (t) =>
  t.field({
    type: JobType,
    nullable: false,
    description: 'The job now, and at each change of state or progress until it is done.',
    args: idArg,
    subscribe: (_, { id }, context) => followJob(id, context),
    resolve: (job: Job) => job,
  }),
);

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
import { ProjectType, TableType } from './catalog.ts';
import { connectionOf, pageArgs } from './connection.ts';
import { nonNull, properties, type Properties } from './properties.ts';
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
  fields: (t) =>
    properties(t, {
      reason: [nonNull('String'), "One of BigQuery's reasons, such as invalid, notFound or stopped."],
      message: [nonNull('String'), 'The cause, for people.'],
      location: ['String', 'Where in the input, if known.'],
    }),
});

export const JobType = builder.objectRef<Job>('Job');

const JOB_DETAILS: Properties<JobInfo> = {
  kind: [nonNull(JobKind), 'What it does.'],
  state: [nonNull(JobState), 'How far it has come.'],
  error: [JobError, 'Why it failed; null otherwise.'],
  warnings: [nonNull([JobError]), 'Problems that did not stop it.'],
  user: ['String', 'Who the engine says started it.'],
  labels: ['JSON', 'An object of strings.'],
  createdAt: [nonNull('Timestamp'), 'When it was accepted.'],
  startedAt: ['Timestamp', 'When it began to run.'],
  endedAt: ['Timestamp', 'When it was done.'],
  progress: ['Float', 'From 0 to 1, where the engine reports it.'],
  sql: ['String', "A query job's text."],
  statementType: ['String', 'SELECT, INSERT, SCRIPT and so on.'],
  cacheHit: ['Boolean', "Whether BigQuery's own cache answered."],
  bytesProcessed: ['Count', 'What BigQuery scanned.'],
  bytesBilled: ['Count', 'What BigQuery billed.'],
  inputBytes: ['Count', "The size of a load's files."],
  affectedRows: ['Count', 'The rows that DML changed.'],
  outputRows: ['Count', 'The rows that it wrote.'],
  badRecords: ['Count', 'The rows that a load skipped.'],
  outputFileCounts: [['Count'], "An extract's files, for each of its URIs."],
  configuration: ['JSON', "Its settings, in the shape of BigQuery's job resource."],
  statistics: ['JSON', "Its figures, in the shape of BigQuery's job resource."],
};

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
    result: t.field({
      type: ResultType,
      description: "A finished query's rows, without running it again. Null for any other job.",
      args: pageArgs,
      resolve: jobResult,
    }),
    ...properties<Job, JobInfo>(t, JOB_DETAILS, ({ info }) => info),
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

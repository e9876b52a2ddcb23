import { LRUCache } from 'lru-cache';
import { GadwallError } from '../../../errors.ts';
import type { JobInfo, JobRef, JobProblem } from '../../../plan/job.ts';
import type { JobRunner } from '../../writes.ts';
import { ownSqlError } from './sql-request.ts';
import type { BigQueryClients } from '../services.ts';
import { numberOf, type ApiJob, type ApiProblem, type ApiTableReference } from '../wire/api.ts';
import { jobFailure } from '../wire/errors.ts';
import { jobNotFound, jobRefOf, isDone } from './client.ts';
import { SKIPPED_LABEL } from './load.ts';
import { bytesRequired } from './queries.ts';
import { createJobResults } from './results.ts';
import { draftOf } from './prepare.ts';
import type { Labels } from '../../../plan/catalog.ts';
import { PROJECT_LABEL, projectLabel } from '../project.ts';
import { refOf } from '../catalog/table-info.ts';
import type { JobAnnotations } from './supervisor.ts';

const JOB_ID = /^[\w-]{1,1024}$/;

/** Starts and finds the jobs of one project, among all those that its billing project holds. */
export function createJobRunner(services: BigQueryClients): JobRunner {
  const { project, jobs, queries, supervisor } = services;
  const parentLabels = new LRUCache<string, Labels>({ max: 1000 });

  /** Whether the job could be this project's. Nothing else becomes part of a URL. */
  const covers = (ref: JobRef): boolean => ref.project === project.billingProject && JOB_ID.test(ref.jobId);
  /** A job id alone finds only jobs in the US and EU multi-regions. */
  const located = (ref: JobRef): JobRef => ({ ...ref, location: ref.location ?? project.config.location });

  async function find(ref: JobRef): Promise<JobInfo | undefined> {
    const job = covers(ref) ? await jobs.find(located(ref)) : undefined;
    return job && describe(job);
  }

  /** Undefined for a job that is not this project's. */
  async function describe(job: ApiJob): Promise<JobInfo | undefined> {
    const ref = jobRefOf(job.jobReference);
    if (!ref) return undefined;
    const labels = await labelsOf(ref, job);
    const owner = labels[PROJECT_LABEL];
    // A job from outside could concern any dataset, and in a project that only pays, any project.
    const showsOutsiders = project.billingProject === project.id && !project.config.datasets;
    if (owner === undefined ? !showsOutsiders : owner !== projectLabel(project)) return undefined;
    await supervisor.conclude(job);
    return jobInfoOf(ref, job, labels, supervisor.annotationsOf(ref));
  }

  async function describeOwn(ref: JobRef, job: ApiJob): Promise<JobInfo> {
    const info = await describe(job);
    if (!info) throw jobNotFound(ref);
    return info;
  }

  async function labelsOf(ref: JobRef, { configuration, statistics }: ApiJob): Promise<Labels> {
    const jobId = statistics?.parentJobId;
    if (!jobId) return configuration?.labels ?? {};
    const inherited = parentLabels.get(jobId) ?? (await jobs.find({ ...ref, jobId }))?.configuration?.labels;
    parentLabels.set(jobId, inherited);
    // A script can label its statements, but not as someone else's.
    return { ...configuration?.labels, ...inherited };
  }

  return {
    async start(spec, deadlineMs, context) {
      const { attempt } = context;
      const earlier = attempt?.note && (await find(JSON.parse(attempt.note) as JobRef));
      if (earlier) return earlier;
      const files = project.engine.tempFiles();
      try {
        const { location, ...draft } = await draftOf(services, spec, files, context);
        const submit = async (id: string | undefined, price = draft.price): Promise<JobInfo> => {
          const ref = jobs.newRef(location, id);
          await attempt?.saveNote(JSON.stringify(ref));
          return describeOwn(ref, await queries.start({ ...draft, ref, price, deadlineMs }, context));
        };
        const job = await submit(attempt?.id);
        const isRefused = job.error?.reason === 'bytesBilledLimitExceeded' && draft.price?.bytes !== undefined;
        const bytes = isRefused ? bytesRequired(job.error?.message ?? '') : undefined;
        if (bytes === undefined || bytes > context.meter.cap) return job;
        // A table outgrew the headroom since the dry run. The refusal was free, and changed nothing.
        return await submit(attempt && `${attempt.id}_grown`, { ...draft.price, bytes });
      } finally {
        await files.remove();
      }
    },
    get: (refs) => Promise.all(refs.map(find)),
    async list({ allUsers, states, createdAfter, createdBefore, parent }, limit, pageToken) {
      if (states?.length === 0 || (parent && !covers(parent))) return { jobs: [] };
      const page = await jobs.list({
        allUsers,
        stateFilter: states?.map((state) => state.toLowerCase()),
        minCreationTime: createdAfter,
        maxCreationTime: createdBefore,
        parentJobId: parent?.jobId,
        maxResults: limit,
        pageToken,
      });
      const infos = await Promise.all((page.jobs ?? []).map(describe));
      return { jobs: infos.filter((info) => info !== undefined), next: page.nextPageToken || undefined };
    },
    async cancel(ref) {
      const job = await find(ref);
      if (!job || job.state === 'DONE') return job;
      await jobs.cancel(job.ref);
      return describeOwn(ref, await jobs.get(job.ref));
    },
    async *watch(ref, signal) {
      if (!covers(ref)) throw jobNotFound(ref);
      let last: JobInfo | undefined;
      for await (const job of jobs.follow(located(ref), signal)) {
        const info = await describeOwn(ref, job);
        if (info.state !== last?.state || info.progress !== last.progress) yield info;
        last = info;
      }
    },
    errorOf({ kind, error, warnings }) {
      // A load's own error only counts the bad records, and the first of them says what is wrong.
      const cause = kind === 'LOAD' && warnings[0] ? ` ${warnings[0].message}` : '';
      const failure = jobFailure({ ...error, message: error && error.message + cause });
      return kind === 'QUERY' ? (ownSqlError(failure) as GadwallError) : failure;
    },
    results: createJobResults(services, find),
  };
}

function jobInfoOf(ref: JobRef, job: ApiJob, labels: Labels, annotations: JobAnnotations | undefined): JobInfo {
  const { configuration = {}, statistics = {}, status = {} } = job;
  const { query, load, extract, copy, parentJobId } = statistics;
  const failure = status.errorResult && problemOf(status.errorResult);
  const others = (status.errors ?? []).map(problemOf).filter(({ message }) => message !== failure?.message);
  const destination = destinationOf(job);
  const skipped = numberOf(labels[SKIPPED_LABEL]);
  return {
    ref,
    kind: configuration.load ? 'LOAD' : configuration.extract ? 'EXTRACT' : configuration.copy ? 'COPY' : 'QUERY',
    state: isDone(job) ? 'DONE' : status.state === 'RUNNING' ? 'RUNNING' : 'PENDING',
    error: (failure?.reason === 'stopped' && annotations?.stoppedFor) || failure,
    warnings: [...(annotations?.warnings ?? []), ...others],
    user: job.user_email,
    labels,
    createdAt: numberOf(statistics.creationTime) ?? 0,
    startedAt: numberOf(statistics.startTime),
    endedAt: numberOf(statistics.endTime),
    progress: progressOf(job),
    sql: configuration.query?.query,
    statementType: query?.statementType,
    cacheHit: query?.cacheHit,
    bytesProcessed: numberOf(query?.totalBytesProcessed ?? statistics.totalBytesProcessed),
    bytesBilled: numberOf(query?.totalBytesBilled),
    inputBytes: numberOf(load?.inputFileBytes ?? extract?.inputBytes),
    affectedRows: numberOf(query?.numDmlAffectedRows),
    outputRows: numberOf(load?.outputRows ?? copy?.copiedRows ?? rowsSelected(job)),
    badRecords: skipped ?? numberOf(load?.badRecords),
    outputFileCounts: extract?.destinationUriFileCounts?.map(Number),
    destination: destination && refOf({ ...destination, tableId: destination.tableId?.split('$')[0] }),
    parent: parentJobId ? { ...ref, jobId: parentJobId } : undefined,
    // Parameters can hold whole rows, and the values of row rules.
    configuration: {
      ...configuration,
      query: configuration.query && { ...configuration.query, queryParameters: undefined },
    },
    statistics,
  };
}

function problemOf({ reason = 'invalid', message = 'The job failed.', location }: ApiProblem): JobProblem {
  return { reason, message, location };
}

/** BigQuery keeps results in datasets whose names start with an underscore, in tables whose names start with anon. */
function destinationOf({ configuration: { query, load, copy } = {} }: ApiJob): ApiTableReference | undefined {
  const { datasetId = '', tableId = '' } = query?.destinationTable ?? {};
  const isHidden = datasetId.startsWith('_') && (tableId.startsWith('anon') || datasetId.startsWith('_script'));
  return isHidden ? undefined : (query ?? load ?? copy)?.destinationTable;
}

/** Stages that repartition a destination's rows can follow the one that writes them. */
function rowsSelected({ status, statistics: { query } = {} }: ApiJob): string | undefined {
  // A running or failed query has a plan too, whose stages count rows that reached no table.
  if (status?.state !== 'DONE' || status.errorResult) return undefined;
  const stages = query?.statementType === 'SELECT' ? (query.queryPlan ?? []) : [];
  return (stages.findLast(({ name = '' }) => name.endsWith('Output')) ?? stages.at(-1))?.recordsWritten;
}

function progressOf(job: ApiJob): number | undefined {
  if (isDone(job) && !job.status?.errorResult) return 1;
  const { completedUnits = 0, pendingUnits = 0 } = job.statistics?.query?.timeline?.at(-1) ?? {};
  const units = Number(completedUnits) + Number(pendingUnits);
  return job.statistics?.completionRatio ?? (units > 0 ? Number(completedUnits) / units : undefined);
}

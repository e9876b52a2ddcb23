import { GadwallError, hasCode } from '../../../errors.ts';
import type { JobInfo, JobRef, JobResult } from '../../../plan/job.ts';
import type { CallContext, Reader } from '../../../duckdb/reader/reader.ts';
import { tablesRead } from './estimates.ts';
import { PROJECT_LABEL } from '../project.ts';
import { getResults, type QueryReply } from '../results/replies.ts';
import { jobResultPage } from '../results/result-page.ts';
import { firstReplyRows, resultStream } from '../results/result-rows.ts';
import type { BigQueryClients } from '../services.ts';
import type { ApiJob } from '../wire/api.ts';
import { hasReason } from '../wire/errors.ts';

function noRows({ jobId }: JobRef, why: string): GadwallError {
  return new GadwallError('NOT_FOUND', `The job ${jobId} has no rows to read: ${why}.`);
}

/** Reads what query jobs stored. */
export function createJobResults(
  services: BigQueryClients,
  findJob: (ref: JobRef) => Promise<JobInfo | undefined>,
): Reader<JobResult> {
  const { project, catalog, jobs } = services;

  async function readable(ref: JobRef, context: CallContext): Promise<JobInfo> {
    const job = await findJob(ref);
    if (!job?.labels[PROJECT_LABEL]) throw noRows(ref, `the gateway did not run it for ${project.id}`);
    const selects = job.statementType === 'SELECT' || job.statementType === 'SCRIPT';
    if (job.state !== 'DONE' || job.error || !selects) throw noRows(ref, 'it is not a query that succeeded');
    const children = job.statementType === 'SCRIPT' ? await jobs.childrenOf(job.ref) : [];
    const reads = [job as Pick<ApiJob, 'statistics'>, ...children].flatMap(tablesRead);
    const own = [
      ...reads.filter((table) => table.project === project.id),
      ...(job.destination ? [job.destination] : []),
    ];
    if (!own.every((table) => catalog.isInScope(table)))
      throw noRows(ref, 'it used a table outside the configured datasets');
    context.checkReach?.({ reads, writes: [] });
    return job;
  }

  async function open(
    ref: JobRef,
    maxResults: number,
    context: CallContext,
  ): Promise<{ job: JobInfo; reply: QueryReply }> {
    const job = await readable(ref, context);
    const reply = await getResults(services, job.ref, { maxResults }, context.signal).catch((error: unknown) => {
      throw hasReason(error, 'notFound') ? noRows(ref, 'BigQuery no longer holds them') : error;
    });
    if (reply.fields.length === 0) throw noRows(ref, 'it selected nothing');
    context.usage.job ??= job.ref;
    context.usage.asOf ??= job.startedAt;
    return { job, reply };
  }

  return {
    async explain(plan, context) {
      const { job, reply } = await open(plan.job, 0, context);
      const servedBy = context.transport === 'STORAGE' ? 'BIGQUERY_STORAGE' : 'BIGQUERY_REST';
      const { location } = job.ref;
      return { statementType: 'SELECT', fields: reply.fields, estimatedBytes: 0, location, steps: [{ servedBy }] };
    },
    async page(plan, request, context) {
      const job = await readable(plan.job, context);
      context.usage.asOf ??= job.startedAt;
      const page = await jobResultPage(services, job.ref, request, {}, context).catch((error: unknown) => {
        throw hasCode(error, 'CURSOR_EXPIRED') && !request.after
          ? noRows(job.ref, 'BigQuery no longer holds them')
          : error;
      });
      if (page.fields.length === 0) throw noRows(job.ref, 'it selected nothing');
      return page;
    },
    async count(plan, context) {
      context.usage.servedBy.add('BIGQUERY_REST');
      return (await open(plan.job, 0, context)).reply.totalRows;
    },
    async read(plan, context) {
      const { job, reply } = await open(plan.job, firstReplyRows(services, Infinity, context), context);
      return resultStream(services, reply, reply.fields, /\border\b/i.test(job.sql ?? ''), context);
    },
  };
}

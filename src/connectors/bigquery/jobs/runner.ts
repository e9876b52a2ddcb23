import { TempFiles } from '../../../duckdb/temp-files.ts';
import { GadwallError } from '../../../errors.ts';
import type { JobInfo, JobRef } from '../../../plan/job.ts';
import type { JobRunner } from '../../writes.ts';
import { ownSqlError } from './sql-errors.ts';
import type { BigQueryClients } from '../services.ts';
import type { ApiJob } from '../wire/api.ts';
import { jobFailure } from '../wire/errors.ts';
import { JobDirectory } from './directory.ts';
import { createJobResults } from './job-results.ts';
import { launch } from './launch.ts';
import { draftOf } from './submissions.ts';

function notFound({ jobId }: JobRef): GadwallError {
  return new GadwallError('NOT_FOUND', `The job ${jobId} was not found.`);
}

export function createJobRunner(services: BigQueryClients): JobRunner {
  const { project, jobs, monitor } = services;
  const directory = new JobDirectory(services);

  async function describe(ref: JobRef, job: ApiJob): Promise<JobInfo> {
    const info = await directory.describe(job);
    if (!info) throw notFound(ref);
    return info;
  }

  return {
    async start(spec, deadlineMs, context) {
      const { attempt } = context;
      const earlier = attempt?.note && (await directory.find(JSON.parse(attempt.note) as JobRef));
      if (earlier) return earlier;
      const files = new TempFiles(project.engine);
      try {
        const { location, ...draft } = await draftOf(services, spec, files, context);
        const ref = jobs.newRef(location, attempt?.id);
        await attempt?.saveNote(JSON.stringify(ref));
        return await describe(ref, await launch(services, { ...draft, ref, deadlineMs }, context));
      } finally {
        await files.remove();
      }
    },
    get: (refs) => Promise.all(refs.map((ref) => directory.find(ref))),
    list: (filter, limit, token) => directory.list(filter, limit, token),
    async cancel(ref) {
      const job = await directory.find(ref);
      if (!job || job.state === 'DONE') return job;
      await jobs.cancel(job.ref);
      return describe(ref, await jobs.get(job.ref));
    },
    async *watch(ref, signal) {
      if (!directory.covers(ref)) throw notFound(ref);
      let last: JobInfo | undefined;
      for await (const job of monitor.follow(directory.located(ref), signal)) {
        const info = await describe(ref, job);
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
    results: createJobResults(services, directory),
  };
}

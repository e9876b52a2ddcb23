import type { Logger } from 'pino';
import type { EmbeddedProjectConfig } from '../../../config/embedded.ts';
import type { Engine } from '../../../duckdb/engine.ts';
import type { JobSpec } from '../../../plan/job.ts';
import type { JobRunner } from '../../writes.ts';
import { resultsDirectory } from '../store.ts';
import type { WritableProject } from '../write/workspace.ts';
import { prepareCopy } from './copy.ts';
import { prepareExecute } from './execute.ts';
import { prepareExtract, Staging } from './extract.ts';
import { FilesDir } from '../../files-dir.ts';
import type { JobTask } from './live-job.ts';
import { prepareLoad } from './load.ts';
import { createResultReader, ResultFiles } from './result-files.ts';
import { EmbeddedJobs } from './runner.ts';

interface JobParts {
  readonly workspace: WritableProject;
  readonly engine: Engine;
  readonly config: EmbeddedProjectConfig;
  readonly dataDir: string;
  readonly logger?: Logger;
}

/** Also settles what an earlier process left unfinished. */
export async function openJobs({
  workspace,
  engine,
  config,
  dataDir,
  logger,
}: JobParts): Promise<JobRunner & { close(): Promise<void> }> {
  const { database, project } = workspace;
  const settings = config.jobs;
  const results = new ResultFiles(engine, database, resultsDirectory(dataDir, project), settings);
  const filesDir = new FilesDir(config.filesDir, dataDir);
  const parts = { workspace, engine, results, filesDir };
  const prepare = async (spec: JobSpec, signal: AbortSignal): Promise<JobTask> => {
    switch (spec.kind) {
      case 'execute':
        return prepareExecute(spec, parts, signal);
      case 'load':
        return prepareLoad(spec, parts);
      case 'extract':
        return prepareExtract(spec, parts, settings.extractFileBytes);
      case 'copy':
        return prepareCopy(spec, workspace);
    }
  };
  const jobs = new EmbeddedJobs({ engine, workspace, settings, logger, prepare });
  await jobs.recover();
  if (config.filesDir !== undefined) await clearStaging(await filesDir.root(), project, jobs);
  await results.open();
  return {
    start: (spec, deadlineMs, context) => jobs.start(spec, deadlineMs, context),
    get: (refs) => jobs.get(refs),
    list: (filter, limit, token) => jobs.list(filter, limit, token),
    cancel: (ref) => jobs.cancel(ref),
    watch: (ref, signal) => jobs.watch(ref, signal),
    errorOf: jobs.errorOf,
    results: createResultReader(jobs, results),
    close: () => jobs.close().finally(() => results.close()),
  };
}

/** A folder of a job that this project does not know belongs to another that shares the directory. */
async function clearStaging(root: string, project: string, jobs: EmbeddedJobs): Promise<void> {
  const ids = await Staging.leftIn(root);
  for (const record of await jobs.get(ids.map((jobId) => ({ project, jobId })))) {
    if (!record) continue;
    const staging = new Staging(root, record.ref.jobId);
    if (record.error) await staging.withdraw();
    await staging.remove();
  }
}

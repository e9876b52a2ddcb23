import { LRUCache } from 'lru-cache';
import type { Labels } from '../../../plan/catalog.ts';
import type { JobFilter, JobInfo, JobRef } from '../../../plan/job.ts';
import { jobRefOf } from './jobs.ts';
import { PROJECT_LABEL, projectLabel } from '../project.ts';
import type { BigQueryClients } from '../services.ts';
import type { ApiJob } from '../wire/api.ts';
import { jobInfoOf } from './job-info.ts';

const JOB_ID = /^[\w-]{1,1024}$/;

/** The jobs of one project, among all those that its billing project holds. */
export class JobDirectory {
  readonly #services: BigQueryClients;
  readonly #parentLabels = new LRUCache<string, Labels>({ max: 1000 });

  constructor(services: BigQueryClients) {
    this.#services = services;
  }

  /** Whether the job could be this project's. Nothing else becomes part of a URL. */
  covers({ project, jobId }: JobRef): boolean {
    return project === this.#services.project.billingProject && JOB_ID.test(jobId);
  }

  /** A job id alone finds only jobs in the US and EU multi-regions. */
  located(ref: JobRef): JobRef {
    return { ...ref, location: ref.location ?? this.#services.project.config.location };
  }

  async find(ref: JobRef): Promise<JobInfo | undefined> {
    const job = this.covers(ref) ? await this.#services.monitor.look(this.located(ref)) : undefined;
    return job && this.describe(job);
  }

  async list(filter: JobFilter, limit: number, pageToken?: string): Promise<{ jobs: JobInfo[]; next?: string }> {
    const { allUsers, states, createdAfter, createdBefore, parent } = filter;
    if (states?.length === 0 || (parent && !this.covers(parent))) return { jobs: [] };
    const page = await this.#services.jobs.list({
      allUsers,
      stateFilter: states?.map((state) => state.toLowerCase()),
      minCreationTime: createdAfter,
      maxCreationTime: createdBefore,
      parentJobId: parent?.jobId,
      maxResults: limit,
      pageToken,
    });
    const jobs = await Promise.all(page.jobs.map((job) => this.describe(job)));
    return { jobs: jobs.filter((job) => job !== undefined), next: page.next };
  }

  /** Undefined for a job that is not this project's. */
  async describe(job: ApiJob): Promise<JobInfo | undefined> {
    const { project, supervisor } = this.#services;
    const ref = jobRefOf(job.jobReference);
    if (!ref) return undefined;
    const labels = await this.#labelsOf(ref, job);
    const owner = labels[PROJECT_LABEL];
    // A job from outside could concern any dataset, and in a project that only pays, any project.
    const showsOutsiders = project.billingProject === project.id && !project.config.datasets;
    if (owner === undefined ? !showsOutsiders : owner !== projectLabel(project)) return undefined;
    await supervisor.conclude(job);
    return jobInfoOf(ref, job, labels, supervisor.remarksOn(ref));
  }

  async #labelsOf(ref: JobRef, { configuration, statistics }: ApiJob): Promise<Labels> {
    const jobId = statistics?.parentJobId;
    if (!jobId) return configuration?.labels ?? {};
    const inherited =
      this.#parentLabels.get(jobId) ?? (await this.#services.monitor.look({ ...ref, jobId }))?.configuration?.labels;
    this.#parentLabels.set(jobId, inherited);
    // A script can label its statements, but not as someone else's.
    return { ...configuration?.labels, ...inherited };
  }
}

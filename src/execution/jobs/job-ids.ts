import type { ProjectInfo } from '../../plan/catalog.ts';
import type { JobInfo, JobRef } from '../../plan/job.ts';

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

import { open, type FileHandle } from 'node:fs/promises';
import type { JobRef } from '../../../plan/job.ts';
import { insertCall, type JobServices } from './client.ts';
import type { ApiJob, ApiJobConfiguration } from '../wire/api.ts';
import { connectionFailure, failureOf, hasReason, retrying } from '../wire/errors.ts';
import { parseAnswer, RESUME_INCOMPLETE, type RestClient, type RestCall } from '../wire/rest.ts';

/** A multiple of 256 KiB, as every chunk but the last must be. */
const CHUNK_BYTES = 8 * 2 ** 20;

/** Starts a load job by a resumable upload, holding one chunk at a time. The job exists once the last byte is in. */
export async function uploadJob(
  { rest, jobs }: JobServices,
  ref: JobRef,
  configuration: ApiJobConfiguration,
  path: string,
  signal: AbortSignal,
): Promise<ApiJob> {
  const file = await open(path);
  try {
    const { size } = await file.stat();
    const start = { ...insertCall(ref, configuration), isUpload: true, signal };
    return await retrying(rest.retries, 'restart', signal, async () =>
      sendFile(rest, await openSession(rest, start, size), file, size),
    );
  } catch (error) {
    if (hasReason(error, 'duplicate')) return await jobs.get(ref);
    throw error;
  } finally {
    await file.close();
  }
}

async function openSession(rest: RestClient, start: RestCall, size: number): Promise<RestCall> {
  const headers = { 'x-upload-content-type': 'application/octet-stream', 'x-upload-content-length': String(size) };
  const call = { ...start, headers, query: { uploadType: 'resumable' } };
  const answer = await retrying(rest.retries, 'resend', start.signal, () => rest.exchange(call));
  const location = answer.headers.get('location');
  if (!location) throw connectionFailure('BigQuery', 'the answer named no upload session');
  // Only the session's id is taken, so that the token and the file go to the configured endpoint alone.
  const query = Object.fromEntries(new URL(location, rest.endpoint).searchParams);
  return { ...start, method: 'PUT', body: undefined, query };
}

async function sendFile(rest: RestClient, session: RestCall, file: FileHandle, size: number): Promise<ApiJob> {
  const buffer = Buffer.allocUnsafe(Math.min(size, CHUNK_BYTES));
  /** Undefined after a failure, when only BigQuery knows how much it kept. */
  let kept: number | undefined = 0;
  let furthest = 0;

  async function put(from: number | undefined): Promise<ApiJob | undefined> {
    const length = from === undefined ? 0 : (await file.read(buffer, 0, buffer.length, from)).bytesRead;
    const range = from !== undefined && length > 0 ? `${from}-${from + length - 1}` : '*';
    const headers = { 'content-type': 'application/octet-stream', 'content-range': `bytes ${range}/${size}` };
    kept = undefined;
    const answer = await rest
      .exchange({ ...session, headers, body: buffer.subarray(0, length) })
      .catch((error: unknown) => {
        // Where it is the session that is gone, the upload starts again.
        throw hasReason(error, 'notFound') && !/\b(?:Project|Dataset|Table)\b/.test(error.message)
          ? failureOf('jobBackendError', error.message)
          : error;
      });
    if (answer.status !== RESUME_INCOMPLETE) return parseAnswer<ApiJob>(answer.text);
    kept = Number(/-(\d+)$/.exec(answer.headers.get('range') ?? '')?.[1] ?? -1) + 1;
    return undefined;
  }

  /** Ends with more of the file kept than before, so that only failures in a row count against the retries. */
  async function advance(): Promise<ApiJob | undefined> {
    let job = kept === undefined ? await put(undefined) : undefined;
    if (!job && (kept ?? 0) <= furthest) job = await put(kept);
    if (!job && (kept ?? 0) <= furthest) throw connectionFailure('BigQuery', 'the upload made no progress');
    furthest = kept ?? size;
    return job;
  }

  for (;;) {
    const job = await retrying(rest.retries, 'resend', session.signal, advance);
    if (job) return job;
  }
}

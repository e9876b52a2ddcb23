import { VARCHAR } from '@duckdb/node-api';
import type { Field } from '../../../plan/field.ts';
import type { JobRef } from '../../connector.ts';
import { fieldsOf } from '../catalog/fields.ts';
import { jobRefOf, type JobServices } from '../jobs/client.ts';
import { numberOf, type ApiProblem, type ApiQueryResponse } from '../wire/api.ts';
import { connectionFailure, jobFailure, retrying } from '../wire/errors.ts';
import type { RestCall } from '../wire/rest.ts';

/** An answer of jobs.query or getQueryResults. */
export interface QueryReply {
  readonly isComplete: boolean;
  readonly job?: JobRef;
  readonly fields: readonly Field[];
  /** In the whole result. */
  readonly totalRows: number;
  /** The answer's JSON, which holds `rowCount` rows. */
  readonly body: string;
  readonly rowCount: number;
  readonly pageToken?: string;
  readonly cacheHit?: boolean;
  readonly bytesProcessed?: number;
  readonly bytesBilled?: number;
}

interface ResultsQuery {
  readonly maxResults?: number;
  readonly startIndex?: number;
  readonly pageToken?: string;
  readonly timeoutMs?: number;
}

/** The default, seconds as a float, loses microseconds. */
export const FORMAT_OPTIONS = { useInt64Timestamp: true };

const ALL_BUT_ROWS = `
  SELECT json_merge_patch(body, '{"rows":null}') AS head, json_array_length(body, '$.rows') AS count
  FROM (SELECT $1 AS body) WHERE json_valid(body)`;

export function getResults(
  services: JobServices,
  job: JobRef,
  query: ResultsQuery,
  signal: AbortSignal,
): Promise<QueryReply> {
  return retrying(services.rest.retries, 'resend', signal, () => getResultsOnce(services, job, query, signal));
}

export async function getResultsOnce(
  services: JobServices,
  job: JobRef,
  given: ResultsQuery,
  signal: AbortSignal,
): Promise<QueryReply> {
  const query = { ...given, location: job.location, 'formatOptions.useInt64Timestamp': true };
  return { ...(await fetchReply(services, { path: [job.project, 'queries', job.jobId], query, signal })), job };
}

/** Makes a call that answers with rows. DuckDB parses the answer, so that no row becomes an object. */
export async function fetchReply(services: JobServices, call: RestCall): Promise<QueryReply> {
  const { project, rest } = services;
  const [{ text: body }, database] = await Promise.all([rest.exchange(call), project.engine.scratch()]);
  const query = { sql: ALL_BUT_ROWS, values: [body], types: [VARCHAR] };
  const [parsed] = await database.all<{ head: string; count: string | null }>(query);
  if (!parsed) throw connectionFailure('BigQuery', 'the answer was not JSON');
  const head = JSON.parse(parsed.head) as ApiQueryResponse;
  const rowCount = Number(parsed.count);
  const problem = rowCount === 0 && (await failureIn(services, head, call.signal));
  if (problem) throw jobFailure(problem);
  return {
    isComplete: head.jobComplete === true,
    job: jobRefOf(head.jobReference),
    fields: fieldsOf(head.schema),
    totalRows: numberOf(head.totalRows) ?? rowCount,
    body,
    rowCount,
    pageToken: head.pageToken || undefined,
    cacheHit: head.cacheHit,
    bytesProcessed: numberOf(head.totalBytesProcessed),
    bytesBilled: numberOf(head.totalBytesBilled),
  };
}

/** A reply lists failures and warnings alike, so its job has the last word. */
async function failureIn(
  { jobs }: JobServices,
  { jobComplete, jobReference, errors: [first] = [] }: ApiQueryResponse,
  signal: AbortSignal | undefined,
): Promise<ApiProblem | undefined> {
  if (!jobComplete || !first) return undefined;
  const job = jobRefOf(jobReference);
  return job ? (await jobs.get(job, signal)).status?.errorResult : first;
}

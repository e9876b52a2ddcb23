import { VARCHAR } from '@duckdb/node-api';
import type { Engine } from '../../../duckdb/engine.ts';
import type { Field } from '../../../plan/field.ts';
import type { JobRef } from '../../connector.ts';
import { fieldsOf } from '../catalog/fields.ts';
import { jobRefOf } from '../jobs/client.ts';
import { numberOf, type ApiQueryResponse } from '../wire/api.ts';
import { connectionFailure, retrying } from '../wire/errors.ts';
import type { RestClient, RestCall } from '../wire/rest.ts';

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

/** Calls that answer with rows. DuckDB parses the answers, so that no row becomes an object. */
export class QueryReplies {
  readonly #rest: RestClient;
  readonly #engine: Engine;

  constructor(rest: RestClient, engine: Engine) {
    this.#rest = rest;
    this.#engine = engine;
  }

  results(job: JobRef, query: ResultsQuery, signal: AbortSignal): Promise<QueryReply> {
    return retrying(this.#rest.retries, 'resend', signal, () => this.resultsOnce(job, query, signal));
  }

  async resultsOnce(job: JobRef, query: ResultsQuery, signal: AbortSignal): Promise<QueryReply> {
    const reply = await this.once({
      path: [job.project, 'queries', job.jobId],
      query: { ...query, location: job.location, 'formatOptions.useInt64Timestamp': true },
      signal,
    });
    return { ...reply, job };
  }

  async once(call: RestCall): Promise<QueryReply> {
    const [{ text: body }, database] = await Promise.all([this.#rest.exchange(call), this.#engine.scratch()]);
    const query = { sql: ALL_BUT_ROWS, values: [body], types: [VARCHAR] };
    const [parsed] = await database.all<{ head: string; count: string | null }>(query);
    if (!parsed) throw connectionFailure('BigQuery', 'the answer was not JSON');
    const head = JSON.parse(parsed.head) as ApiQueryResponse;
    const rowCount = Number(parsed.count);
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
}

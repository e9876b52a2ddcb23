import { randomUUID } from 'node:crypto';
import { readdir, rename, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import type { EmbeddedProjectConfig } from '../../../config/embedded.ts';
import { formatBytes } from '../../../config/units.ts';
import type { Database } from '../../../duckdb/database.ts';
import type { Engine } from '../../../duckdb/engine.ts';
import { engineError, faultOf } from '../../../duckdb/errors.ts';
import { jsonPage } from '../../../duckdb/json-rows.ts';
import { expectPosition } from '../../../duckdb/reader/position.ts';
import type { CallContext, Reader } from '../../../duckdb/reader/reader.ts';
import { columnAt, portable, selectFrom, streamOf, type Relation } from '../../../duckdb/relation.ts';
import type { Session } from '../../../duckdb/session.ts';
import { flushToDisk } from '../../../duckdb/temp-files.ts';
import { GadwallError } from '../../../errors.ts';
import { FairCache } from '../../../fair-cache.ts';
import { fileArguments } from '../../../formats/read/source.ts';
import { parquetCopy } from '../../../formats/write/parquet.ts';
import type { FieldType, ValueType } from '../../../plan/field.ts';
import type { JobRef, JobResult } from '../../../plan/job.ts';
import { fromText } from '../../../sql/duckdb-decode.ts';
import { toText } from '../../../sql/duckdb-encode.ts';
import type { SourceRows } from '../destination/index.ts';
import type { JobRecord, StoredRows } from './record.ts';

/** `fromText` takes these as text only. It casts any other type, which Parquet holds as it is. */
const KEPT_AS_TEXT: readonly FieldType[] = ['BYTES', 'BIGNUMERIC', 'INTERVAL', 'GEOGRAPHY', 'JSON'];
const TIDY_EVERY_MS = 600_000;

function rowsGone(): GadwallError {
  return new GadwallError('NOT_FOUND', "The job's rows are no longer kept.", { hint: 'Run the query again.' });
}

interface ResultFile {
  /** Begins with its owner and a dot, where it has one. */
  readonly name: string;
  readonly mtimeMs: number;
}

/** The rows of query jobs, as Parquet files. They go when their time runs out, or their owner's share of the room. */
export class ResultFiles {
  readonly #engine: Engine;
  readonly #database: Database;
  readonly #directory: string;
  readonly #settings: EmbeddedProjectConfig['jobs'];
  readonly #files: FairCache<ResultFile>;
  readonly #dropped: string[] = [];
  #timer: NodeJS.Timeout | undefined;

  constructor(engine: Engine, database: Database, directory: string, settings: EmbeddedProjectConfig['jobs']) {
    this.#engine = engine;
    this.#database = database;
    this.#directory = directory;
    this.#settings = settings;
    this.#files = new FairCache({ maxSize: settings.maxResultBytes, dispose: ({ name }) => this.#dropped.push(name) });
  }

  async open(): Promise<void> {
    const names = await readdir(this.#directory);
    const files = await Promise.all(
      names.map(async (name) => [name, await stat(join(this.#directory, name))] as const),
    );
    for (const [name, stats] of files.sort(([, a], [, b]) => a.mtimeMs - b.mtimeMs)) this.#keep(name, stats);
    await this.#tidy();
    this.#timer = setInterval(() => void this.#tidy().catch(() => {}), TIDY_EVERY_MS).unref();
  }

  close(): void {
    clearInterval(this.#timer);
  }

  /** Runs the query on the session, which may see rows that no other can. */
  async store(session: Session, rows: SourceRows, owner: string, signal: AbortSignal): Promise<StoredRows> {
    const { fields } = rows;
    const leaf = (sql: string, type: ValueType): string => (KEPT_AS_TEXT.includes(type.type) ? toText(sql, type) : sql);
    const query = selectFrom(
      rows as Relation,
      fields.map((field, index) => `${portable(columnAt(index), field, leaf)} AS c${index}`),
    );
    const { maxResultBytes } = this.#settings;
    const tooLarge = new GadwallError(
      'LIMIT_EXCEEDED',
      `The result is larger than your share of the ${formatBytes(maxResultBytes)} that jobs may store.`,
      { hint: 'Give the job a destination table, or stream the rows with a subscription or downloadUrl.' },
    );
    const files = this.#engine.tempFiles({ bytes: maxResultBytes, error: tooLarge });
    const file = `${owner && `${owner}.`}${randomUUID()}.parquet`;
    let count = 0;
    try {
      const path = await files.write(async (to, stop) => {
        session.signal = stop;
        count = await session.run(parquetCopy({ query, fields }, to, {}));
      }, signal);
      await flushToDisk(path);
      const stats = await stat(path);
      await rename(path, join(this.#directory, file));
      if (!this.#keep(file, stats)) throw tooLarge;
    } finally {
      session.signal = signal;
      await files.remove();
      await this.#tidy();
    }
    return { file, fields, count };
  }

  /** Rows number `start` and on, short of `end`. */
  relation({ file, fields, count }: StoredRows, start: number = 0, end: number = count): Relation {
    const stats = this.#files.get(file);
    if (!stats || this.#isExpired(stats.mtimeMs)) throw rowsGone();
    const sql = `SELECT ${fields.map((field, index) => fromText(`c${index}`, field)).join(', ')}
      FROM read_parquet(${fileArguments(join(this.#directory, file))}, file_row_number = true)
      WHERE file_row_number >= ${start} AND file_row_number < ${end}`;
    const explainError = (error: unknown): unknown => (faultOf(error)?.kind === 'IO' ? rowsGone() : engineError(error));
    return { database: this.#database, query: { sql }, fields, explainError };
  }

  #isExpired(storedAt: number): boolean {
    const { resultTtl } = this.#settings;
    return resultTtl > 0 && storedAt + resultTtl < Date.now();
  }

  #keep(name: string, { size, mtimeMs }: { size: number; mtimeMs: number }): boolean {
    const owner = name.split('.').at(-3) ?? '';
    return this.#files.add(name, { name, mtimeMs }, { owner, size, ttlMs: 0 });
  }

  async #tidy(): Promise<void> {
    for (const { name, mtimeMs } of this.#files.values()) if (this.#isExpired(mtimeMs)) this.#files.delete(name);
    await Promise.all(this.#dropped.splice(0).map((name) => rm(join(this.#directory, name), { force: true })));
  }
}

type FindJob = (ref: JobRef) => Promise<JobRecord | undefined>;

export function createResultReader(find: FindJob, files: ResultFiles): Reader<JobResult> {
  const rowsOf = async ({ job }: JobResult, { usage }: CallContext): Promise<StoredRows> => {
    const record = await find(job);
    if (!record?.rows) {
      const hint = record?.destination ? 'Read its destination table.' : 'Only a SELECT has rows.';
      throw new GadwallError('NOT_FOUND', 'The job stored no rows.', { hint });
    }
    usage.servedBy.add('DUCKDB');
    usage.asOf = record.startedAt;
    usage.job = record.ref;
    return record.rows;
  };
  return {
    async explain(plan, context) {
      const { fields } = files.relation(await rowsOf(plan, context));
      return { statementType: 'SELECT', fields, estimatedBytes: 0, steps: [{ servedBy: 'DUCKDB' }] };
    },
    count: async (plan, context) => (await rowsOf(plan, context)).count,
    async read(plan, context) {
      const stored = await rowsOf(plan, context);
      return streamOf(files.relation(stored), stored.count);
    },
    async page(plan, { first, after, offset, maxBytes }, context) {
      const stored = await rowsOf(plan, context);
      const start = (expectPosition(after, 'embeddedResult')?.row ?? 0) + offset;
      const relation = files.relation(stored, start, start + first);
      const { rows } = await jsonPage(relation, { maxBytes, atMost: first, signal: context.signal });
      return {
        fields: stored.fields,
        rows,
        hasNext: start + first < stored.count,
        total: stored.count,
        positionAfter: (row) => ({ kind: 'embeddedResult', row: start + row + 1 }),
      };
    },
  };
}

import { LRUCache } from 'lru-cache';
import type { Database } from '../../../duckdb/database.ts';
import type { Session } from '../../../duckdb/session.ts';
import type { JobFilter } from '../../../plan/job.ts';
import { JOBS_TABLE, RECEIPT_LIFETIME_MS } from '../store.ts';
import type { JobRecord } from './record.ts';

const CHILD_JOBS_KEPT = 20_000;
/** All callers together keep this many times what one may, so the jobs of those who never return go too. */
const SHARES_KEPT = 20;

/** A project's jobs, in its own file, so that an outcome can be committed with its data. */
export class JobHistory {
  readonly #database: Database;
  readonly #jobsKept: number;
  #lastPosition = 0;
  #trims = 0;
  /** The jobs that meet a condition are too old for the history up to this position. It only ever rises. */
  readonly #cutoffs = new LRUCache<string, string>({ max: 10_000 });

  constructor(database: Database, jobsKept: number) {
    this.#database = database;
    this.#jobsKept = jobsKept;
  }

  /** A `keyed` job is its own receipt, and is kept as long as one. */
  async add(session: Session, record: JobRecord, keyed: boolean = false): Promise<void> {
    const position = (this.#lastPosition = Math.max(this.#lastPosition + 1, Date.now() * 1000));
    await session.run({
      sql: `INSERT INTO ${JOBS_TABLE} VALUES ($1, $2, ${position}, ${record.createdAt}, ${keyed}, ${record.state === 'DONE'}, $3)`,
      values: [record.ref.jobId, record.parent?.jobId ?? null, JSON.stringify(record)],
    });
  }

  /** False where the job had ended already: that outcome stands. */
  async update(session: Session, record: JobRecord): Promise<boolean> {
    // Jobs are stored in order of time, so with that DuckDB skips all but the newest.
    const sql = `
      UPDATE ${JOBS_TABLE} SET done = ${record.state === 'DONE'}, record = $2
      WHERE created_at = ${record.createdAt} AND id = $1 AND NOT done`;
    return (await session.run({ sql, values: [record.ref.jobId, JSON.stringify(record)] })) > 0;
  }

  /** Forgets the oldest finished jobs of one share holder, which is a digest, and of all. Two transactions must not do this at once. */
  async trim(session: Session, shareHolder: string): Promise<void> {
    // Far quicker than parsing each record. No label can have this key, and quotes within a text are escaped.
    // A job that was stored with no share holder counts as everyone's.
    await this.#trim(
      session,
      `(contains(record, '"shareHolder":"${shareHolder}"') OR NOT contains(record, '"shareHolder":"'))`,
      1,
    );
    // This sorts far more jobs, so it is done only now and then.
    if (this.#trims++ % Math.min(this.#jobsKept, 100) === 0) await this.#trim(session, 'true', SHARES_KEPT);
  }

  async #trim(session: Session, isOwn: string, shares: number): Promise<void> {
    let cutoff = this.#cutoffs.get(isOwn) ?? '-1';
    // A week of keyed jobs can be millions, so only those past the last cutoff are sorted.
    const newest = (where: string, offset: number): string =>
      `SELECT position FROM ${JOBS_TABLE} WHERE ${where} AND ${isOwn} ORDER BY position DESC LIMIT 1 OFFSET ${offset}`;
    const [last] = await session.all<{ position: string }>(
      newest(`parent IS NULL AND done AND position > ${cutoff}`, shares * this.#jobsKept - 1),
    );
    cutoff = last?.position ?? cutoff;
    this.#cutoffs.set(isOwn, cutoff);
    const isOld = `parent IS NULL AND done AND (NOT keyed OR created_at < ${Date.now() - RECEIPT_LIFETIME_MS})
      AND position <= ${cutoff} AND ${isOwn}`;
    await session.run(`
      DELETE FROM ${JOBS_TABLE} WHERE parent IS NOT NULL AND ${isOwn} AND (
        position <= (${newest('parent IS NOT NULL', shares * CHILD_JOBS_KEPT)}) OR parent IN (SELECT id FROM ${JOBS_TABLE} WHERE ${isOld}));
      DELETE FROM ${JOBS_TABLE} WHERE ${isOld}`);
  }

  async get(ids: readonly string[]): Promise<Map<string, JobRecord>> {
    if (ids.length === 0) return new Map();
    const records = await this.#select('id IN (SELECT unnest(CAST(CAST($1 AS JSON) AS VARCHAR[])))', [
      JSON.stringify(ids.map((id) => Buffer.from(id).toString())),
    ]);
    return new Map(records.map(({ record }) => [record.ref.jobId, record]));
  }

  async unfinished(): Promise<JobRecord[]> {
    return (await this.#select('NOT done', [])).map(({ record }) => record);
  }

  /** Newest first. Of the states, it knows only whether a job is done. */
  async list(
    filter: JobFilter,
    limit: number,
    token: string | undefined,
  ): Promise<{ jobs: JobRecord[]; next?: string }> {
    const { states, createdAfter, createdBefore, parent } = filter;
    const conditions = [
      parent ? 'parent = $1' : 'parent IS NULL',
      states?.length && `done IN (${states.map((state) => state === 'DONE').join(', ')})`,
      createdAfter !== undefined && `created_at >= ${createdAfter}`,
      createdBefore !== undefined && `created_at <= ${createdBefore}`,
      token !== undefined && `position < ${BigInt(token)}`,
    ];
    const where = `${conditions.filter(Boolean).join(' AND ')} ORDER BY position DESC LIMIT ${limit + 1}`;
    const found = await this.#select(where, parent ? [parent.jobId] : []);
    return {
      jobs: found.slice(0, limit).map(({ record }) => record),
      next: found.length > limit ? found[limit - 1]?.position : undefined,
    };
  }

  async #select(where: string, values: string[]): Promise<{ position: string; record: JobRecord }[]> {
    const sql = `SELECT position, record FROM ${JOBS_TABLE} WHERE ${where}`;
    const rows = await this.#database.all<{ position: string; record: string }>({ sql, values });
    return rows.map(({ position, record }) => ({ position, record: JSON.parse(record) as JobRecord }));
  }
}

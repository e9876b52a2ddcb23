import { EventEmitter, once } from 'node:events';
import type { EmbeddedProjectConfig } from '../../../config/embedded.ts';
import type { Engine } from '../../../duckdb/engine.ts';
import type { Session } from '../../../duckdb/session.ts';
import type { FilesDir } from '../../files-dir.ts';
import type { WritableProject, WriteTarget } from '../write/workspace.ts';
import type { JobHistory } from './history.ts';
import { ended, statisticsOf, type JobRecord, type JobOutcome } from './record.ts';
import type { ResultFiles } from './result-files.ts';

/** What jobs of every kind work with. */
export interface JobContext {
  readonly workspace: WritableProject;
  readonly engine: Engine;
  readonly settings: EmbeddedProjectConfig['jobs'];
  readonly filesDir: FilesDir;
  readonly results: ResultFiles;
}

/** A request that has passed the checks that come before a job. */
export interface JobTask {
  readonly statementType?: string;
  /** What it changes. It holds their locks while it runs. */
  readonly writes: readonly WriteTarget[];
  /** Ends by committing the job's outcome, with `commit` or `succeedIn`. */
  run(job: LiveJob): Promise<void>;
}

const PROGRESS_EVERY_MS = 200;
/** DuckDB's estimate leaves out the commit. */
const MOST_PROGRESS = 0.99;

/** A job of this process that has not ended. */
export class LiveJob {
  /** A script's children that no transaction has saved yet. They are saved also where the script fails. */
  readonly unsavedChildren: JobRecord[] = [];
  readonly #workspace: WritableProject;
  readonly #history: JobHistory;
  readonly #stop = new AbortController();
  readonly #changes = new EventEmitter().setMaxListeners(0);
  #record: JobRecord;
  #success: JobRecord | undefined;

  constructor(record: JobRecord, workspace: WritableProject, history: JobHistory) {
    this.#record = record;
    this.#workspace = workspace;
    this.#history = history;
  }

  get record(): JobRecord {
    return this.#record;
  }

  get signal(): AbortSignal {
    return this.#stop.signal;
  }

  stop(reason: unknown): void {
    this.#stop.abort(reason);
  }

  async nextChange(signal: AbortSignal): Promise<void> {
    await once(this.#changes, 'change', { signal }).catch(() => signal.throwIfAborted());
  }

  async run(work: JobTask): Promise<void> {
    const running = { ...this.#record, state: 'RUNNING', startedAt: Date.now(), progress: 0 } as const;
    this.#show({ ...running, statistics: statisticsOf(running) });
    await work.run(this);
  }

  /** `fraction` is how much of the job is done. */
  report(fraction: number): void {
    const progress = Math.min(MOST_PROGRESS, Math.floor(fraction * 100) / 100);
    if (progress > (this.#record.progress ?? 0)) this.#show({ ...this.#record, progress });
  }

  /** Reports DuckDB's own estimate while `work` uses the session. `scale` turns that into the job's. */
  async following<T>(
    session: Session,
    work: () => Promise<T>,
    scale = (fraction: number): number => fraction,
  ): Promise<T> {
    await session.run('SET enable_progress_bar_print = false; SET enable_progress_bar = true');
    const look = (): void => this.report(scale(Math.max(0, session.connection.progress.percentage) / 100));
    const timer = setInterval(look, PROGRESS_EVERY_MS);
    try {
      return await work();
    } finally {
      clearInterval(timer);
    }
  }

  /** Runs the whole job as one transaction, which also holds its outcome. */
  commit(work: (session: Session) => Promise<JobOutcome>): Promise<void> {
    const effect = this.#record.destination ? 'structure' : 'jobs';
    return this.#workspace.transaction(effect, this.signal, async (session) =>
      this.succeedIn(session, await this.following(session, () => work(session))),
    );
  }

  /** Puts the outcome in the transaction that is about to commit the last of the job's data. */
  async succeedIn(session: Session, outcome: JobOutcome): Promise<void> {
    this.#success = ended(this.#record, outcome);
    await this.#history.update(session, this.#success);
  }

  /** Says, in the transaction that is about to commit a script's first change, that it cannot simply run again. */
  async markCommitted(session: Session): Promise<void> {
    if (this.#record.hasCommitted) return;
    this.#record = { ...this.#record, hasCommitted: true };
    await this.#history.update(session, this.#record);
  }

  async saveChildren(session: Session, ...more: JobRecord[]): Promise<void> {
    for (const child of [...this.unsavedChildren, ...more]) await this.#history.add(session, child);
  }

  /** Shows the job as done. An `error` that came after its commit does not make it fail. */
  async end(error?: JobRecord['error']): Promise<void> {
    if (!error) return this.#show(this.#success as JobRecord);
    let record = ended(this.#record, { error });
    try {
      await this.#workspace.transaction('jobs', undefined, async (session) => {
        if (await this.#history.update(session, record)) await this.saveChildren(session);
        else record = this.#success as JobRecord;
      });
    } finally {
      this.#show(record);
    }
  }

  #show(record: JobRecord): void {
    this.#record = record;
    this.#changes.emit('change');
  }
}

import { setTimeout as sleep } from 'node:timers/promises';
import type { RequestedChange } from '../auth/access.ts';
import { followToEnd } from '../execution/jobs/jobs.ts';
import type { RunningWrite, ScopeServices, WriteOutcome } from '../execution/scope.ts';
import type { JobRef } from '../plan/job.ts';
import type { Place } from '../state/epochs.ts';
import type { Copy } from './copy.ts';
import type { CopyStore } from './store.ts';
import { unknownWrite, type Touch } from './touches.ts';

/** A write that may still take effect. */
interface JournalEntry {
  readonly places: readonly Place[];
  /** When its time limit stops it, in epoch milliseconds. */
  readonly deadline: number;
  job?: { readonly project: string; readonly ref: JobRef };
}

interface SavedJournal {
  readonly running: readonly JournalEntry[];
  /** The keys of the copies that may lack a write. */
  readonly behind: readonly string[];
  /** Those of them that lack nothing but added rows. */
  readonly onlyGrown?: readonly string[];
}

/** An entry, with the copies that have been told of it. */
interface Write {
  readonly entry: JournalEntry;
  readonly touched: (readonly [Copy, Touch])[];
  /** Set where it may still take effect, but nobody follows it, since it has reached no copy so far. */
  isUnattended?: boolean;
  hasEnded?: boolean;
}

const MAX_TIMER_MS = 2 ** 31 - 1;
/** For a write that has no time limit. BigQuery ends any job by then. */
const LONGEST_WRITE_MS = 6 * 3600_000;

/** Tells copies of the writes that can reach them. Each is on disk before it starts, so that a restart forgets none. */
export class Journal {
  readonly #services: ScopeServices;
  readonly #store: CopyStore;
  readonly #copies: readonly Copy[];
  /** Also those that reach no copy, since a reload can add one while they run. */
  readonly #running = new Set<Write>();

  constructor(services: ScopeServices, store: CopyStore, copies: readonly Copy[]) {
    this.#services = services;
    this.#store = store;
    this.#copies = copies;
  }

  /** Takes up the writes that were running, or not yet fetched, when the gateway last stopped. */
  async restore(): Promise<void> {
    const everyKey = this.#copies.map(({ key }) => key);
    const saved = await this.#store
      .readNote<SavedJournal>('writes')
      .catch((): SavedJournal => ({ running: [], behind: everyKey }));
    for (const copy of this.#copies) {
      if (!saved?.behind.includes(copy.key)) continue;
      const mayAlter = !saved.onlyGrown?.includes(copy.key);
      await copy.touches.add({ ...unknownWrite('ended'), isInsert: true, mayAlter });
    }
    for (const entry of saved?.running ?? []) {
      const touched = this.#reachedBy(entry.places).map((copy) => [copy, unknownWrite('running')] as const);
      for (const [copy, touch] of touched) await copy.touches.add(touch);
      const write = { entry, touched };
      this.#running.add(write);
      void this.#outwait(write, await this.#services.state.epochs.begin(entry.places));
    }
  }

  async begin(change: RequestedChange, places: readonly Place[], timeoutMs: number): Promise<RunningWrite> {
    const touched = this.#reachedBy(places).map((copy) => [copy, copy.touchOf(change)] as const);
    const entry: JournalEntry = { places, deadline: Date.now() + (timeoutMs || LONGEST_WRITE_MS) };
    const write: Write = { entry, touched };
    this.#running.add(write);
    if (touched.length > 0) {
      await Promise.all(touched.map(([copy, touch]) => copy.touches.add(touch)));
      await this.#save().catch(async (error: unknown) => {
        await this.#end(write, 'unchanged');
        throw error;
      });
    }
    return {
      becameJob: async (project, ref) => {
        entry.job = { project, ref };
        if (touched.length > 0) await this.saveQuietly();
      },
      end: async (outcome) => {
        if (outcome !== 'running') return this.#end(write, outcome);
        for (const [, touch] of touched) Object.assign(touch, { state: 'running', inserts: undefined });
        if (touched.length > 0) return void this.#outwait(write);
        write.isUnattended = true;
        const forget = (): unknown => write.isUnattended && this.#running.delete(write);
        setTimeout(forget, Math.min(Math.max(0, entry.deadline - Date.now()), MAX_TIMER_MS)).unref();
      },
    };
  }

  /** Tells a copy that has just been added of the writes that began before it, and which its first fetch could miss. */
  introduce(copy: Copy): void {
    for (const write of this.#running) {
      if (write.hasEnded || !copy.isReachedBy(write.entry.places)) continue;
      const touch = unknownWrite('running');
      write.touched.push([copy, touch]);
      void copy.touches.add(touch);
      if (write.isUnattended) void this.#outwait(write);
      write.isUnattended = false;
      void this.saveQuietly();
    }
  }

  /** For news that it is safe to lose, such as that a copy has caught up. */
  saveQuietly(): Promise<void> {
    return this.#save().catch((err: unknown) => this.#services.logger.warn({ err }, 'Running writes were not saved'));
  }

  /** Waits until a write that nobody is following can no longer take effect. */
  async #outwait(write: Write, endEpoch?: () => Promise<void>): Promise<void> {
    const { entry } = write;
    const { connectors, stopping } = this.#services;
    const connector = entry.job && connectors.get(entry.job.project);
    if (entry.job && connector) await followToEnd(this.#services, connector, entry.job.ref);
    // An embedded project's writes end with the process.
    else if (entry.places.some(({ project }) => connectors.get(project)?.capabilities.changesOutside))
      await sleep(Math.max(0, entry.deadline - Date.now()), undefined, { signal: stopping, ref: false }).catch(
        () => {},
      );
    if (!stopping.aborted) await this.#end(write, 'unknown');
    await endEpoch?.();
  }

  async #end(write: Write, outcome: WriteOutcome): Promise<void> {
    write.hasEnded = true;
    await Promise.all(write.touched.map(([copy, touch]) => copy.writeEnded(touch, outcome)));
    this.#running.delete(write);
    if (write.touched.length > 0) void this.saveQuietly();
  }

  #reachedBy(places: readonly Place[]): Copy[] {
    return this.#copies.filter((copy) => copy.isReachedBy(places));
  }

  #save(): Promise<void> {
    return this.#store.saveNote('writes', (): SavedJournal => {
      const behind = this.#copies.filter(({ touches }) => touches.all.length > 0);
      return {
        running: [...this.#running].filter(({ touched }) => touched.length > 0).map(({ entry }) => entry),
        behind: behind.map(({ key }) => key),
        onlyGrown: behind.filter(({ touches }) => !touches.mayAlter).map(({ key }) => key),
      };
    });
  }
}

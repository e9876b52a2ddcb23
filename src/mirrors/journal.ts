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
interface Entry {
  readonly places: readonly Place[];
  /** When its time limit stops it, in epoch milliseconds. */
  readonly deadline: number;
  job?: { readonly project: string; readonly ref: JobRef };
}

interface SavedJournal {
  readonly running: readonly Entry[];
  /** The keys of the copies that may lack a write. */
  readonly behind: readonly string[];
  /** Those of them that lack nothing but added rows. */
  readonly onlyGrown?: readonly string[];
}

/** For a write that has no time limit. BigQuery ends any job by then. */
const LONGEST_WRITE_MS = 6 * 3600_000;

/** Tells copies of the writes that can reach them. Each is on disk before it starts, so that a restart forgets none. */
export class Journal {
  readonly #services: ScopeServices;
  readonly #store: CopyStore;
  readonly #copies: readonly Copy[];
  readonly #running = new Set<Entry>();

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
      this.#running.add(entry);
      void this.#outwait(entry, touched, await this.#services.state.epochs.begin(entry.places));
    }
  }

  /** Undefined where the write can reach no copy. */
  async begin(change: RequestedChange, places: readonly Place[], timeoutMs: number): Promise<RunningWrite | undefined> {
    const touched = this.#reachedBy(places).map((copy) => [copy, copy.touchOf(change)] as const);
    if (touched.length === 0) return undefined;
    const entry: Entry = { places, deadline: Date.now() + (timeoutMs || LONGEST_WRITE_MS) };
    this.#running.add(entry);
    await Promise.all(touched.map(([copy, touch]) => copy.touches.add(touch)));
    await this.#save().catch(async (error: unknown) => {
      await this.#end(entry, touched, 'unchanged');
      throw error;
    });
    return {
      becameJob: async (project, ref) => {
        entry.job = { project, ref };
        await this.saveQuietly();
      },
      end: async (outcome) => {
        if (outcome !== 'running') return this.#end(entry, touched, outcome);
        for (const [, touch] of touched) Object.assign(touch, { state: 'running', inserts: undefined });
        void this.#outwait(entry, touched);
      },
    };
  }

  /** For news that it is safe to lose, such as that a copy has caught up. */
  saveQuietly(): Promise<void> {
    return this.#save().catch((err: unknown) => this.#services.logger.warn({ err }, 'Running writes were not saved'));
  }

  /** Waits until a write that nobody is following can no longer take effect. */
  async #outwait(entry: Entry, touched: Touched, endEpoch?: () => Promise<void>): Promise<void> {
    const { connectors, stopping } = this.#services;
    const connector = entry.job && connectors.get(entry.job.project);
    if (entry.job && connector) await followToEnd(this.#services, connector, entry.job.ref);
    // An embedded project's writes end with the process.
    else if (entry.places.some(({ project }) => connectors.get(project)?.capabilities.changesOutside))
      await sleep(Math.max(0, entry.deadline - Date.now()), undefined, { signal: stopping, ref: false }).catch(
        () => {},
      );
    if (!stopping.aborted) await this.#end(entry, touched, 'unknown');
    await endEpoch?.();
  }

  async #end(entry: Entry, touched: Touched, outcome: WriteOutcome): Promise<void> {
    await Promise.all(touched.map(([copy, touch]) => copy.writeEnded(touch, outcome)));
    this.#running.delete(entry);
    void this.saveQuietly();
  }

  #reachedBy(places: readonly Place[]): Copy[] {
    return this.#copies.filter((copy) => copy.isReachedBy(places));
  }

  #save(): Promise<void> {
    return this.#store.saveNote('writes', (): SavedJournal => {
      const behind = this.#copies.filter(({ touches }) => touches.all.length > 0);
      return {
        running: [...this.#running],
        behind: behind.map(({ key }) => key),
        onlyGrown: behind.filter(({ touches }) => !touches.mayAlter).map(({ key }) => key),
      };
    });
  }
}

type Touched = readonly (readonly [Copy, Touch])[];

import { setMaxListeners } from 'node:events';
import type { PanelPlan } from '../../plan/panels.ts';
import { inputKey } from '../../plan/panels.ts';
import { untilAborted } from '../../until-aborted.ts';
import type { StatementQueue } from '../queue.ts';
import type { CallContext, Page, PageRequest } from './reader.ts';

/** One page of an aggregate that may share a statement with others. */
export interface Panel {
  readonly plan: PanelPlan;
  readonly request: PageRequest;
  readonly context: CallContext;
  /** Reads it with a statement of its own. */
  alone(): Promise<Page>;
}

/** How an engine runs several panels at once. */
export interface PanelEngine {
  /** Whether a panel waits for others even when none like it is running. */
  readonly alwaysWaits: boolean;
  /** Whether one statement for all of these is cheaper than one for each. */
  fits(panels: readonly Panel[]): boolean;
  /** Gives a way to each panel's page, or undefined where each should now run alone. */
  together(panels: readonly Panel[], signal: AbortSignal): Promise<(() => Promise<Page>)[] | undefined>;
}

interface WaitingPanel extends Panel {
  resolve(page: Promise<Page>): void;
}

interface Line {
  waiting: WaitingPanel[];
  running: number;
  timer?: NodeJS.Timeout;
  /** When the first of `waiting` arrived. */
  since: number;
}

/** A waiting panel starts once no other has come for this long, or soon after the second limit in any case. */
const QUIET_MS = 10;
const MAX_WAIT_MS = 40;
const MAX_PANELS = 64;

/**
 * Gathers the aggregates that one caller sends at the same time over the same rows. A statement starts only after all its
 * panels have arrived, so it sees every write that came before them. Unlike a `Batcher`'s, it may take any time.
 */
export class Panels {
  readonly #lines = new Map<string, Line>();
  readonly #engine: PanelEngine;
  readonly #queue: StatementQueue;

  constructor(engine: PanelEngine, queue: StatementQueue) {
    this.#engine = engine;
    this.#queue = queue;
  }

  page(panel: Panel): Promise<Page> {
    const { signal, labels, meter, timeoutMs, transport, location } = panel.context;
    signal.throwIfAborted();
    // The labels name the caller. The rest decides who pays, and under which limits.
    const terms = [{ ...labels, gadwall_operation: undefined }, meter.cap, timeoutMs, transport, location];
    const key = inputKey(panel.plan) + this.#queue.ownerOf(signal) + JSON.stringify(terms);
    const line = this.#lines.get(key) ?? { waiting: [], running: 0, since: 0 };
    this.#lines.set(key, line);
    if (line.waiting.length === 0) {
      line.since = performance.now();
      if (line.running > 0 || this.#engine.alwaysWaits) line.timer = setTimeout(() => this.#start(key, line), QUIET_MS);
      else setImmediate(() => this.#start(key, line));
    } else if (performance.now() - line.since < MAX_WAIT_MS) line.timer?.refresh();
    return untilAborted(new Promise((resolve) => line.waiting.push({ ...panel, resolve })), signal);
  }

  #start(key: string, line: Line): void {
    clearTimeout(line.timer);
    line.timer = undefined;
    const statements: WaitingPanel[][] = [];
    for (const panel of line.waiting.splice(0)) {
      if (panel.context.signal.aborted) continue;
      const joined = statements.find((others) => others.length < MAX_PANELS && this.#engine.fits([...others, panel]));
      if (joined) joined.push(panel);
      else statements.push([panel]);
    }
    line.running++;
    void Promise.allSettled(statements.flatMap((panels) => this.#run(panels))).then(() => {
      if (--line.running > 0) return;
      if (line.waiting.length === 0) this.#lines.delete(key);
      else if (!this.#engine.alwaysWaits) this.#start(key, line);
    });
  }

  #run(panels: readonly WaitingPanel[]): Promise<Page>[] {
    const shared = panels.length > 1 ? this.#together(panels) : undefined;
    return panels.map((panel, index) => {
      const page = (async (): Promise<Page> => {
        const own = (await shared)?.[index] ?? panel.alone;
        panel.context.signal.throwIfAborted();
        return own();
      })();
      panel.resolve(page);
      return page;
    });
  }

  /** The statement stops when the last of its panels has left. */
  async #together(panels: readonly Panel[]): ReturnType<PanelEngine['together']> {
    const signals = [...new Set(panels.map(({ context }) => context.signal))];
    const stop = new AbortController();
    setMaxListeners(0, stop.signal);
    this.#queue.assign(stop.signal, this.#queue.ownerOf(signals[0]));
    const leave = (): void => void (signals.every(({ aborted }) => aborted) && stop.abort(signals[0]?.reason));
    for (const signal of signals) signal.addEventListener('abort', leave);
    try {
      return await this.#engine.together(panels, stop.signal);
    } finally {
      for (const signal of signals) signal.removeEventListener('abort', leave);
    }
  }
}

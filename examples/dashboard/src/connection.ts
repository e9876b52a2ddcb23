import { useSyncExternalStore } from 'react';

export type Trouble = 'unreachable' | 'slow';

const SLOW_MS = 4000;
/** Longer than the gateway's own time limit, so that only a request that is lost is sent again. */
const LOST_MS = 90_000;
const FIRST_RETRY_MS = 500;
const LONGEST_RETRY_MS = 5000;
const NORMAL_CLOSURE = 1000;
const SOCKET = Symbol();

/** What keeps each waiting request from its answer. */
const troubles = new Map<symbol, Trouble>();
const listeners = new Set<() => void>();

function report(request: symbol, trouble: Trouble | undefined): void {
  if (trouble) troubles.set(request, trouble);
  else troubles.delete(request);
  for (const listener of listeners) listener();
}

function subscribe(listener: () => void): () => void {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

export function useTrouble(): Trouble | undefined {
  return useSyncExternalStore(subscribe, () => [...troubles.values()].at(-1));
}

/** `fetch` for urql. It sends a query again until the gateway answers, or until the page no longer needs the answer. */
export async function patientFetch(url: RequestInfo | URL, init: RequestInit = {}): Promise<Response> {
  // A mutation may have taken effect even if its answer was lost.
  if (isMutation(init.body)) {
    const response = await answerTo(url, init);
    if (response) return response;
    throw new Error('The gateway cannot be reached. Try again when it is back.');
  }
  const request = Symbol();
  try {
    for (let delay = FIRST_RETRY_MS; ; delay = Math.min(delay * 2, LONGEST_RETRY_MS)) {
      init.signal?.throwIfAborted();
      const signal = AbortSignal.any([AbortSignal.timeout(LOST_MS), ...(init.signal ? [init.signal] : [])]);
      const slow = setTimeout(() => report(request, 'slow'), SLOW_MS);
      const response = await answerTo(url, { ...init, signal }).finally(() => clearTimeout(slow));
      if (response) return response;
      init.signal?.throwIfAborted();
      report(request, 'unreachable');
      await new Promise((resolve) => setTimeout(resolve, delay));
    }
  } finally {
    report(request, undefined);
  }
}

function isMutation(body: RequestInit['body']): boolean {
  return body instanceof FormData || (typeof body === 'string' && JSON.parse(body).query.startsWith('mutation'));
}

/** Listeners for graphql-ws, which report a socket that has broken until one connects again. */
export function watchSocket(): { connected(): void; closed(event: unknown): void } {
  return {
    connected: () => report(SOCKET, undefined),
    closed: (event) => report(SOCKET, (event as CloseEvent).code === NORMAL_CLOSURE ? undefined : 'unreachable'),
  };
}

/** Undefined where no whole answer came, or a proxy answered in the gateway's place, or the gateway is stopping. */
async function answerTo(url: RequestInfo | URL, init: RequestInit): Promise<Response | undefined> {
  try {
    const response = await fetch(url, init);
    const isJson = response.headers.get('content-type')?.includes('json');
    if (response.status === 503 || (response.status >= 500 && !isJson)) return undefined;
    return new Response(await response.blob(), response);
  } catch {
    return undefined;
  }
}

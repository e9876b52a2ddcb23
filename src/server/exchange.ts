import type { Caller } from '../auth/access.ts';
import { Loaders, type Context } from '../resolvers/context.ts';
import { openScope } from '../execution/scope.ts';
import type { Services } from '../execution/services.ts';
import type { Upload } from '../execution/jobs/uploads.ts';
import type { ResponseWriter } from './reply.ts';
import type { RequestTrace } from './request-trace.ts';

/** What a transport knows of one request before its operation is parsed. */
export interface Exchange {
  readonly caller: Caller;
  /** Aborts when the caller leaves. */
  readonly signal: AbortSignal;
  /** The endpoint's URL as this caller reaches it. */
  readonly endpoint: string;
  readonly trace: RequestTrace;
  /** Only over HTTP, as is the next. */
  readonly reply?: ResponseWriter;
  readonly uploads?: ReadonlyMap<string, Upload>;
}

export type Identity = Pick<Exchange, 'caller' | 'endpoint'>;

export const DOWNLOADS_PATH = '/downloads/';

export function contextOf(services: Services, exchange: Exchange, operationName: string | undefined): Context {
  const scope = openScope(services, exchange.caller, exchange.signal, operationName, exchange.trace);
  return {
    scope,
    loaders: new Loaders(scope),
    uploads: exchange.uploads,
    linkUrl: (token) => exchange.endpoint + DOWNLOADS_PATH + token,
  };
}

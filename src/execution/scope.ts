import { setMaxListeners } from 'node:events';
import type { Logger } from 'pino';
import type { Access, Caller } from '../auth/access.ts';
import { Catalog } from '../catalog/catalog.ts';
import type { Services } from './services.ts';

/** One operation of one caller. */
export interface Scope {
  readonly services: Services;
  readonly access: Access;
  readonly catalog: Catalog;
  /** Aborts when the caller leaves. */
  readonly signal: AbortSignal;
  readonly operationName?: string;
  /** Its logger adds the request's id to each line. */
  readonly log: { readonly logger: Logger };
  /** Set for the reads that make up a federated query, which has one audit line and one byte cap for all of them. */
  readonly isFederated?: boolean;
  /** Set for the calls of a write: the table or project whose slots they take. See `writingTo`. */
  readonly writeTarget?: string;
}

export function openScope(
  services: Services,
  caller: Caller,
  signal: AbortSignal,
  operationName?: string,
  log: Scope['log'] = services,
): Scope {
  // Each root field listens for it.
  setMaxListeners(0, signal);
  const access = services.policy.accessOf(caller);
  return { services, access, catalog: new Catalog(services, access), signal, operationName, log };
}

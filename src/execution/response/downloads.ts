import { randomBytes } from 'node:crypto';
import type { Caller } from '../../auth/access.ts';
import { accessLost, type Entitlement } from '../../auth/entitlement.ts';
import { msLeft, onExpiry, tokenExpired } from '../../auth/expiry.ts';
import { shareHolderOf } from '../../auth/tenants.ts';
import { exportRows, type ExportFormat } from '../../formats/write/index.ts';
import { GadwallError } from '../../errors.ts';
import { plainTable } from '../../plan/inspect.ts';
import { admitRequest } from '../admission.ts';
import type { Call } from '../call.ts';
import { aliasedStream } from './aliased-stream.ts';
import { Read } from '../reads/read.ts';
import type { ReadPlan } from '../../plan/federated.ts';
import { openScope, type Scope, type CallOptions, type ScopeServices } from '../scope.ts';

export type DownloadFormat = ExportFormat;

interface DownloadLink {
  readonly caller: Caller;
  readonly entitlement: Entitlement;
  readonly plan: ReadPlan;
  readonly options: CallOptions;
  readonly format: DownloadFormat;
  readonly operationName?: string;
}

export interface Download {
  readonly maker: Caller;
  readonly format: DownloadFormat;
  /** Without an extension. */
  readonly name: string;
  /** Reads nothing until it is iterated. */
  readonly body: AsyncGenerator<Uint8Array>;
}

const LINK_LIFETIME_MS = 5 * 60_000;

/** Reads no rows. The plan is authorised again, as its maker's, when the link is followed. */
export async function createLink(read: Read, format: DownloadFormat): Promise<string> {
  const { access, services, operationName } = read.scope;
  const link: DownloadLink = {
    caller: access.caller,
    entitlement: services.policy.entitlementOf(access.caller.role),
    plan: await read.plan(),
    options: read.options,
    format,
    operationName,
  };
  const token = randomBytes(24).toString('base64url');
  const lifetime = Math.min(LINK_LIFETIME_MS, Math.floor(msLeft(access.caller)));
  if (lifetime <= 0) throw tokenExpired();
  const holder = shareHolderOf(services.config, access);
  if (await services.state.links.put(token, JSON.stringify(link), holder, lifetime)) return token;
  throw new GadwallError('LIMIT_EXCEEDED', 'The arguments of this read are too large to keep in a download link.', {
    hint: 'Send shorter arguments, or stream the result with a subscription.',
  });
}

export async function openDownload(
  services: ScopeServices,
  token: string,
  signal: AbortSignal,
  log: Scope['log'],
): Promise<Download> {
  const text = await services.state.links.get(token);
  if (!text)
    throw new GadwallError('NOT_FOUND', 'This download link is unknown or has expired.', {
      hint: 'Ask for downloadUrl again.',
    });
  const link = JSON.parse(text) as DownloadLink;
  const { caller, plan, format } = link;
  if (!services.keepsAccess(caller, link.entitlement)) throw accessLost();
  await admitRequest(services, caller);
  return {
    maker: caller,
    format,
    name: (plan.kind === 'select' && plainTable(plan)?.table.ref.table) || 'result',
    body: bodyOf(services, link, signal, log),
  };
}

async function* bodyOf(
  services: ScopeServices,
  link: DownloadLink,
  signal: AbortSignal,
  log: Scope['log'],
): AsyncGenerator<Uint8Array> {
  const cut = new AbortController();
  const stopWaiting = onExpiry(link.caller, () => cut.abort(tokenExpired()));
  const stopWatching = services.onAccessLost(link.caller, () => cut.abort(accessLost()));
  const scope = openScope(services, link.caller, AbortSignal.any([signal, cut.signal]), link.operationName, log);
  let call: Call | undefined;
  try {
    const open = await new Read(scope, () => link.plan, link.options).stream();
    call = open.call;
    const rows = link.plan.kind === 'select' ? aliasedStream(open.stream, link.plan) : open.stream;
    yield* exportRows(rows, link.format, {
      engine: services.engine,
      signal: call.signal,
      buffered: (part, source) => services.snapshots.buffered(part, source, open.call.signal),
    });
    call.signal.throwIfAborted();
  } finally {
    stopWaiting();
    stopWatching();
    call?.cancel();
  }
}

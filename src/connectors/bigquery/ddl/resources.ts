import type { Labels } from '../../../plan/catalog.ts';
import type { BigQueryClients } from '../services.ts';
import { hasReason, hasRemedy, outcomeUnknown, retrying, unlessAbsent } from '../wire/errors.ts';

// Datasets and tables by REST. A change is not aborted once begun, so that one of several steps is never left halfway.

type Path = readonly string[];

export function findResource<T>({ rest }: BigQueryClients, path: Path, signal?: AbortSignal): Promise<T | undefined> {
  return unlessAbsent(rest.json<T>({ path, signal }));
}

/** `send` is told whether an earlier request may have taken effect. */
async function sendChange<T>({ rest }: BigQueryClients, send: (mayHaveLanded: boolean) => Promise<T>): Promise<T> {
  let mayHaveLanded = false;
  const attempt = (): Promise<T> =>
    send(mayHaveLanded).catch((error: unknown) => {
      mayHaveLanded ||= hasRemedy(error, 'resend') && !hasReason(error, 'rateLimitExceeded', 'conditionNotMet');
      throw error;
    });
  return retrying(rest.retries, 'resend', undefined, attempt).catch((error: unknown) => {
    throw mayHaveLanded && hasRemedy(error, 'resend') ? outcomeUnknown(error) : error;
  });
}

/** For what was absent a moment ago, so that finding it on a resend means that the first request made it. */
export function insertResource<T>(services: BigQueryClients, path: Path, body: object): Promise<T> {
  const { rest } = services;
  return sendChange(services, (mayHaveLanded) =>
    rest.jsonOnce<T>({ method: 'POST', path: path.slice(0, -1), body }).catch((error: unknown) => {
      if (mayHaveLanded && hasReason(error, 'duplicate')) return rest.jsonOnce<T>({ path });
      throw error;
    }),
  );
}

/** Being absent already is success. */
export async function removeResource(services: BigQueryClients, path: Path, deleteContents?: boolean): Promise<void> {
  await sendChange(services, () =>
    unlessAbsent(services.rest.jsonOnce({ method: 'DELETE', path, query: { deleteContents } })),
  );
}

export async function replaceResource(services: BigQueryClients, path: Path, body: object): Promise<void> {
  await sendChange(services, () => services.rest.jsonOnce({ method: 'PUT', path, body }));
}

/** Works out a patch from the resource as it is, and again if someone else changes it meanwhile. */
export async function patchResource<T extends { etag?: string }>(
  services: BigQueryClients,
  path: Path,
  patchOf: (current: T, mayHaveLanded: boolean) => object,
): Promise<void> {
  const { rest } = services;
  await sendChange(services, async (mayHaveLanded) => {
    const current = await rest.json<T>({ path });
    const headers = current.etag ? { 'if-match': current.etag } : undefined;
    await rest.jsonOnce({ method: 'PATCH', path, headers, body: patchOf(current, mayHaveLanded) });
  });
}

/** A patch merges labels, so each old one is cleared by name. */
export function labelsPatch(labels: Labels | null | undefined, old: Labels = {}): object | undefined {
  if (labels === undefined) return undefined;
  return { ...Object.fromEntries(Object.keys(old).map((key) => [key, null])), ...labels };
}

/** 64-bit numbers travel as text. */
export function textOf(value: number | null | undefined): string | null | undefined {
  return typeof value === 'number' ? String(value) : value;
}

import { createPrivateKey } from 'node:crypto';
import type { BigQueryProjectConfig } from '../../../config/bigquery.ts';
import { badInput } from '../../../errors.ts';
import { watchedFile } from '../../../watched-file.ts';

export type Credential =
  | { readonly kind: 'token'; readonly token: string }
  /** The contents of one of Google's credential files. */
  | { readonly kind: 'key'; readonly key: Readonly<Record<string, unknown>>; readonly tokenUri?: string }
  /** The gcloud login or the metadata server. */
  | { readonly kind: 'ambient' };

const NEEDED_FIELDS = new Map([
  ['service_account', ['client_email', 'private_key']],
  ['external_account', ['audience', 'subject_token_type', 'credential_source']],
  ['authorized_user', ['refresh_token', 'client_id', 'client_secret']],
]);

const KEY_SETTINGS = [
  ['serviceAccount', 'service_account'],
  ['externalAccount', 'external_account'],
] as const;

/** Checks the configured credential, with no network call. The getter gives a new object once its file has changed. */
export function credentialSource(project: string, given: BigQueryProjectConfig['credentials'] = {}): () => Credential {
  const setting = `projects.${project}.credentials`;
  const { accessToken, refreshToken, clientId, clientSecret, tokenUri } = given;
  const fixed = (credential: Credential) => (): Credential => credential;
  const fromFile = (path: string, name: string, type?: string): (() => Credential) =>
    watchedFile(path, name, (text, subject) => parseKey(text, subject, type, tokenUri));

  if (accessToken) {
    const token = accessToken.trim();
    if (!/^[!-~]+$/.test(token)) throw badInput(`${setting}.accessToken holds characters that no token has.`);
    return fixed({ kind: 'token', token });
  }
  if (refreshToken) {
    const key = { type: 'authorized_user', refresh_token: refreshToken, client_id: clientId };
    return fixed({ kind: 'key', key: { ...key, client_secret: clientSecret }, tokenUri });
  }
  for (const [name, type] of KEY_SETTINGS) {
    const path = given[`${name}Path`];
    if (path) return fromFile(path, `${setting}.${name}Path`, type);
    const json = given[`${name}Json`];
    if (json) return fixed(parseKey(json, `${setting}.${name}Json`, type, tokenUri));
  }
  const path = process.env.GOOGLE_APPLICATION_CREDENTIALS;
  return path ? fromFile(path, 'GOOGLE_APPLICATION_CREDENTIALS') : fixed({ kind: 'ambient' });
}

function parseKey(json: string | object, subject: string, type?: string, tokenUri?: string): Credential {
  const hint = 'Use the JSON file as Google Cloud gave it.';
  let key: Record<string, unknown>;
  try {
    key = { ...(typeof json === 'string' ? JSON.parse(json) : json) };
  } catch {
    // The parser's message would quote the secret.
    throw badInput(`${subject} is not valid JSON.`, hint);
  }
  if (typeof key.type !== 'string' || key.type !== (type ?? key.type)) {
    throw badInput(`${subject} ${type ? `is not of type ${type}` : 'has no type'}.`, hint);
  }
  const missing = NEEDED_FIELDS.get(key.type)?.filter((field) => !key[field]) ?? [];
  if (missing.length > 0) throw badInput(`${subject} has no ${missing.join(' or ')}.`, hint);
  try {
    if (key.type === 'service_account') createPrivateKey(String(key.private_key));
  } catch {
    throw badInput(`${subject} has a private_key that is not a PEM key.`, hint);
  }
  return { kind: 'key', key, tokenUri: tokenUri ?? (typeof key.token_uri === 'string' ? key.token_uri : undefined) };
}

import type { Gaxios } from 'gaxios';
import { GoogleAuth, type AuthClient } from 'google-auth-library';
import type { Credential } from './credentials.ts';
import { BigQueryError, connectionFailure } from './errors.ts';

export interface AccessToken {
  readonly headers: Readonly<Record<string, string>>;
  /** Epoch milliseconds. */
  readonly expiresAt: number;
}

const CLOUD_SCOPE = 'https://www.googleapis.com/auth/cloud-platform';
/** For tables whose rows are in Sheets or Drive. */
const DRIVE_SCOPE = 'https://www.googleapis.com/auth/drive.readonly';
const GOOGLE_TOKEN_URL = 'https://oauth2.googleapis.com/token';

/** Asks for a new token, once. A fresh client each time keeps caching and retrying out of the library's hands. */
export async function fetchGrant(credential: Credential, projectId: string, transporter: Gaxios): Promise<AccessToken> {
  const tokenUri = credential.kind === 'key' ? credential.tokenUri : undefined;
  const send = transporter.request.bind(transporter);
  transporter.request = (options = {}) => {
    // The library ignores a key's token_uri.
    const url = tokenUri && String(options.url) === GOOGLE_TOKEN_URL ? tokenUri : options.url;
    return send({ ...options, url, retry: false, retryConfig: undefined });
  };
  try {
    // With a project id, the library does not go looking for one.
    const auth = new GoogleAuth({ scopes: scopesOf(credential), projectId });
    const client = credential.kind === 'key' ? auth.fromJSON(credential.key) : await auth.getClient();
    useTransporter(client, transporter);
    const headers = Object.fromEntries(await client.getRequestHeaders());
    return { headers, expiresAt: client.credentials.expiry_date ?? Infinity };
  } catch (error) {
    throw tokenFailure(error, credential);
  }
}

/** A federated identity that impersonates no service account has no Drive to read. */
function scopesOf(credential: Credential): string[] {
  const key = credential.kind === 'key' ? credential.key : {};
  const isFederated = key.type === 'external_account' && !key.service_account_impersonation_url;
  return isFederated ? [CLOUD_SCOPE] : [CLOUD_SCOPE, DRIVE_SCOPE];
}

/** Token exchange and impersonation go through inner clients, which take no transporter as an option. */
function useTransporter(client: AuthClient, transporter: Gaxios): void {
  // The same class, though the library sees its CommonJS build.
  client.transporter = transporter as unknown as AuthClient['transporter'];
  const inner = client as unknown as Record<string, AuthClient | undefined>;
  for (const name of ['stsCredential', 'supplierContext', 'sourceClient', 'externalAccountAuthorizedUserHandler']) {
    if (inner[name]) useTransporter(inner[name], transporter);
  }
}

interface LibraryError {
  readonly message?: string;
  readonly code?: unknown;
  readonly config?: unknown;
  readonly response?: { readonly status: number; readonly data?: { readonly error?: unknown } };
}

/** The library's own messages can hold paths and parts of the request. */
function tokenFailure(error: unknown, credential: Credential): BigQueryError {
  const { message = '', code, config, response } = error as LibraryError;
  const peer = 'The token endpoint';
  if (response && (response.status >= 500 || response.status === 429)) {
    return connectionFailure(peer, `HTTP status ${response.status}`);
  }
  if (config && !response) return connectionFailure(peer, String(code ?? 'connection lost'));
  let cause = 'their source of identity could not be used';
  if (response) {
    const said = response.data?.error;
    cause = `the token endpoint answered ${typeof said === 'string' ? said : `HTTP status ${response.status}`}`;
  } else if (credential.kind === 'ambient' && message.includes('default credentials')) {
    cause = 'no Application Default Credentials were found';
  }
  return new BigQueryError(
    'UNAUTHENTICATED',
    `The gateway's Google credentials gave no token: ${cause}.`,
    { reason: 'token' },
    { hint: "Check the project's credentials setting, or run gcloud auth application-default login." },
  );
}

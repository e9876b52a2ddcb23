import { createPublicKey, generateKeyPairSync, randomUUID } from 'node:crypto';
import { decodeJwt, jwtVerify } from 'jose';
import { ApiError } from './errors.ts';
import type { Settings } from './settings.ts';
import type { Store } from './store.ts';

export const PRINCIPAL = 'double@test-project.iam.gserviceaccount.example';

const REFRESH = { clientId: 'double-client', clientSecret: 'double-secret', refreshToken: 'double-refresh-token' };
export const SUBJECT_TOKEN = 'double-subject-token';

let sharedKey: string | undefined;
const privateKey = (): string =>
  (sharedKey ??= String(
    generateKeyPairSync('rsa', { modulusLength: 2048 }).privateKey.export({ type: 'pkcs8', format: 'pem' }),
  ));

function isSignedByServiceAccount(jwt: string): Promise<boolean> {
  const claims = { issuer: PRINCIPAL, requiredClaims: ['exp', 'iat'] };
  return jwtVerify(jwt, createPublicKey(privateKey()), claims).then(
    () => true,
    () => false,
  );
}

/** By grant type: whether a token request carries the credentials that `credentialsFor` hands out. */
const GRANTS: Record<string, (form: any) => boolean | Promise<boolean>> = {
  'urn:ietf:params:oauth:grant-type:jwt-bearer': (form) => isSignedByServiceAccount(form.assertion),
  'urn:ietf:params:oauth:grant-type:token-exchange': (form) => form.subject_token === SUBJECT_TOKEN && !!form.audience,
  refresh_token: (form) =>
    form.refresh_token === REFRESH.refreshToken &&
    form.client_id === REFRESH.clientId &&
    form.client_secret === REFRESH.clientSecret,
};

export class Tokens {
  /** Valid for as long as the double runs. */
  accessToken = 'double-access-token';
  #withoutDrive = new Set<string>();
  #expiries = new Map<string, number>();

  /** The reply of the token endpoint, or undefined for bad credentials. */
  async grant(form: any, { tokenLifetimeSeconds }: Settings): Promise<object | undefined> {
    if (!(await GRANTS[form.grant_type]?.(form))) return undefined;
    const token = `double-${randomUUID()}`;
    this.#expiries.set(token, Date.now() + tokenLifetimeSeconds * 1000);
    const scope = form.assertion ? decodeJwt(form.assertion).scope : form.scope;
    if (scope && !/auth\/drive/.test(scope)) this.#withoutDrive.add(token);
    const exchanged = form.subject_token && { issued_token_type: 'urn:ietf:params:oauth:token-type:access_token' };
    return { access_token: token, token_type: 'Bearer', expires_in: tokenLifetimeSeconds, ...exchanged };
  }

  /** Takes the fixed token, one that was granted and has not expired, or a JWT signed by the service account. */
  async check(authorization = ''): Promise<void> {
    const token = /^Bearer (.+)/.exec(authorization)?.[1] ?? '';
    if (token === this.accessToken || (this.#expiries.get(token) ?? 0) > Date.now()) return;
    if (token.includes('.') && (await isSignedByServiceAccount(token))) return;
    throw new ApiError('authError', 'Request had invalid authentication credentials. Expected OAuth 2 access token.');
  }

  /** A query of a table in Sheets or Drive needs a token that was asked for with a Drive scope. */
  checkDrive(authorization = '', sql: string, store: Store): void {
    if (!this.#withoutDrive.has(authorization.replace('Bearer ', ''))) return;
    const datasets = store.projectIds().flatMap((id) => [...store.datasets(id).values()]);
    for (const { reference, options } of datasets.flatMap(({ tables }) => [...tables.values()])) {
      const isInDrive = /(docs|drive)\.google\.com/.test(JSON.stringify(options.externalDataConfiguration ?? ''));
      if (isInDrive && sql.includes(`${reference.datasetId}.${reference.tableId}`))
        throw new ApiError('accessDenied', 'Access Denied: Permission denied while getting Drive credentials.');
    }
  }

  expire(): void {
    this.#expiries.clear();
  }
}

/** Credentials of each kind that the token endpoint accepts. */
export function credentialsFor(origin: string, project: string) {
  const tokenUri = `${origin}/token`;
  return {
    refresh: { ...REFRESH, tokenUri },
    serviceAccount: () => ({
      type: 'service_account',
      project_id: project,
      private_key_id: 'double-key',
      private_key: privateKey(),
      client_email: PRINCIPAL,
      token_uri: tokenUri,
    }),
    externalAccount: () => ({
      type: 'external_account',
      audience: '//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/double/providers/double',
      subject_token_type: 'urn:ietf:params:oauth:token-type:jwt',
      token_url: tokenUri,
      credential_source: { url: `${origin}/subject-token` },
    }),
    subjectToken: SUBJECT_TOKEN,
  };
}

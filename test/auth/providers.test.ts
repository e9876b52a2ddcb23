import { once } from 'node:events';
import { createServer } from 'node:http';
import { exportJWK, generateKeyPair } from 'jose';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { collect } from '../support/client.ts';
import { startGateway } from '../support/gateway.ts';
import { bearer, codeOf, JWT, sign, withCallers } from './support.ts';

const VIEWER = '{ viewer { subject role } }';
const ORIGIN = 'https://app.example.com';
const rolesBy = (claim) => ({
  guest: {},
  tenant: { grants: [{ on: 'local', allow: ['read'], where: { column: 'tenant', eq: { claim } } }] },
});

let provider, privateKey;
beforeAll(async () => {
  const [signing, encrypting] = await Promise.all([generateKeyPair('RS256'), generateKeyPair('RSA-OAEP')]);
  const keys = [
    { ...(await exportJWK(encrypting.publicKey)), kid: 'enc', alg: 'RSA-OAEP', use: 'enc' },
    { ...(await exportJWK(signing.publicKey)), kid: 'sig', alg: 'RS256', use: 'sig' },
  ];
  ({ privateKey } = signing);
  provider = createServer((_, response) => response.end(JSON.stringify({ keys })));
  await once(provider.listen(0, '127.0.0.1'), 'listening');
});
afterAll(() => void provider.close());

const tokenOf = (claims) => sign(claims, privateKey, { alg: 'RS256', typ: 'JWT', kid: 'sig' });

async function gatewayWith(jwt, tenantClaim = 'org_id') {
  const jwksUrl = `http://127.0.0.1:${provider.address().port}/jwk/tokens@example.com`;
  const gateway = await startGateway({
    server: { cors: [ORIGIN] },
    auth: { anonymous: 'guest', jwt: { ...JWT, secret: undefined, jwksUrl, ...jwt } },
    roles: rolesBy(tenantClaim),
  });
  onTestFinished(gateway.stop);
  const roleOf = async (claims) =>
    (
      await withCallers(gateway)
        .as(await tokenOf(claims))
        .data(VIEWER)
    ).viewer.role;
  return { ...gateway, roleOf };
}

test.each([
  [
    'Auth0',
    { roleClaim: 'https://example.com/roles' },
    { sub: 'auth0|1', aud: ['api', 'https://id.example.com/userinfo'], 'https://example.com/roles': ['tenant'] },
  ],
  [
    'Keycloak',
    { roleClaim: 'resource_access.api.roles' },
    { sub: 'f:1', aud: ['account', 'api'], resource_access: { api: { roles: ['uma_protection', 'tenant'] } } },
  ],
  ['Firebase', { defaultRole: 'tenant' }, { sub: 'Xy1', user_id: 'Xy1', firebase: { tenant: 'a', identities: {} } }],
])('a token shaped as those of %s serves a page over HTTP and graphql-ws', async (_, jwt, claims) => {
  const gateway = await gatewayWith(jwt);
  const headers = bearer(await tokenOf(claims));
  const data = { viewer: { subject: claims.sub, role: 'tenant' } };
  expect(await gateway.withHeaders({ ...headers, origin: ORIGIN }).data(VIEWER)).toEqual(data);
  expect(await collect(gateway.withHeaders(headers).ws(VIEWER))).toEqual([{ data }]);
});

test('a listed origin may send a credential, and can read its refusal', async () => {
  const gateway = await gatewayWith({});
  const asking = { 'access-control-request-method': 'POST', 'access-control-request-headers': 'authorization' };
  const preflight = await fetch(gateway.url, { method: 'OPTIONS', headers: { origin: ORIGIN, ...asking } });
  expect([preflight.status, preflight.headers.get('access-control-allow-headers')]).toEqual([204, 'authorization']);
  const refused = await gateway.post({ query: VIEWER }, { headers: { origin: ORIGIN, ...bearer('unknown') } });
  expect([refused.status, refused.headers.get('access-control-allow-origin')]).toEqual([401, ORIGIN]);
});

test('an empty Authorization header is no credential', async () => {
  const signedOut = (await gatewayWith({})).withHeaders({ authorization: '' });
  const data = { viewer: { subject: null, role: 'guest' } };
  expect([await signedOut.request(VIEWER), ...(await collect(signedOut.ws(VIEWER)))]).toEqual([{ data }, { data }]);
});

test.each([{ role: 'admin' }, { role: ['admin'] }, { role: 'admin', org_id: 'acme' }])(
  'without adminRole, the token %j is not admin',
  async (claims) => {
    expect(await codeOf((await gatewayWith({})).roleOf(claims))).toBe('FORBIDDEN');
    expect(await (await gatewayWith({ defaultRole: 'tenant' })).roleOf(claims)).toBe('tenant');
  },
);

test('adminRole is then the only name that makes a token admin', async () => {
  const { roleOf } = await gatewayWith({ adminRole: 'staff', defaultRole: 'tenant' });
  expect([await roleOf({ role: 'staff', org_id: 'acme' }), await roleOf({ role: 'admin' })]).toEqual([
    'admin',
    'tenant',
  ]);
});

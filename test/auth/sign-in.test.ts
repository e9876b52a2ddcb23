import { once } from 'node:events';
import { createServer } from 'node:http';
import { exportJWK, generateKeyPair } from 'jose';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { createGateway } from '../../src/index.ts';
import { blocksOf, textOf } from '../docs-pages.ts';
import { clientOf, collect } from '../support/client.ts';
import { startGateway, temporaryDirectory } from '../support/gateway.ts';
import { column, embeddedTarget } from '../support/targets.ts';
import { apiKey, bearer, codeOf, failureOf, JWT, sign } from './support.ts';

const PAGE = 'docs/sign-in.md';
const VIEWER = '{ viewer { subject role } }';
const OWN = '11111111-1111-1111-1111-111111111111';
const orders = { fields: [column('country', 'STRING')], rows: ['DE', 'FR', 'US'].map((country) => ({ country })) };

// One loopback server stands for every provider: https://host/path becomes origin/host/path.
let origin, privateKey;
const discovery = { isDown: false, issuer: undefined };
beforeAll(async () => {
  const pair = await generateKeyPair('RS256');
  const keys = [{ ...(await exportJWK(pair.publicKey)), kid: 'one', alg: 'RS256' }];
  ({ privateKey } = pair);
  const server = createServer(({ url }, response) => {
    const [path, isDiscovery] = url.split(/(\/\.well-known\/openid-configuration)$/);
    if (isDiscovery && discovery.isDown) return response.writeHead(503).end();
    const issuer = discovery.issuer ?? origin + path + (path.includes('auth0') ? '/' : '');
    response.end(JSON.stringify(isDiscovery ? { issuer, jwks_uri: `${origin}/keys` } : { keys }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  origin = `http://127.0.0.1:${server.address().port}`;
  return () => void server.close();
});

const tokenOf = ({ iss, ...claims }) =>
  sign({ aud: undefined, iss: `${origin}/${iss}`, ...claims }, privateKey, { alg: 'RS256', kid: 'one' });

async function recipe(heading) {
  const [, text] = new RegExp(`^## ${heading}\\n.*?\`\`\`yaml\\n(.*?)\`\`\``, 'ms').exec(textOf(PAGE));
  const settings = parse(
    blocksOf(PAGE, 'yaml')[0].replace('local.shop', 'local.data') +
      text.replaceAll(/(issuer|jwksUrl): https:\/\//g, `$1: ${origin}/`),
  );
  const target = await embeddedTarget({ orders }, settings);
  onTestFinished(target.stop);
  const as = async (claims) => target.withHeaders(bearer(await tokenOf(claims)));
  const countries = async (claims) =>
    (await (await as(claims)).rows({ table: target.id('orders') })).map(({ country }) => country);
  return { as, countries };
}

const auth0 = { iss: 'example.eu.auth0.com/', aud: ['https://api.example.com', 'userinfo'], org_id: 'DE' };
const entra = (tid, more) => ({ iss: `login.microsoftonline.com/${tid}/v2.0`, aud: 'my-application-id', tid, ...more });

test.each([
  ['Auth0', auth0, ['DE'], [{ aud: 'another' }, { iss: 'other.auth0.com/' }]],
  [
    'Clerk',
    { iss: 'clerk.example.com', azp: 'https://app.example.com', o: { id: 'FR', rol: 'admin' }, tenant: 'US' },
    ['FR'],
    [{ azp: 'https://other.example.com' }, { azp: undefined }],
  ],
  [
    'Amazon Cognito',
    {
      iss: 'cognito-idp.eu-west-1.amazonaws.com/eu-west-1_example',
      client_id: 'my-app-client',
      token_use: 'access',
      'cognito:groups': ['tenant'],
      'custom:tenants': '[DE, US]',
    },
    ['DE', 'US'],
    [{ client_id: 'another' }, { token_use: 'id' }],
  ],
  ['Microsoft Entra ID', entra('FR'), ['FR'], [{ tid: 'DE' }, { tid: undefined }, { aud: 'another' }]],
  [
    'Keycloak',
    {
      iss: 'id.example.com/realms/customers',
      aud: ['account', 'gadwall'],
      realm_access: { roles: ['offline_access', 'tenant'] },
      organization: { DE: { id: '1' }, FR: { id: '2' } },
    },
    ['DE', 'FR'],
    [{ iss: 'id.example.com/realms/other' }],
  ],
  [
    'Firebase',
    { iss: 'securetoken.google.com/my-firebase-project', aud: 'my-firebase-project', org: 'US' },
    ['US'],
    [{ aud: 'another-project' }],
  ],
])("the recipe for %s gives a token its tenant's rows, and refuses others", async (name, claims, rows, refused) => {
  const { countries } = await recipe(name);
  expect(await countries(claims)).toEqual(rows);
  for (const change of refused) expect(await codeOf(countries({ ...claims, ...change }))).toBe('UNAUTHENTICATED');
});

test("only the operator's own directory can make someone admin", async () => {
  const { as } = await recipe('Microsoft Entra ID');
  const roleIn = async (tid) =>
    (await (await as(entra(tid, { roles: ['Gateway.Admin'], role: 'admin' }))).data(VIEWER)).viewer.role;
  expect([await roleIn(OWN), await roleIn('FR')]).toEqual(['admin', 'tenant']);
});

test('discovery that fails, or names another issuer, is UNAVAILABLE and is tried again', async () => {
  const { countries } = await recipe('Auth0');
  for (const fault of [{ isDown: true }, { isDown: false, issuer: 'https://other.example.com/' }]) {
    Object.assign(discovery, fault);
    expect(await codeOf(countries(auth0))).toBe('UNAVAILABLE');
  }
  discovery.issuer = undefined;
  expect(await countries(auth0)).toEqual(['DE']);
});

describe('with two providers', () => {
  const other = { ...JWT, issuer: 'https://other.example.com', secret: 'another secret, also of 32 characters' };
  const roles = { staff: { grants: [{ on: 'local', allow: ['sql'] }] }, guest: {} };
  const otherToken = (claims) => sign({ iss: other.issuer, ...claims }, new TextEncoder().encode(other.secret));
  async function start(first, second) {
    const jwt = [
      { ...JWT, ...first },
      { ...other, ...second },
    ];
    const gateway = await startGateway({ roles, auth: { jwt } });
    onTestFinished(gateway.stop);
    return async (token) => gateway.withHeaders(bearer(await token));
  }

  test('equal subjects are two people, with their own jobs, results and idempotency keys', async () => {
    const as = await start();
    const [first, second] = [await as(sign({ role: 'staff' })), await as(otherToken({ role: 'staff' }))];
    const run = 'mutation { execute(project: "local", sql: "SELECT 1 AS n", job: { idempotencyKey: "k" }) { id } }';
    const { id } = (await first.data(run)).execute;
    const job = `{ job(id: "${id}") { result { rows } } }`;
    expect([(await first.data(job)).job.result.rows, (await second.data(job)).job]).toEqual([[{ n: '1' }], null]);
    expect((await second.data(run)).execute.id).not.toBe(id);
  });

  test('each has its own keys, adminRole and roles', async () => {
    const as = await start({ adminRole: 'root' }, { roles: ['guest'], defaultRole: 'guest' });
    const roleOf = async (token) => (await (await as(token)).data(VIEWER)).viewer.role;
    const tokens = [sign({ role: 'root' }), otherToken({ role: 'root' }), otherToken({ role: 'staff' })];
    expect(await Promise.all(tokens.map(roleOf))).toEqual(['admin', 'guest', 'guest']);
    expect(await codeOf(roleOf(otherToken({ iss: JWT.issuer, role: 'root' })))).toBe('UNAUTHENTICATED');
  });

  test('a role claim of objects needs a path, and is not taken for no role', async () => {
    const as = await start({ defaultRole: 'guest' }, { roleClaim: 'role.*.name' });
    const claims = { role: [{ name: 'staff' }] };
    expect((await failureOf((await as(sign(claims))).data(VIEWER))).message).toMatch(/holds objects/);
    expect((await (await as(otherToken(claims))).data(VIEWER)).viewer.role).toBe('staff');
  });
});

describe('authenticate', () => {
  const sessions = {
    good: { subject: 'one', role: 'guest' },
    ended: { subject: 'one', role: 'guest', expiresAt: 1 },
    unknownRole: { subject: 'one', role: 'absent' },
    nameless: { role: 'admin' },
  };
  async function start(auth) {
    const authenticate = async ({ headers }, params) => sessions[params?.cookie ?? headers.cookie];
    const config = { dataDir: temporaryDirectory(), server: { port: 0 }, log: { level: 'silent' } };
    const gateway = await createGateway({ ...config, roles: { guest: {} }, auth }, { authenticate });
    onTestFinished(gateway.close);
    return clientOf(await gateway.listen());
  }

  test('admits a session, and nobody else, not even from this machine', async () => {
    const client = await start();
    const [good, data] = [client.withHeaders({ cookie: 'good' }), { viewer: sessions.good }];
    expect([await good.request(VIEWER), ...(await collect(good.ws(VIEWER)))]).toEqual([{ data }, { data }]);
    const refused = ['none', 'ended', 'unknownRole', 'nameless'];
    expect(await Promise.all(refused.map((cookie) => codeOf(client.withHeaders({ cookie }).data(VIEWER))))).toEqual([
      'UNAUTHENTICATED',
      'UNAUTHENTICATED',
      'FORBIDDEN',
      'INTERNAL',
    ]);
    expect(await codeOf(good.withHeaders({ origin: 'https://other.example.com' }).data(VIEWER))).toBe('FORBIDDEN');
  });

  test('leaves other callers to auth', async () => {
    const client = await start({ apiKeys: [apiKey('root', 'admin')] });
    expect((await client.withHeaders(bearer('root')).data(VIEWER)).viewer.role).toBe('admin');
  });
});

test.each([{ roles: { guest: {} } }, { auth: {} }])('%j has no way to sign in, and is refused', async (config) => {
  await expect(startGateway(config)).rejects.toThrow('needs a way to sign in');
});

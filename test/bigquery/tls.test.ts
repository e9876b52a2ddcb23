import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { bigQueryProject } from '../../src/config/bigquery.ts';
import { Network } from '../../src/connectors/bigquery/wire/network.ts';
import { AccessTokens } from '../../src/connectors/bigquery/wire/tokens.ts';
import { failureOf, numbered, useBigQuery } from './harness.ts';

const folder = mkdtempSync(join(tmpdir(), 'gadwall-tls-'));
const caBundlePath = join(folder, 'cert.pem');
const request = 'req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -days 2 -subj /CN=localhost';
execFileSync('openssl', [...request.split(' '), '-addext', 'subjectAltName=IP:127.0.0.1,DNS:localhost'], {
  cwd: folder,
  stdio: 'ignore',
});
afterAll(() => rmSync(folder, { recursive: true }));

const bq = useBigQuery({ tls: { key: readFileSync(join(folder, 'key.pem')), cert: readFileSync(caBundlePath) } });
beforeAll(() => void bq.double.addTable('sales.orders', numbered(3)));

test.each(['serviceAccount', 'externalAccount'])('the CA bundle covers REST, gRPC and %s tokens', async (kind) => {
  const client = await bq.connect({
    caBundlePath,
    credentials: { [`${kind}Json`]: bq.double.credentials[kind]() },
    grpcEndpoint: bq.double.grpcEndpoint.replace('127.0.0.1', 'localhost'),
  });
  const page = await client.pageOf(client.scan('sales.orders'));
  expect([page.rows.length, page.servedBy]).toEqual([3, ['BIGQUERY_STORAGE']]);
});

test('without the bundle nothing is sent, and the hint names the setting', async () => {
  for (const config of [{}, { credentials: bq.double.credentials.refresh }]) {
    expect(await failureOf((await bq.connect(config)).listDatasets())).toMatchObject({
      code: 'UNAVAILABLE',
      details: { hint: expect.stringContaining('caBundlePath') },
    });
  }
  expect(bq.double.log.calls).toEqual([]);
});

test('a bundle that is missing or holds no certificate fails at creation', async () => {
  writeFileSync(join(folder, 'empty.pem'), 'nothing');
  await expect(bq.connect({ caBundlePath: join(folder, 'absent.pem') })).rejects.toThrow(/caBundlePath does not exist/);
  await expect(bq.connect({ caBundlePath: join(folder, 'empty.pem') })).rejects.toThrow(/no PEM certificate/);
});

test('default credentials travel in the clear to loopback alone', () => {
  const isSent = (url, credentials) => {
    const config = bigQueryProject.parse({ engine: 'bigquery', credentials });
    return new AccessTokens('p', config, new Network('p', undefined)).areSentTo(new URL(url));
  };
  const urls = ['https://a.example', 'http://127.0.0.1:1', 'http://[::1]', 'http://a.example', 'http://127.a.example'];
  expect(urls.map((url) => isSent(url))).toEqual([true, true, true, false, false]);
  expect(isSent('http://a.example', { accessToken: 'named' })).toBe(true);
});

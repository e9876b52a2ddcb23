import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { SignJWT } from 'jose';
import { describeRate, figure, inTurns, post, ROUNDS, timedRound } from '../support/measure.ts';
import { startGadwall } from '../support/processes.ts';
import { installStore, ORDERS, randomBelow, shopStore } from '../support/shop.ts';

const SCAN = 'query($where: Filter) { scan(table: "local.shop.orders", where: $where, first: 100) { rows } }';

const CLIENTS = 32;

/** A 100-row read under a JWT and a row rule, beside the same rows read with a filter from a gateway with no `auth`. */
export default async function rowRule({ directory, report, running }) {
  const store = await shopStore();
  const start = (name, config) => {
    const own = join(directory, name);
    mkdirSync(own);
    return running(startGadwall(own, { dataDir: installStore(store, own), ...config }));
  };
  const jwt = { secret: randomBytes(32).toString('hex'), issuer: 'bench', audience: 'bench' };
  const grants = [{ on: 'local.shop.orders', allow: ['read'], where: { column: 'status', eq: { claim: 'status' } } }];
  const open = await start('open', {});
  const ruled = await start('ruled', { auth: { jwt }, roles: { clerk: { grants, requestsPerMinute: 10_000_000 } } });
  const token = await new SignJWT({ iss: 'bench', aud: 'bench', sub: 'clerk', role: 'clerk', status: 'paid' })
    .setProtectedHeader({ alg: 'HS256' })
    .setExpirationTime('1h')
    .sign(Buffer.from(jwt.secret));

  const anywhere = () => ({ column: 'id', gt: randomBelow(ORDERS - 10_000) });
  const request = (where) => ({ query: SCAN, variables: { where } });
  const sides = [
    { ...ruled, headers: { authorization: `Bearer ${token}` }, body: (from = anywhere()) => request(from) },
    { ...open, body: (from = anywhere()) => request({ and: [{ column: 'status', eq: 'paid' }, from] }) },
  ];
  const sample = anywhere();
  const [ours, plain] = await Promise.all(
    sides.map(async ({ url, body, headers }) => json(await post(url, body(sample), headers))),
  );
  assert.equal(ours.data.scan.rows.length, 100);
  assert.deepEqual(ours, plain);

  for (const side of sides) await timedRound(side, CLIENTS);
  const [a, b] = await inTurns(sides, ROUNDS, (side) => timedRound(side, CLIENTS));
  report({
    workload: '100-row scan with a JWT and a row rule',
    gadwall: describeRate(a),
    peer: `the same rows without: ${describeRate(b)}`,
    result: `${figure(b.rate / a.rate)}x the time, ${figure(a.cpuMs / b.cpuMs)}x the CPU`,
    goal: 'under 1.1x',
  });
}

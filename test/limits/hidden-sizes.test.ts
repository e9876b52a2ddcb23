import { afterAll, beforeAll, expect, test } from 'vitest';
import { collect } from '../support/client.ts';
import { startDouble } from '../support/double/index.ts';
import { startGateway } from '../support/gateway.ts';
import { as, bytesLeft, keysOf, MB, outcome, projectsOn } from './support.ts';

let double;
let gateway;
let ann;
beforeAll(async () => {
  double = await startDouble();
  const fields = ['id', 'tenant'].map((name) => ({ name, type: 'STRING' }));
  const rows = ['a', 'b'].map((tenant) => ({ id: tenant, tenant }));
  for (const [name, size] of Object.entries({ huge: 7777, large: 777, small: 77 }))
    double.addTable(`d.${name}`, { fields, rows, numBytes: size * MB });
  const where = { column: 'tenant', eq: { claim: 'tenant' } };
  gateway = await startGateway({
    projects: projectsOn(double, { writable: true }),
    expose: [{ table: 'test-project.d.huge', name: 'huge' }],
    auth: { apiKeys: keysOf({ ann: { role: 'tenant', claims: { tenant: 'a' } } }) },
    roles: {
      tenant: {
        maxBytesPerQuery: '2GiB',
        bytesPerDay: '500MiB',
        grants: [{ on: 'test-project.d', allow: ['read', 'delete'], where }],
      },
    },
  });
  ann = as(gateway, 'ann');
});
afterAll(() => gateway.stop().then(double.close));

const sorted = (table) => `{ scan(table: "test-project.d.${table}", orderBy: [{ column: "id" }]) { rows } }`;

test.each([
  ['a scan', 'maxBytesPerQuery', sorted('huge')],
  ['a scan', 'bytesPerDay', sorted('large')],
  [
    'a count',
    'maxBytesPerQuery',
    '{ scan(table: "test-project.d.huge", where: { column: "id", eq: "a" }) { totalCount } }',
  ],
  ['a typed read', 'maxBytesPerQuery', '{ huge { nodes { id } } }'],
  ['a stream', 'maxBytesPerQuery', 'subscription { scan(table: "test-project.d.huge") { rows } }'],
  [
    'a write',
    'maxBytesPerQuery',
    'mutation { deleteRows(table: "test-project.d.huge", where: { column: "id", eq: "a" }) { affectedRows } }',
  ],
])('under a row rule, %s past %s is refused with no figure', async (_, limit, operation) => {
  const [{ message, extensions }] = (await collect(ann.sse(operation))).at(-1).errors;
  expect(extensions).toEqual({ code: 'COST_LIMIT', limit, hint: expect.any(String) });
  expect(message + extensions.hint).not.toMatch(/\d/);
});

test("lowering the cap step by step does not find a table's size", async () => {
  const under = (megabytes) => ({ table: 'test-project.d.small', options: { maxBytesBilled: megabytes * MB } });
  const routeUnder = async (megabytes) => (await ann.read(under(megabytes), 'plan { steps { servedBy } }')).plan;
  expect(await routeUnder(78)).toEqual(await routeUnder(76));
  const read = (megabytes) => outcome(ann.rows({ ...under(megabytes), orderBy: [{ column: 'tenant' }] }));
  expect([await read(76), await read(78)]).toEqual(['COST_LIMIT', 'COST_LIMIT']);
});

test('what is left of the budget is told in whole hundredths of it', async () => {
  await ann.data(sorted('small'));
  expect(await bytesLeft(ann)).toBe(420 * MB);
});

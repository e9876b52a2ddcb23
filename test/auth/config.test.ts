import { expect, test } from 'vitest';
import { parseConfig } from '../../src/config.ts';
import { apiKey, JWT } from './support.ts';

const projects = {
  local: { engine: 'duckdb' },
  wide: { engine: 'bigquery' },
  narrow: { engine: 'bigquery', datasets: ['sales'] },
  apart: { engine: 'bigquery', credentials: { accessToken: 'token' } },
};
const expose = [{ name: 'top', project: 'local', sql: 'SELECT 1' }];
const where = { column: 'tenant', eq: { claim: 'tenant' } };
const bySuffix = { ...where, column: '_TABLE_SUFFIX' };
const read = (on, more) => ({ on, allow: ['read'], ...more });
const withGrants = (...grants) => parseConfig({ projects, expose, roles: { role: { grants } } });

test.each([
  ['combines only with', { on: 'local.a.b', allow: ['read', 'extract'], where }],
  ['combines only with', { on: 'local', allow: ['sql'], columns: ['id'] }],
  ['overlaps the grant on local.a,', { on: 'local.a', allow: ['read', 'ddl'] }, read('local.a.b', { where })],
  ['overlaps', read('local.a.b', { columns: ['id'] }), { on: 'local.a.b', allow: ['insert'] }],
  ['overlaps', read('local.A.B'), read('local.a.b', { where })],
  ['overlaps', read('wide.a.events_*'), read('wide.a.events_1', { where })],
  ['overlaps', { on: 'local', allow: ['sql'] }, read('top', { where })],
  ['overlaps', read('local.A'), read('local.a.b', { where })],
  ['writeColumns is for', read('local.a.b', { writeColumns: ['id'] })],
  ['needs a grant on a wildcard', read('wide.a', { where: { not: bySuffix } })],
  ['overlaps', read('wide.a.events_*', { where: bySuffix }), read('wide.a.events_1*', { where: bySuffix })],
  ['only on a whole project', { on: 'local.a', allow: ['sql'] }],
  ['only on a whole project', { on: 'local.a.b', allow: ['jobs'] }],
  ['only admin may hold sql', { on: 'narrow', allow: ['sql'] }],
  ['would get round the rule', { on: 'wide', allow: ['sql'] }, read('narrow.sales.orders', { where })],
  ['in no configured project', read('absent.a.b')],
  ['can only be read', { on: 'top', allow: ['insert'] }],
  ['holds no condition', read('local.a.b', { where: {} })],
  ['unknown key roles.role.grants.0.where.equals', read('local.a.b', { where: { ...where, equals: 1 } })],
  ['cannot be a claim', read('local.a.b', { where: { column: 'a', like: { claim: 'a' } } })],
  ['must end in /', { on: 'wide', allow: ['load'], prefixes: ['gs://bucket'] }],
])('grants are refused with "%s": %j', (words, ...grants) => {
  expect(() => withGrants(...grants)).toThrow(words);
});

test('grants may overlap with the same rule, and lie side by side with different ones', () => {
  const same = [
    read('local.a', { where, columns: ['a', 'b'] }),
    { on: 'local.a.b', allow: ['insert'], where, columns: ['B', 'a'] },
  ];
  const beside = [read('local.b.c'), read('top'), read('wide.a.b', { where }), { on: 'apart', allow: ['sql'] }];
  expect(withGrants(...same, ...beside).roles.role.grants).toHaveLength(6);
});

test.each([
  ['there is no role absent', { apiKeys: [apiKey('a', 'absent')] }],
  ['listed twice', { apiKeys: [apiKey('a', 'admin'), apiKey('a', 'admin')] }],
  ['64 hexadecimal digits', { apiKeys: [{ ...apiKey('a', 'admin'), sha256: 'the key itself' }] }],
  ['cannot be admin', { anonymous: 'admin' }],
  ['cannot be admin', { jwt: { ...JWT, defaultRole: 'admin' } }],
  ['auth.jwt.1.audience', { jwt: [JWT, { ...JWT, audience: undefined }] }],
  ['needs jwksUrl or secret', { jwt: { ...JWT, secret: undefined, issuer: 'http://id.example.com' } }],
  ['needs a fixed issuer', { jwt: { ...JWT, issuer: 'https://id.example.com/{tid}', roles: [], adminRole: 'a' } }],
  ['must list the roles', { jwt: { ...JWT, issuer: 'https://id.example.com/{tid}' } }],
  ['unknown key auth.jwt.audiences', { jwt: { ...JWT, audiences: 'api' } }],
  ['auth.jwt.audience', { jwt: { ...JWT, audience: undefined } }],
  ['only one of', { jwt: { ...JWT, jwksUrl: 'https://id.example.com/keys' } }],
  ['https://', { jwt: { ...JWT, secret: undefined, jwksUrl: 'http://id.example.com/keys' } }],
  ['algorithms must be among', { jwt: { ...JWT, algorithms: ['none'] } }],
])('auth is refused with "%s"', (words, auth) => {
  expect(() => parseConfig({ auth })).toThrow(words);
});

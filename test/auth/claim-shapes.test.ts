import { expect, test } from 'vitest';
import { column } from '../support/targets.ts';
import { codeOf, describeSecured, failureOf, JWT, secured, sign } from './support.ts';

const fields = [column('tenant', 'STRING'), column('owner', 'STRING')];
const rows = ['a', 'b', '7', 'a b'].map((tenant) => ({ tenant, owner: tenant === 'b' ? 'me' : 'you' }));
const among = (claim) => ({ column: 'tenant', in: { claim } });
const either = { or: [among('orgs'), { column: 'owner', eq: { claim: 'user' } }] };
const RULES = {
  plain: among('orgs'),
  one: { column: 'tenant', eq: { claim: 'orgs' } },
  ids: among('orgs.*.id'),
  names: among('names'),
  words: among('words'),
  items: among('items'),
  either,
  neither: { not: either },
};
const claims = {
  names: { from: 'orgs', keys: true },
  words: { from: 'orgs', split: ' ' },
  items: { from: 'orgs', split: ',' },
};

const configOf = (project) =>
  secured(
    Object.fromEntries(
      Object.entries(RULES).map(([role, where]) => [role, { grants: [{ on: project, allow: ['read'], where }] }]),
    ),
    { jwt: { ...JWT, claims } },
  );

describeSecured('claims as providers send them', { notes: { fields, rows } }, configOf, (target) => {
  const tenantsFor = async (role, given) =>
    (await target.as(await sign({ role, ...given })).rows({ table: target.id('notes') }))
      .map(({ tenant }) => tenant)
      .toSorted();

  test.each([
    ['one', { orgs: 7 }, ['7']],
    ['plain', { orgs: [7, 'a'] }, ['7', 'a']],
    ['plain', { orgs: ['a b'] }, ['a b']],
    ['ids', { orgs: [{ id: 'a' }, { id: 7 }] }, ['7', 'a']],
    ['ids', { orgs: { first: { id: 'b' } } }, ['b']],
    ['names', { orgs: { a: 'admin', b: 'member' } }, ['a', 'b']],
    ['words', { orgs: 'a  b' }, ['a', 'b']],
    ['items', { orgs: 'a b, 7' }, ['7', 'a b']],
    ['either', { orgs: 'a', user: 'me' }, ['a', 'b']],
    ['either', { user: 'me' }, ['b']],
    ['either', { orgs: 'a', user: null }, ['a']],
    ['neither', { orgs: 'a', user: 'me' }, ['7', 'a b']],
  ])('the rule %s with %j gives %j', async (role, given, tenants) => {
    expect(await tenantsFor(role, given)).toEqual(tenants);
  });

  test.each([
    ['plain', { orgs: 'a,b' }, /split/],
    ['plain', { orgs: 'a b' }, /split/],
    ['plain', { orgs: { a: {} } }, /keys/],
    ['plain', { orgs: [{ id: 'a' }] }, /orgs\.\*\.id/],
    ['ids', { orgs: [{ name: 'a' }] }, /orgs\.\*\.id/],
    ['one', { orgs: 2 ** 53 }, /2\^53/],
    ['either', { orgs: { a: {} }, user: 'me' }, /keys/],
  ])('the rule %s with %j is refused, and the hint says what to do', async (role, given, hint) => {
    expect(await failureOf(tenantsFor(role, given))).toMatchObject({
      code: 'FORBIDDEN',
      hint: expect.stringMatching(hint),
    });
  });

  test.each([
    ['either', {}],
    ['items', { orgs: '' }],
    ['neither', { user: 'me' }],
    ['names', { names: ['a'] }],
  ])('the rule %s cannot do without what %j lacks', async (role, given) => {
    expect(await codeOf(tenantsFor(role, given))).toBe('FORBIDDEN');
  });
});

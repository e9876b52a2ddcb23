import { z } from 'zod';
import { constant, filterLevel } from './filter.ts';
import { roleLimits } from './limits.ts';
import { flag } from './units.ts';

export const PERMISSIONS = [
  'read',
  'timeTravel',
  'insert',
  'update',
  'delete',
  'ddl',
  'load',
  'extract',
  'sql',
  'jobs',
  'script',
  'materialize',
] as const;
export const ADMIN_ROLE = 'admin';

const SECRET_ALGORITHMS = ['HS256', 'HS384', 'HS512'];
const KEY_ALGORITHMS = 'RS256 RS384 RS512 PS256 PS384 PS512 ES256 ES384 ES512 EdDSA Ed25519'.split(' ');

const text = z.string().min(1);
const texts = z.union([text, z.array(text).min(1)]);

export const SECURE_URL = /^(?:https:\/\/|http:\/\/(?:127\.0\.0\.1|localhost|\[::1\])(?::\d+)?(?:\/|$))/;
/** Makes an issuer a pattern, as in https://login.microsoftonline.com/{tid}/v2.0. */
export const ISSUER_PLACEHOLDER = /\{(\w+)\}/;

function oneOrMany<Item extends z.ZodType>(item: Item): z.ZodType<z.output<Item>[], z.input<Item> | z.input<Item>[]> {
  return z.union([z.array(item).min(1), item]).transform((given) => [given].flat() as z.output<Item>[]);
}

const apiKey = z.strictObject({
  sha256: z
    .string()
    .regex(/^[\da-f]{64}$/i, 'must be the 64 hexadecimal digits that gadwall key prints')
    .toLowerCase(),
  subject: text,
  role: text,
  claims: z.record(z.string(), z.json()).default({}),
});

const claimSource = z.strictObject({ from: text, split: text.optional(), keys: flag.optional() });

const jwt = z
  .strictObject({
    jwksUrl: z.url().regex(SECURE_URL, 'must be an https:// URL').optional(),
    secret: z.string().min(32, 'must have at least 32 characters').optional(),
    issuer: oneOrMany(text),
    audience: texts.optional(),
    require: z.record(text, oneOrMany(constant)).default({}),
    algorithms: z.array(text).min(1).optional(),
    claims: z.record(text, z.union([text.transform((from): ClaimSource => ({ from })), claimSource])).default({}),
    subjectClaim: text.default('sub'),
    roleClaim: text.default('role'),
    roles: z.array(text).optional(),
    defaultRole: text.optional(),
    adminRole: text.optional(),
  })
  .transform((given, context) => {
    const { secret, jwksUrl, issuer, audience } = given;
    const fitting = secret ? SECRET_ALGORITHMS : KEY_ALGORITHMS;
    const { algorithms = fitting } = given;
    const refuse = (when: unknown, message: string, ...path: string[]): void => {
      if (when) context.addIssue({ code: 'custom', message, path });
    };
    const isPattern = issuer.some((name) => ISSUER_PLACEHOLDER.test(name));
    const isDiscoverable = !isPattern && issuer.every((name) => SECURE_URL.test(name));
    refuse(secret && jwksUrl, 'must hold only one of jwksUrl and secret');
    refuse(!secret && !jwksUrl && !isDiscoverable, 'needs jwksUrl or secret, unless issuer is a fixed https:// URL');
    refuse(
      !audience && Object.keys(given.require).length === 0,
      'is needed, or else `require`, so that tokens made for other applications are refused',
      'audience',
    );
    refuse(!algorithms.every((name) => fitting.includes(name)), `algorithms must be among ${fitting.join(', ')}`);
    // Anyone can set up a directory that matches a pattern, and give themselves any role in it.
    refuse(isPattern && given.adminRole, 'needs a fixed issuer: list your own as another provider', 'adminRole');
    refuse(isPattern && !given.roles, 'must list the roles that tokens may have, as the issuer is a pattern', 'roles');
    return { ...given, algorithms };
  });

export const auth = z.strictObject({
  apiKeys: z.array(apiKey).default([]),
  jwt: oneOrMany(jwt).default([]),
  anonymous: text.optional(),
});

const claim = z.strictObject({ claim: text });
const operand = z.union([constant, claim], { error: 'must be a value or { claim: name }' });
const operands = {
  value: operand,
  values: z.union([z.array(operand), claim], { error: 'must be a list or { claim: name }' }),
  text: z.union([z.string(), claim], { error: 'must be text or { claim: name }' }),
  // A claim that holds % would widen the rule.
  pattern: z.string({ error: 'must be text, and cannot be a claim' }),
};

/** The API's Filter, whose operands may be claims. */
export type RowRule = { readonly [operator: string]: unknown };

const rowRule: z.ZodType<RowRule, RowRule> = z.lazy(() =>
  filterLevel(operands, rowRule).refine(
    (rule) => Object.keys(rule).some((key) => key !== 'column' && key !== 'ignoreCase'),
    'holds no condition',
  ),
);

const grant = z.strictObject({
  on: text,
  allow: z.array(z.enum(PERMISSIONS)).min(1),
  columns: z.array(text).min(1).optional(),
  writeColumns: z.array(text).min(1).optional(),
  where: rowRule.optional(),
  prefixes: z
    .array(z.string().regex(/^(?:gs:\/\/)?(?:[^/*:]+\/)+$/, 'must end in /, as gs://bucket/in/ and exports/ do'))
    .default([]),
});

export const roles = z.record(text, roleLimits.extend({ grants: z.array(grant).default([]) }));

export type AuthConfig = z.output<typeof auth>;
export type ClaimSource = z.output<typeof claimSource>;
export type JwtConfig = z.output<typeof jwt>;
export type GrantConfig = z.output<typeof grant>;

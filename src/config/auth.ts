import { z } from 'zod';
import { constant, filterLevel } from './filter.ts';
import { roleLimits } from './limits.ts';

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

const apiKey = z.strictObject({
  sha256: z
    .string()
    .regex(/^[\da-f]{64}$/i, 'must be the 64 hexadecimal digits that gadwall key prints')
    .toLowerCase(),
  subject: text,
  role: text,
  claims: z.record(z.string(), z.json()).default({}),
});

const jwt = z
  .strictObject({
    jwksUrl: z
      .url()
      .regex(/^(?:https:\/\/|http:\/\/(?:127\.0\.0\.1|localhost|\[::1\])(?::\d+)?\/)/, 'must be an https:// URL')
      .optional(),
    secret: z.string().min(32, 'must have at least 32 characters').optional(),
    issuer: texts,
    audience: texts,
    algorithms: z.array(text).min(1).optional(),
    subjectClaim: text.default('sub'),
    roleClaim: text.default('role'),
    defaultRole: text.optional(),
    adminRole: text.optional(),
  })
  .transform((given, context) => {
    const fitting = given.secret ? SECRET_ALGORITHMS : KEY_ALGORITHMS;
    const { algorithms = fitting } = given;
    if (!given.secret === !given.jwksUrl) context.addIssue('must hold exactly one of jwksUrl and secret');
    else if (algorithms.some((name) => !fitting.includes(name)))
      context.addIssue(`algorithms must be among ${fitting.join(', ')}`);
    return { ...given, algorithms };
  });

export const auth = z
  .strictObject({ apiKeys: z.array(apiKey).default([]), jwt: jwt.optional(), anonymous: text.optional() })
  .refine((given) => given.apiKeys.length > 0 || given.jwt || given.anonymous, 'needs apiKeys, jwt or anonymous');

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
  where: rowRule.optional(),
  prefixes: z
    .array(z.string().regex(/^(?:gs:\/\/)?(?:[^/*:]+\/)+$/, 'must end in /, as gs://bucket/in/ and exports/ do'))
    .default([]),
});

export const roles = z.record(text, roleLimits.extend({ grants: z.array(grant).default([]) }));

export type AuthConfig = z.output<typeof auth>;
export type JwtConfig = z.output<typeof jwt>;
export type GrantConfig = z.output<typeof grant>;

import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { accessProblems } from './config/access-checks.ts';
import { ADMIN_ROLE, auth, roles } from './config/auth.ts';
import { bigQueryProject } from './config/bigquery.ts';
import { embeddedProject } from './config/embedded.ts';
import { expose, projectOfEntry } from './config/expose.ts';
import { limits } from './config/limits.ts';
import { mirrors, mirrorStore } from './config/mirrors.ts';
import { redis } from './config/redis.ts';
import { rollups } from './config/rollups.ts';
import { schema } from './config/schema.ts';
import { metrics, tracing } from './config/telemetry.ts';
import { byteSize, duration, flag, wholeNumber } from './config/units.ts';
import { badInput, messageOf } from './errors.ts';

const federation = z.strictObject({
  /** Off, every table that a query names is fetched whole. */
  pushdown: flag.default(true),
  /** The most join keys that are sent to BigQuery as a filter; 0 for none. */
  maxJoinKeys: wholeNumber(0, 20_000).prefault(5000),
});

const projectId = z.string().regex(/^[A-Za-z][\w.:-]{0,127}$/, 'a project id has letters, digits and - _ . : only');

export const settings = z.strictObject({
  server: z
    .strictObject({
      host: z.string().min(1).default('127.0.0.1'),
      port: wholeNumber(0, 65_535).default(4000),
      path: z
        .string()
        .regex(/^(?:\/[\w.-]+)+$/, 'must be a path, such as /graphql')
        .default('/graphql'),
      cors: z.array(z.url().transform((url) => new URL(url).origin)).default([]),
      secret: z.string().min(16, 'must have at least 16 characters').optional(),
      publicUrl: z.url({ protocol: /^https?$/ }).optional(),
      graphiql: flag.default(true),
      /** How many proxies in front of the gateway add to X-Forwarded-For. */
      proxies: wholeNumber(0).default(0),
      compression: z
        .strictObject({
          enabled: flag.default(true),
          minBytes: byteSize.prefault('1KiB'),
          loopback: flag.default(false),
        })
        .prefault({}),
      /** How long a gateway that is told to stop goes on serving, while load balancers learn that it is not ready. */
      drainDelay: duration.prefault(0),
      drainTimeout: duration.prefault('20s'),
    })
    .prefault({}),
  dataDir: z.string().min(1).default('.gadwall'),
  log: z.strictObject({ level: z.enum(['silent', 'error', 'warn', 'info', 'debug']).default('info') }).prefault({}),
  metrics: metrics.prefault({}),
  tracing: tracing.optional(),
  limits: limits.prefault({}),
  cache: z
    .strictObject({
      metadataTtl: duration.prefault('1m'),
      results: flag.default(true),
      maxBytes: byteSize.prefault('256MiB'),
      maxStaleness: duration.prefault(0),
    })
    .prefault({}),
  mirrors,
  rollups,
  mirrorStore,
  federation: federation.prefault({}),
  expose: expose.default([]),
  schema: schema.prefault({}),
  auth: auth.optional(),
  roles: roles.default({}),
  redis: redis.optional(),
  duckdb: z
    .strictObject({
      memoryLimit: byteSize.optional(),
      threads: wholeNumber(1).optional(),
      maxTempBytes: byteSize.prefault('20GiB'),
      maxSnapshotBytes: byteSize.prefault('2GiB'),
    })
    .prefault({}),
  projects: z
    .record(
      projectId,
      z.discriminatedUnion('engine', [embeddedProject, bigQueryProject], { error: 'must be duckdb or bigquery' }),
    )
    .superRefine((projects, context) => {
      // The id is also the name of a file and of DuckDB's catalog.
      for (const [id, { engine }] of Object.entries(projects)) {
        if (engine !== 'duckdb' || /^(?!(?:main|temp|system|memory)$)[a-z][a-z0-9_-]*$/.test(id)) continue;
        const message =
          'an embedded project id has lower-case letters, digits, - and _, and is not main, temp, system or memory';
        context.addIssue({ code: 'custom', path: [id], message });
      }
    })
    .prefault({ local: { engine: 'duckdb' } }),
});

/** Configuration as people write it. */
export type ConfigInput = z.input<typeof settings>;
/** Configuration with every default filled in, sizes in bytes and durations in milliseconds. */
export type Config = z.output<typeof settings>;

export function parseConfig(input: unknown): Config {
  const result = settings.safeParse(input ?? {});
  if (!result.success) throw badConfig(result.error.issues.flatMap(describe), 'configuration');
  checkReferences(result.data);
  return result.data;
}

/** The sections that a running gateway can change. The others are read once, at the start. */
const RELOADABLE: readonly string[] = [
  'auth',
  'roles',
  'limits',
  'expose',
  'mirrors',
  'rollups',
  'metrics',
  'federation',
  'schema',
];

export interface ConfigChanges {
  /** The sections whose changes are in force. */
  readonly changed: readonly string[];
  /** The settings whose changes are not, such as `server.port`. */
  readonly needsRestart: readonly string[];
}

/** What a gateway that has `running` runs with once it has reloaded `next`. */
export function reloadedConfig(running: Config, next: Config): ConfigChanges & { readonly config: Config } {
  if (running.auth && !next.auth) {
    throw badInput(
      'Bad configuration: a reload cannot remove auth, since every caller would become admin.',
      'If that is what you want, restart the gateway.',
    );
  }
  const valueAt = (section: unknown, key: string): unknown => (section as Record<string, unknown> | undefined)?.[key];
  const differing = (a: unknown, b: unknown): string[] =>
    Object.keys({ ...(a as object), ...(b as object) }).filter(
      (key) => !isDeepStrictEqual(valueAt(a, key), valueAt(b, key)),
    );
  const sections = differing(running, next);
  const needsRestart = sections
    .filter((name) => !RELOADABLE.includes(name))
    .flatMap((name) => {
      const [a, b] = [valueAt(running, name), valueAt(next, name)];
      return typeof a === 'object' && typeof b === 'object' ? differing(a, b).map((key) => `${name}.${key}`) : [name];
    });
  // Also those that look unchanged, since the order of roles counts.
  const config = { ...running, ...Object.fromEntries(RELOADABLE.map((name) => [name, valueAt(next, name)])) };
  try {
    checkReferences(config);
  } catch (error) {
    throw badInput(`${messageOf(error)} A change to projects needs a restart.`);
  }
  return { config, changed: sections.filter((name) => RELOADABLE.includes(name)), needsRestart };
}

/** Whether what one section says of another is true. */
function checkReferences(config: Config): void {
  const problems = accessProblems(config);
  if (problems.length > 0) throw badConfig(problems, 'security');
  const unknown = config.expose.map(projectOfEntry).find((id) => !Object.hasOwn(config.projects, id));
  if (unknown) throw badConfig([`expose names the project ${unknown}, which is not among projects`], 'typed-tables');
  const stranger = config.metrics.roles.find((role) => role !== ADMIN_ROLE && !Object.hasOwn(config.roles, role));
  if (stranger) throw badConfig([`metrics.roles: there is no role ${stranger}`], 'deploying');
}

function badConfig(problems: readonly string[], page: string): Error {
  return badInput(`Bad configuration: ${problems.join('; ')}.`, `See docs/${page}.md.`);
}

function isSameKindOfValue(issues: readonly z.core.$ZodIssue[]): boolean {
  return !issues.some(({ code, path }) => code === 'invalid_type' && path.length === 0);
}

function describe(issue: z.core.$ZodIssue): string[] {
  if (issue.code === 'unrecognized_keys')
    return issue.keys.map((key) => `unknown key ${[...issue.path, key].join('.')}`);
  // Of the forms that a setting can take, the faults of the one that was written are the ones that help.
  const [written, ...others] = issue.code === 'invalid_union' ? issue.errors.filter(isSameKindOfValue) : [];
  if (written && others.length === 0 && issue.message === 'Invalid input')
    return written.flatMap((inner) => describe({ ...inner, path: [...issue.path, ...inner.path] }));
  const message = issue.code === 'invalid_key' ? issue.issues[0]?.message : issue.message;
  return [`${issue.path.join('.') || 'the top level'}: ${message}`];
}

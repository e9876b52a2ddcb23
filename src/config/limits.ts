import { z } from 'zod';
import { MAX_FILTER_DEPTH } from '../plan/filter.ts';
import { trustedDocuments } from './trusted-documents.ts';
import { byteSize, duration, flag, wholeNumber } from './units.ts';

/** Past this, the recursion of parsing, validating and coercing comes near the end of the stack. */
const DEEPEST = 500;

/** What a role may set for itself. */
const perCaller = {
  maxPageSize: wholeNumber(1).prefault(100_000),
  timeout: duration.prefault('5m'),
  streamTimeout: duration.prefault('6h'),
  jobTimeout: duration.prefault('6h'),
  maxBytesPerQuery: byteSize.prefault('10GiB'),

  maxBodyBytes: byteSize.prefault('64MiB'),
  maxUploadBytes: byteSize.prefault('10GiB'),
  maxResponseBytes: byteSize.prefault('256MiB'),
  maxJsonValues: wholeNumber(1).prefault(2_000_000),
  maxNesting: wholeNumber(16, DEEPEST).prefault(128),

  maxDocumentBytes: byteSize.prefault('1MiB'),
  maxTokens: wholeNumber(1).prefault(20_000),
  maxDepth: wholeNumber(1, DEEPEST).prefault(24),
  maxAliases: wholeNumber(0).prefault(1000),
  maxFields: wholeNumber(1).prefault(20_000),
  maxRootFields: wholeNumber(1).prefault(100),
  maxConnectionDepth: wholeNumber(1).prefault(3),
  maxCatalogFields: wholeNumber(1).prefault(500_000),

  maxFilterDepth: wholeNumber(1, MAX_FILTER_DEPTH).prefault(MAX_FILTER_DEPTH),
  maxFilterConditions: wholeNumber(1).prefault(5000),
  maxListItems: wholeNumber(1).prefault(100_000),

  maxConcurrentQueries: wholeNumber(1).prefault(128),
  maxQueuedQueries: wholeNumber(0).prefault(512),
  queueTimeout: duration.prefault('10s'),
  maxConcurrentStreams: wholeNumber(0).prefault(32),
  maxSubscriptions: wholeNumber(0).prefault(200),
  maxSocketOperations: wholeNumber(0).prefault(1000),
};

/** Of every role but `admin`, which has no rate unless one is set. */
const REQUESTS_PER_MINUTE = 60_000;
const requestsPerMinute = wholeNumber(0).optional();

export const limits = z.strictObject({ ...perCaller, requestsPerMinute });

type Overrides = { [Name in keyof typeof perCaller]: z.ZodOptional<z.ZodType<number, number | string>> };
const overrides = Object.entries(perCaller).map(([name, setting]) => [name, setting.unwrap().optional()]);

/** The settings of a role, beside its grants. */
export const roleLimits = z.strictObject({
  ...(Object.fromEntries(overrides) as Overrides),
  requestsPerMinute,
  bytesPerDay: byteSize.optional(),
  budgetBy: z.strictObject({ claim: z.string().min(1) }).optional(),
  introspection: flag.default(true),
  trustedDocuments: trustedDocuments.optional(),
});

export type Limits = z.output<typeof limits>;
type RoleLimits = z.output<typeof roleLimits>;
/** Durations are milliseconds. A duration or a rate of 0 means none. */
export type CallerLimits = Limits & Omit<RoleLimits, keyof Limits> & { readonly requestsPerMinute: number };

/** A role's settings over the gateway's. Without a role's, those of `admin`. */
export function limitsOf(general: Limits, role?: RoleLimits): CallerLimits {
  const rate = general.requestsPerMinute ?? (role ? REQUESTS_PER_MINUTE : 0);
  const given = Object.entries(role ?? {}).filter(([name, value]) => name in roleLimits.shape && value !== undefined);
  return { ...general, introspection: true, requestsPerMinute: rate, ...Object.fromEntries(given) };
}

import { badInput, quoted } from '../errors.ts';
import { parseLabels } from '../execution/call.ts';
import type { Partitioning } from '../plan/catalog.ts';
import { scalar } from '../plan/field.ts';
import { parseValue } from '../plan/values/parse.ts';
import type { DatasetOptions, TableOptions } from '../plan/write.ts';

/** An input object, any of whose members can be absent or null. */
export type Nullable<T> = { readonly [Key in keyof T]?: T[Key] | null };

export type PartitioningInput = Nullable<Omit<Partitioning, 'start' | 'end' | 'interval'>> & {
  readonly start?: unknown;
  readonly end?: unknown;
  readonly interval?: unknown;
};

export type TableOptionsInput = Nullable<Pick<TableOptions, 'primaryKey' | 'description' | 'clustering'>> & {
  readonly labels?: unknown;
  readonly expiresAt?: string | null;
  readonly partitioning?: PartitioningInput | null;
};

export type DatasetOptionsInput = Omit<DatasetOptions, 'labels'> & { readonly labels?: unknown };

const MAX_DESCRIPTION_LENGTH = 16_384;
const MIN_DEFAULT_EXPIRATION_MS = 3600_000;
const MAX_PARTITIONS = 10_000n;

function checkDescription(description: string | null | undefined): void {
  if (description && description.length > MAX_DESCRIPTION_LENGTH)
    throw badInput(`A description has at most ${MAX_DESCRIPTION_LENGTH} characters.`);
}

function labelsOf(input: unknown): DatasetOptions['labels'] {
  return input === undefined || input === null ? input : parseLabels(input);
}

export function parseDatasetOptions({
  description,
  labels,
  defaultTableExpirationMs,
}: DatasetOptionsInput): DatasetOptions {
  checkDescription(description);
  if (typeof defaultTableExpirationMs === 'number' && defaultTableExpirationMs < MIN_DEFAULT_EXPIRATION_MS) {
    throw badInput('defaultTableExpirationMs must be at least an hour, 3600000.', 'Give null for no expiry.');
  }
  return { description, labels: labelsOf(labels), defaultTableExpirationMs };
}

/** `current` is the partitioning of a table that is being altered, which fills in what the input leaves out. */
export function parseTableOptions(input: TableOptionsInput | null | undefined, current?: Partitioning): TableOptions {
  const { primaryKey, description, labels, expiresAt, partitioning, clustering } = input ?? {};
  checkDescription(description);
  const expiry = typeof expiresAt === 'string' ? Date.parse(expiresAt) : expiresAt;
  if (typeof expiry === 'number' && expiry <= Date.now())
    throw badInput(`expiresAt is ${quoted(expiresAt)}, which is past.`, 'To remove a table now, use deleteTable.');
  return {
    primaryKey,
    description,
    clustering,
    labels: labelsOf(labels),
    expiresAt: expiry,
    partitioning: partitioning ? parsePartitioning({ ...current, ...partitioning }) : undefined,
  };
}

function parsePartitioning(input: PartitioningInput): Partitioning {
  const column = input.column ?? undefined;
  const expirationMs = input.expirationMs ?? undefined;
  const requireFilter = input.requireFilter ?? false;
  const bounds = (['start', 'end', 'interval'] as const).map((name) =>
    parseValue(input[name], scalar('INT64'), `partitioning.${name}`),
  );
  if (bounds.every((bound) => bound === null))
    return { column, unit: input.unit ?? 'DAY', expirationMs, requireFilter };

  const [start, end, interval] = bounds as (string | null)[];
  if (!column || !start || !end || !interval)
    throw badInput('Partitioning by range needs column, start, end and interval.');
  if (input.unit || expirationMs !== undefined)
    throw badInput('Partitioning by range takes neither unit nor expirationMs.');
  const width = BigInt(end) - BigInt(start);
  if (width <= 0n || BigInt(interval) <= 0n)
    throw badInput('Partitioning by range needs an end past its start, and an interval above 0.');
  if (width > BigInt(interval) * MAX_PARTITIONS)
    throw badInput('The range makes more than 10,000 partitions.', 'Widen the interval.');
  return { column, start, end, interval, requireFilter };
}

/** An input object without its null members, at every depth. */
export function withoutNulls<T>(input: unknown): T {
  const members = Object.entries(input ?? {}).filter(([, value]) => value !== null && value !== undefined);
  return Object.fromEntries(
    members.map(([key, value]) => [
      key,
      typeof value === 'object' && !Array.isArray(value) ? withoutNulls(value) : value,
    ]),
  ) as T;
}

/** A key stands for one request: sent again with another, it is refused. */
export function idempotencyOf(key: unknown, request: unknown): { key: string; request: unknown } | undefined {
  return typeof key === 'string' ? { key, request } : undefined;
}

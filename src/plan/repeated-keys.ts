import { GadwallError } from '../errors.ts';
import { digest } from './digest.ts';
import { tableId } from './ids.ts';
import { baseOf, columnPath, isGrouped, selectsOf, sourceName } from './inspect.ts';
import type { Nested, Select, Source } from './plan.ts';
import type { RowWrite } from './write.ts';

// BigQuery enforces no key, and a key in `expose` is only a promise. So whatever expects one row checks for a second.

/** Whether the columns hold the table's whole primary key. That proves them unique only where the engine enforces it. */
export function holdsPrimaryKey(source: Source, paths: readonly string[]): boolean {
  const base = baseOf(source);
  if (base.kind !== 'table' || isGrouped(source)) return false;
  const { primaryKey = [], mayCollateKey } = base.table;
  return primaryKey.length > 0 && !mayCollateKey && primaryKey.every((name) => paths.includes(name));
}

/** A key for which one row was expected. */
export interface ExpectedKey {
  readonly owner: string;
  readonly columns: readonly string[];
  readonly use: keyof typeof FAILURES;
}

const FAILURES = {
  lookUp: ['INVALID_QUERY', 'there is no one row to give', 'Read them with `where`, or remove the duplicates.'],
  relation: [
    'INVALID_QUERY',
    'a to-one relation has no one row to give',
    'Remove the duplicates, or expose the relation with `many: true`.',
  ],
  upsert: ['BAD_INPUT', 'the upsert changed nothing', 'Add columns to `key`, or remove the duplicates.'],
} as const;

export function repeatedKey({ owner, columns, use }: ExpectedKey): GadwallError {
  const [code, outcome, hint] = FAILURES[use];
  const message = `${owner} has several rows with the same key (${columns.join(', ')}), so ${outcome}.`;
  return new GadwallError(code, message, { hint });
}

export function relationKey({ rows, on }: Pick<Nested, 'rows' | 'on'>): ExpectedKey {
  return { owner: sourceName(rows.from), columns: on.map(({ child }) => columnPath(child)), use: 'relation' };
}

export function upsertKey({ ref, key }: Extract<RowWrite, { kind: 'upsert' }>): ExpectedKey {
  return { owner: tableId(ref), columns: key.map(({ name }) => name), use: 'upsert' };
}

/** A condition, in either dialect, that is true where a count of rows is at most 1. Elsewhere it fails its statement. */
export function atMostOneSql(count: string, key: ExpectedKey): string {
  return `CASE WHEN ${count} > 1 THEN ERROR('${markOf(key)}') ELSE TRUE END`;
}

/**
 * The client's error, where the engine's came from `atMostOneSql`. It takes no words from the engine, so a caller under
 * a row rule may see it too.
 */
export function repeatedKeyIn(error: unknown, statement: Select | RowWrite): GadwallError | undefined {
  const key = keysOf(statement).find((each) => error instanceof Error && error.message.includes(markOf(each)));
  return key && repeatedKey(key);
}

function keysOf(statement: Select | RowWrite): ExpectedKey[] {
  if (statement.kind === 'upsert') return [upsertKey(statement)];
  if (statement.kind !== 'select') return [];
  return selectsOf(statement).flatMap(({ from, nested = [] }) =>
    [...nested.filter(({ many }) => !many), ...(from.kind === 'join' && from.to === 'relation' ? [from] : [])].map(
      relationKey,
    ),
  );
}

/** Holds no name, so it needs no escaping and comes back from either engine as it was sent. */
function markOf({ owner, columns }: ExpectedKey): string {
  return `A key repeats: ${digest(JSON.stringify([owner, columns])).slice(0, 12)}`;
}

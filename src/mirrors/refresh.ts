import type { CallContext } from '../duckdb/reader/reader.ts';
import type { Relation, RelationStream } from '../duckdb/relation.ts';
import type { Query } from '../duckdb/session.ts';
import { GadwallError, hasCode } from '../errors.ts';
import type { TableInfo } from '../plan/catalog.ts';
import type { Field } from '../plan/field.ts';
import { columnOf, type BaseSource, type Predicate, type Select } from '../plan/plan.ts';
import { changedPartitions, changedShards, wantedParts, windowOf, type Allowance, type Changes } from './changes.ts';
import { excludes } from './implies.ts';
import { narrowed, requireTable, type Look, type Looker } from './look.ts';
import { anyOf, compareKeys, inParts, inRange } from './parts.ts';
import { Signs } from './signs.ts';
import type { CopyStore, StagingOptions } from './store.ts';
import { PART, type CopyRecord } from './table.ts';

/** What fetched rows do to a copy. */
export type Update = {
  readonly facts: Pick<CopyRecord, 'from' | 'isComplete' | 'signs'>;
  readonly fetched?: Query;
} & ({ readonly kind: 'replace' } | { readonly kind: 'patch'; readonly removed?: Predicate });

export interface LocalRows {
  read(plan: Select, call: CallContext): Promise<RelationStream>;
  /** The lowest value of the part key that it has, where it lacks older ones. */
  from(): string | undefined;
}

/** One billed refresh of one copy. */
export interface Refresh extends Looker {
  readonly store: CopyStore;
  readonly look: Look;
  /** Absent where the copy has no rows that fit the plan. */
  readonly held: CopyRecord | undefined;
  /** `all` fetches every part again, and `thorough` those that rest on a stamp or a promise. */
  readonly depth: 'changes' | 'thorough' | 'all';
  readonly allowance: Allowance;
  readonly hasInserts: boolean;
  /** Present where DuckDB works the rows out, from an embedded table or from another copy. */
  readonly local?: LocalRows;
  /** Rows that are fetched again whatever the signs say. Undefined stands for all. */
  readonly written: readonly (Predicate | undefined)[];
  readonly onRows: StagingOptions['onRows'];
  /** Drops the copy's rows, which are about to be replaced. */
  readonly makeRoom: StagingOptions['makeRoom'];
  /** Whether a write through the gateway, which may still be running, can have changed rows that the copy holds. */
  mayBeAltered(): boolean;
  /** Runs the step that fixes which state of the origin is read. */
  atSnapshot<T>(step: () => Promise<T>): Promise<T>;
  commit(update: Update): Promise<void>;
}

/** Finding what changed takes up to two queries, and BigQuery bills at least 10 MB for each. */
const PRICE_OF_SIGNS = 20 * 2 ** 20;

/** Fetches the parts that changed or, where the signs are missing, refused or too dear, all rows. */
export async function fetchRows(refresh: Refresh): Promise<'parts' | 'whole' | 'local'> {
  if (refresh.local) return fetchLocal(refresh, refresh.local).then(() => 'local');
  const { table } = refresh.look;
  if (table && hasUsefulSigns(refresh, table)) {
    try {
      await fetchParts(refresh, table);
      return 'parts';
    } catch (err) {
      if (!hasCode(err, 'FORBIDDEN', 'INVALID_QUERY', 'BAD_INPUT', 'UNSUPPORTED')) throw err;
      refresh.services.logger.warn({ err, table: refresh.kind.name }, 'A table is copied whole, not part by part');
    }
  }
  await fetchWhole(refresh);
  return 'whole';
}

function hasUsefulSigns({ look, connector, kind }: Refresh, table: TableInfo): boolean {
  if (look.shards) return true;
  if (!connector.capabilities.timeTravel || look.hasPolicies || table.kind !== 'TABLE') return false;
  return (look.division !== undefined || kind.settings.appendOnly === true) && (table.byteCount ?? 0) > PRICE_OF_SIGNS;
}

/** One read is one state of the origin, and so needs no time travel. */
async function fetchWhole(refresh: Refresh): Promise<void> {
  const { look, connector, call } = refresh;
  const from = look.windowStart;
  const plan = narrowed(look, look.division && inRange(look.division.column, { from }));
  const stream = await refresh.atSnapshot(() => connector.read(plan, call));
  await stage(refresh, [async () => stream], true, (fetched) =>
    refresh.commit({ kind: 'replace', facts: { from, isComplete: true }, fetched }),
  );
}

/** DuckDB starts on a statement only once its rows are asked for, so the state is not fixed until they have come. */
async function fetchLocal(refresh: Refresh, local: LocalRows): Promise<void> {
  const { look, call } = refresh;
  const { division, windowStart } = look;
  const plan = narrowed(look, division && inRange(division.column, { from: windowStart }));
  let staged: Promise<void> | undefined;
  const snapshot = refresh.atSnapshot(
    () =>
      new Promise<void>((resolve, reject) => {
        staged = stage(refresh, [() => local.read(plan, call)], true, async (fetched) => {
          resolve();
          await snapshot;
          const from = division && compareKeys(division, local.from(), windowStart) > 0 ? local.from() : windowStart;
          return refresh.commit({ kind: 'replace', facts: { from, isComplete: true }, fetched });
        });
        staged.catch(reject);
      }),
  );
  await snapshot;
  await staged;
}

async function fetchParts(refresh: Refresh, table: TableInfo): Promise<void> {
  const { look, connector, held } = refresh;
  const { division } = look;
  const call = { ...refresh.call, location: table.location };
  const signs = new Signs(connector, table, call);
  const found = await findChanges(refresh, table, signs);
  const written = [...found.listing.keys()].filter((id) =>
    refresh.written.some((rows) => !division || !excludes(rows, inParts(division, [id]))),
  );
  const changes = {
    ...found,
    changed: found.changed && new Set([...found.changed, ...written]),
    grown: new Set([...found.grown].filter((id) => !written.includes(id))),
  };
  const { from, isComplete, changed, grown, isWider } = windowOf(look, held, changes, refresh.allowance);
  const facts = { from, isComplete, signs: changes.signs };
  const isAnew = !held || !changes.changed || (!division && changed.length > 0);
  const asOf = changes.signs.snapshot;
  const atSnapshot = (source: BaseSource): BaseSource => ({ ...source, ...(source.kind === 'table' && { asOf }) });

  const plans: Select[] = [];
  if (isAnew) plans.push(narrowed(look, division && inRange(division.column, { from }), atSnapshot));
  else if (division && (changed.length > 0 || isWider)) {
    // A range also takes in buffered rows of partitions that are not listed yet.
    const older = isWider ? inRange(division.column, { from, to: held.from }) : undefined;
    plans.push(narrowed(look, anyOf([inParts(division, changed), older]), atSnapshot));
  }
  const { span } = changes;
  if (!isAnew && span && grown.length > 0)
    plans.push(narrowed(look, division && inParts(division, grown), () => signs.appends(span)));

  const commit = async (fetched?: Query): Promise<void> => {
    if (isAnew) return refresh.commit({ kind: 'replace', facts, fetched });
    if (look.shards && fetched) await checkShardsStoodStill(look, signs, changed, held, from);
    const part = division && columnOf({ ...(look.plan.partField as Field), name: PART });
    const left = part && from !== held.from && !isWider ? inRange(part, { to: from }) : undefined;
    const removed = part && (changed.length > 0 || left) ? anyOf([inParts(division, changed, part), left]) : undefined;
    return refresh.commit({ kind: 'patch', facts, removed, fetched });
  };
  const reads = plans.map((plan) => () => connector.read(plan, call));
  await (reads.length > 0 ? stage(refresh, reads, isAnew, commit) : commit());
}

async function findChanges(refresh: Refresh, table: TableInfo, signs: Signs): Promise<Changes> {
  const { look, connector, kind, held, depth, hasInserts } = refresh;
  const saved = depth === 'all' ? undefined : held?.signs;
  if (look.shards) return changedShards(look.shards, saved);
  return changedPartitions({
    table,
    look,
    saved,
    signs,
    hasInserts,
    isAppendOnly: () => kind.settings.appendOnly === true && !refresh.mayBeAltered(),
    isThorough: depth === 'thorough',
    takeSnapshot: () => refresh.atSnapshot(() => signs.now()),
    warn: (why) => refresh.services.logger.warn({ table: kind.name, why }, 'Every part of a table is fetched again'),
    tableNow: () => requireTable(connector, table.ref),
  });
}

/** A wildcard table has no time travel. The shards that were kept must be as they were when the others were read. */
async function checkShardsStoodStill(
  look: Look,
  signs: Signs,
  fetched: readonly string[],
  held: CopyRecord,
  from: string = '',
): Promise<void> {
  const { shards, windowStart } = look;
  const now = await signs.shards(windowStart);
  const kept = wantedParts(look, [...now.keys(), ...(shards?.keys() ?? [])]).filter(
    (id) => id >= (held.from ?? '') && id >= from && !fetched.includes(id),
  );
  const moved = kept.find((id) => now.get(id)?.stamp !== shards?.get(id)?.stamp);
  if (moved !== undefined)
    throw new GadwallError('ABORTED', `The shard ${moved} changed while others were being read.`);
}

function stage(
  { store, look, call, onRows, makeRoom }: Refresh,
  reads: readonly (() => Promise<RelationStream>)[],
  replacesAll: boolean,
  commit: (fetched: Query) => Promise<void>,
): Promise<void> {
  async function* parts(): AsyncGenerator<Relation> {
    for (const read of reads) yield* (await read()).parts;
  }
  const staging = { signal: call.signal, onRows, makeRoom: replacesAll ? makeRoom : async (): Promise<void> => {} };
  return store.withStaged(look.plan.select.fields, parts(), staging, commit);
}

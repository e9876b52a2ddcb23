import type { CallOptions } from '../execution/scope.ts';
import type { TableInfo } from '../plan/catalog.ts';
import { whyNotPortable } from '../plan/coverage.ts';
import { tableId } from '../plan/ids.ts';
import { baseOf, selectsOf, sourceName } from '../plan/inspect.ts';
import { conditionsOf, type Predicate, type Select, type TableSource } from '../plan/plan.ts';
import type { Copy } from './copy.ts';
import { implies } from './implies.ts';
import { readsOf, refusal, type Refusal, type TimeSpansByField } from './kind.ts';
import { inRange } from './parts.ts';
import type { CopyTable } from './table.ts';

/** What will answer a plan. */
export type Choice = LocalChoice | { readonly kind: 'origin'; readonly reasons: readonly string[] };

export interface LocalChoice {
  readonly kind: 'local';
  /** The plan, rewritten to read the copies. */
  readonly plan: Select;
  /** By the id that each has in `plan`. */
  readonly used: ReadonlyMap<string, UsedCopy>;
}

export interface UsedCopy {
  readonly copy: Copy;
  readonly table: CopyTable;
  /** The copy's window when it was chosen. */
  readonly from: string | undefined;
  readonly spans: TimeSpansByField;
}

/** The names of the tables and SELECTs that a plan reads. */
export function originsOf(plan: Select): string[] {
  return [...new Set(selectsOf(plan).map(({ from }) => sourceName(from)))];
}

/** Picks, for each origin of an authorised plan, the first of its copies that is sure to give the origin's answer. */
export async function choose(
  copiesOf: ReadonlyMap<string, readonly Copy[]>,
  plan: Select,
  options: CallOptions,
): Promise<Choice> {
  const names = originsOf(plan);
  const candidates = names.flatMap((name) => copiesOf.get(name) ?? []);
  const refusing = (reason: string): Choice => ({
    kind: 'origin',
    reasons: candidates.map((copy) => sentence(copy, reason)),
  });
  const uncopied = names.find((name) => !copiesOf.has(name));
  if (uncopied) return refusing('the read also needs a table that has no copy');
  if (options.maxStalenessMs === 0) return refusing('maxStalenessMs is 0');
  if ((options.transport ?? 'AUTO') !== 'AUTO') return refusing('the read names a transport');
  const epochs = await Promise.all(candidates.map((copy) => copy.sharedEpoch()));

  const used = new Map<string, UsedCopy>();
  const reasons: string[] = [];
  let local = plan;
  for (const name of names) {
    const before = used.size;
    for (const copy of copiesOf.get(name) ?? []) {
      const answer = answerOf(copy, local, name, epochs[candidates.indexOf(copy)], options);
      if (answer.kind === 'refusal') {
        reasons.push(sentence(copy, answer.reason));
        continue;
      }
      const table = copy.table as CopyTable;
      used.set(tableId(localSource(copy, table).table.ref), {
        copy,
        table,
        from: table.record.from,
        spans: table.spans,
      });
      local = answer;
      break;
    }
    if (used.size === before) return { kind: 'origin', reasons };
  }
  const obstacle = whyNotPortable(local);
  return obstacle ? refusing(obstacle) : { kind: 'local', plan: local, used };
}

function answerOf(
  copy: Copy,
  plan: Select,
  name: string,
  epoch: string | undefined,
  { maxStalenessMs }: CallOptions,
): Select | Refusal {
  const { table, kind } = copy;
  if (!table) {
    copy.schedule.wanted();
    return refusal('it has no rows yet');
  }
  const { record } = table;
  const reads = readsOf(plan, name);
  for (const { from: source } of reads) {
    if (source.kind === 'table' && source.asOf !== undefined) return refusal('the read is of a past time');
    if (source.kind === 'table' && source.restriction !== undefined) return refusal('the read has a rowRestriction');
    const held = baseOf(record.plan.select.from);
    const isSame =
      source.kind === 'table'
        ? source.table.createdAt === record.table?.createdAt
        : held.kind === 'sql' && held.sql === source.sql && source.params.length === 0;
    if (!isSame) return refusal('its origin has been replaced');
  }
  const answer = kind.answer(plan, record.plan, localSource(copy, table), table.spans);
  if (answer.kind === 'refusal') return answer;

  const filters = reads.map(({ where }): Predicate => ({ kind: 'and', parts: conditionsOf(where) }));
  const window = record.division && inRange(record.division.column, { from: record.from });
  const isCovered = !window || filters.every((filter) => implies(filter, window));
  // A read that finds a copy stale or half loaded still shows that the copy is worth its upkeep.
  if (isCovered || !record.isComplete) copy.schedule.wanted();
  if (!isCovered) return refusal(`it holds only the partitions or shards from ${record.from} on`);
  if (!copy.isFresh(maxStalenessMs ?? Infinity)) return refusal('its rows are older than is allowed');
  if (epoch === undefined || epoch !== record.epoch || filters.some((filter) => copy.touches.affect(filter)))
    return refusal('it has not yet fetched a write to the rows that are read');
  return answer;
}

/** A SELECT's name stands where a table's would. */
function localSource({ kind: { origin } }: Copy, { fields, contents }: CopyTable): TableSource {
  const ref = 'select' in origin ? { project: origin.project, dataset: '', table: origin.select } : origin;
  const table: TableInfo = { ref, kind: 'TABLE', fields, rowCount: contents.rowCount };
  return { kind: 'table', table };
}

function sentence({ kind: { title } }: Copy, reason: string): string {
  return `${title.charAt(0).toUpperCase()}${title.slice(1)} did not answer, because ${reason}.`;
}

import type { TableSummary } from '../../plan/catalog.ts';
import { tableId, type TableRef } from '../../plan/ids.ts';

const DATE_SHARD = /^(.*\D)(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])$/s;

export interface DatasetListing {
  readonly refs: readonly TableRef[];
  /** Why some date shards were not made one table. */
  readonly notes: readonly string[];
}

/** A pattern names a table, `dataset.table` or a whole id, and `*` in it stands for any text. */
export function excludedBy(patterns: readonly string[]): (ref: TableRef) => boolean {
  const tests = patterns.map(
    (pattern) => new RegExp(`^${pattern.replaceAll(/[^\w*]/g, (sign) => `\\${sign}`).replaceAll('*', '.*')}$`, 's'),
  );
  return (ref) =>
    [ref.table, `${ref.dataset}.${ref.table}`, tableId(ref)].some((name) => tests.some((test) => test.test(name)));
}

/** One dataset's tables, with date shards such as events_20240131 as the one wildcard table events_*. */
export function withShardsAsWildcards(
  tables: readonly TableSummary[],
  isExcluded: (ref: TableRef) => boolean,
): DatasetListing {
  const prefixes = new Map(tables.map(({ ref, kind }) => [ref, kind === 'TABLE' && DATE_SHARD.exec(ref.table)?.[1]]));
  const shown = tables.map(({ ref }) => ref).filter((ref) => !isExcluded(ref));
  const wildcards = new Set<string | false | undefined>();
  const notes: string[] = [];
  for (const prefix of new Set(shown.map((ref) => prefixes.get(ref)))) {
    if (!prefix) continue;
    // A wildcard reads all that starts with its prefix. Google Analytics keeps the current day under intraday_.
    const stray = tables.find(({ ref }) => {
      const own = prefixes.get(ref);
      return ref.table.startsWith(prefix) && (isExcluded(ref) || (own !== prefix && own !== `${prefix}intraday_`));
    });
    if (!stray) wildcards.add(prefix);
    else notes.push(`The shards of ${prefix}* stay separate, as that wildcard would read ${tableId(stray.ref)} too.`);
  }
  const refs = shown.map((ref) =>
    wildcards.has(prefixes.get(ref)) ? { ...ref, table: `${prefixes.get(ref)}*` } : ref,
  );
  return { refs: [...new Map(refs.map((ref) => [ref.table, ref])).values()], notes };
}

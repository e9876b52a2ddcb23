import type { Resource } from '../auth/access.ts';
import type { OutageFallback } from '../catalog/metadata-cache.ts';
import type { TableInfo } from '../plan/catalog.ts';
import { tableId } from '../plan/ids.ts';
import type { Copy, CopyContext } from './copy.ts';

const STATISTICS = new Set(['rowCount', 'byteCount', 'modifiedAt', 'hasStreamingBuffer']);

/**
 * The metadata that reads of copies need: that of their tables, and all that the typed schema is built from. It is kept
 * on disk, and stands in during an outage for as long as a copy of its project is fresh.
 */
export async function lastKnownMetadata(context: CopyContext, copies: readonly Copy[]): Promise<OutageFallback> {
  const { store } = context;
  const { logger } = context.services;
  const saved = await store.readNote<[string, string][]>('metadata').catch(() => undefined);
  const known = new Map(saved);
  const copiesIn = (project: string): Copy[] => copies.filter(({ kind }) => kind.origin.project === project);
  const idOf = ({ project, dataset = '', table = '' }: Resource): string => tableId({ project, dataset, table });
  const isExposed = (resource: Resource): boolean =>
    context.services.config.expose.some(({ project, dataset, table, sql, relations = {} }) =>
      [sql ? undefined : project, dataset, table, ...Object.values(relations).map((each) => each.table)].some(
        (id) => id && `${idOf(resource)}.`.startsWith(`${id}.`),
      ),
    );
  return {
    remember(what, resource, answer) {
      if (copiesIn(resource.project).length === 0) return;
      const isNeeded = what === 'table' ? isExposed(resource) : /^(?:exposed|fields of) /.test(what);
      if (!isNeeded) return;
      const key = `${what} ${idOf(resource)}`;
      const json = JSON.stringify(answer, (name, value: unknown) => (STATISTICS.has(name) ? undefined : value));
      if (known.get(key) === json) return;
      if (answer === undefined) known.delete(key);
      else known.set(key, json);
      store
        .saveNote('metadata', () => [...known])
        .catch((err: unknown) => logger.warn({ err }, 'Metadata was not saved'));
    },
    recall(what, resource) {
      const fresh = copiesIn(resource.project).filter((copy) => copy.isFresh());
      const copied = fresh
        .map(({ table }) => table?.record.table)
        .find((table?: TableInfo) => what === 'table' && table && tableId(table.ref) === idOf(resource));
      const json = fresh.length > 0 ? known.get(`${what} ${idOf(resource)}`) : undefined;
      return copied ?? (json && (JSON.parse(json) as unknown));
    },
  };
}

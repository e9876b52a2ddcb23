import { withTotal, type CallContext, type Explanation, type Reader } from '../duckdb/reader/reader.ts';
import { LocalReader } from '../duckdb/reader/local-reader.ts';
import type { Snapshots } from '../duckdb/reader/snapshots.ts';
import type { StoredTable } from '../duckdb/reader/stored-table.ts';
import type { Database } from '../duckdb/database.ts';
import type { Relation } from '../duckdb/relation.ts';
import { cursorExpired } from '../errors.ts';
import { tableId, type TableRef } from '../plan/ids.ts';
import { plainTable } from '../plan/inspect.ts';
import type { Plan, Select } from '../plan/plan.ts';
import type { Copy } from './copy.ts';
import { planOn, withSoleKey } from './local-plan.ts';

/** The copies that can answer a plan, by table id. */
export interface ChosenCopies {
  readonly copies: ReadonlyMap<string, Copy>;
  readonly version: string;
  readonly asOf: number;
  readonly database: Database;
  readonly snapshots: Snapshots;
  /** A read may wait for its turn, and a copy be swapped or go stale meanwhile. */
  isStillGood(): boolean;
}

/** Reads the chosen copies, or `source` where there are none. Paging stays with whichever it began on. */
export function mirrorReader(choice: ChosenCopies | undefined, source: Reader<Plan>): Reader<Plan> {
  const open = (plan: Plan): OpenCopies | undefined =>
    choice?.isStillGood() ? openCopies(choice, plan as Select) : undefined;
  return {
    async explain(plan, context) {
      const opened = open(plan);
      if (!opened) return source.explain(plan, context);
      void opened.letGo();
      return explain(opened);
    },

    async count(plan, context) {
      const opened = open(plan);
      if (!opened) return source.count(plan, context);
      noteUse(opened, context);
      return opened.reader.count(opened.plan, context.signal).finally(opened.letGo);
    },

    async page(plan, request, context) {
      const { after } = request;
      if (after && after.kind !== 'mirror') return source.page(plan, request, context);
      const opened = !after || after.version === choice?.version ? open(plan) : undefined;
      if (!opened && after) throw cursorExpired('the mirror that it was reading has been replaced or is too old');
      if (!opened) return source.page(plan, request, context);
      noteUse(opened, context);
      try {
        const keyed = await withSoleKey(opened.copies, plan as Select, opened.plan);
        const bySoleKey = keyed !== opened.plan;
        if (after && after.bySoleKey !== bySoleKey) throw cursorExpired('the mirror is now read in another order');
        const page = await opened.reader.page(keyed, { ...request, after: after?.inner }, context);
        const { version } = opened;
        return {
          ...(await withTotal(page, request, () => opened.reader.count(opened.plan, context.signal))),
          positionAfter: (row) => ({ kind: 'mirror', version, bySoleKey, inner: page.positionAfter(row) }),
        };
      } finally {
        void opened.letGo();
      }
    },

    async read(plan, context) {
      const { signal } = context;
      signal.throwIfAborted();
      const opened = open(plan);
      if (!opened) return source.read(plan, context);
      noteUse(opened, context);
      signal.addEventListener('abort', opened.letGo);
      async function* parts({ reader, plan: onCopies, letGo }: OpenCopies): AsyncGenerator<Relation> {
        try {
          signal.throwIfAborted();
          yield { ...(await reader.relation(onCopies, signal)), letGo };
        } finally {
          void letGo();
        }
      }
      const [copy] = opened.copies.values();
      const isWholeTable = plainTable(plan) && !opened.plan.where;
      const estimatedRows = isWholeTable ? copy?.record.rowCount : undefined;
      return { fields: opened.plan.fields, estimatedRows, parts: parts(opened) };
    },
  };
}

interface OpenCopies extends ChosenCopies {
  readonly reader: LocalReader;
  readonly plan: Select;
  /** Only the first call counts. */
  readonly letGo: () => Promise<unknown>;
}

function openCopies(choice: ChosenCopies, plan: Select): OpenCopies {
  const { copies, version, database, snapshots } = choice;
  const held = [...copies.values()];
  const sole = held.length === 1 ? held[0] : undefined;
  const stored = async (ref: TableRef): Promise<StoredTable> => (copies.get(tableId(ref)) as Copy).stored;
  const reader =
    sole?.reader ??
    new LocalReader({ database, epoch: () => version, stored, isRepeatable: async () => true }, snapshots);
  if (sole) sole.reader = reader;
  for (const copy of held) copy.hold();
  let gone: Promise<unknown> | undefined;
  const letGo = (): Promise<unknown> => (gone ??= Promise.all(held.map((copy) => copy.letGo())));
  return { ...choice, reader, plan: planOn(copies, plan), letGo };
}

function noteUse({ asOf }: ChosenCopies, { usage }: CallContext): void {
  usage.servedBy.add('MIRROR');
  usage.asOf = Math.min(usage.asOf ?? asOf, asOf);
}

function explain({ plan, copies }: OpenCopies): Explanation {
  const columns = plainTable(plan) && plan.fields.map(({ name }) => name);
  const steps = [...copies.keys()].map((table) => ({ servedBy: 'MIRROR' as const, table, columns }));
  return { statementType: 'SELECT', fields: plan.fields, estimatedBytes: 0, steps };
}

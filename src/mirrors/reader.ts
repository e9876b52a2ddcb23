import type { LocalReader } from '../duckdb/reader/local-reader.ts';
import { withTotal, type CallContext, type Explanation, type Reader } from '../duckdb/reader/reader.ts';
import type { Snapshots } from '../duckdb/reader/snapshots.ts';
import type { Relation } from '../duckdb/relation.ts';
import { cursorExpired, GadwallError } from '../errors.ts';
import { tableId } from '../plan/ids.ts';
import { columnPath, mapTableReads, plainTable, sourceKey } from '../plan/inspect.ts';
import type { Plan, Select, TableSource } from '../plan/plan.ts';
import type { Choice, LocalChoice, UsedCopy } from './choice.ts';
import { originName } from './kind.ts';
import { POSITION, readerOf, type CopyTable } from './table.ts';

export interface Routing {
  readonly plan: Select;
  readonly choice: Choice;
  /** For another plan, or where the chosen copies have moved on while the read waited for its turn. */
  chooseAgain(plan: Select): Promise<Choice>;
  readonly allowedMs: number;
  readonly snapshots: Snapshots;
}

/** A page and its total are two statements, which are run again if the rows changed between them. */
const TRIES = 3;

/** Reads the chosen copies, or `origin` where there are none. Paging stays with whichever it began on. */
export function copyReader(routing: Routing, origin: Reader<Plan>): Reader<Plan> {
  async function open(plan: Plan): Promise<OpenCopies | undefined> {
    let { choice } = routing;
    const isGood = (local: LocalChoice): boolean =>
      hasSameWindow(local) &&
      usedBy(local).every(({ copy, table }) => copy.table === table && copy.isFresh(routing.allowedMs));
    if (choice.kind === 'local' && (plan !== routing.plan || !isGood(choice)))
      choice = await routing.chooseAgain(plan as Select);
    return choice.kind === 'local' && isGood(choice) ? openCopies(choice, routing.snapshots) : undefined;
  }

  /** Undefined where the copies cannot answer from one state of their rows. */
  async function run<T>(
    plan: Plan,
    context: CallContext,
    statements: number,
    work: (opened: OpenCopies) => Promise<T>,
  ): Promise<T | undefined> {
    for (let tries = 1; tries <= TRIES; tries++) {
      const opened = await open(plan);
      if (!opened) return undefined;
      const [version, asOf] = [versionOf(opened), asOfOf(opened)];
      const result = await work(opened).finally(opened.letGo);
      // Rows that keep arriving must not starve a read, so the last try lets the total be a moment newer.
      const isOneState = statements === 1 || versionOf(opened) === version || tries === TRIES;
      if (!isOneState || !hasSameWindow(opened)) continue;
      noteUse(opened, asOf, context);
      return result;
    }
    return undefined;
  }

  return {
    async explain(plan, context) {
      const opened = await open(plan);
      void opened?.letGo();
      if (opened) return explain(opened);
      const reasons = routing.choice.kind === 'origin' ? routing.choice.reasons : [];
      return { ...(await origin.explain(plan, context)), whyNotLocal: reasons };
    },

    async count(plan, context) {
      const total = await run(plan, context, 1, ({ reader, plan: local }) => reader.count(local, context.signal));
      return total ?? origin.count(plan, context);
    },

    async page(plan, request, context) {
      const { after } = request;
      if (after && after.kind !== 'mirror') return origin.page(plan, request, context);
      const expired = (): GadwallError =>
        cursorExpired('the copy that it was reading has been refreshed or is too old');
      const page = await run(plan, context, request.wantsTotal ? 2 : 1, async (opened) => {
        const steady = withoutPositions(opened);
        const current = (): string => (steady ? '' : positionsOf(opened));
        const version = current();
        if (after && after.version !== version) throw expired();
        const found = await opened.reader.page(steady ?? opened.plan, { ...request, after: after?.inner }, context);
        if (after && current() !== version) throw expired();
        return {
          ...(await withTotal(found, request, () => opened.reader.count(opened.plan, context.signal))),
          positionAfter: (row: number) => ({ kind: 'mirror', version, inner: found.positionAfter(row) }) as const,
        };
      });
      if (!page && after) throw expired();
      return page ?? origin.page(plan, request, context);
    },

    async read(plan, context) {
      const { signal } = context;
      const opened = await open(plan);
      if (!opened) return origin.read(plan, context);
      const { reader, plan: local, letGo } = opened;
      if (signal.aborted) void letGo();
      signal.throwIfAborted();
      noteUse(opened, asOfOf(opened), context);
      signal.addEventListener('abort', letGo);
      async function* parts(choice: LocalChoice): AsyncGenerator<Relation> {
        try {
          signal.throwIfAborted();
          if (!hasSameWindow(choice))
            throw new GadwallError('ABORTED', 'The copy moved on to other dates before it was read.', {
              hint: 'Try again.',
            });
          yield { ...(await reader.relation(local, signal)), letGo };
        } finally {
          void letGo();
        }
      }
      const estimatedRows = local.where ? undefined : plainTable(local)?.table.rowCount;
      return { fields: local.fields, estimatedRows, parts: parts(opened) };
    },
  };
}

/** Names the rows that a choice will read. */
export function versionOf(choice: LocalChoice): string {
  return usedBy(choice)
    .map(({ table }) => table.version)
    .join();
}

export function asOfOf(choice: LocalChoice): number {
  return Math.min(...usedBy(choice).map(({ table }) => table.record.asOf));
}

interface OpenCopies extends LocalChoice {
  readonly reader: LocalReader;
  /** Only the first call counts. */
  readonly letGo: () => Promise<unknown>;
}

function openCopies(choice: LocalChoice, snapshots: Snapshots): OpenCopies {
  const tables = usedBy(choice).map(({ table }) => table);
  const reader =
    tables.length === 1
      ? (tables[0] as CopyTable).reader
      : readerOf((ref) => (choice.used.get(tableId(ref)) as UsedCopy).table, tables, snapshots);
  for (const table of tables) table.hold();
  let gone: Promise<unknown> | undefined;
  const letGo = (): Promise<unknown> => (gone ??= Promise.all(tables.map((table) => table.letGo())));
  // A row's position breaks whatever ties its key leaves.
  const plan = mapTableReads(choice.plan, (read, source) => ({
    ...read,
    from: withUniqueKey(source, [...keyOf(source), POSITION.name]),
  }));
  return { ...choice, plan, reader, letGo };
}

/**
 * The plan without the positions of its outermost rows, which a refresh changes. The reader then knows a row by its key
 * or its place in the storage order, and last by its values. Undefined where it needs the positions.
 */
function withoutPositions({ plan, used }: OpenCopies): Select | undefined {
  const { from } = plan;
  if (from.kind !== 'table') return undefined;
  const key = from.key?.slice(0, -1) ?? [];
  if (key.length === 0 && !used.get(tableId(from.table.ref))?.table.stored.layout?.order.length) return undefined;
  const fields = from.table.fields.filter((field) => field !== POSITION);
  const table = { ...from.table, fields, primaryKey: undefined };
  return { ...plan, from: { ...from, table, key: key.length > 0 ? key : undefined } };
}

function keyOf(source: TableSource): string[] {
  return (sourceKey(source) ?? []).map(columnPath);
}

/** DuckDB's reader trusts a primary key, so the one that BigQuery declares gives way to one that holds. */
function withUniqueKey(source: TableSource, key: readonly string[]): TableSource {
  return { ...source, key, table: { ...source.table, primaryKey: key } };
}

function usedBy({ used }: LocalChoice): UsedCopy[] {
  return [...used.values()];
}

function hasSameWindow(choice: LocalChoice): boolean {
  return usedBy(choice).every(({ table, from, spans }) => table.record.from === from && table.spans === spans);
}

function positionsOf(choice: LocalChoice): string {
  return usedBy(choice)
    .map(({ table }) => table.contents.positions)
    .join();
}

function noteUse(choice: LocalChoice, asOf: number, { usage }: CallContext): void {
  for (const { copy } of usedBy(choice)) usage.servedBy.add(copy.kind.servedBy);
  usage.asOf = Math.min(usage.asOf ?? asOf, asOf);
}

function explain(opened: OpenCopies): Explanation {
  const { plan } = opened;
  const columns = plainTable(plan) && plan.fields.map(({ name }) => name);
  const steps = usedBy(opened).map(({ copy: { kind } }) => ({
    servedBy: kind.servedBy,
    table: originName(kind.origin),
    columns,
  }));
  return { statementType: 'SELECT', fields: plan.fields, estimatedBytes: 0, steps };
}

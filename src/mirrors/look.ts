import { schemaUnavailable } from '../catalog/exposed/index.ts';
import { showsEveryChange, stampOf } from '../catalog/watcher.ts';
import type { Connector } from '../connectors/connector.ts';
import type { CallContext, Explanation } from '../duckdb/reader/reader.ts';
import { GadwallError, hasCode, quoted } from '../errors.ts';
import type { ScopeServices } from '../execution/scope.ts';
import type { TableInfo } from '../plan/catalog.ts';
import { digest } from '../plan/digest.ts';
import { tableId, type TableRef } from '../plan/ids.ts';
import { mapBaseReads } from '../plan/inspect.ts';
import { allOf, type BaseSource, type ComputedColumn, type Predicate, type Select } from '../plan/plan.ts';
import type { RowSource } from '../plan/rows.ts';
import { timestampOf } from '../plan/values/times.ts';
import { withCollations } from './collations.ts';
import { dependsOnItsRow } from './computed.ts';
import { originName, type CopyKind, type CopyPlan } from './kind.ts';
import { anyPartition, divisionOf, inRange, partOfTime, windowStart, type Division } from './parts.ts';
import { Signs, type PartListing } from './signs.ts';

/** All that can be learnt of a copy's origin without a bill. */
export interface Look {
  readonly plan: CopyPlan;
  readonly signature: string;
  /** Absent for a SELECT. */
  readonly table?: TableInfo;
  readonly division?: Division;
  /** The lowest value of the part key that `keep` asks for. */
  readonly windowStart?: string;
  /** The rows are the same for as long as this is. Absent where metadata cannot show that. */
  readonly stamp?: string;
  /** With row access policies, the rows that can be read may change with no sign at all. */
  readonly hasPolicies?: boolean;
  readonly shards?: PartListing;
}

export interface Looker {
  readonly services: ScopeServices;
  readonly connector: Connector;
  readonly kind: CopyKind;
  readonly call: CallContext;
  /** Set once BigQuery has failed to work out the computed columns, so that the others are still copied. */
  readonly skipsComputed: boolean;
}

/** Throws FORBIDDEN where the credentials can no longer read the rows, though they may still read metadata. */
export async function lookAt(looker: Looker): Promise<Look> {
  const { connector, kind, call } = looker;
  const rows = await rowsOf(looker);
  const table = rows.source.kind === 'table' ? rows.source.table : undefined;
  const { keep } = kind.settings;
  const division = table && divisionOf(table);
  const plan = kind.plan(rows, division && { column: division.column, bucket: division.bucket });
  const start = table && keep !== undefined ? windowStart(table, division, keep) : undefined;
  const look: Look = { plan, signature: signatureOf(plan, division), table, division, windowStart: start };
  if (!connector.capabilities.changesOutside) return { ...look, stamp: table?.kind === 'TABLE' ? '' : undefined };
  if (!table) return look;

  const window = division && inRange(division.column, { from: start });
  const dryRun = { ...call, transport: 'REST', location: table.location } as const;
  const explain = (context: CallContext): Promise<Explanation> => connector.explain(narrowed(look, window), context);
  const explained = await explain(dryRun).catch((error: unknown) => {
    if (!hasCode(error, 'FORBIDDEN')) throw error;
  });
  // Credentials that may not run queries can still open a read session, which is free too.
  const { estimatedBytes } = explained ?? (await explain(call));
  // Row access policies hide the estimate. Listing them takes a permission that readers often lack.
  if (estimatedBytes === undefined) return { ...look, hasPolicies: true };
  const signs = new Signs(connector, table, dryRun);
  if (division?.kind === 'shards') {
    const shards = await signs.shards(start);
    return { ...look, shards, stamp: digest(JSON.stringify([start, ...shards])) };
  }
  if (!showsEveryChange(explained ? { ...table, partitioning: undefined } : table)) return look;
  const expired = table.partitioning?.expirationMs ? firstUnexpired(table, await signs.now()) : undefined;
  return { ...look, stamp: JSON.stringify([stampOf(table), start, expired]) };
}

/** The id of the oldest partition that can be read at a time. Metadata goes on counting older ones for days. */
export function firstUnexpired({ partitioning }: TableInfo, time: string): string | undefined {
  const { unit, expirationMs } = partitioning ?? {};
  return unit && expirationMs ? partOfTime(unit, timestampOf(Date.parse(time) - expirationMs)) : undefined;
}

/** The copy's plan for those rows of its origin that pass `where`, read through `via` where that is given. */
export function narrowed(
  { plan, table }: Pick<Look, 'plan' | 'table'>,
  where: Predicate | undefined,
  via: (source: BaseSource) => BaseSource = (source) => source,
): Select {
  return mapBaseReads(plan.select, (read, source) => ({
    ...read,
    from: via(source),
    where: allOf(read.where, where, table && anyPartition(table)),
  }));
}

async function rowsOf(looker: Looker): Promise<RowSource> {
  const { services, connector, kind } = looker;
  const { origin } = kind;
  const name = originName(origin);
  const exposed = (await services.exposed.current()).find(({ id }) => id === name);
  if ('select' in origin) {
    if (exposed) return { source: exposed.source };
    throw new GadwallError('UNAVAILABLE', `The SELECT ${name} is not exposed.`, { hint: "See the gateway's log." });
  }
  const found = await requireTable(connector, origin);
  const table = connector.project.engine === 'DUCKDB' ? await withCollations(connector, found, looker.call) : found;
  // Without its computed columns, the plan would seem to have changed, and all rows would be fetched again.
  if (!exposed && services.exposed.hasGaps && services.config.expose.some((entry) => entry.table === name))
    throw schemaUnavailable();
  const key = exposed?.source.key;
  const source = { kind: 'table', table, key } as const;
  const computed: ComputedColumn[] = [];
  for (const column of looker.skipsComputed ? [] : (exposed?.computed ?? [])) {
    if (await dependsOnItsRow(connector, table, column, looker.call.signal)) computed.push(column);
  }
  return { source, computed };
}

export async function requireTable(connector: Connector, ref: TableRef): Promise<TableInfo> {
  const table = await connector.getTable(ref);
  if (!table) throw new GadwallError('NOT_FOUND', `There is no table ${quoted(tableId(ref))}.`);
  return table;
}

/** Leaves out what can change while the rows that were fetched stay right, such as statistics and descriptions. */
function signatureOf(plan: CopyPlan, division: Division | undefined): string {
  const essential = (key: string, value: unknown): unknown => {
    if (key === 'description' || key === 'defaultValue') return undefined;
    const { ref, kind, createdAt } = (key === 'table' ? value : {}) as Partial<TableInfo>;
    return ref ? [tableId(ref), kind, createdAt] : value;
  };
  return digest(JSON.stringify([plan, division], essential));
}

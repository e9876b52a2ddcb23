import { randomUUID } from 'node:crypto';
import PQueue from 'p-queue';
import { showsEveryChange, stampOf } from '../catalog/watcher.ts';
import type { Connector } from '../connectors/connector.ts';
import type { CallContext } from '../duckdb/reader/reader.ts';
import { GadwallError, hasCode } from '../errors.ts';
import type { TableInfo } from '../plan/catalog.ts';
import { scalar } from '../plan/field.ts';
import { datasetId, tableId } from '../plan/ids.ts';
import { columnPath } from '../plan/inspect.ts';
import type { SqlSource } from '../plan/plan.ts';
import { googleSqlLiteral } from '../sql/googlesql-literal.ts';
import { googleSql } from '../sql/googlesql.ts';
import { ABOVE, BELOW, NULLS, partOfTime, WHOLE_TABLE, type Division } from './parts.ts';

/** What metadata says of one part. It leaves out rows that are still in the streaming buffer. */
export interface PartSign {
  /** Differs after any change to the part's rows. */
  readonly stamp: string;
  readonly rows: number;
  readonly bytes: number;
}

/** By the id of the part. */
export type PartListing = ReadonlyMap<string, PartSign>;

/** The time after one TIMESTAMP cell, up to and including another. */
export interface Span {
  readonly after: string;
  readonly until: string;
}

/** A table has at most 10,000 partitions. */
const ALL_ROWS = { first: 20_000, offset: 0, wantsTotal: false, wantsCursors: false, maxBytes: Infinity };
const SHARD_LOOKUPS_AT_ONCE = 16;

/** Asks BigQuery what has changed in one table. Each method says what it bills. */
export class Signs {
  readonly #connector: Connector;
  readonly #table: TableInfo;
  readonly #call: CallContext;
  readonly #name: string;

  constructor(connector: Connector, table: TableInfo, call: CallContext) {
    this.#connector = connector;
    this.#table = table;
    this.#call = { ...call, transport: 'REST' };
    this.#name = googleSql.quote(tableId(table.ref));
  }

  /** BigQuery's own time, which time travel and expiry go by. Free. */
  async now(): Promise<string> {
    const [row] = await this.#ask<{ time: string }>('SELECT CURRENT_TIMESTAMP() AS time');
    return row?.time as string;
  }

  /** Includes buffered rows. Free, and so undefined where a filter is required, which would be billed. */
  async rowsAt(time: string): Promise<number | undefined> {
    if (this.#table.partitioning?.requireFilter) return undefined;
    const sql = `SELECT COUNT(*) AS n FROM ${this.#name} FOR SYSTEM_TIME AS OF ${timestamp(time)}`;
    return Number((await this.#ask<{ n: string }>(sql))[0]?.n);
  }

  /** Bills 10 MB. */
  async partitions(): Promise<PartListing> {
    const { ref } = this.#table;
    const rows = await this.#ask<{ id: string | null; n: string | null; bytes: string | null; time: string }>(
      `SELECT partition_id AS id, total_rows AS n, total_logical_bytes AS bytes, last_modified_time AS time
      FROM ${googleSql.quote(datasetId(ref))}.INFORMATION_SCHEMA.PARTITIONS
      WHERE table_name = ${googleSqlLiteral(ref.table, scalar('STRING'))} ORDER BY id, n, time`,
    );
    const listing = new Map<string, PartSign>();
    for (const { id, n, bytes, time } of rows) {
      if (id === null) continue;
      for (const part of /^__\w*UNPARTITIONED__$/.test(id) ? [BELOW, ABOVE] : [id]) {
        const twin = listing.get(part);
        listing.set(part, {
          // A deletion need not move the time.
          stamp: `${twin?.stamp ?? ''}${n} ${bytes} ${time};`,
          rows: (twin?.rows ?? 0) + Number(n),
          bytes: (twin?.bytes ?? 0) + Number(bytes),
        });
      }
    }
    return listing;
  }

  /** The shards of a wildcard table whose suffix is `from` or later. Free. */
  async shards(from: string = ''): Promise<PartListing> {
    const { dataset, table: pattern } = this.#table.ref;
    const prefix = pattern.slice(0, -1);
    const members = ((await this.#connector.listTables(dataset)) ?? []).filter(({ ref }) =>
      ref.table.startsWith(prefix),
    );
    if (from && !members.some(({ ref }) => /^\d{8}/.test(ref.table.slice(prefix.length)))) {
      throw new GadwallError('BAD_INPUT', `keep needs shards whose suffix is a date, and ${pattern} has none.`, {
        hint: 'Put the * just before the date, as in events_* for events_20240131.',
      });
    }
    const wanted = members.filter(({ ref }) => ref.table.slice(prefix.length) >= from);
    const shards = await new PQueue({ concurrency: SHARD_LOOKUPS_AT_ONCE }).addAll(
      wanted.map((shard) => () => (this.#call.signal.throwIfAborted(), this.#connector.getTable(shard.ref))),
    );
    const listing = new Map<string, PartSign>();
    for (const shard of shards.filter((each) => each !== undefined)) {
      const stamp = showsEveryChange(shard) ? stampOf(shard) : randomUUID();
      listing.set(shard.ref.table.slice(prefix.length), { ...signOf(shard), stamp });
    }
    return listing;
  }

  /**
   * How many rows were added to each part. Bills what was added, and at least 10 MB. Undefined where APPENDS is refused,
   * as it is for a clone, or for a span that began before the table's time travel window.
   */
  async appended(span: Span, division: Division | undefined): Promise<Map<string, number> | undefined> {
    const rows = await this.#ask<{ part: string | null; n: string }>(
      `SELECT ${partSql(division)} AS part, COUNT(*) AS n FROM (${this.appends(span).sql}) GROUP BY 1`,
    ).catch((error: unknown) => {
      if (!hasCode(error, 'INVALID_QUERY', 'FORBIDDEN')) throw error;
    });
    if (!rows) return undefined;
    const counts = new Map<string, number>();
    for (const { part, n } of rows) {
      const id = part === null ? NULLS : division?.kind === 'time' ? partOfTime(division.bucket, part) : part;
      counts.set(id, (counts.get(id) ?? 0) + Number(n));
    }
    return counts;
  }

  /** The rows that were added, including any that have since been changed or deleted. */
  appends({ after, until }: Span): SqlSource {
    const { ref, fields } = this.#table;
    // APPENDS leaves out its end, while time travel includes it.
    const [from, to] = [after, until].map((time) => `TIMESTAMP_ADD(${timestamp(time)}, INTERVAL 1 MICROSECOND)`);
    const sql = `SELECT * FROM APPENDS(TABLE ${this.#name}, ${from}, ${to})`;
    return { kind: 'sql', name: tableId(ref), project: ref.project, sql, params: [], fields };
  }

  async #ask<Row>(sql: string): Promise<Row[]> {
    const statement = { kind: 'statement', project: this.#table.ref.project, sql, params: [] } as const;
    const { rows } = await this.#connector.page(statement, ALL_ROWS, this.#call);
    return Array.from({ length: rows.count }, (_, row) => JSON.parse(rows.text(row)) as Row);
  }
}

/** A table that is not divided is its own one part. */
export function wholeListing(table: TableInfo): PartListing {
  return new Map([[WHOLE_TABLE, signOf(table)]]);
}

function signOf(table: TableInfo): PartSign {
  const { rowCount: rows = 0, byteCount: bytes = 0, modifiedAt } = table;
  return { stamp: `${rows} ${bytes} ${modifiedAt}`, rows, bytes };
}

/** APPENDS has no pseudo-columns, but streamed rows wait with NULL in them. */
function partSql(division: Division | undefined): string {
  if (!division) return `'${WHOLE_TABLE}'`;
  const name = columnPath(division.column);
  if (name === '_PARTITIONTIME') return 'CAST(NULL AS STRING)';
  const key = googleSql.quote(name);
  if (division.kind !== 'integers')
    return `CAST(${division.column.type.type}_TRUNC(${key}, ${division.bucket}) AS STRING)`;
  const { start, end, interval } = division;
  return `CASE WHEN ${key} < ${start} THEN '${BELOW}' WHEN ${key} >= ${end} THEN '${ABOVE}'
    ELSE CAST(${key} - MOD(${key} - (${start}), ${interval}) AS STRING) END`;
}

function timestamp(cell: string): string {
  return googleSqlLiteral(cell, scalar('TIMESTAMP'));
}

import { ApiError, invalidQuery } from '../errors.ts';
import { partitionsOf, UNPARTITIONED } from '../partitioning.ts';
import type { Settings } from '../settings.ts';
import type { Dataset } from '../store.ts';
import type { Table } from '../table.ts';
import { visible } from '../values/fields.ts';
import { concatRows, reshapeRows, sliceRows, storedRows, withConstants, type Rows } from '../values/rows.ts';
import { DAY, nowMicros } from '../values/time.ts';
import type { Source } from './bind.ts';

const MAX_TABLES = 1000;
const LONG_TERM_AGE = 90n * DAY;
const METADATA_BYTES = 10 * 2 ** 20;

const columns = (type: string, ...names: string[]) => names.map((name) => ({ name, type }));
const PARTITION_COLUMNS = [
  ...columns('STRING', 'table_catalog', 'table_schema', 'table_name', 'partition_id'),
  ...columns('INTEGER', 'total_rows', 'total_logical_bytes', 'total_billable_bytes'),
  ...columns('TIMESTAMP', 'last_modified_time'),
  ...columns('STRING', 'storage_tier'),
];
const CHANGE_COLUMNS = [...columns('STRING', '_CHANGE_TYPE'), ...columns('TIMESTAMP', '_CHANGE_TIMESTAMP')];

function describePartitions(table: Table, { streamedRows }: Settings) {
  const { options, current, settled, buffer, reference } = table;
  const describe = (id: string | null, rows: Rows, modified: bigint) => {
    const bytes = BigInt(table.sizeOf(rows));
    const tier = modified < nowMicros() - LONG_TERM_AGE ? 'LONG_TERM' : 'ACTIVE';
    const { projectId, datasetId, tableId } = reference;
    return [projectId, datasetId, tableId, id, BigInt(rows.count), bytes, bytes, modified, tier];
  };
  const waiting = sliceRows(current, settled.count);
  const isCounted = buffer && streamedRows === 'counted';
  const streamedTo = new Set(isCounted ? partitionsOf(options, waiting).map(({ id }) => id) : []);
  const described = partitionsOf(options, isCounted ? current : settled).map(({ id, rows }) =>
    describe(id, rows, streamedTo.has(id) ? buffer!.latest : table.writtenAt(id)),
  );
  // Beside stored rows that are out of range, this makes a second row with the same id.
  if (buffer && streamedRows === 'unpartitioned' && table.partitionColumns.length > 0)
    described.push(describe(UNPARTITIONED, waiting, buffer.latest));
  return described;
}

/** `DATASET.INFORMATION_SCHEMA.PARTITIONS`, which a filter on `table_name` narrows. */
export function partitionsView(dataset: Dataset, settings: Settings, isOwner = false): Source {
  if (settings.denyPartitionsView && !isOwner) {
    const name = `${dataset.id}.INFORMATION_SCHEMA.PARTITIONS`;
    throw new ApiError('accessDenied', `Access Denied: Table ${name}: User does not have permission to query it`);
  }
  const stored = [...dataset.tables.values()].filter((table) => !table.viewQuery && table.type !== 'EXTERNAL');
  return {
    tables: [],
    rows: storedRows(PARTITION_COLUMNS, []),
    bytes: METADATA_BYTES,
    list(isWanted) {
      const tables = stored.filter(({ reference }) => isWanted(reference.tableId));
      if (tables.length > MAX_TABLES) {
        throw invalidQuery(
          'INFORMATION_SCHEMA.PARTITIONS query attempted to read too many tables. Please add more restrictive filters.',
        );
      }
      return storedRows(
        PARTITION_COLUMNS,
        tables.flatMap((table) => describePartitions(table, settings)),
      );
    },
  };
}

/** `APPENDS(TABLE table, from, to)`. It bills every column of what was written in the span. */
export function appendsSource(table: Table, from: bigint | null, to: bigint | null): Source {
  if (table.type !== 'TABLE' || table.options.cloneDefinition)
    throw invalidQuery(`APPENDS supports only regular tables, and ${table.id} is not one`);
  if (to !== null && to >= nowMicros() + 1000n) throw invalidQuery('The end time of APPENDS cannot be in the future');
  const fields = visible(table.current.fields);
  const batches = table.appendsBetween(from, to).map(({ at, rows }) => ({ at, rows: reshapeRows(rows, fields) }));
  const stamped = batches.map(({ at, rows }) => withConstants(rows, CHANGE_COLUMNS, ['INSERT', at]));
  return {
    tables: [table],
    rows: concatRows([...fields, ...CHANGE_COLUMNS], stamped),
    bytes: batches.reduce((sum, { rows }) => sum + table.sizeOf(rows), 0),
  };
}

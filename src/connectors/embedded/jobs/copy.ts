import { tableId } from '../../../plan/ids.ts';
import type { JobSpec } from '../../../plan/job.ts';
import { quoteName } from '../../../sql/duckdb-types.ts';
import { openDestination, targetOf, type SourceRows } from '../destination/index.ts';
import { storedTableSql } from '../../../duckdb/reader/stored-table.ts';
import type { TableDefinition } from '../structure.ts';
import { refuseView } from '../write/checks.ts';
import type { WritableProject } from '../write/workspace.ts';
import { copyToTempTable } from './execute.ts';
import type { JobTask } from './live-job.ts';

export function allRows(table: TableDefinition): SourceRows {
  const { fields } = table;
  const names = fields.map(({ name }) => quoteName(name));
  return { query: { sql: `SELECT ${names.join(', ')} FROM ${storedTableSql(table)}` }, fields };
}

export function prepareCopy(
  { source, destination }: Extract<JobSpec, { kind: 'copy' }>,
  { catalog }: WritableProject,
): JobTask {
  return {
    writes: [targetOf(destination)],
    run: (job) =>
      job.commit(async (session) => {
        const table = await catalog.stored(source);
        refuseView(table, 'Use execute, with a SELECT and a destination.');
        const { primaryKey, columns, details } = table;
        // A copy holds stored types, and plain values in the place of generated ones.
        const fields = columns.map(({ field, convert, generated }) =>
          generated || (convert && (field.fields || field.type === 'BIGNUMERIC' || field.type === 'GEOGRAPHY'))
            ? { ...field, defaultValue: undefined }
            : field,
        );
        const { description, labels, partitioning, clustering } = details;
        const options = { primaryKey, description, labels, partitioning, clustering };
        const rows =
          tableId(source) === tableId(destination.ref)
            ? await copyToTempTable(session, allRows(table))
            : allRows(table);
        const append = await openDestination(session, catalog, destination, { fields, options });
        return { outputRows: await append(rows) };
      }),
  };
}

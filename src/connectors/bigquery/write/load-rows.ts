import type { TableInfo } from '../../../plan/catalog.ts';
import { findField } from '../../../plan/field.ts';
import type { StreamWrite, WriteContext } from '../../writes.ts';
import { tablePathOf, tableReference } from '../ddl/table-resource.ts';
import { loadLines, writeGzipped } from '../jobs/ndjson.ts';
import type { BigQueryClients } from '../services.ts';
import type { ApiTable } from '../wire/api.ts';

/** Appends any number of rows without gRPC, by a load job. Gives their number. */
export async function loadRows(
  { project, rest, queries }: BigQueryClients,
  { ref, location }: TableInfo,
  { rows, buffered }: StreamWrite,
  context: WriteContext,
): Promise<number> {
  async function* lines(): AsyncGenerator<Buffer> {
    for await (const part of rows.parts) yield* loadLines(part, (source) => buffered(part, source));
  }
  const files = project.engine.tempFiles();
  try {
    const job = await queries.load(context, async () => {
      const { schema } = await rest.json<ApiTable>({ path: tablePathOf(ref), signal: context.signal });
      // BigQuery fills in a default only for a column that the job's schema leaves out.
      const fields = schema?.fields?.filter(
        ({ name = '', defaultValueExpression }) => !defaultValueExpression || findField(rows.fields, name),
      );
      const load = {
        destinationTable: tableReference(ref),
        createDisposition: 'CREATE_NEVER',
        writeDisposition: 'WRITE_APPEND',
        sourceFormat: 'NEWLINE_DELIMITED_JSON',
        schema: { fields },
      };
      return { load, location, file: await files.write((to) => writeGzipped(lines(), to), context.signal) };
    });
    return Number(job.statistics?.load?.outputRows ?? 0);
  } finally {
    await files.remove();
  }
}

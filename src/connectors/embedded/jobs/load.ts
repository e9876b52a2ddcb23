import { constants } from 'node:fs';
import { copyFile, stat } from 'node:fs/promises';
import { readFile, refuseUnsupportedLoad, type NamedFile } from '../../../formats/read/index.ts';
import type { JobSpec } from '../../../plan/job.ts';
import { TEXT_FORMATS } from '../../../plan/load.ts';
import { replacesSchema } from '../../../plan/table-options.ts';
import { existingTable, openDestination, targetOf } from '../destination/index.ts';
import { relaxRequired } from '../destination/schema-updates.ts';
import { explainRefusal } from '../../../duckdb/errors.ts';
import { explainFileError, remoteUnsupported } from '../../files-dir.ts';
import type { JobContext, JobTask, LiveJob } from './live-job.ts';

type LoadSpec = Extract<JobSpec, { kind: 'load' }>;

export async function prepareLoad(spec: LoadSpec, parts: JobContext): Promise<JobTask> {
  const { source, destination, options } = spec;
  const writes = [targetOf(destination)];
  if (source.kind === 'uris') throw remoteUnsupported();
  refuseUnsupportedLoad(source.kind === 'upload' ? source.name : source.path, options);
  if (source.kind === 'upload') return { writes, run: (job) => load(job, source, spec, parts) };

  await parts.filesDir.existingFile(source.path);
  // DuckDB is never let into filesDir. And a file is read more than once, so it must hold still.
  const run = (job: LiveJob): Promise<void> =>
    parts.engine.withTempPath(async (path) => {
      await copyFile(await parts.filesDir.existingFile(source.path), path, constants.COPYFILE_FICLONE).catch(
        (error: unknown) => Promise.reject(explainFileError(error, source.path)),
      );
      await load(job, { path, name: source.path }, spec, parts);
    });
  return { writes, run };
}

async function load(job: LiveJob, file: NamedFile, spec: LoadSpec, { workspace, engine }: JobContext): Promise<void> {
  const { catalog, database } = workspace;
  const { options } = spec;
  const table = await existingTable(catalog, spec.destination);
  const hasOwnSchema = options.fields || options.autodetect || !TEXT_FORMATS.includes(options.format);
  const kept = hasOwnSchema && replacesSchema(spec.destination) ? undefined : table;
  // Text that is read by the table's own schema has no other to put in its place.
  const destination =
    kept && replacesSchema(spec.destination)
      ? ({ ...spec.destination, writeDisposition: 'WRITE_TRUNCATE_DATA' } as const)
      : spec.destination;
  const { schemaUpdates } = destination;
  const writable = kept?.columns.filter(({ generated }) => !generated).map(({ field }) => field);
  const context = {
    engine,
    database,
    signal: job.signal,
    tableFields:
      writable && schemaUpdates.includes('ALLOW_FIELD_RELAXATION')
        ? relaxRequired(writable, kept?.primaryKey)
        : writable,
    allowNewFields: schemaUpdates.includes('ALLOW_FIELD_ADDITION'),
  };
  const { size: inputBytes } = await stat(file.path);
  await readFile(file, options, context, ({ sql, fields, badRecords, warnings }) =>
    job.commit(async (session) => {
      const append = await openDestination(session, catalog, destination, { fields: options.fields ?? fields });
      const outputRows = await append({ query: { sql }, fields }).catch((error: unknown) =>
        Promise.reject(explainRefusal(error)),
      );
      return {
        inputBytes,
        outputRows,
        badRecords,
        warnings: warnings.map((message) => ({ reason: 'invalid', message })),
      };
    }),
  );
}

import { mkdir } from 'node:fs/promises';
import { checkExtractable, writeExtract } from '../../../formats/write/extract.ts';
import { badInput, quoted } from '../../../errors.ts';
import type { JobSpec } from '../../../plan/job.ts';
import { refuseView } from '../write/names.ts';
import { allRows } from './copy.ts';
import { explainFileError } from '../../files-dir.ts';
import type { LiveJob, JobTask } from './live-job.ts';
import type { FileParts } from './load.ts';
import { Staging } from './staging.ts';

type ExtractSpec = Extract<JobSpec, { kind: 'extract' }>;

const COUNTER_DIGITS = 12;

function numbered(uri: string, counter: number): string {
  return uri.replace('*', String(counter).padStart(COUNTER_DIGITS, '0'));
}

export async function prepareExtract(spec: ExtractSpec, parts: FileParts, fileBytes: number): Promise<JobTask> {
  const { source, uris, options } = spec;
  for (const uri of uris) {
    await parts.filesDir.newFile(numbered(uri, 0));
    if (/\*.*\//s.test(uri))
      throw badInput(`${quoted(uri)} has its * in the name of a folder.`, "Put it in the file's name.");
    if (uris.length > 1 && !uri.includes('*'))
      throw badInput(`${quoted(uri)} has no *, which each of several paths needs.`);
  }
  const table = await parts.workspace.catalog.stored(source);
  refuseView(table, 'Use downloadUrl, or put its rows in a table first.');
  checkExtractable(table.fields, options.format);
  return { writes: [], run: (job) => extract(job, spec, parts, uris[0]?.includes('*') ? fileBytes : undefined) };
}

async function extract(
  job: LiveJob,
  { source, uris, options }: ExtractSpec,
  parts: FileParts,
  fileBytes?: number,
): Promise<void> {
  const { workspace, engine, filesDir } = parts;
  const { catalog, database } = workspace;
  const rows = allRows(await catalog.stored(source));
  const expected = (await catalog.getTable(source))?.rowCount || 1;
  const staging = new Staging(await filesDir.root(), job.record.ref.jobId);
  try {
    await mkdir(staging.directory);
    const written = await writeExtract({ ...rows, database }, options, {
      engine,
      signal: job.signal,
      fileBytes,
      pathOf: (index) => staging.fileAt(index),
      onRows: (count) => job.report(count / expected),
    });
    // Several patterns take the files in turn.
    const paths = Array.from({ length: written.files }, (_, index) =>
      numbered(uris[index % uris.length] as string, Math.floor(index / uris.length)),
    );
    await staging.publish(paths, filesDir);
    const outputFileCounts = uris.map((_, turn) => Math.ceil(Math.max(0, written.files - turn) / uris.length));
    await job.commit(async () => ({ outputRows: written.rows, outputFileCounts }));
  } catch (error) {
    await staging.withdraw();
    throw explainFileError(error, uris[0] as string);
  } finally {
    await staging.remove();
  }
}

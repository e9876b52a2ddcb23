import { link, lstat, mkdir, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { dirname, join, relative } from 'node:path';
import { flushToDisk } from '../../../duckdb/temp-files.ts';
import { badInput, quoted } from '../../../errors.ts';
import { checkExtractable, writeExtract } from '../../../formats/write/extract.ts';
import type { JobSpec } from '../../../plan/job.ts';
import { explainFileError, STAGING_PREFIX, type FilesDir } from '../../files-dir.ts';
import { refuseView } from '../write/checks.ts';
import { allRows } from './copy.ts';
import type { JobHistory } from './history.ts';
import type { JobContext, JobTask, LiveJob } from './live-job.ts';

type ExtractSpec = Extract<JobSpec, { kind: 'extract' }>;

const COUNTER_DIGITS = 12;

function numberedUri(uri: string, counter: number): string {
  return uri.replace('*', String(counter).padStart(COUNTER_DIGITS, '0'));
}

export async function prepareExtract(spec: ExtractSpec, parts: JobContext): Promise<JobTask> {
  const { source, uris, options } = spec;
  for (const uri of uris) {
    await parts.filesDir.newFile(numberedUri(uri, 0));
    if (/\*.*\//s.test(uri))
      throw badInput(`${quoted(uri)} has its * in the name of a folder.`, "Put it in the file's name.");
    if (uris.length > 1 && !uri.includes('*'))
      throw badInput(`${quoted(uri)} has no *, which each of several paths needs.`);
  }
  const table = await parts.workspace.catalog.stored(source);
  refuseView(table, 'Use downloadUrl, or put its rows in a table first.');
  checkExtractable(table.fields, options.format);
  return { writes: [], run: (job) => extract(job, spec, parts) };
}

async function extract(job: LiveJob, { source, uris, options }: ExtractSpec, parts: JobContext): Promise<void> {
  const { workspace, engine, filesDir, settings } = parts;
  const { catalog, database } = workspace;
  const rows = allRows(await catalog.stored(source));
  const expected = (await catalog.getTable(source))?.rowCount || 1;
  const staging = new Staging(await filesDir.root(), job.record.ref.jobId);
  try {
    await mkdir(staging.directory);
    const written = await writeExtract({ ...rows, database }, options, {
      engine,
      signal: job.signal,
      fileBytes: uris[0]?.includes('*') ? settings.extractFileBytes : undefined,
      pathOf: (index) => staging.fileAt(index),
      onRows: (count) => job.report(count / expected),
    });
    // Several patterns take the files in turn.
    const paths = Array.from({ length: written.files }, (_, index) =>
      numberedUri(uris[index % uris.length] as string, Math.floor(index / uris.length)),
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

/** Clears what an earlier process left. A folder of an unknown job belongs to another project that shares `root`. */
export async function clearStaging(root: string, history: JobHistory): Promise<void> {
  const names = (await readdir(root)).filter((name) => name.startsWith(STAGING_PREFIX));
  for (const [jobId, { error }] of await history.get(names.map((name) => name.slice(STAGING_PREFIX.length)))) {
    const staging = new Staging(root, jobId);
    if (error) await staging.withdraw();
    await staging.remove();
  }
}

const MANIFEST = 'manifest';

/**
 * An extract's files are made whole in a hidden folder, and then linked to their names, which never overwrites.
 * Until the job's outcome is committed, the folder says which links to take back.
 */
class Staging {
  readonly directory: string;
  readonly #root: string;

  constructor(root: string, jobId: string) {
    this.#root = root;
    this.directory = join(root, STAGING_PREFIX + jobId);
  }

  fileAt(index: number): string {
    return join(this.directory, String(index));
  }

  /** Gives each file, in order, one of the caller's paths. */
  async publish(paths: readonly string[], filesDir: FilesDir): Promise<void> {
    const targets = await Promise.all(paths.map((path) => filesDir.newFile(path)));
    const manifest = join(this.directory, MANIFEST);
    await writeFile(manifest, targets.map((target) => relative(this.#root, target)).join('\0'));
    await flushToDisk(manifest);
    for (const [index, target] of targets.entries()) {
      try {
        await flushToDisk(this.fileAt(index));
        await mkdir(dirname(target), { recursive: true });
        await link(this.fileAt(index), target);
      } catch (error) {
        throw explainFileError(error, paths[index] as string);
      }
    }
  }

  /** Removes what `publish` has linked, and no file that someone else has put under the same name. */
  async withdraw(): Promise<void> {
    const manifest = await readFile(join(this.directory, MANIFEST), 'utf8').catch(() => undefined);
    for (const [index, name] of manifest?.split('\0').entries() ?? []) {
      const target = join(this.#root, name);
      const [ours, theirs] = await Promise.all(
        [this.fileAt(index), target].map((path) => lstat(path, { bigint: true }).catch(() => undefined)),
      );
      if (ours && ours.ino === theirs?.ino) await rm(target);
    }
  }

  remove(): Promise<void> {
    return rm(this.directory, { recursive: true, force: true });
  }
}

import { link, lstat, mkdir, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { dirname, join, relative } from 'node:path';
import { flushToDisk } from '../../../duckdb/temp-files.ts';
import { explainFileError, STAGING_PREFIX, type FilesDir } from '../../files-dir.ts';

const MANIFEST = 'manifest';

/**
 * An extract's files are made whole in a hidden folder, and then linked to their names, which never overwrites.
 * Until the job's outcome is committed, the folder says which links to take back.
 */
export class Staging {
  readonly directory: string;
  readonly #root: string;

  constructor(root: string, jobId: string) {
    this.#root = root;
    this.directory = join(root, STAGING_PREFIX + jobId);
  }

  /** The jobs whose folders a process left behind. */
  static async leftIn(root: string): Promise<string[]> {
    const names = await readdir(root);
    return names.filter((name) => name.startsWith(STAGING_PREFIX)).map((name) => name.slice(STAGING_PREFIX.length));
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

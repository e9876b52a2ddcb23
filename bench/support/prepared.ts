import { createHash } from 'node:crypto';
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  utimesSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

export const ROOT = join(import.meta.dirname, '../..');
/** What later runs use again. It is safe to remove. */
export const KEPT = join(tmpdir(), 'gadwall-bench');
/** Another checkout may be using what was made from another recipe. */
const UNUSED_MS = 15 * 60_000;

export const sourceOf = (path) => readFileSync(join(ROOT, path), 'utf8');
export const keyOf = (recipe) => createHash('sha256').update(JSON.stringify(recipe)).digest('hex').slice(0, 12);
/** Standard output is for the table. */
export const progress = (text) => console.error(`${text}...`);

const scratch = [];
process.on('exit', () => scratch.forEach((path) => rmSync(path, { recursive: true, force: true, maxRetries: 5 })));

/** Gone when the run ends, at the latest. */
export function scratchDirectory() {
  return scratch[scratch.push(mkdtempSync(join(tmpdir(), 'gadwall-bench-'))) - 1];
}

/** A directory that `make` fills once for each `recipe`. Those of other recipes go once they are out of use. */
export async function prepared(name, recipe, make) {
  const [home, key] = [join(KEPT, name), keyOf(recipe)];
  const kept = join(home, key);
  if (existsSync(kept)) {
    utimesSync(kept, new Date(), new Date());
    return kept;
  }
  progress(`Preparing ${name}`);
  const draft = scratchDirectory();
  await make(draft);
  mkdirSync(home, { recursive: true });
  for (const old of readdirSync(home).map((each) => join(home, each)))
    if (Date.now() - statSync(old).mtimeMs > UNUSED_MS) rmSync(old, { recursive: true });
  if (!existsSync(kept)) renameSync(draft, kept);
  return kept;
}

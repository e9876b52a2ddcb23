import { execFileSync } from 'node:child_process';
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { KEPT, keyOf, progress, ROOT, sourceOf } from './prepared.ts';

const TO_STDERR = ['ignore', 2, 2];

/** Installs bench/peers, unless what is there came from the same lock file. */
export function installPeers() {
  const cwd = join(ROOT, 'bench/peers');
  const mark = join(cwd, 'node_modules', `.installed-${keyOf(sourceOf('bench/peers/package-lock.json'))}`);
  if (existsSync(mark)) return;
  progress('Installing the peers');
  // Not `npm ci`, which wants chdb's binaries for every platform in the lock file.
  execFileSync('npm', ['install', '--no-save', '--ignore-scripts', '--no-audit', '--no-fund', '--loglevel=error'], {
    cwd,
    stdio: TO_STDERR,
  });
  writeFileSync(mark, '');
}

/** A Node that can run PostGraphile 5: this one, or else conda-forge's. */
export function recentNode() {
  if (parseInt(process.versions.node, 10) >= 22) return process.execPath;
  const prefix = join(KEPT, 'node24');
  const node = join(prefix, 'bin/node');
  if (existsSync(node)) return node;
  progress('Installing Node 24');
  try {
    const args = ['create', '-y', '-q', '-p', prefix, '--override-channels', '-c', 'conda-forge', 'nodejs=24'];
    execFileSync('micromamba', args, { stdio: TO_STDERR });
  } catch (cause) {
    const needs = 'Run the benchmark on that, or put micromamba on the PATH for it to install Node 24 from conda-forge';
    throw new Error(`PostGraphile needs Node 22 or later. ${needs}.`, { cause });
  }
  return node;
}

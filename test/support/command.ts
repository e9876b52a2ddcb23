import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { clientOf } from './client.ts';

export const CHECKOUT = join(import.meta.dirname, '../..');

function start(args, { cwd, env, nodeArgs = [] }) {
  return spawn(process.execPath, [...nodeArgs, join(CHECKOUT, 'bin/gadwall.cjs'), ...args], {
    cwd,
    env: { ...process.env, ...env },
  });
}

/** Runs the built command to its end. `options.onStart` is given its process. */
export async function runCommand(args, options) {
  const child = start(args, options);
  const ended = [text(child.stdout), text(child.stderr), once(child, 'exit')];
  const [stdout, stderr, [code]] = await Promise.all([...ended, options.onStart?.(child)]);
  return { code, stdout, stderr };
}

/** Starts the built `gadwall serve` on a free port, and gives a client for it. */
export async function serveCommand(args, options) {
  const child = start(['serve', '--port', '0', ...args], options);
  const stderr = text(child.stderr);
  const exited = once(child, 'exit');
  const [url] = await Promise.race([
    once(createInterface(child.stdout), 'line'),
    exited.then(async () => Promise.reject(new Error(await stderr))),
  ]);
  const stop = async (signal = 'SIGTERM') => {
    child.kill(signal);
    return (await exited)[0];
  };
  return { ...clientOf(url), child, stop, stderr };
}

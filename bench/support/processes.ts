import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { ROOT } from './prepared.ts';

const PATIENCE_MS = 30_000;
const TICKS_A_SECOND = 100;
const QUIET_MS = 1000;
const stops = new Set();

/** A size in one of a process's files under /proc. */
export function bytesOf(pid, file, name) {
  return Number(new RegExp(`^${name}:\\s*(\\d+)`, 'm').exec(readFileSync(`/proc/${pid}/${file}`, 'utf8'))[1]) * 1024;
}

export function cpuSecondsOf(pid) {
  const [user, system] = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1].split(' ').slice(11);
  return (Number(user) + Number(system)) / TICKS_A_SECOND;
}

/** The kernel sends the child `stopSignal` when this process ends, however that comes about. */
export function startProcess(command, args, { stopSignal = 'SIGTERM', ...options }) {
  const child = spawn('setpriv', ['--pdeathsig', stopSignal, command, ...args], options);
  const exited = once(child, 'exit');
  const stop = async () => {
    child.kill(stopSignal);
    const timer = setTimeout(() => child.kill('SIGKILL'), PATIENCE_MS);
    await exited.finally(() => clearTimeout(timer));
    stops.delete(stop);
  };
  stops.add(stop);
  return { child, exited, stop };
}

export const stopAll = () => Promise.allSettled([...stops].map((stop) => stop()));

/** Starts Node on `args`, and waits for the first line that it prints. */
export async function startNode(args, { node = process.execPath, ...options } = {}) {
  const env = { ...process.env, NODE_ENV: 'production', METADATA_SERVER_DETECTION: 'none', UV_THREADPOOL_SIZE: '32' };
  const stdio = ['ignore', 'pipe', 'inherit'];
  const { child, exited, stop } = startProcess(node, args, { cwd: ROOT, env, stdio, ...options });
  const [line] = await Promise.race([
    once(createInterface(child.stdout), 'line'),
    exited.then(() => Promise.reject(new Error(`${args.join(' ')} stopped before it was ready`))),
  ]);
  return {
    line,
    stop,
    /** Resident bytes now, and the most since the last `resetPeak`. */
    memory: () => bytesOf(child.pid, 'status', 'VmRSS'),
    peak: () => bytesOf(child.pid, 'status', 'VmHWM'),
    resetPeak: () => writeFileSync(`/proc/${child.pid}/clear_refs`, '5'),
    cpuSeconds: () => cpuSecondsOf(child.pid),
  };
}

/** The built command, on a configuration of its own. The result cache is off unless that says otherwise. */
export async function startGadwall(directory, config, nodeArgs = [], node) {
  const path = join(directory, 'gadwall.yaml');
  const cache = { results: false, ...config.cache };
  writeFileSync(path, JSON.stringify({ log: { level: 'warn' }, ...config, cache }));
  const { BENCH_PROFILE } = process.env;
  const profile = BENCH_PROFILE ? ['--cpu-prof', `--cpu-prof-dir=${resolve(BENCH_PROFILE)}`] : [];
  const command = ['bin/gadwall.cjs', 'serve', '--config', path, '--port', '0'];
  const server = await startNode([...profile, ...nodeArgs, ...command], { node });
  return { ...server, url: server.line };
}

/** Waits out work in the background, such as sorting and indexing. Gives the seconds for which that went on. */
export async function settled(server) {
  for (let waited = 0; ; waited += QUIET_MS) {
    const before = server.cpuSeconds();
    await sleep(QUIET_MS);
    if (server.cpuSeconds() - before < 0.03) return waited / 1000;
  }
}

/** One of bench/servers. It prints a JSON object when ready. */
export async function startServer(name, ...args) {
  const server = await startNode(['--import', 'tsx', `bench/servers/${name}.ts`, ...args]);
  return { ...server, ...JSON.parse(server.line) };
}

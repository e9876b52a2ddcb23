// npm run soak -- [--minutes 10] [--clients 4] [--pause 50]
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { anyOf, LOCAL, REMOTE, times } from './data.ts';
import { diskAt } from './disk.ts';
import { Ledger } from './ledger.ts';
import { readsOf } from './reads.ts';
import { startSite, startUpstream } from './site.ts';

const option = (value) => ({ type: 'string', default: value });
const { values } = parseArgs({ options: { minutes: option('10'), clients: option('4'), pause: option('50') } });
const [minutes, clients, pauseMs] = [values.minutes, values.clients, values.pause].map(Number);

const ROUND_MS = 12_000;
const FAULT_INTERVAL_MS = 500;
const OVERTIME_MS = 120_000;
/** What a client may be told while something is broken. Outside a fault, no error is right. */
const FAULT_CODES = ['UNAVAILABLE', 'RATE_LIMITED', 'BROKEN_OFF'];
/** Idle connections, and memory that the allocators keep, come and go. */
const ALLOWED = {
  residentMiB: (warm) => warm * 1.25,
  handles: (warm) => warm + 2 * clients,
  temporaryFiles: (warm) => warm,
  openStreams: () => 0,
};

const directory = mkdtempSync(join(tmpdir(), 'gadwall-soak-'));
const dataDir = join(directory, 'data');
mkdirSync(dataDir);
const disk = diskAt(dataDir);
process.on('exit', () => {
  disk.close();
  rmSync(directory, { recursive: true });
});
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));
const overdue = () => {
  console.error('The soak hung.');
  process.exit(1);
};
setTimeout(overdue, minutes * 60_000 + OVERTIME_MS).unref();

const upstream = await startUpstream();
const site = await startSite(directory, dataDir, upstream);
const [local, remote] = [LOCAL, REMOTE].map((dataset) => new Ledger(site.client, `${dataset}.written`));
const works = {
  ...readsOf(site.client),
  'local insert': () => local.insert(),
  'local load': () => local.load(),
  'remote insert': () => remote.insert(),
  'remote load': () => remote.load(),
};
const [outcomes, faults, problems] = [{}, {}, {}];
const count = (counts, name) => (counts[name] = (counts[name] ?? 0) + 1);
const complain = (name, error) => count(problems, `${name}: ${error.code} ${error.message.slice(0, 240)}`);
const isAlive = () => site.child.exitCode === null && site.child.signalCode === null;

async function attempt(name, allowedCodes) {
  const error = await works[name]().then(
    () => undefined,
    (thrown) => thrown,
  );
  count((outcomes[name] ??= {}), error ? (error.code ?? 'other') : 'ok');
  if (error && !allowedCodes.includes(error.code)) complain(name, error);
}

/** Traffic under faults, and then a calm in which every kind of work must succeed and every write be there once. */
async function round(fillsDisk) {
  const end = Date.now() + ROUND_MS;
  const allowedCodes = fillsDisk ? [...FAULT_CODES, 'LIMIT_EXCEEDED'] : FAULT_CODES;
  const traffic = times(clients, async () => {
    while (Date.now() < end && isAlive())
      await attempt(anyOf(Object.keys(works)), allowedCodes).then(() => sleep(pauseMs));
  });
  await upstream.ask('touchMirrored');
  if (fillsDisk) disk.fill(site.child.pid);
  for (; Date.now() < end; await sleep(FAULT_INTERVAL_MS)) count(faults, await upstream.ask('fault'));
  if (fillsDisk && isAlive()) disk.free(site.child.pid);
  await upstream.ask('heal');
  await Promise.all(traffic);

  for (const name of Object.keys(works)) await attempt(name, []);
  const localRows = () => site.client.walk({ table: `${LOCAL}.written`, first: 100_000 });
  await local.settle(localRows).catch((error) => complain('local writes', error));
  await remote.settle(() => upstream.ask('written')).catch((error) => complain('remote writes', error));
  await upstream.ask('forget');
}

/** The gateway's own work, such as a mirror's refresh, may hold a file for a moment. */
async function restingLevels(triesLeft = 5) {
  await sleep(1000);
  const levels = await site.levels();
  return levels.temporaryFiles + levels.openStreams > 0 && triesLeft > 1 ? restingLevels(triesLeft - 1) : levels;
}

const startedAt = Date.now();
const progress = () => (Date.now() - startedAt) / (minutes * 60_000);
let [warm, last] = [];
for (let number = 1; (progress() < 1 || !warm || warm === last) && isAlive(); number++) {
  const fillsDisk = number % 3 === 0;
  if (fillsDisk) count(faults, disk.kind);
  await round(fillsDisk);
  if (isAlive()) last = await restingLevels();
  if (progress() > 0.3) warm ??= last;
  console.log(`Round ${number}: ${JSON.stringify(last)}${warm === last ? ', warm' : ''}`);
}

if (isAlive()) {
  for (const [name, allowed] of Object.entries(ALLOWED))
    if (last[name] > allowed(warm[name])) count(problems, `${name} went from ${warm[name]} to ${last[name]}`);
  if ((await site.metric(/^gadwall_mirror_reads_total.*"hit"/)) === 0) count(problems, 'The mirror answered nothing');
} else count(problems, 'The gateway crashed');
await site.stop();
upstream.stop();
if (site.child.exitCode !== 0) count(problems, `It exited with ${site.child.exitCode ?? site.child.signalCode}`);

console.table(outcomes);
console.log('Faults:', faults);
const hasPassed = Object.keys(problems).length === 0;
if (hasPassed) console.log('Passed.');
else
  console.log(
    'Failed:',
    problems,
    `\nThe gateway's last errors:\n${[...new Set(site.log.map((line) => line.replace(/^.*?"err":/, '').slice(0, 300)))].slice(-12).join('\n')}`,
  );
process.exitCode = hasPassed ? 0 : 1;

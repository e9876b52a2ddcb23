import { Agent, request } from 'node:http';
import { keepAsking } from './load-client.ts';

// With a timeout of its own, the agent heeds the server's, and drops an idle socket before the server does.
const agent = new Agent({ keepAlive: true, timeout: 600_000 });

export const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 5);
/** For work that takes seconds each time. */
export const LONG_ROUNDS = Math.min(ROUNDS, 3);
const ROUND_MS = Number(process.env.BENCH_ROUND_MS ?? 2000);

export const median = (values) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];
export const megabytes = (bytes) => `${Math.round(bytes / 1e6)} MB`;
export const figure = (value) => (value >= 100 ? Math.round(value).toLocaleString('en') : value.toPrecision(3));

/** Resolves with the response, unread. */
export function post(url, body, headers = {}) {
  return new Promise((resolve, reject) => {
    const options = { method: 'POST', agent, headers: { 'content-type': 'application/json', ...headers } };
    request(url, options, resolve).on('error', reject).end(JSON.stringify(body));
  });
}

/**
 * The rate and p99 latency of `clients` that each ask again at once, until `isOver()`, and the server's CPU time for
 * each request, which varies less with what else the machine is doing.
 */
export async function measureRate(side, isOver, clients = 32) {
  const latencies = [];
  const cpuBefore = side.cpuSeconds?.();
  const startedAt = performance.now();
  await Promise.all(Array.from({ length: clients }, () => keepAsking(side, isOver, latencies)));
  const rate = (latencies.length * 1000) / (performance.now() - startedAt);
  latencies.sort((a, b) => a - b);
  const cpuMs = ((side.cpuSeconds?.() - cpuBefore) * 1000) / latencies.length;
  return { rate, p99: latencies[Math.floor(latencies.length * 0.99)], cpuMs };
}

export function timedRound(side, clients, ms = ROUND_MS) {
  const endsAt = performance.now() + ms;
  return measureRate(side, () => performance.now() >= endsAt, clients);
}

/** The median of each figure that `measure` gives. Sides take turns, so that they meet the same noise. */
export async function inTurns(sides, rounds, measure) {
  const results = sides.map(() => []);
  for (let turn = 0; turn < rounds; turn++) {
    for (const [index, side] of sides.entries()) {
      side.resetPeak?.();
      results[index].push({ ...(await measure(side)), peak: side.peak?.() });
    }
  }
  return results.map((all) =>
    Object.fromEntries(Object.keys(all[0]).map((key) => [key, median(all.map((one) => one[key]))])),
  );
}

/** Requests a second for each side, `{ url, body(), headers }` and optionally its process's `peak` and `resetPeak`. */
export async function compareRates(sides, clients = 32) {
  for (const side of sides) await timedRound(side, clients, ROUND_MS * 2);
  return inTurns(sides, ROUNDS, (side) => timedRound(side, clients));
}

export async function secondsOf(task) {
  const startedAt = performance.now();
  const own = await task();
  return typeof own === 'number' ? own : (performance.now() - startedAt) / 1000;
}

/** Median seconds of each task, taking turns. A task may return its own time in seconds. */
export async function compareTimes(tasks, rounds = LONG_ROUNDS) {
  const results = await inTurns(tasks, rounds, async (task) => ({ seconds: await secondsOf(task) }));
  return results.map(({ seconds }) => seconds);
}

export function describeRate({ rate, p99, cpuMs, peak }) {
  const cpu = cpuMs ? `, ${figure(cpuMs)} ms of CPU each` : '';
  return `${figure(rate)}/s, p99 ${figure(p99)} ms${cpu}${peak ? `, ${megabytes(peak)}` : ''}`;
}

/** The cells of a row of the table, from `compareRates`. */
export function ratesBeside(peerName, [ours, theirs]) {
  return {
    gadwall: describeRate(ours),
    peer: `${peerName}: ${describeRate(theirs)}`,
    result: `${figure(ours.rate / theirs.rate)}x`,
  };
}

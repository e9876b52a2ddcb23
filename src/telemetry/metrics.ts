import { collectDefaultMetrics, Counter, Gauge, Histogram, Registry, type LabelValues } from 'prom-client';
import type { Engine } from '../duckdb/engine.ts';
import type { ResultCache } from '../execution/cache/result-cache.ts';
import type { Mirrors } from '../mirrors/index.ts';

/** The parts that keep their own counts, which are read at each scrape. */
interface MetricSources {
  readonly engine: Engine;
  readonly resultCache: ResultCache;
  readonly mirrors: Mirrors;
}

type Sample = readonly [value: number, labels?: LabelValues<string>];

const SECONDS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300];

/** One for all gateways of the process, as its monitors cannot be stopped. They start at the first scrape. */
let processRegistry: Registry | undefined;

/** Every label's values come from a fixed list or from the configuration, never from a request. */
export class Metrics {
  readonly contentType = Registry.PROMETHEUS_CONTENT_TYPE;
  readonly #registry = new Registry();
  readonly latency = new Histogram({
    name: 'gadwall_request_duration_seconds',
    help: 'Time from the start of a request to its last byte.',
    labelNames: ['type', 'outcome'],
    buckets: SECONDS,
    registers: [this.#registry],
  });
  readonly errors = new Counter({
    name: 'gadwall_errors_total',
    help: 'Errors given to clients.',
    labelNames: ['code'],
    registers: [this.#registry],
  });
  readonly billedBytes = new Counter({
    name: 'gadwall_billed_bytes_total',
    help: 'Bytes that BigQuery billed for jobs, and bytes received from Storage Read.',
    labelNames: ['project', 'kind'],
    registers: [this.#registry],
  });
  readonly openStreams = new Gauge({
    name: 'gadwall_open_streams',
    help: 'Subscriptions and downloads that are open.',
    labelNames: ['type'],
    registers: [this.#registry],
  });

  constructor(projects: readonly string[]) {
    // A series that first appears with a value hides that increase from Prometheus.
    for (const project of projects) for (const kind of ['job', 'storage']) this.billedBytes.inc({ project, kind }, 0);
    for (const type of ['subscription', 'download']) this.openStreams.set({ type }, 0);
  }

  text(counted: MetricSources): Promise<string> {
    if (!processRegistry) collectDefaultMetrics({ register: (processRegistry = new Registry()) });
    return Registry.merge([this.#registry, snapshotOf(counted), processRegistry]).metrics();
  }
}

function snapshotOf({ engine, resultCache, mirrors }: MetricSources): Registry {
  const registry = new Registry();
  const add = (name: string, help: string, samples: readonly Sample[]): void => {
    if (samples.length === 0) return;
    const labelNames = Object.keys(samples[0]?.[1] ?? {});
    const settings = { name: `gadwall_${name}`, help, labelNames, registers: [registry] };
    const metric = name.endsWith('_total') ? new Counter(settings) : new Gauge(settings);
    for (const [value, labels = {}] of samples) metric.inc(labels, value);
  };
  const { hits, shared, misses } = resultCache.counts;
  add('result_cache_reads_total', 'Reads that the result cache answered, joined to one in flight, or passed on.', [
    [hits, { result: 'hit' }],
    [shared, { result: 'shared' }],
    [misses, { result: 'miss' }],
  ]);
  add('result_cache_bytes', 'Size of the result cache.', [[resultCache.bytes]]);

  const { running, waiting } = engine.queue.load;
  add('duckdb_statements', 'Statements in DuckDB, and in the queue before it.', [
    [running, { state: 'running' }],
    [waiting, { state: 'waiting' }],
  ]);

  const { diskBytes, mirrors: all } = mirrors.stats();
  add('mirror_disk_bytes', 'Disk space that mirrors take.', [[diskBytes]]);
  add(
    'mirror_reads_total',
    'Reads of a mirrored table that its mirror could and could not answer.',
    all.flatMap((mirror): Sample[] => [
      [mirror.hits, { table: mirror.table, result: 'hit' }],
      [mirror.misses, { table: mirror.table, result: 'miss' }],
    ]),
  );
  add(
    'mirror_refreshes_total',
    'Copies of a mirrored table that were made, and refreshes that failed.',
    all.flatMap(({ table, copies, failures }): Sample[] => [
      [copies, { table, result: 'copied' }],
      [failures, { table, result: 'failed' }],
    ]),
  );
  add(
    'mirror_age_seconds',
    'Time since a mirror was last known to be right.',
    all.flatMap(({ table, asOf }): Sample[] => (asOf === undefined ? [] : [[(Date.now() - asOf) / 1000, { table }]])),
  );
  add(
    'mirror_billed_bytes_total',
    'Bytes that the refreshes of a mirror or rollup were billed.',
    all.map(({ table, bytesBilled }): Sample => [bytesBilled, { table }]),
  );
  add(
    'mirror_window_start_seconds',
    'The start of the oldest partition or dated shard of a copy that does not hold them all, in Unix time.',
    all.flatMap(({ table, coveredFrom = '' }): Sample[] => {
      const [, year, month, day, hour = 0] = /^(\d{4})-?(\d\d)-?(\d\d)(?:T(\d\d)|$)/.exec(coveredFrom) ?? [];
      return year ? [[Date.UTC(Number(year), Number(month) - 1, Number(day), Number(hour)) / 1000, { table }]] : [];
    }),
  );
  return registry;
}

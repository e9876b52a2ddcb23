import { afterEach, beforeEach, expect, test } from 'vitest';
import { parseConfig } from '../../src/config.ts';
import { createEmbeddedConnector } from '../../src/connectors/embedded/index.ts';
import { Snapshots } from '../../src/duckdb/reader/snapshots.ts';
import { parseRows } from '../../src/plan/row-set.ts';
import { collect } from '../support/client.ts';
import { startEngine } from '../support/engine.ts';
import { ENDLESS } from './support.ts';

// At the connector itself: the gateway would answer a second try from its own memory.

const { signal } = new AbortController();
const context = (id) => ({ signal, labels: {}, attempt: id && { id: id.repeat(64) } });
const ref = { project: 'local', dataset: 'd', table: 't' };
let connector, stop;

const start = (sql, attempt, deadlineMs = 0) => {
  const statement = { kind: 'statement', project: 'local', sql, params: [] };
  return connector.jobs.start({ kind: 'execute', statement, priority: 'INTERACTIVE' }, deadlineMs, context(attempt));
};
const finished = async (job) => (await collect(connector.jobs.watch((await job).ref, signal))).at(-1);

beforeEach(async () => {
  const { engine, dataDir, ...rest } = await startEngine();
  const settings = parseConfig({ dataDir, projects: { local: { engine: 'duckdb', jobs: { history: 1 } } } });
  const snapshots = new Snapshots(engine, settings.duckdb.maxSnapshotBytes);
  connector = await createEmbeddedConnector({
    id: 'local',
    config: settings.projects.local,
    settings,
    engine,
    snapshots,
  });
  stop = rest.stop;
  await finished(start('CREATE SCHEMA d; CREATE TABLE d.t (n BIGINT)'));
});
afterEach(() => connector.close().then(stop));

test('a second try at an insert gives the first count and adds no row', async () => {
  const table = await connector.getTable(ref);
  const write = { kind: 'insert', ref, table, rows: parseRows([{ n: 1 }, { n: 2 }], table) };
  for (const attempt of ['a', 'a', 'b']) expect(await connector.writer.rows(write, context(attempt))).toBe(2);
  expect((await connector.getTable(ref)).rowCount).toBe(4);
});

test('a second try at a job gives the same job, even past the history limit', async () => {
  const first = await finished(start('INSERT INTO d.t VALUES (1)', 'a'));
  await finished(start('SELECT 1'));
  expect((await finished(start('INSERT INTO d.t VALUES (1)', 'a'))).ref).toEqual(first.ref);
  expect((await connector.getTable(ref)).rowCount).toBe(1);
});

test('a job is stopped at its deadline', async () => {
  expect(connector.jobs.errorOf(await finished(start(ENDLESS, undefined, 50))).code).toBe('TIMEOUT');
});

import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { stringify } from 'yaml';
import { runCommand } from '../support/command.ts';
import { startDouble } from '../support/double/index.ts';
import { projectOn, temporaryDirectory } from '../support/gateway.ts';

const MB = 2 ** 20;
const ROUTES = ['Storage Write', 'Storage Read', 'load', 'query', 'DML', 'incremental mirror'];
const STEPS = ['create tables', ...ROUTES, 'remove tables'];
const denied = (permission) => ({
  reason: 'accessDenied',
  message: `Access Denied: User does not have ${permission} permission.`,
  times: Infinity,
});

/** The double is slow over the mirrored table's 24 MB, so tests of other things leave that route out. */
const refuseMirrorLoad = (double) => double.faults.fail('upload.start', { reason: 'invalid', skip: 1 });

async function setUp(settings) {
  const double = await startDouble();
  onTestFinished(double.close);
  double.addTable('scratch.mine', { fields: [{ name: 'id', type: 'INT64' }], rows: [{ id: '1' }] });
  const cwd = temporaryDirectory();
  onTestFinished(() => rmSync(cwd, { recursive: true, force: true }));
  const projects = { [double.project]: projectOn(double, settings) };
  writeFileSync(join(cwd, 'gadwall.yaml'), stringify({ projects, log: { level: 'silent' } }));
  async function run(dataset = 'scratch', onStart = undefined) {
    const result = await runCommand(['check', '--live', dataset], { cwd, onStart });
    const lines = [...result.stdout.matchAll(/^(\w+) +live: ([^(\n]+?)(?: \((.*)\))?$/gm)];
    const steps = Object.fromEntries(
      lines.map(([, status, name, detail]) => [name, detail ? `${status}: ${detail}` : status]),
    );
    const listing = await fetch(
      `${double.apiEndpoint}/bigquery/v2/projects/${double.project}/datasets/scratch/tables`,
      {
        headers: { authorization: `Bearer ${double.accessToken}` },
      },
    );
    return { ...result, steps, tables: (await listing.json()).tables.map((table) => table.tableReference.tableId) };
  }
  return { double, run };
}

test('check --live takes every route under its cap, and leaves the dataset as it was', async () => {
  const { double, run } = await setUp();
  const { code, stdout, steps, tables } = await run();
  expect(steps).toEqual(Object.fromEntries(STEPS.map((name) => [name, 'ok'])));
  expect([code, tables, double.table('scratch.mine').rows()]).toEqual([0, ['mine'], [{ id: '1' }]]);
  expect(stdout).toMatch(/bills at most 500 ?MiB/);
  const sent = double.log.calls.map(({ sql }) => sql).join('\n');
  for (const part of ['MERGE', 'UPDATE', 'DELETE', 'INFORMATION_SCHEMA.PARTITIONS', 'APPENDS(', 'FOR SYSTEM_TIME'])
    expect(sent).toContain(part);
  expect([double.log.appends.length, double.log.loads.length]).toEqual([2, 2]);
  expect(double.log.billedBytes).toBeLessThan(100 * MB);
}, 60_000);

test('it names the role for a missing permission, tries the other routes, and cleans up', async () => {
  const { double, run } = await setUp();
  for (const method of ['jobs.insert', 'jobs.query', 'upload.start'])
    double.faults.fail(method, denied('bigquery.jobs.create'));
  const { code, steps, tables } = await run();
  for (const name of ['load', 'query', 'DML', 'incremental mirror'])
    expect(steps[name]).toMatch(/^failed.*It needs roles\/bigquery.jobUser on the billing project\.$/);
  expect([code, steps['Storage Write'], steps['Storage Read'], tables]).toEqual([1, 'ok', 'ok', ['mine']]);
}, 60_000);

test('it warns where the gateway falls back to a dearer route', async () => {
  const { double, run } = await setUp();
  Object.assign(double.settings, { denyReadSessions: true, denyPartitionsView: true });
  const { code, steps } = await run();
  expect(steps['Storage Read']).toMatch(/^warning.*roles\/bigquery.readSessionUser/);
  expect(steps['incremental mirror']).toMatch(/^warning.*whole table/);
  expect(code).toBe(0);
}, 60_000);

test('it stops where it may not create a table, or the dataset is not one', async () => {
  const { double, run } = await setUp();
  double.faults.fail('tables.insert', denied('bigquery.tables.create'));
  expect((await run()).steps).toEqual({ 'create tables': expect.stringMatching(/^failed.*dataEditor on the dataset/) });
  expect(await run('other.scratch')).toMatchObject({ code: 1, stderr: expect.stringContaining('test-project') });
}, 60_000);

test('it never bills more than the cap that it states', async () => {
  const { double, run } = await setUp({ bytesPerDay: '50MiB' });
  refuseMirrorLoad(double);
  const { code, stdout, steps, tables } = await run();
  expect(stdout).toMatch(/bills at most 50 ?MiB/);
  expect([code, steps.query, steps.DML, tables]).toEqual([1, 'ok', expect.stringMatching(/^failed.*budget/), ['mine']]);
  expect(double.log.billedBytes + double.log.storageBytes).toBeLessThanOrEqual(50 * MB);
}, 60_000);

test.each(['SIGINT', 'SIGTERM'])(
  'after %s it cancels its statement and removes its tables',
  async (signal) => {
    const { double, run } = await setUp();
    double.faults.endlessJob({ match: /^UPDATE/ });
    const { code, steps, tables } = await run('test-project.scratch', async (child) => {
      await vi.waitUntil(() => double.log.queries.some(({ sql }) => sql.startsWith('UPDATE')), 50_000);
      child.kill(signal);
    });
    expect([code, steps.DML, steps['remove tables'], tables]).toEqual([
      1,
      'failed: The check was interrupted.',
      'ok',
      ['mine'],
    ]);
    expect(double.log.of('jobs.cancel')).toHaveLength(1);
  },
  60_000,
);

test('a table that it cannot remove is named, and expires', async () => {
  const { double, run } = await setUp({ bytesPerDay: 0, grpcEndpoint: undefined });
  refuseMirrorLoad(double);
  double.faults.fail('tables.delete', denied('bigquery.tables.delete'));
  const { steps, tables } = await run();
  const left = tables.filter((name) => name !== 'mine');
  expect(left).toHaveLength(2);
  for (const name of left) expect(steps['remove tables']).toContain(name);
  for (const { request } of double.log.of('tables.insert'))
    expect(Number(request.expirationTime)).toBeLessThan(Date.now() + 2 * 3600_000);
}, 60_000);

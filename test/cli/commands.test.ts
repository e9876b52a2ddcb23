import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { CHECKOUT, runCommand, serveCommand } from '../support/command.ts';
import { startDouble } from '../support/double/index.ts';
import { withStore } from '../support/embedded-store.ts';
import { projectOn, temporaryDirectory } from '../support/gateway.ts';

let cwd;
beforeEach(() => void (cwd = temporaryDirectory()));
afterEach(() => rmSync(cwd, { recursive: true, force: true }));

const write = (name, text) => writeFileSync(join(cwd, name), text);

async function serve(args, env) {
  const server = await serveCommand(args, { cwd, env });
  onTestFinished(() => server.stop());
  return server;
}

async function expectRefusal(args, message) {
  const { code, stdout, stderr } = await runCommand(args, { cwd });
  expect({ code, stdout }).toEqual({ code: 1, stdout: '' });
  expect(stderr).toMatch(message);
  expect(stderr.trim().split('\n').length).toBeLessThanOrEqual(2);
}

describe('serve', () => {
  test('--demo generates a shop that is there after a restart, as are its cursors', async () => {
    const first = await serve(['--demo']);
    expect(first.url).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/graphql$/);
    const args = { table: 'local.shop.orders', columns: ['id'], first: 1 };
    const { pageInfo } = await first.read(args, 'pageInfo { endCursor }');
    expect(await first.stop()).toBe(0);
    const second = await serve([]);
    expect(await second.read({ ...args, after: pageInfo.endCursor }, 'rows totalCount')).toEqual({
      rows: [{ id: '2' }],
      totalCount: 50_000,
    });
  });

  test('a file is a table for scan and SQL, and is gone when no longer named', async () => {
    write('zip.codes.csv', 'zip,town\n08123,Anytown\n');
    const first = await serve(['zip.codes.csv']);
    const rows = [{ zip: '08123', town: 'Anytown' }];
    expect(await first.rows({ table: 'local.files.zip_codes' })).toEqual(rows);
    expect(await first.rows({ project: 'local', sql: 'FROM files.zip_codes' })).toEqual(rows);
    await first.stop('SIGKILL');
    expect(await (await serve([])).data('{ dataset(id: "local.files") { id } }')).toEqual({ dataset: null });
  });

  test('reads gadwall.yaml, with variables from the environment and paths from its own folder', async () => {
    mkdirSync(join(cwd, 'conf'));
    write('conf/g.yaml', 'dataDir: store\nlimits: { maxPageSize: "${PAGE}", maxBytesPerQuery: 1.5GiB }');
    const server = await serve(['--config', 'conf/g.yaml'], { PAGE: '7' });
    expect((await server.data('{ viewer { maxPageSize maxBytesPerQuery } }')).viewer).toEqual({
      maxPageSize: 7,
      maxBytesPerQuery: 1.5 * 2 ** 30,
    });
    expect(existsSync(join(cwd, 'conf/store/projects/local.duckdb'))).toBe(true);
  });

  test.each([
    ['server: { prot: 1 }', /unknown key server\.prot/],
    ['limits: { timeout: soon }', /limits\.timeout: must be a duration/],
    ['server: [', /not valid YAML.*line \d/],
    ['server: { secret: "${NOT_SET_ANYWHERE}" }', /server\.secret needs the environment variable NOT_SET_ANYWHERE/],
    ['projects: { p: { engine: postgres } }', /projects\.p\.engine: must be duckdb or bigquery/],
    ['projects: { p: { engine: bigquery, credentials: { serviceAccountPath: key.json } } }', /key\.json/],
  ])('the configuration %s is refused briefly', async (text, message) => {
    write('gadwall.yaml', text);
    await expectRefusal(['serve', '--port', '0'], message);
  });

  test('a missing or broken file is refused briefly', async () => {
    write('broken.parquet', 'not Parquet');
    await expectRefusal(['serve', 'absent.csv'], /There is no file absent\.csv/);
    await expectRefusal(['serve', 'broken.parquet'], /broken\.parquet/);
  });

  test('a busy port or data directory is refused briefly', async () => {
    const { port } = new URL((await serve([])).url);
    await expectRefusal(
      ['serve', '--port', port, '--data-dir', 'other'],
      new RegExp(`${port}: the port is already in use`),
    );
    await expectRefusal(['serve', '--port', '0'], /data directory is in use/);
  });

  test('a store of a later format is refused and left as it was', async () => {
    const dataDir = join(cwd, '.gadwall');
    await withStore(dataDir, (database) => database.run('UPDATE "$gadwall".format SET version = 99'));
    const before = readFileSync(join(dataDir, 'projects/local.duckdb'));
    await expectRefusal(['serve', '--port', '0'], /storage format 99/);
    expect(readFileSync(join(dataDir, 'projects/local.duckdb')).equals(before)).toBe(true);
  });
});

test('schema prints the committed schema, and creates nothing', async () => {
  await expect((await runCommand(['schema'], { cwd })).stdout).toMatchFileSnapshot(join(CHECKOUT, 'schema.graphql'));
  expect(existsSync(join(cwd, '.gadwall'))).toBe(false);
});

test('check passes good credentials, and fails bad ones without showing them', async () => {
  const double = await startDouble();
  onTestFinished(() => double.close());
  const check = (settings) => {
    write('gadwall.yaml', JSON.stringify({ projects: { [double.project]: projectOn(double, settings) } }));
    return runCommand(['check'], { cwd });
  };
  expect(await check({})).toMatchObject({ code: 0, stdout: expect.not.stringContaining('failed') });
  const { code, stdout } = await check({ credentials: { accessToken: 'wrong-secret' } });
  expect(code).toBe(1);
  expect(stdout).toMatch(/failed.*credentials/i);
  expect(stdout).not.toContain('wrong-secret');
});

test('--billing-project pays for a project that is only read', async () => {
  const double = await startDouble();
  onTestFinished(() => double.close());
  double.addTable('public-data.samples.words', {
    fields: [{ name: 'word', type: 'STRING' }],
    rows: [{ word: 'duck' }],
  });
  write('gadwall.yaml', JSON.stringify({ projects: { 'public-data': projectOn(double) } }));
  const server = await serve(['--project', 'public-data', '--billing-project', double.project]);
  const { execute } = await server.data(
    'mutation { execute(project: "public-data", sql: "SELECT word FROM `public-data.samples.words`") { result { rows } } }',
  );
  expect(execute.result.rows).toEqual([{ word: 'duck' }]);
  expect(await server.data('{ project(id: "public-data") { billingProject } }')).toEqual({
    project: { billingProject: double.project },
  });
  await expectRefusal(['serve', '--billing-project', double.project], /--billing-project applies to each --project/);
});

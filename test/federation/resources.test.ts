import { createHash } from 'node:crypto';
import { rmSync } from 'node:fs';
import { pino } from 'pino';
import { expect, test, vi } from 'vitest';
import { parseConfig } from '../../src/config.ts';
import { Read } from '../../src/execution/reads/read.ts';
import { openScope } from '../../src/execution/scope.ts';
import { startServices } from '../../src/services.ts';
import { startDouble } from '../support/double/index.ts';
import { projectOn, temporaryDirectory } from '../support/gateway.ts';
import { column, useTarget } from '../support/targets.ts';

const target = useTarget(async () => {
  const double = await startDouble();
  const fields = [column('id', 'INT64'), column('text', 'STRING')];
  for (const [name, count] of Object.entries({ small: 10, medium: 200_000, large: 1_000_000, endless: 8_000_000 })) {
    double.addTable(`data.${name}`, {
      fields,
      generated: {
        count,
        idColumn: 'id',
        row: (n) => ({ id: '0', text: createHash('sha512').update(String(n)).digest('hex').slice(0, 100) }),
      },
    });
  }
  const dataDir = temporaryDirectory();
  const duckdb = { memoryLimit: '64MiB', maxTempBytes: '160MiB', threads: 1 };
  const config = parseConfig({ dataDir, duckdb, projects: { [double.project]: projectOn(double) } });
  const services = await startServices(config, pino({ level: 'silent' }));
  const stop = async () => {
    await services.close();
    await double.close();
    rmSync(dataDir, { recursive: true });
  };
  return { double, services, stop };
});

function readOf(sql, signal = new AbortController().signal) {
  const scope = openScope(target.services, { role: 'admin', claims: {} }, signal);
  return new Read(scope, () => ({ kind: 'federated', sql, params: [] }), {});
}
const pageOf = (read, cursors = false) => read.page({ first: 1 }, { total: false, cursors });

async function staged() {
  const scratch = await target.services.engine.scratch();
  return scratch.all(
    "SELECT database_name FROM duckdb_databases() WHERE database_name <> '$bounds' AND NOT internal AND database_name <> 'memory'",
  );
}
const allIsFreed = () => vi.waitFor(async () => expect(await staged()).toEqual([]), { timeout: 10_000 });

// BigQuery has no fsum, so these aggregates are not pushed down and their rows are fetched.
test('an input larger than memory spills to disk', { timeout: 120_000 }, async () => {
  const { rows } = await pageOf(readOf('SELECT fsum(length(text) + id % 2)::BIGINT AS n FROM test-project.data.large'));
  expect(rows.text(0)).toBe('{"n":"100500000"}');
  await allIsFreed();
});

test('an input larger than the temporary limit is refused, and freed', { timeout: 120_000 }, async () => {
  const sql = 'SELECT fsum(length(text) + id % 2) FROM test-project.data.endless';
  await expect(pageOf(readOf(sql))).rejects.toMatchObject({ code: 'LIMIT_EXCEEDED' });
  await allIsFreed();
});

test('inputs are freed once a snapshot holds the result', async () => {
  await pageOf(readOf('FROM test-project.data.small'), true);
  await allIsFreed();
});

test('inputs are freed when one of them fails', async () => {
  target.double.faults.fail('ReadRows', { code: 'PERMISSION_DENIED', skip: 1 });
  await expect(pageOf(readOf('FROM test-project.data.small, test-project.data.medium'))).rejects.toMatchObject({
    code: 'FORBIDDEN',
  });
  await allIsFreed();
});

test('inputs are freed when the caller leaves while they are fetched', async () => {
  const caller = new AbortController();
  target.double.faults.hang('ReadRows');
  const page = pageOf(readOf('FROM test-project.data.small ORDER BY id', caller.signal));
  await vi.waitFor(async () => expect(await staged()).not.toEqual([]), { timeout: 10_000 });
  caller.abort();
  await expect(page).rejects.toMatchObject({ code: 'ABORTED' });
  target.double.faults.clear();
  await allIsFreed();
});

test('a stream starts before its input has all come, and is freed when its reader leaves', async () => {
  const caller = new AbortController();
  target.double.log.clear();
  const { stream } = await readOf('FROM test-project.data.endless', caller.signal).stream();
  await stream.parts[Symbol.asyncIterator]().next();
  expect(target.double.log.of('ReadRows').reduce((sum, { rowsSent }) => sum + rowsSent, 0)).toBeLessThan(4_000_000);
  caller.abort();
  await allIsFreed();
});

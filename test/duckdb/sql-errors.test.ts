import { afterAll, expect, test } from 'vitest';
import { engineError } from '../../src/duckdb/errors.ts';
import { badInput } from '../../src/errors.ts';
import { failureOf, startProject } from './sql-project.ts';

const { engine, database, dataDir, stop } = await startProject();
afterAll(stop);

const explained = (work) => failureOf(work.catch((error) => Promise.reject(engineError(error))));

test.each([
  ['SELECT CAST(_r.c0 AS INT) FROM (SELECT city FROM shop.orders) _r(c0)', { code: 'BAD_INPUT' }],
  ['SELECT id + 9223372036854775807 FROM shop.orders', { code: 'BAD_INPUT' }],
  ["INSERT INTO shop.orders (id, city) VALUES (1, 'x')", { code: 'ALREADY_EXISTS' }],
  [
    'INSERT INTO shop.orders (id) VALUES (9)',
    { code: 'BAD_INPUT', message: 'The required column city cannot be null.' },
  ],
  ['FROM shop.ledger', { code: 'NOT_FOUND', staleMetadata: true }],
  ['SELECT _r.gone FROM shop.orders _r', { code: 'NOT_FOUND', staleMetadata: true }],
])('%s is explained without its SQL', async (sql, expected) => {
  const failure = await explained(database.run(sql));
  expect(failure).toMatchObject(expected);
  expect(JSON.stringify(failure)).not.toMatch(/SELECT|LINE|_r|c0|\$own/);
});

test('a write that conflicts with another is aborted', async () => {
  const update = 'UPDATE shop.orders SET amount = 1';
  const failure = await database.transaction(async (session) => {
    await session.run(update);
    return explained(database.run(update));
  });
  expect(failure.code).toBe('ABORTED');
});

test('running out of memory is a limit, and names no path', async () => {
  const small = await engine.open({ path: ':memory:', memoryLimit: 20_000_000 });
  const failure = await explained(small.run('SELECT len(list(i)) FROM range(20000000) t(i)'));
  expect(failure.code).toBe('LIMIT_EXCEEDED');
  expect(JSON.stringify(failure)).not.toContain(dataDir);
});

test('other errors are left as they are', async () => {
  const io = await database.run(`FROM read_csv('${engine.tempFiles().newPath()}')`).catch((error) => error);
  for (const error of [io, badInput('Conversion Error: no'), new TypeError('x'), 'text']) {
    expect(engineError(error)).toBe(error);
  }
});

import { expect, onTestFinished, test } from 'vitest';
import { JobHistory } from '../../src/connectors/embedded/jobs/history.ts';
import { JOBS_TABLE } from '../../src/connectors/embedded/store.ts';
import { startEngine } from '../support/engine.ts';

/** The jobs that a history of two keeps, newest first, after one from each of `holders`. */
async function keptAfter(holders) {
  const { engine, stop } = await startEngine();
  onTestFinished(stop);
  const database = await engine.scratch();
  const history = new JobHistory(database, 2);
  await database.exclusive(async (session) => {
    await session.run(`CREATE SCHEMA ${JOBS_TABLE.slice(0, JOBS_TABLE.lastIndexOf('.'))}; CREATE TABLE ${JOBS_TABLE}
      (id VARCHAR, parent VARCHAR, position BIGINT, created_at BIGINT, keyed BOOLEAN, done BOOLEAN, record VARCHAR)`);
    for (const [n, shareHolder] of holders.entries()) {
      if (shareHolder) await history.trim(session, shareHolder);
      await history.add(session, { ref: { jobId: `${n}` }, state: 'DONE', createdAt: Date.now(), shareHolder });
    }
  });
  return (await history.list({}, 1000, undefined)).jobs.map(({ ref }) => Number(ref.jobId));
}

test('jobs that were stored with no share holder are trimmed', async () => {
  expect(await keptAfter([undefined, undefined, undefined, 'a', 'a'])).toEqual([4, 3]);
});

test('the jobs of callers who never return are trimmed at twenty shares', async () => {
  const kept = await keptAfter(Array.from({ length: 51 }, (_, n) => `caller${n}`));
  expect([kept.length, kept[0]]).toEqual([40, 50]);
});

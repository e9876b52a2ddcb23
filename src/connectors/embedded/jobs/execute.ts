import type { Session } from '../../../duckdb/session.ts';
import type { ScriptStatement } from '../../../duckdb/guard/index.ts';
import { badInput } from '../../../errors.ts';
import { tableId } from '../../../plan/ids.ts';
import type { JobSpec } from '../../../plan/job.ts';
import { openDestination, targetOf, type SourceRows } from '../destination/index.ts';
import { explainRefusal } from '../../../duckdb/errors.ts';
import type { JobContext, JobTask } from './live-job.ts';
import { runScript } from './script.ts';

export async function prepareExecute(
  { statement, destination }: Extract<JobSpec, { kind: 'execute' }>,
  parts: JobContext,
  signal: AbortSignal,
): Promise<JobTask> {
  const { catalog, clientSql } = parts.workspace;
  const script = await clientSql.split(statement, signal);
  const [first] = script as [ScriptStatement];
  const statementType = script.length > 1 ? 'SCRIPT' : first.statementType;
  if (!destination) {
    return {
      statementType,
      writes: script
        .flatMap(({ targets }) => targets)
        .map(({ action, ...name }) => ({ ...name, reach: action === 'alter' ? 'alter' : 'change' })),
      run: (job) => runScript(job, statement, script, parts),
    };
  }
  if (statementType !== 'SELECT')
    throw badInput(`A destination is for one SELECT, and this is ${statementType}.`, 'Leave it out.');
  return {
    statementType,
    writes: [targetOf(destination)],
    run: (job) =>
      job.commit(async (session) => {
        await clientSql.enter(statement, session);
        const { query, fields = [], tables, explainError } = await first.check(session);
        const explain = (error: unknown): Promise<never> => Promise.reject(explainError(explainRefusal(error)));
        const readsItself = tables.some((table) => tableId(table) === tableId(destination.ref));
        const rows = readsItself ? await copyToTempTable(session, { query, fields }).catch(explain) : { query, fields };
        const append = await openDestination(session, catalog, destination, { fields });
        return { outputRows: await append(rows).catch(explain) };
      }),
  };
}

/** Copies rows that come from the very table that is about to be emptied or changed. */
export async function copyToTempTable(session: Session, { query, fields }: SourceRows): Promise<SourceRows> {
  await session.run({ ...query, sql: `CREATE TEMP TABLE "$rows" AS ${query.sql}` });
  return { query: { sql: 'FROM temp.main."$rows"' }, fields };
}

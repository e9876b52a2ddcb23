import type { Session } from '../../../duckdb/session.ts';
import type { ScriptStatement } from '../../../duckdb/guard/index.ts';
import { GadwallError } from '../../../errors.ts';
import type { Statement } from '../../../plan/plan.ts';
import { explainWrite } from '../../../duckdb/errors.ts';
import type { JobContext, LiveJob } from './live-job.ts';
import { ended, failureOf, type JobRecord, type JobOutcome } from './record.ts';
import { runStatement } from './statement.ts';

const BEGIN = 'BEGIN_TRANSACTION';
const COMMIT = 'COMMIT_TRANSACTION';
const ROLLBACK = 'ROLLBACK_TRANSACTION';

/** Outside BEGIN and COMMIT, each statement commits by itself, with its child job. The last also holds the outcome. */
export async function runScript(
  job: LiveJob,
  source: Statement,
  script: readonly ScriptStatement[],
  parts: JobContext,
): Promise<void> {
  checkTransactions(script);
  const { workspace } = parts;
  const isScript = script.length > 1;
  const effect = script.some(({ targets }) => targets.length > 0) ? 'structure' : 'jobs';
  const owner = job.record.shareHolder ?? '';
  let index = 0;

  async function runAll(session: Session): Promise<void> {
    let inTransaction = false;
    let hasChanges = false;
    let lastRows: JobOutcome = {};
    for (; index < script.length; index++) {
      const statement = script[index] as ScriptStatement;
      const type = statement.statementType;
      const child = childOf(job.record, statement, index);
      try {
        if (!inTransaction) await session.run('BEGIN');
        if (type === ROLLBACK) await session.run('ROLLBACK; BEGIN');
        const isControl = [BEGIN, COMMIT, ROLLBACK].includes(type);
        if (isControl) inTransaction = type === BEGIN;
        const outcome = isControl ? {} : await runStatement(session, statement, owner, parts);
        if (outcome.rows) lastRows = outcome;
        hasChanges ||= statement.targets.length > 0;
        if (inTransaction) {
          job.unsavedChildren.push(ended(child, outcome));
          continue;
        }
        if (isScript && hasChanges) await job.markCommitted(session);
        if (isScript) await job.saveChildren(session, ended(child, outcome));
        if (index === script.length - 1) await job.succeedIn(session, isScript ? lastRows : outcome);
        await workspace.commit(session, effect);
        job.unsavedChildren.length = 0;
      } catch (cause) {
        if (!isScript) throw cause;
        const error = withStatementPosition(explainWrite(cause), statement);
        job.unsavedChildren.push(ended(child, { error: failureOf(error) }));
        throw error;
      }
    }
  }

  await workspace.database.exclusive(async (session) => {
    await workspace.clientSql.enter(source, session);
    await job.following(
      session,
      () => runAll(session),
      (fraction) => (index + fraction) / script.length,
    );
  }, job.signal);
}

/** A script has no branches, so this is known before any of it runs. */
function checkTransactions(script: readonly ScriptStatement[]): void {
  const refusal = ({ position }: ScriptStatement, message: string, hint?: string): GadwallError =>
    new GadwallError('INVALID_QUERY', `${message} None of the script was run.`, { hint, position });
  let open: ScriptStatement | undefined;
  for (const statement of script) {
    const type = statement.statementType;
    if (type === BEGIN && open) throw refusal(statement, 'A transaction cannot begin inside another.');
    if ((type === COMMIT || type === ROLLBACK) && !open)
      throw refusal(statement, 'There is no transaction to end here.');
    if ([BEGIN, COMMIT, ROLLBACK].includes(type)) open = type === BEGIN ? statement : undefined;
  }
  if (open) throw refusal(open, 'The script leaves a transaction open.', 'End it with COMMIT or ROLLBACK.');
}

function childOf(
  { ref, labels, shareHolder }: JobRecord,
  { text: sql, statementType }: ScriptStatement,
  index: number,
): JobRecord {
  const now = Date.now();
  return {
    ref: { ...ref, jobId: `script_${ref.jobId}_${index}` },
    parent: ref,
    kind: 'QUERY',
    state: 'RUNNING',
    warnings: [],
    labels,
    shareHolder,
    createdAt: now,
    startedAt: now,
    sql,
    statementType,
    configuration: { jobType: 'QUERY', query: { query: sql, useLegacySql: false } },
  };
}

/** An error with no place of its own gets that of its statement. */
function withStatementPosition(error: unknown, { position }: ScriptStatement): unknown {
  if (!(error instanceof GadwallError) || error.details.position) return error;
  return new GadwallError(error.code, error.message, { ...error.details, position }, error);
}

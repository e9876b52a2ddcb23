import { ResultReturnType } from '@duckdb/node-api';
import { mapColumns } from '../../../duckdb/native-types.ts';
import type { Query, Session } from '../../../duckdb/session.ts';
import type { ChangedObject, ScriptStatement } from '../../../duckdb/guard/index.ts';
import type { Field } from '../../../plan/field.ts';
import type { TableRef } from '../../../plan/ids.ts';
import { checkTableName } from '../../../plan/names.ts';
import {
  followColumns,
  followingRowIds,
  moveDetails,
  newTableDetails,
  readDetails,
  removeDetails,
  saveDetails,
} from '../details.ts';
import { qualifiedName } from '../store.ts';
import { checkNewDatasetName, refuseServed } from '../write/checks.ts';
import type { WritableProject } from '../write/workspace.ts';
import type { JobContext } from './live-job.ts';
import type { JobOutcome } from './record.ts';

const DML = ['INSERT', 'UPDATE', 'DELETE', 'MERGE', 'TRUNCATE_TABLE'];
/** Every way to update a row has one of these words, even in an INSERT. */
const UPDATING = /\b(?:UPDATE|REPLACE)\b/i;

/** Runs one of a caller's statements in the open transaction, and keeps the details in step with it. */
export async function runStatement(
  session: Session,
  statement: ScriptStatement,
  owner: string,
  { workspace, results }: JobContext,
): Promise<JobOutcome> {
  const { query, fields, changes, explainError } = await statement.check(session);
  const explain = (error: unknown): Promise<never> => Promise.reject(explainError(error));
  if (fields) {
    const rows = await results.store(session, { query, fields }, owner, session.signal as AbortSignal).catch(explain);
    return { rows, outputRows: rows.count };
  }
  for (const change of changes) await checkChange(session, workspace, change);
  const follow = await trackSchemaChange(session, workspace.project, changes);
  const [target] = DML.includes(statement.statementType) && UPDATING.test(statement.text) ? changes : [];
  const updated = target ? await workspace.catalog.findFolded(target) : undefined;
  const { result: affectedRows } = await followingRowIds(session, updated, () =>
    countChanged(session, query).catch(explain),
  );
  await follow();
  return DML.includes(statement.statementType) ? { affectedRows } : {};
}

async function checkChange(
  session: Session,
  { project, catalog }: WritableProject,
  change: ChangedObject,
): Promise<void> {
  const { action, dataset, table } = change;
  if (table !== undefined) {
    if (action === 'create') checkTableName(table);
    return refuseServed({ project, dataset, table }, (await readDetails(session, change)).kind);
  }
  if (action === 'create') checkNewDatasetName({ project, dataset });
  for (const { ref, kind } of (await catalog.listTables(dataset)) ?? []) refuseServed(ref, kind);
}

/** Call before the statement. Gives what to call after it. */
async function trackSchemaChange(
  session: Session,
  project: string,
  [change, renamed]: readonly ChangedObject[],
): Promise<() => Promise<unknown>> {
  if (!change) return async () => {};
  if (renamed) return () => moveDetails(session, change, renamed.table as string);
  switch (change.action) {
    case 'write':
      return () => saveDetails(session, change);
    case 'drop':
      return () => removeDetails(session, change);
    case 'create':
      return async () =>
        saveDetails(
          session,
          change,
          change.table ? await newTableDetails(session, change.dataset) : { createdAt: Date.now() },
        );
    case 'alter': {
      const fieldsNow = async (): Promise<Field[]> => {
        const columns = await session.describe(`SELECT * FROM ${qualifiedName({ ...change, project } as TableRef)}`);
        return mapColumns(columns).map(({ field }) => field);
      };
      const before = await fieldsNow();
      return async () =>
        saveDetails(session, change, followColumns(await readDetails(session, change), before, await fieldsNow()));
    }
  }
}

/** With RETURNING, DuckDB gives the rows in the place of their number. */
async function countChanged(session: Session, { sql, values, types }: Query): Promise<number> {
  const result = await session.call(() => session.connection.run(sql, values, types));
  try {
    return result.returnType === ResultReturnType.QUERY_RESULT ? result.rowCount : result.rowsChanged;
  } finally {
    result.closeSync();
  }
}

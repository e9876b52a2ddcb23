import type { Session } from '../../../duckdb/session.ts';
import { repeatedKeyIn } from '../../../plan/repeated-keys.ts';
import type { Ddl } from '../../../plan/write.ts';
import type { Writer } from '../../writes.ts';
import { alterTable, isDescriptive } from './alter.ts';
import { alterDataset, createDataset, createTable, createView, deleteDataset, deleteTable } from './ddl.ts';
import { explainWrite } from '../../../duckdb/errors.ts';
import { writeRows, writeStream } from './rows.ts';
import type { WritableProject, WriteTarget } from './workspace.ts';

export function createWriter(workspace: WritableProject): Writer {
  const explain = (error: unknown): Promise<never> => Promise.reject(explainWrite(error));
  return {
    ddl: (change, { signal }) =>
      workspace
        .write(namesOf(change), signal, () =>
          workspace.transaction('structure', signal, (session) => apply(session, workspace, change)),
        )
        .catch(explain),
    rows: (write, context) =>
      workspace.database
        .retrying(() => writeRows(workspace, write, context))
        .catch((error: unknown) => explain(repeatedKeyIn(error, write) ?? error)),
    stream: (write, context) => writeStream(workspace, write, context).catch(explain),
  };
}

function namesOf(ddl: Ddl): WriteTarget[] {
  if (ddl.kind !== 'alterTable') return [ddl.ref];
  const { ref, change } = ddl;
  const altered: WriteTarget = { ...ref, reach: isDescriptive(change) ? 'append' : 'alter' };
  return change.kind === 'renameTo' ? [altered, { ...ref, table: change.name }] : [altered];
}

function apply(session: Session, { catalog, clientSql }: WritableProject, change: Ddl): Promise<void> {
  const context = { session, catalog, clientSql };
  switch (change.kind) {
    case 'createDataset':
      return createDataset(context, change);
    case 'alterDataset':
      return alterDataset(context, change);
    case 'deleteDataset':
      return deleteDataset(context, change);
    case 'createTable':
      return createTable(context, change);
    case 'createView':
      return createView(context, change);
    case 'alterTable':
      return alterTable(context, change);
    case 'deleteTable':
      return deleteTable(context, change);
  }
}

import { nameOf } from '../../config/grant-scope.ts';
import type { Connector } from '../../connectors/connector.ts';
import { GadwallError, hasCode } from '../../errors.ts';
import type { TableInfo } from '../../plan/catalog.ts';
import { tableId, type TableRef } from '../../plan/ids.ts';
import { checkRequired } from '../../plan/row-set.ts';
import type { Ddl, RowWrite } from '../../plan/write.ts';
import type { Place } from '../../state/epochs.ts';
import { writingTo } from '../admission.ts';
import { audited } from '../audit.ts';
import { newUsage, withCall } from '../call.ts';
import { concealError } from '../conceal.ts';
import { onlyOnce, type Idempotency } from './idempotency.ts';
import { withFreshTables } from '../reads/read.ts';
import { checkRowRule } from './row-rule.ts';
import type { Scope } from '../scope.ts';

// The one road for a change: check the project, authorise, mark the epoch, run.

export function writableConnector({ catalog }: Scope, project: string): Connector {
  const connector = catalog.connector(project);
  if (connector.project.writable) return connector;
  throw new GadwallError('READ_ONLY', `The project ${project} is read-only.`, {
    hint: 'Set `writable: true` on it in the configuration.',
  });
}

export function changeCatalog(scope: Scope, asked: Ddl): Promise<void> {
  const { ref, kind: action } = asked;
  return audited(
    scope,
    'write',
    { action, target: nameOf(ref), sql: 'sql' in asked ? asked.sql : undefined },
    async () => {
      const connector = writableConnector(scope, ref.project);
      const change = scope.access.authoriseChange(
        asked.kind === 'alterTable' ? { ...asked, table: await scope.catalog.wholeTable(asked.ref) } : asked,
      );
      // Views can depend on what changes, and a rename touches two names.
      await whileWriting(scope, [{ project: ref.project }], () =>
        withCall(writingTo(scope, ref.project), ref.project, {}, newUsage(), (call) =>
          connector.writer.ddl(change, call),
        ),
      );
    },
  );
}

/** False where `ifExists` found nothing. */
export async function deleteFromCatalog(scope: Scope, change: Ddl, ifExists: boolean): Promise<boolean> {
  writableConnector(scope, change.ref.project);
  try {
    await changeCatalog(scope, change);
    return true;
  } catch (error) {
    if (ifExists && hasCode(error, 'NOT_FOUND')) return false;
    throw error;
  }
}

/** Gives the number of rows affected. `build` is called again where the table turns out to have changed. */
export function changeRows(
  scope: Scope,
  ref: TableRef,
  build: (table: TableInfo) => RowWrite,
  idempotency?: Idempotency,
): Promise<number> {
  const connector = writableConnector(scope, ref.project);
  return withFreshTables(scope, async (tableOf) => {
    const table = await tableOf(ref);
    if (table.kind !== 'TABLE') {
      throw new GadwallError('READ_ONLY', `${tableId(ref)} is ${table.kind}, and only the rows of a TABLE can change.`);
    }
    const asked = build(table);
    return audited(
      scope,
      'write',
      { action: asked.kind, target: tableId(ref) },
      () => writeRows(scope, connector, asked, idempotency),
      (affectedRows) => ({ affectedRows }),
    );
  });
}

async function writeRows(
  scope: Scope,
  connector: Connector,
  asked: RowWrite,
  idempotency?: Idempotency,
): Promise<number> {
  const { access, catalog } = scope;
  const { ref } = asked;
  const write = access.authoriseChange({
    ...asked,
    table: access.isRuled(ref) ? await catalog.wholeTable(ref) : asked.table,
  });
  if ('rows' in write && write.rows.count === 0) return 0;
  await checkRowRule(scope, write);
  const concealed = async (work: () => Promise<number>): Promise<number> =>
    work().catch((error: unknown) => Promise.reject(concealError(error, access.secretsOf(write))));
  return onlyOnce(scope, idempotency, (attempt) =>
    concealed(async () => {
      // Only now, since a rule can fill in a required column.
      if (write.kind === 'insert') checkRequired(write.rows, write.table);
      return whileWriting(scope, [ref], () =>
        withCall(writingTo(scope, tableId(ref)), ref.project, {}, newUsage(), (call) =>
          connector.writer.rows(write, { ...call, attempt }),
        ),
      );
    }),
  );
}

async function whileWriting<T>({ services }: Scope, places: readonly Place[], work: () => Promise<T>): Promise<T> {
  const end = await services.state.epochs.begin(places);
  try {
    return await work();
  } finally {
    await end();
  }
}

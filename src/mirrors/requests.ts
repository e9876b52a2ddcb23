import { untilAborted } from '../until-aborted.ts';
import { badInput, GadwallError } from '../errors.ts';
import type { TableInfo } from '../plan/catalog.ts';
import { tableId, type TableRef } from '../plan/ids.ts';
import { writingTo } from '../execution/admission.ts';
import { audited } from '../execution/audit.ts';
import { newUsage, withCall } from '../execution/call.ts';
import type { Scope } from '../execution/scope.ts';
import type { Copy } from './copy.ts';
import type { Mirrors, MirrorStatus } from './index.ts';

export type RollupStatus = MirrorStatus & { readonly name: string };

/** What the caller may know of a table's mirror. Undefined where it has none, or the caller cannot read the table. */
export async function mirrorStatus(mirrors: Mirrors, scope: Scope, ref: TableRef): Promise<MirrorStatus | undefined> {
  const mirror = mirrors.of(ref);
  return mirror && scope.access.permissions(ref).includes('read') ? statusOf(mirror, scope, ref) : undefined;
}

export function rollupStatuses(mirrors: Mirrors, scope: Scope, ref: TableRef): Promise<RollupStatus[]> {
  const rollups = scope.access.permissions(ref).includes('read') ? mirrors.rollupsOf(ref) : [];
  return Promise.all(rollups.map(async (copy) => ({ name: copy.kind.name, ...(await statusOf(copy, scope, ref)) })));
}

async function statusOf(copy: Copy, { access }: Scope, ref: TableRef): Promise<MirrorStatus> {
  const { state, asOf, rowCount, byteCount, coveredFrom, bytesBilled, error } = copy.status({
    epoch: await copy.sharedEpoch(),
  });
  // Counts are shown to those from whom a table's own would not be hidden.
  const shown = access.describe({ ref, kind: 'TABLE', fields: [], rowCount, byteCount });
  const seesCounts = shown.rowCount !== undefined && shown.byteCount !== undefined;
  return {
    state,
    asOf,
    ...(seesCounts && { rowCount, byteCount, coveredFrom }),
    bytesBilled: access.caller.role === 'admin' ? bytesBilled : undefined,
    // The reason can name a hidden column, or tell of the project's spending.
    error: error && (access.caller.role === 'admin' ? error : 'The latest refresh failed.'),
  };
}

/** Copies the table afresh, or only what has changed, and waits for that. The copy goes on if the caller leaves. */
export async function refreshMirror(
  mirrors: Mirrors,
  scope: Scope,
  ref: TableRef,
  changesOnly: boolean,
): Promise<TableInfo> {
  const table = await scope.catalog.requireTable(ref);
  if (scope.access.caller.role !== 'admin') {
    throw new GadwallError('FORBIDDEN', 'Only admin can refresh a mirror, since the project pays for each copy.', {
      hint: 'To read the newest rows, pass options: { maxStalenessMs: 0 }.',
    });
  }
  // The mirror goes first, since the rollups may be built from it.
  const copies = [mirrors.of(ref) ?? [], mirrors.rollupsOf(ref)].flat();
  if (copies.length === 0)
    throw badInput(`${tableId(ref)} has no mirror.`, 'Add it to `mirrors` or `rollups` in the configuration.');
  const refreshAll = async (): Promise<void> => {
    for (const each of copies) await each.refreshNow(changesOnly ? 'changes' : 'all');
  };
  const copy = (): Promise<unknown> =>
    withCall(writingTo(scope, `the mirror of ${tableId(ref)}`), ref.project, {}, newUsage(), ({ signal }) =>
      untilAborted(refreshAll(), signal).catch((error: unknown) => {
        if (error !== signal.reason || !(error instanceof GadwallError)) throw error;
        throw new GadwallError(error.code, error.message, { hint: 'The copy goes on. Follow it in Table.mirror.' });
      }),
    );
  await audited(scope, 'write', { action: 'refreshMirror', target: tableId(ref) }, copy);
  return table;
}

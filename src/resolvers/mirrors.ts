import type { MirrorStatus } from '../mirrors/index.ts';
import * as requests from '../mirrors/requests.ts';
import { tableChanges } from '../catalog/table-changes.ts';
import type { TableSummary } from '../plan/catalog.ts';
import { parseTableId } from '../plan/ids.ts';
import type { Context } from './context.ts';
import { freshEachTime } from './jobs.ts';

export type { MirrorStatus };

export function mirrorOf({ ref }: TableSummary, { mirrors, scope }: Context): Promise<MirrorStatus | undefined> {
  return requests.mirrorStatus(mirrors, scope, ref);
}

export function refreshMirror(id: string, { mirrors, scope }: Context): Promise<TableSummary> {
  return requests.refreshMirror(mirrors, scope, parseTableId(id));
}

export async function followTable(id: string, context: Context): Promise<AsyncGenerator<TableSummary>> {
  return freshEachTime(await tableChanges(context.scope, parseTableId(id)), context);
}

import { advise, type Advice, type Suggestion } from '../mirrors/advice/advice.ts';
import type { MirrorStatus } from '../mirrors/index.ts';
import * as requests from '../mirrors/requests.ts';
import { GadwallError } from '../errors.ts';
import type { TableSummary } from '../plan/catalog.ts';
import { parseTableId } from '../plan/ids.ts';
import type { Context } from './context.ts';
import { freshEachTime } from './jobs.ts';

export type { Advice, MirrorStatus, Suggestion };
export type RollupStatus = requests.RollupStatus;

export function adviceOf({ mirrors, scope }: Context): Promise<Advice> | undefined {
  return mirrors.history && advise(scope, mirrors.history);
}

export function rollupsOf({ ref }: TableSummary, { mirrors, scope }: Context): Promise<RollupStatus[]> {
  return requests.rollupStatuses(mirrors, scope, ref);
}

export function mirrorOf({ ref }: TableSummary, { mirrors, scope }: Context): Promise<MirrorStatus | undefined> {
  return requests.mirrorStatus(mirrors, scope, ref);
}

export function refreshMirror(id: string, changesOnly: boolean, { mirrors, scope }: Context): Promise<TableSummary> {
  return requests.refreshMirror(mirrors, scope, parseTableId(id), changesOnly);
}

export async function followTable(id: string, context: Context): Promise<AsyncGenerator<TableSummary>> {
  const { services, catalog, access, signal } = context.scope;
  const ref = parseTableId(id);
  const table = await catalog.requireTable(ref);
  access.require('read', ref);
  if (access.secretsOf({ kind: 'select', from: { kind: 'table', table }, fields: [], orderBy: [] })?.rows) {
    throw new GadwallError(
      'FORBIDDEN',
      'tableChanged is not offered under a row rule: it would tell when hidden rows change.',
    );
  }
  return freshEachTime(await services.watcher.changes(table, signal), context);
}

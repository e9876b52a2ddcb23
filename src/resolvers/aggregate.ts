import { Read } from '../execution/reads/read.ts';
import { selectGroups, type GroupsRequest } from '../plan/aggregate.ts';
import { parseTableId } from '../plan/ids.ts';
import type { Context } from './context.ts';
import type { ReadOptions } from './plans.ts';

export interface AggregateArguments extends Omit<GroupsRequest, 'shape'> {
  readonly table: string;
  readonly options?: ReadOptions | null;
}

export function aggregateRead(args: AggregateArguments, { scope }: Context): Read {
  const ref = parseTableId(args.table);
  return new Read(
    scope,
    async (table) => selectGroups({ source: { kind: 'table', table: await table(ref) } }, args),
    args.options,
  );
}

import { insertSelected } from '../execution/writes/write.ts';
import { Read } from '../execution/reads/read.ts';
import type { Federated } from '../plan/federated.ts';
import { parseTableId } from '../plan/ids.ts';
import type { Context } from './context.ts';
import { parseTableOptions, type TableOptionsInput } from './options.ts';
import { parseParams, type ParamInput } from './params.ts';
import type { ReadOptions } from './plans.ts';
import type { WriteResult } from './rows.ts';

export interface FederatedArguments {
  readonly sql: string;
  readonly params?: readonly ParamInput[] | null;
  readonly options?: ReadOptions | null;
}

function planOf({ sql, params, options }: FederatedArguments): Federated {
  return { kind: 'federated', sql, params: parseParams(params), defaultDataset: options?.defaultDataset ?? undefined };
}

export function federatedRead(args: FederatedArguments, { scope }: Context): Read {
  const plan = planOf(args);
  return new Read(scope, () => plan, args.options);
}

export async function insertFrom(
  args: FederatedArguments & {
    readonly table: string;
    readonly create?: TableOptionsInput | null;
    readonly idempotencyKey?: string | null;
  },
  { scope }: Context,
): Promise<WriteResult> {
  const ref = parseTableId(args.table);
  const insert = { ref, plan: planOf(args), create: args.create ? parseTableOptions(args.create) : undefined };
  const key = args.idempotencyKey;
  const idempotency = typeof key === 'string' ? { key, request: ['insertFrom', insert] } : undefined;
  return {
    affectedRows: await insertSelected(scope, { kind: 'insertFrom', ...insert }, args.options ?? {}, idempotency),
    table: { ref, kind: 'TABLE' },
  };
}

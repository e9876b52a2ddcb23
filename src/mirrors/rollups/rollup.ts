import type { RollupConfig } from '../../config/rollups.ts';
import { parseTableId } from '../../plan/ids.ts';
import type { AggregateSource } from '../../plan/plan.ts';
import type { CopyKind } from '../kind.ts';
import { rollupPlan } from './definition.ts';
import { onRollup } from './rewrite.ts';

/** A rollup holds a table's groups by some keys, with measures that can be added up again. */
export function rollupOf(config: RollupConfig): CopyKind {
  return {
    title: `the rollup ${config.name}`,
    name: config.name,
    servedBy: 'ROLLUP',
    origin: parseTableId(config.table),
    settings: config,
    identity: ['rollup', config.name, config.groupBy, config.measures],
    plan: (rows, partKey) => rollupPlan(config, rows, partKey),
    answer: (plan, held, local, spans) => onRollup(plan, { groups: held.select.from as AggregateSource, local, spans }),
  };
}

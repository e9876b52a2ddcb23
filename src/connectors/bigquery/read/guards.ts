import { badInput, GadwallError } from '../../../errors.ts';
import { tableId } from '../../../plan/ids.ts';
import { mapTableReads, predicatePaths } from '../../../plan/inspect.ts';
import type { Plan, Predicate, Select, TableSource } from '../../../plan/plan.ts';
import { checkRestriction } from '../../../sql/googlesql-restriction.ts';
import { refusePicoseconds } from '../catalog/fields.ts';
import { isStored } from '../catalog/table-info.ts';

/** Refuses, with no call, what BigQuery would refuse less clearly and what it must never be sent. */
export function checkPlan(plan: Plan): void {
  if (plan.kind !== 'select') return;
  refusePicoseconds(plan.fields);
  mapTableReads(plan, (read, source) => {
    if (source.restriction !== undefined) checkRestriction(source.restriction);
    if (source.asOf !== undefined && !isStored(source.table)) {
      throw new GadwallError('UNSUPPORTED', `${tableId(source.table.ref)} keeps no history to read with asOf.`, {
        hint: 'Only ordinary tables do: not views, external tables or wildcard tables.',
      });
    }
    checkPartitionFilter(read, source);
    return read;
  });
}

function checkPartitionFilter({ where }: Select, { table, restriction = '' }: TableSource): void {
  if (!table.partitioning?.requireFilter) return;
  const { column } = table.partitioning;
  const names = (column ? [column] : ['_PARTITIONTIME', '_PARTITIONDATE']).map((name) => name.toLowerCase());
  // Whether a restriction that names the column can prune by it is for BigQuery to say.
  if (names.some((name) => restriction.toLowerCase().includes(name)) || (where && limitsPartitions(where, names)))
    return;
  const name = column ?? '_PARTITIONTIME';
  throw badInput(
    `${tableId(table.ref)} can only be read with a filter on its partition column, ${name}.`,
    `Add a condition on ${name} that every row must meet, outside any \`or\` with other columns.`,
  );
}

function limitsPartitions(predicate: Predicate, names: readonly string[]): boolean {
  if (predicate.kind === 'and') return predicate.parts.some((part) => limitsPartitions(part, names));
  if (predicate.kind === 'or') return predicate.parts.every((part) => limitsPartitions(part, names));
  const fieldPaths = predicatePaths(predicate);
  return fieldPaths.length > 0 && fieldPaths.every(([field]) => names.includes(field?.name.toLowerCase() ?? ''));
}

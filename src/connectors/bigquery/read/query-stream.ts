import type { RelationStream } from '../../../duckdb/relation.ts';
import type { Plan } from '../../../plan/plan.ts';
import type { CallContext } from '../../../duckdb/reader/reader.ts';
import { firstReplyRows, resultFields } from '../results/result-rows.ts';
import { resultStream } from '../results/result-stream.ts';
import type { BigQueryClients } from '../services.ts';
import { planQuery } from './plan-query.ts';

/** Runs a plan as a query, and gives its whole result. */
export async function queryStream(
  services: BigQueryClients,
  plan: Plan,
  context: CallContext,
): Promise<RelationStream> {
  const { sql, view } = planQuery(services.project, plan, context);
  const options = {
    maxResults: firstReplyRows(services, Infinity, context),
    needsJob: context.transport === 'STORAGE',
  };
  const reply = await services.queries.select(sql, options, context);
  const mayBeOrdered = plan.kind === 'select' ? plan.orderBy.length > 0 : /\border\b/i.test(plan.sql);
  return resultStream(services, reply, resultFields(reply, view.planned), mayBeOrdered, context);
}

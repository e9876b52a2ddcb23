import { jsonPage } from '../../../duckdb/json-rows.ts';
import { streamOf } from '../../../duckdb/relation.ts';
import { GadwallError } from '../../../errors.ts';
import type { JobResult } from '../../../plan/job.ts';
import type { CallContext, Reader } from '../../../duckdb/reader/reader.ts';
import type { StoredRows } from './record.ts';
import type { ResultFiles } from './result-files.ts';
import type { EmbeddedJobs } from './runner.ts';

export function createResultReader(jobs: EmbeddedJobs, files: ResultFiles): Reader<JobResult> {
  const rowsOf = async ({ job }: JobResult, { usage }: CallContext): Promise<StoredRows> => {
    const [record] = await jobs.get([job]);
    if (!record?.rows) {
      const hint = record?.destination ? 'Read its destination table.' : 'Only a SELECT has rows.';
      throw new GadwallError('NOT_FOUND', 'The job stored no rows.', { hint });
    }
    usage.servedBy.add('DUCKDB');
    usage.asOf = record.startedAt;
    usage.job = record.ref;
    return record.rows;
  };
  return {
    async explain(plan, context) {
      const { fields } = files.relation(await rowsOf(plan, context));
      return { statementType: 'SELECT', fields, estimatedBytes: 0, steps: [{ servedBy: 'DUCKDB' }] };
    },
    count: async (plan, context) => (await rowsOf(plan, context)).count,
    async read(plan, context) {
      const stored = await rowsOf(plan, context);
      return streamOf(files.relation(stored), stored.count);
    },
    async page(plan, { first, after, offset, maxBytes }, context) {
      const stored = await rowsOf(plan, context);
      const start = Number(after?.row ?? 0) + offset;
      const relation = files.relation(stored, start, start + first);
      const { rows } = await jsonPage(relation, { maxBytes, atMost: first, signal: context.signal });
      return {
        fields: stored.fields,
        rows,
        hasNext: start + first < stored.count,
        total: stored.count,
        positionAfter: (row) => ({ row: start + row + 1 }),
      };
    },
  };
}

import type { CallContext } from '../../../duckdb/reader/reader.ts';
import { addBytes } from '../project.ts';
import type { ReadBlock } from './read-api.ts';

/**
 * Charges a stream for what BigQuery scanned, which a filter can make far more than it sent: its progress, from
 * `from` on, times its share of the session's estimate. With either unknown, what it sent is all there is to go by.
 */
export async function* metered(
  blocks: AsyncIterable<ReadBlock>,
  { share, from = 0 }: { share: number; from?: number },
  { meter, usage }: CallContext,
): AsyncGenerator<ReadBlock> {
  let charged = Math.round(share * from);
  const chargeUpTo = async (total: number): Promise<void> => {
    const bytes = Math.round(total) - charged;
    if (bytes <= 0) return;
    charged += bytes;
    addBytes(usage, bytes, bytes);
    await meter.spend(bytes);
  };
  // With no budget left, not even the first block may be read.
  await meter.spend(0);
  for await (const block of blocks) {
    const progress = block.progress?.atResponseEnd;
    await chargeUpTo(share && progress ? share * progress : charged + (block.batch?.length ?? 0));
    yield block;
  }
  await chargeUpTo(share);
}

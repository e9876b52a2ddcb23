import { throughFiles } from '../../../formats/through-files.ts';
import { tableId } from '../../../plan/ids.ts';
import type { Destination } from '../../../plan/job.ts';
import type { StreamWrite, WriteContext } from '../../writes.ts';
import { openDestination } from '../destination/index.ts';
import { alreadyExists, occupantOf } from './names.ts';
import type { Receipts } from './receipts.ts';
import type { WritableProject } from './workspace.ts';

/** One transaction makes the table and takes the rows, a part at a time. Gives their number. */
export function writeStream(
  workspace: WritableProject,
  receipts: Receipts,
  { ref, rows, create, engine }: StreamWrite,
  { signal, attempt }: WriteContext,
): Promise<number> {
  const { catalog, locks } = workspace;
  const { fields } = rows;
  const destination: Destination = {
    ref,
    writeDisposition: 'WRITE_APPEND',
    createDisposition: create ? 'CREATE_IF_NEEDED' : 'CREATE_NEVER',
    schemaUpdates: [],
    options: create ?? {},
  };

  return locks.hold([ref], signal, async () => {
    const earlier = await receipts.find(attempt, signal);
    if (earlier !== undefined) return earlier;
    if (create && (await occupantOf(catalog, ref)))
      throw alreadyExists(tableId(ref), 'Leave out create, to add to it.');
    return workspace.transaction('structure', signal, async (session) => {
      const append = await openDestination(session, catalog, destination, { fields });
      let count = 0;
      // A transaction holds on to every table that it has read, but not to a file.
      for await (const query of throughFiles(rows, engine, signal)) count += await append({ query, fields });
      if (attempt) await receipts.save(session, attempt.id, count);
      return count;
    });
  });
}

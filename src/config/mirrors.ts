import { z } from 'zod';
import { messageOf } from '../errors.ts';
import type { Filter } from '../plan/filter.ts';
import { parseTableId, tableId } from '../plan/ids.ts';
import { constant, filterLevel } from './filter.ts';
import { byteSize, duration } from './units.ts';

const table = z.string().transform((id, context) => {
  try {
    return tableId(parseTableId(id));
  } catch (error) {
    context.addIssue({ code: 'custom', message: messageOf(error).replace(/\.$/, '') });
    return z.NEVER;
  }
});

const operands = { value: constant, values: z.array(constant), text: z.string(), pattern: z.string() };
const filter: z.ZodType<Filter, Filter> = z.lazy(() => filterLevel(operands, filter));

const atLeastASecond = duration.pipe(z.number().min(1000, 'must be at least 1s'));

const mirror = z.strictObject({
  table,
  columns: z.array(z.string().min(1)).min(1).optional(),
  where: filter.optional(),
  maxStaleness: atLeastASecond.prefault('5m'),
});

export const mirrors = z
  .array(mirror)
  .superRefine((all, context) => {
    for (const [index, { table: id }] of all.entries()) {
      if (all.findIndex((other) => other.table === id) === index) continue;
      context.addIssue({ code: 'custom', path: [index, 'table'], message: `${id} is mirrored twice` });
    }
  })
  .default([]);

export const mirrorStore = z
  .strictObject({
    maxBytes: byteSize.prefault('20GiB'),
    maxBytesPerCopy: byteSize.prefault('100GiB'),
    copyTimeout: duration.prefault('1h'),
    maxAge: atLeastASecond.prefault('24h'),
    idleAfter: atLeastASecond.prefault('1h'),
    writeDelay: duration.pipe(z.number().min(1, 'must be more than 0')).prefault('2s'),
    retryDelay: duration.pipe(z.number().min(1, 'must be more than 0')).prefault('10s'),
  })
  .prefault({});

export type MirrorConfig = z.output<typeof mirror>;
export type MirrorStoreConfig = z.output<typeof mirrorStore>;

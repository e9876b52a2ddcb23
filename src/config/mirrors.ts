import { z } from 'zod';
import { messageOf } from '../errors.ts';
import type { Filter } from '../plan/filter.ts';
import { parseTableId, tableId } from '../plan/ids.ts';
import { constant, filterLevel } from './filter.ts';
import { byteSize, duration, flag } from './units.ts';

export const table = z.string().transform((id, context) => {
  try {
    return tableId(parseTableId(id));
  } catch (error) {
    context.addIssue({ code: 'custom', message: messageOf(error).replace(/\.$/, '') });
    return z.NEVER;
  }
});

const operands = { value: constant, values: z.array(constant), text: z.string(), pattern: z.string() };
export const filter: z.ZodType<Filter, Filter> = z.lazy(() => filterLevel(operands, filter));

const atLeastASecond = duration.pipe(z.number().min(1000, 'must be at least 1s'));

/** What any copy can be given, whether it is a mirror or a rollup. */
export const copySettings = {
  maxStaleness: atLeastASecond.prefault('5m'),
  keep: atLeastASecond.optional(),
  appendOnly: flag.optional(),
};

const mirror = z
  .strictObject({
    table: table.optional(),
    select: z.string().min(1).optional(),
    columns: z.array(z.string().min(1)).min(1).optional(),
    where: filter.optional(),
    clustering: z.array(z.string().min(1)).min(1).optional(),
    ...copySettings,
  })
  .refine((each) => (each.table === undefined) !== (each.select === undefined), 'needs one of table and select')
  .refine(
    ({ select, keep, appendOnly }) => select === undefined || (keep === undefined && !appendOnly),
    'keep and appendOnly apply to a table, not to a select',
  );

export const mirrors = z
  .array(mirror)
  .superRefine((all, context) => {
    const names = all.map((each) => each.table ?? each.select);
    for (const [index, name] of names.entries()) {
      if (names.indexOf(name) === index) continue;
      const path = [index, all[index]?.table ? 'table' : 'select'];
      context.addIssue({ code: 'custom', path, message: `${name} is mirrored twice` });
    }
  })
  .default([]);

export const mirrorStore = z
  .strictObject({
    maxBytes: byteSize.prefault('20GiB'),
    maxBytesPerCopy: byteSize.prefault('100GiB'),
    budgetShare: z.coerce.number().gt(0).max(1).prefault(0.5),
    copyTimeout: duration.prefault('1h'),
    maxAge: atLeastASecond.prefault('24h'),
    idleAfter: atLeastASecond.prefault('1h'),
    writeDelay: duration.pipe(z.number().min(1, 'must be more than 0')).prefault('2s'),
    retryDelay: duration.pipe(z.number().min(1, 'must be more than 0')).prefault('10s'),
  })
  .prefault({});

export type MirrorConfig = z.output<typeof mirror>;
export type MirrorStoreConfig = z.output<typeof mirrorStore>;

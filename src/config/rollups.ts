import { z } from 'zod';
import { messageOf } from '../errors.ts';
import { zoneOf } from '../plan/calendar.ts';
import { JSON_TYPES } from '../plan/json-path.ts';
import { TIME_BUCKETS } from '../plan/plan.ts';
import { copySettings, filter, table } from './mirrors.ts';

const column = z.string().min(1);

/** As in the API: what a path into JSON leads to, and which element of a list is meant. */
const value = { type: z.enum(JSON_TYPES).optional(), element: filter.optional() };

const timeZone = z.string().superRefine((given, context) => {
  try {
    zoneOf(given);
  } catch (error) {
    context.addIssue({ code: 'custom', message: messageOf(error).replace(/\.$/, '') });
  }
});

const key = z
  .strictObject({ column, ...value, bucket: z.enum(TIME_BUCKETS).optional(), timeZone: timeZone.optional() })
  .refine(({ bucket, timeZone: zone }) => bucket || !zone, 'timeZone needs a bucket');

const measure = z
  .strictObject({
    function: z.enum(['COUNT', 'SUM', 'AVG', 'MIN', 'MAX'], {
      error: ({ input }) =>
        input === 'COUNT_DISTINCT'
          ? 'distinct counts do not add up, so put the column in groupBy instead'
          : 'must be COUNT, SUM, AVG, MIN or MAX',
    }),
    column: column.optional(),
    ...value,
    where: filter.optional(),
  })
  .refine((given) => given.column || given.function === 'COUNT', 'needs a column');

const rollup = z.strictObject({
  name: z.string().regex(/^[A-Za-z][\w-]{0,127}$/, 'must start with a letter, and have only letters, digits, _ and -'),
  table,
  groupBy: z.array(key).default([]),
  measures: z.array(measure).default([]),
  ...copySettings,
});

export const rollups = z
  .array(rollup)
  .superRefine((all, context) => {
    for (const [index, { name }] of all.entries()) {
      if (all.findIndex((other) => other.name === name) === index) continue;
      context.addIssue({ code: 'custom', path: [index, 'name'], message: `two rollups are called ${name}` });
    }
  })
  .default([]);

export type RollupConfig = z.output<typeof rollup>;
/** What decides a rollup's rows. */
export type RollupColumns = Pick<RollupConfig, 'groupBy' | 'measures'>;

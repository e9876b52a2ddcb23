import { z } from 'zod';
import { duration } from './units.ts';

export const redis = z
  .strictObject({
    url: z.url({ protocol: /^rediss?$/, error: 'must be a redis:// or rediss:// URL' }),
    caBundlePath: z.string().min(1).optional(),
    keyPrefix: z.string().default('gadwall:'),
    /** How long a dead replica's idempotency keys and running writes stay its own. */
    lease: duration.pipe(z.number().min(500, 'must be at least 500ms')).prefault('10s'),
  })
  .refine(({ url, caBundlePath }) => !caBundlePath || /^rediss:/i.test(url), {
    error: 'needs a rediss:// URL',
    path: ['caBundlePath'],
  });

export type RedisConfig = z.output<typeof redis>;

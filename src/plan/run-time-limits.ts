import { GadwallError } from '../errors.ts';
import type { RunTimeLimit } from './plan.ts';

// Where only the rows can show that a limit is passed, the statement fails itself with a mark that is found here.

export const MAX_FILLED_ROWS = 200_000;
/** How many buckets a window can cover where each row is repeated for each of them. */
export const MAX_WINDOW = 1000;

const REFUSALS: Record<RunTimeLimit, readonly [message: string, hint: string]> = {
  fill: [
    `fill would make more than ${MAX_FILLED_ROWS.toLocaleString('en')} groups.`,
    'Narrow the filter, or use a larger bucket or bin.',
  ],
  span: [
    `A window of this measure can cover at most ${MAX_WINDOW.toLocaleString('en')} buckets.`,
    'Narrow the filter, or use a larger bucket.',
  ],
};

export function passedLimit(limit: RunTimeLimit): GadwallError {
  const [message, hint] = REFUSALS[limit];
  return new GadwallError('LIMIT_EXCEEDED', message, { hint });
}

export function limitMark(limit: RunTimeLimit): string {
  return `Past the gateway limit on ${limit}`;
}

/** The client's error, where the engine's holds a mark. It takes no words from the engine. */
export function passedLimitIn(error: unknown): GadwallError | undefined {
  const limits = Object.keys(REFUSALS) as RunTimeLimit[];
  const limit = limits.find((each) => error instanceof Error && error.message.includes(limitMark(each)));
  return limit && passedLimit(limit);
}

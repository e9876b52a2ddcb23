import { hasCode } from '../../errors.ts';
import type { PageRoom } from './reader.ts';

/**
 * Tries `encode` again with more room, where it passed its share. A reader that bills wraps the step that costs
 * nothing in this, since a page that fails without having asked for more room is read again from its start.
 */
export async function withinRoom<T>(
  { maxBytes, moreRoom }: PageRoom,
  encode: (maxBytes: number) => Promise<T>,
): Promise<T> {
  try {
    return await encode(maxBytes);
  } catch (error) {
    if (!moreRoom || !hasCode(error, 'LIMIT_EXCEEDED')) throw error;
    return encode(await moreRoom());
  }
}

import { createHash, randomUUID } from 'node:crypto';
import { isAnonymous } from '../../auth/policy.ts';
import type { Attempt } from '../../connectors/writes.ts';
import { badInput, GadwallError, quoted } from '../../errors.ts';
import type { Scope } from '../scope.ts';

export interface Idempotency {
  readonly key: string;
  /** The field and its arguments, as JSON data. */
  readonly request: unknown;
}

const MAX_KEY_LENGTH = 256;

function sha256(value: unknown): string {
  return createHash('sha256').update(JSON.stringify(value)).digest('hex');
}

/**
 * Runs `work` until it has succeeded once for this caller and key; after that, gives the same JSON result again.
 * A result that names a job can turn out later to have had no effect. Where `cameToNothing` says so, the work starts anew.
 */
export function onlyOnce<T>(
  { access, services, signal }: Scope,
  idempotency: Idempotency | undefined,
  work: (attempt?: Attempt) => Promise<T>,
  cameToNothing?: (result: T) => Promise<boolean>,
): Promise<T> {
  if (!idempotency) return work();
  if (isAnonymous(access.caller)) {
    throw new GadwallError('FORBIDDEN', 'An idempotencyKey is bound to its caller, so it needs a credential.');
  }
  const { key } = idempotency;
  if (key.length === 0 || key.length > MAX_KEY_LENGTH)
    throw badInput(`An idempotencyKey has 1 to ${MAX_KEY_LENGTH} characters.`);
  const request = sha256(idempotency.request);
  return services.state.idempotencyKeys.hold(sha256([access.identity, key]), signal, async (earlier, save) => {
    if (earlier && earlier.request !== request) {
      throw badInput(
        `The idempotencyKey ${quoted(key)} was used with other arguments.`,
        'Give each different write a key of its own.',
      );
    }
    const run = async (attemptId: string, isFirst: boolean, note?: string): Promise<T> => {
      const saveNote = (next: string): Promise<void> => save({ request, attemptId, note: next });
      const result = await work({ id: attemptId, isFirst, note, saveNote });
      await save({ request, attemptId, result });
      return result;
    };
    if (earlier) {
      const result = (earlier.result as T | undefined) ?? (await run(earlier.attemptId, false, earlier.note));
      if (!(await cameToNothing?.(result))) return result;
    }
    // Drawn afresh, so that a key used again after it has lapsed is a new write to the connector too.
    const attemptId = sha256(randomUUID());
    await save({ request, attemptId });
    return run(attemptId, true);
  });
}

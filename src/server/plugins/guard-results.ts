import { GraphQLError, type ExecutionResult } from 'graphql';
import { isAsyncIterable, type Plugin } from 'graphql-yoga';
import { accessLost } from '../../auth/entitlement.ts';
import { msLeft, onExpiry, tokenExpired } from '../../auth/expiry.ts';
import type { GadwallError } from '../../errors.ts';
import { auditRefusal } from '../../execution/audit.ts';
import type { Services } from '../../services.ts';
import { causeOf, setHeaders } from '../errors.ts';
import type { Exchange } from '../exchange.ts';

type ResultGuardPlugin = Plugin<object, { exchange: Exchange }>;

/** Logs refusals, and ends streams with their caller's token or access, or when `closed` aborts. */
export function useGuardedResults(services: Services, closed: AbortSignal): ResultGuardPlugin {
  return {
    onExecutionResult({ result, setResult, context }) {
      const { caller, reply, trace } = context.exchange;
      const audit = (each: ExecutionResult | undefined): void => {
        for (const error of each?.errors ?? []) {
          const name = context.params?.operationName;
          const event = {
            action: error.path?.join('.') ?? 'operation',
            operation: typeof name === 'string' ? name : undefined,
          };
          auditRefusal(trace.logger, caller, event, causeOf(error));
          setHeaders(reply?.response, causeOf(error));
        }
      };
      if (isAsyncIterable(result))
        setResult(guardStream(services, result[Symbol.asyncIterator](), context.exchange, closed, audit));
      else audit(result);
    },
  };
}

function guardStream(
  services: Services,
  source: AsyncIterator<ExecutionResult>,
  { caller, trace }: Exchange,
  closed: AbortSignal,
  audit: (result: ExecutionResult | undefined) => void,
): AsyncIterableIterator<ExecutionResult> {
  let isCut = false;
  const cut = (error: GadwallError): IteratorResult<ExecutionResult> => {
    isCut = true;
    // This waits for a pending `next`, which the transport ends by aborting when the stream is done.
    source.return?.().catch(() => {});
    return { value: { errors: [new GraphQLError(error.message, { originalError: error })] } };
  };
  const nextInTime = (): Promise<IteratorResult<ExecutionResult>> =>
    new Promise((resolve, reject) => {
      const stop = (): void => resolve(cut(closed.reason as GadwallError));
      if (closed.aborted) return stop();
      const stopWaiting = onExpiry(caller, () => resolve(cut(tokenExpired())));
      if (isCut) return;
      const stopWatching = services.onAccessLost(caller, () => resolve(cut(accessLost())));
      if (isCut) return stopWaiting();
      closed.addEventListener('abort', stop);
      trace
        .within(() => source.next())
        .then((next) => resolve(next.done || msLeft(caller) > 0 ? next : cut(tokenExpired())), reject)
        .finally(() => {
          stopWaiting();
          stopWatching();
          closed.removeEventListener('abort', stop);
        });
    });
  const iterator: AsyncIterableIterator<ExecutionResult> = {
    [Symbol.asyncIterator]: () => iterator,
    async next() {
      if (isCut) return { done: true, value: undefined };
      const next = await nextInTime();
      if (!next.done) audit(next.value);
      return next;
    },
    return: async () => (isCut ? undefined : source.return?.()) ?? { done: true, value: undefined },
  };
  return iterator;
}

import { isAsyncIterable, type GraphQLParams } from 'graphql-yoga';
import { auditRefusal } from '../execution/audit.ts';
import { callerLeft } from '../execution/call.ts';
import type { TextOperation } from './application.ts';
import { clientError, clientResult, type ClientResult } from './errors.ts';
import type { Exchange } from './exchange.ts';
import type { Traffic } from './traffic.ts';
import type { Yoga } from './yoga.ts';

interface OperationOrigin extends Pick<Exchange, 'caller' | 'endpoint' | 'trace'> {
  /** For the transport to abort when its caller leaves. It is also aborted when the operation ends. */
  readonly controller: AbortController;
  /** Throws where the operation may not start. */
  admit?(): Promise<void>;
}

/** Runs an operation that did not come as an HTTP request, through the same plugins. It never throws. */
export async function* runOperation(
  { yoga, traffic }: { readonly yoga: Yoga; readonly traffic: Traffic },
  operation: TextOperation,
  { caller, endpoint, trace, controller, admit }: OperationOrigin,
): AsyncGenerator<ClientResult> {
  const { signal } = controller;
  const afterSending: (() => void)[] = [];
  let wasDelivered = false;
  try {
    traffic.enter(trace, controller);
    await admit?.();
    const start = { exchange: { caller, endpoint, trace, signal }, afterSending };
    const result = await trace.within(() => yoga.run(operation as GraphQLParams, start, 'POST'));
    wasDelivered = !isAsyncIterable(result) && !signal.aborted;
    for await (const item of isAsyncIterable(result) ? result : [result]) yield clientResult(item, trace);
    wasDelivered = true;
  } catch (error) {
    auditRefusal(trace.logger, caller, { action: 'operation' }, error);
    yield { errors: [clientError(error, trace)] };
  } finally {
    for (const release of afterSending) release();
    traffic.leave(trace, wasDelivered);
    // A stream that ended with its token, or with the gateway, may still be waiting for its source.
    controller.abort(callerLeft());
  }
}

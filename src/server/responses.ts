import type { OutgoingHttpHeaders } from 'node:http';
import type { Download } from '../execution/response/downloads.ts';
import { jsonParts } from '../execution/response/raw-json.ts';
import { EXPORT_FORMATS } from '../formats/write/index.ts';
import { clientError, httpStatusOf, type ClientResult } from './errors.ts';
import type { Exchange } from './exchange.ts';
import type { ResponseWriter } from './reply.ts';
import type { RequestTrace } from './request-trace.ts';

const PING_INTERVAL_MS = 12_000;
const PING = Buffer.from(':\n\n');
const EVENT_START = Buffer.from('event: next\ndata: ');
const EVENT_END = Buffer.from('\n\n');
const COMPLETE = Buffer.from('event: complete\ndata:\n\n');

export function sendJson(
  reply: ResponseWriter,
  status: number,
  body: unknown,
  type: string = 'application/json',
  headers?: OutgoingHttpHeaders,
): void {
  reply.send(status, `${type}; charset=utf-8`, jsonParts(body), headers);
}

/** Once the head has gone, breaking the connection is the only way to show that the body is incomplete. */
export function sendError(reply: ResponseWriter, error: unknown, trace: RequestTrace): void {
  const shown = clientError(error, trace);
  if (reply.response.headersSent) reply.response.destroy();
  else sendJson(reply, httpStatusOf(shown), { errors: [shown] });
}

/** GraphQL over server-sent events, with one connection for each operation. */
export async function sendEvents(
  reply: ResponseWriter,
  results: AsyncIterable<ClientResult> | Iterable<ClientResult>,
  { signal, trace }: Pick<Exchange, 'signal' | 'trace'>,
): Promise<void> {
  // The header stops nginx from buffering.
  reply.start(200, 'text/event-stream', { 'x-accel-buffering': 'no' });
  reply.writeNow([PING]);
  const ping = setInterval(() => reply.isBackedUp || reply.writeNow([PING]), PING_INTERVAL_MS);
  try {
    for await (const result of results) {
      // An error says why the signal aborted, so it goes out all the same.
      if (signal.aborted && result.errors) reply.writeNow(eventOf(result));
      else await reply.write(eventOf(result), signal);
    }
  } catch (error) {
    if (!signal.aborted) throw error;
    reply.writeNow(eventOf({ errors: [clientError(error, trace)] }));
  } finally {
    clearInterval(ping);
  }
  reply.end(COMPLETE);
}

function eventOf(result: ClientResult): Uint8Array[] {
  return [EVENT_START, ...jsonParts(result), EVENT_END];
}

export async function sendDownload(
  { format, name, body }: Download,
  reply: ResponseWriter,
  signal: AbortSignal,
): Promise<void> {
  const { contentType, extension } = EXPORT_FORMATS[format];
  // The head waits for the first bytes, so that a read that fails at its start gets an error status.
  const start = (): void => {
    if (reply.response.headersSent) return;
    const disposition = `attachment; filename="${name.slice(0, 200).replaceAll(/[^\w-]/g, '_')}.${extension}"`;
    reply.start(200, contentType, { 'content-disposition': disposition });
  };
  // Link checkers send HEAD, which must not bill.
  if (reply.response.req.method === 'GET') {
    for await (const bytes of body) {
      start();
      await reply.write([bytes], signal);
    }
  }
  start();
  reply.end();
}

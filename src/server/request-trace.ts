import { randomUUID } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import type { Span } from '@opentelemetry/api';
import type { Logger } from 'pino';
import type { Services } from '../services.ts';

/** `other` is a page, a preflight, or a request that was refused before its operation was known. */
type RequestType = 'query' | 'mutation' | 'subscription' | 'download' | 'other';

const WELL_FORMED_ID = /^[\w.:=+/-]{1,128}$/;
const MAX_NAME_LENGTH = 128;

export function requestIdOf(headers: IncomingHttpHeaders): string {
  const given = headers['x-request-id'];
  return typeof given === 'string' && WELL_FORMED_ID.test(given) ? given : randomUUID();
}

/** What one request leaves in the log, the metrics and the traces. */
export class RequestTrace {
  readonly id: string;
  #type: RequestType = 'other';
  #name: string | undefined;
  #errorCode: string | undefined;
  #hasEnded = false;
  #logger: Logger | undefined;
  readonly #services: Services;
  readonly #span: Span | undefined;
  readonly #startedAt = performance.now();

  constructor(services: Services, id: string, headers: IncomingHttpHeaders) {
    this.id = id;
    this.#services = services;
    this.#span = services.tracer?.startRequest(headers, { 'gadwall.request_id': id });
  }

  get type(): RequestType {
    return this.#type;
  }

  /** Made on first use, as most requests log nothing. */
  get logger(): Logger {
    const traceId = this.#span?.isRecording() ? this.#span.spanContext().traceId : undefined;
    return (this.#logger ??= this.#services.logger.child({ requestId: this.id, traceId }));
  }

  describe(type: RequestType, name?: string): void {
    if (this.#hasEnded) return;
    this.#type = type;
    this.#name = name?.slice(0, MAX_NAME_LENGTH);
    this.#countStream(1);
    this.#span?.updateName(this.#name ? `${type} ${this.#name}` : type);
    if (type !== 'download')
      this.#span?.setAttributes({ 'graphql.operation.type': type, 'graphql.operation.name': this.#name });
  }

  /** An error after the end has reached no client. */
  failed(code: string): void {
    if (this.#hasEnded) return;
    this.#errorCode ??= code;
    this.#services.metrics.errors.inc({ code });
  }

  /** Puts the spans of `work` under this request's. */
  within<T>(work: () => T): T {
    const { tracer } = this.#services;
    return tracer && this.#span ? tracer.within(this.#span, work) : work();
  }

  end(wasDelivered: boolean): void {
    if (this.#hasEnded) return;
    this.#hasEnded = true;
    const { metrics, tracer, logger } = this.#services;
    const [type, code] = [this.#type, this.#errorCode];
    const outcome = code ? 'error' : wasDelivered ? 'ok' : 'left';
    const ms = performance.now() - this.#startedAt;
    this.#countStream(-1);
    metrics.latency.observe({ type, outcome }, ms / 1000);
    if (logger.isLevelEnabled('debug'))
      this.logger.debug({ type, operation: this.#name, outcome, code, ms: Math.round(ms) }, 'Request');
    if (this.#span) tracer?.end(this.#span, code);
  }

  #countStream(change: 1 | -1): void {
    const type = this.#type;
    if (type === 'subscription' || type === 'download') this.#services.metrics.openStreams.inc({ type }, change);
  }
}

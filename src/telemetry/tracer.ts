import { AsyncLocalStorage } from 'node:async_hooks';
import * as otel from '@opentelemetry/api';
import { W3CTraceContextPropagator } from '@opentelemetry/core';
import type { Logger } from 'pino';
import type { TracingConfig } from '../config/telemetry.ts';

/** Makes spans. It registers nothing globally, so it never gets in the way of an embedding program's SDK. */
export class Tracer {
  readonly #tracer: otel.Tracer;
  readonly #current = new AsyncLocalStorage<otel.Context>();
  readonly #propagator = new W3CTraceContextPropagator();
  readonly #flush: (() => Promise<void>) | undefined;

  private constructor(provider: otel.TracerProvider, flush?: () => Promise<void>) {
    this.#tracer = provider.getTracer('gadwall');
    this.#flush = flush;
  }

  static async open(config: TracingConfig, logger: Logger): Promise<Tracer> {
    if (config.endpoint === undefined) return new Tracer(otel.trace);
    const provider = (await import('./otlp.ts')).otlpProvider(config, logger);
    // The exporter has logged any failure.
    return new Tracer(provider, () => provider.shutdown().catch(() => {}));
  }

  /** Goes under the embedding program's active span or, without one, under the `traceparent` of `headers`. */
  startRequest(headers: object, attributes: otel.Attributes): otel.Span {
    const active = otel.context.active();
    const parent = otel.trace.getSpan(active)
      ? active
      : this.#propagator.extract(active, headers, otel.defaultTextMapGetter);
    return this.#tracer.startSpan('request', { kind: otel.SpanKind.SERVER, attributes }, parent);
  }

  start(name: string, attributes: otel.Attributes): otel.Span {
    return this.#tracer.startSpan(name, { attributes }, this.#context());
  }

  /** Spans that `work` starts go under `span`. */
  within<T>(span: otel.Span, work: () => T): T {
    const context = otel.trace.setSpan(this.#context(), span);
    return this.#current.run(context, () => otel.context.with(context, work));
  }

  /** Of an error a span gets only the code, since its message can quote a value. */
  end(span: otel.Span, errorCode?: string): void {
    if (errorCode) span.setAttribute('error.type', errorCode).setStatus({ code: otel.SpanStatusCode.ERROR });
    span.end();
  }

  async close(): Promise<void> {
    await this.#flush?.();
    this.#current.disable();
  }

  #context(): otel.Context {
    return this.#current.getStore() ?? otel.context.active();
  }
}

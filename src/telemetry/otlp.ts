import { OTLPTraceExporter } from '@opentelemetry/exporter-trace-otlp-http';
import { defaultResource, resourceFromAttributes } from '@opentelemetry/resources';
import {
  BatchSpanProcessor,
  ParentBasedSampler,
  TraceIdRatioBasedSampler,
  TracerProvider,
  type SpanExporter,
} from '@opentelemetry/sdk-trace';
import type { Logger } from 'pino';
import type { TracingConfig } from '../config/telemetry.ts';

/** Also how long a collector that is down can hold up a stop. */
const EXPORT_TIMEOUT_MS = 3000;

export function otlpProvider(
  { endpoint, headers, serviceName, sampleRatio }: TracingConfig,
  logger: Logger,
): TracerProvider {
  const otlp = new OTLPTraceExporter({ url: endpoint, headers, timeoutMillis: EXPORT_TIMEOUT_MS });
  let isFailing = false;
  const exporter: SpanExporter = {
    export: (spans, done) =>
      otlp.export(spans, (result) => {
        if (result.error && !isFailing) logger.warn({ err: result.error }, 'Traces could not be sent');
        isFailing = result.error !== undefined;
        done(result);
      }),
    shutdown: () => otlp.shutdown(),
  };
  return new TracerProvider({
    resource: defaultResource().merge(resourceFromAttributes({ 'service.name': serviceName })),
    sampler: new ParentBasedSampler({ root: new TraceIdRatioBasedSampler(sampleRatio) }),
    spanProcessors: [new BatchSpanProcessor({ exporter })],
  });
}

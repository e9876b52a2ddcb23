import type { Attributes, Span } from '@opentelemetry/api';
import { GadwallError, hasCode } from '../errors.ts';
import type { Connector } from '../connectors/connector.ts';
import type { CallContext, Reader } from '../duckdb/reader/reader.ts';
import type { JobRunner } from '../connectors/writes.ts';
import type { MirrorRoute, ScopeServices } from '../execution/scope.ts';
import type { Tracer } from './tracer.ts';

type TracedMethod<Subject, Result> = (subject: Subject, context: CallContext) => Promise<Result>;

const codeOf = (error: unknown): string => (error instanceof GadwallError ? error.code : 'INTERNAL');

/** Decorators that add spans. They are applied only when tracing is on, so requests pay nothing for it otherwise. */
export class Spans {
  readonly #tracer: Tracer;

  constructor(tracer: Tracer) {
    this.#tracer = tracer;
  }

  connector(inner: Connector): Connector {
    const { project, writer } = inner;
    const attributes = { 'gadwall.project': project.id };
    return {
      ...inner,
      ...this.reader(inner, project.engine.toLowerCase(), attributes),
      dryRun: this.#traced('dry run', attributes, inner.dryRun.bind(inner)),
      writer: {
        ddl: this.#traced('write ddl', attributes, writer.ddl.bind(writer)),
        rows: this.#traced('write rows', attributes, writer.rows.bind(writer)),
        stream: this.#traced('write stream', attributes, writer.stream.bind(writer)),
      },
      jobs: this.#jobs(inner.jobs, attributes),
    };
  }

  cache(inner: ScopeServices['results']): ScopeServices['results'] {
    return {
      forget: (project) => inner.forget(project),
      answer: (request, context, read) =>
        this.#during('cache', { 'gadwall.project': request.project }, context, () =>
          inner.answer(request, context, read),
        ),
    };
  }

  /** A read that the mirror passes on already has the connector's span. */
  mirror(route: MirrorRoute | undefined, project: string): MirrorRoute | undefined {
    if (route?.version === undefined) return route;
    return { ...route, reader: this.reader(route.reader, 'mirror', { 'gadwall.project': project }) };
  }

  reader<P>(inner: Reader<P>, source: string, attributes: Attributes = {}): Reader<P> {
    return {
      explain: this.#traced(`${source} explain`, attributes, inner.explain.bind(inner)),
      count: this.#traced(`${source} count`, attributes, inner.count.bind(inner)),
      page: (plan, request, context) =>
        this.#during(`${source} page`, attributes, context, () => inner.page(plan, request, context)),
      read: async (plan, context) => {
        const { signal } = context;
        const [span, stream] = await this.#begin(`${source} stream`, attributes, () => inner.read(plan, context));
        // Whoever consumes a stream cancels its call afterwards, so ABORTED is its ordinary end.
        const end = (): void => this.#end(span, context, hasCode(signal.reason, 'ABORTED') ? undefined : signal.reason);
        if (signal.aborted) end();
        else signal.addEventListener('abort', end);
        return stream;
      },
    };
  }

  /** A job's span lasts until a watcher sees it end. The gateway watches every job that it starts. */
  #jobs(inner: JobRunner, attributes: Attributes): JobRunner {
    const running = new Map<string, Span>();
    const end = (jobId: string, error?: unknown): void => {
      const span = running.get(jobId);
      running.delete(jobId);
      if (span) this.#tracer.end(span, error ? codeOf(error) : undefined);
    };
    return {
      get: (refs) => inner.get(refs),
      list: (...args) => inner.list(...args),
      cancel: (ref) => inner.cancel(ref),
      errorOf: (job) => inner.errorOf(job),
      results: this.reader(inner.results, 'job result', attributes),
      start: async (spec, deadlineMs, context) => {
        const [span, job] = await this.#begin(`job ${spec.kind}`, attributes, () =>
          inner.start(spec, deadlineMs, context),
        );
        end(job.ref.jobId);
        running.set(job.ref.jobId, span.setAttribute('gadwall.job_id', job.ref.jobId));
        return job;
      },
      async *watch(ref, signal) {
        try {
          for await (const job of inner.watch(ref, signal)) {
            if (job.state === 'DONE') end(ref.jobId, job.error && inner.errorOf(job));
            yield job;
          }
        } catch (error) {
          if (!signal.aborted) end(ref.jobId, error);
          throw error;
        }
      },
    };
  }

  #traced<S, R>(name: string, attributes: Attributes, call: TracedMethod<S, R>): TracedMethod<S, R> {
    return (subject, context) => this.#during(name, attributes, context, () => call(subject, context));
  }

  async #during<T>(name: string, attributes: Attributes, context: CallContext, work: () => Promise<T>): Promise<T> {
    const [span, result] = await this.#begin(name, attributes, work);
    this.#end(span, context);
    return result;
  }

  /** Ends the span only where `work` fails. */
  async #begin<T>(name: string, attributes: Attributes, work: () => Promise<T>): Promise<[Span, T]> {
    const span = this.#tracer.start(name, attributes);
    try {
      return [span, await this.#tracer.within(span, work)];
    } catch (error) {
      this.#tracer.end(span, codeOf(error));
      throw error;
    }
  }

  #end(span: Span, { usage }: CallContext, error?: unknown): void {
    span.setAttributes({
      'gadwall.served_by': [...usage.servedBy].join() || undefined,
      'gadwall.bytes_billed': usage.bytesBilled,
      'gadwall.job_id': usage.job?.jobId,
    });
    this.#tracer.end(span, error ? codeOf(error) : undefined);
  }
}

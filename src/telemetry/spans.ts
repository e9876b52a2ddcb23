import type { Attributes, Span } from '@opentelemetry/api';
import { GadwallError, hasCode } from '../errors.ts';
import type { Connector } from '../connectors/connector.ts';
import type { CallContext, Reader } from '../duckdb/reader/reader.ts';
import type { JobRunner } from '../connectors/writes.ts';
import type { Services } from '../execution/services.ts';
import type { Tracer } from './tracer.ts';

// Each function here wraps methods in place, so that the road of a request holds no tracing code while tracing is off.

type TracedMethod<Subject, Result> = (subject: Subject, context: CallContext) => Promise<Result>;

const codeOf = (error: unknown): string => (error instanceof GadwallError ? error.code : 'INTERNAL');

export class Spans {
  readonly #tracer: Tracer;

  constructor(tracer: Tracer) {
    this.#tracer = tracer;
  }

  connector(connector: Connector): void {
    const { project, writer, jobs } = connector;
    const attributes = { 'gadwall.project': project.id };
    this.#reader(connector, project.engine.toLowerCase(), attributes);
    this.#reader(jobs.results, 'job result', attributes);
    connector.dryRun = this.#traced('dry run', attributes, connector.dryRun.bind(connector));
    writer.ddl = this.#traced('write ddl', attributes, writer.ddl.bind(writer));
    writer.rows = this.#traced('write rows', attributes, writer.rows.bind(writer));
    writer.stream = this.#traced('write stream', attributes, writer.stream.bind(writer));
    this.#jobs(jobs, attributes);
  }

  federation(readerFor: Services['federatedReader']): Services['federatedReader'] {
    return (scope, options) => this.#reader(readerFor(scope, options), 'federated', {});
  }

  cache(results: Services['results']): void {
    const answer = results.answer.bind(results);
    results.answer = (question, context, read) =>
      this.#during('cache', { 'gadwall.project': question.project }, context, () => answer(question, context, read));
  }

  mirrors(mirrors: Services['mirrors']): void {
    const readerFor = mirrors.readerFor.bind(mirrors);
    mirrors.readerFor = async (scope, plan, source, options) => {
      const found = await readerFor(scope, plan, source, options);
      if (found?.version === undefined) return found;
      return { ...found, reader: this.#reader(found.reader, 'mirror', { 'gadwall.project': source.project.id }) };
    };
  }

  #reader<P>(reader: Reader<P>, source: string, attributes: Attributes): Reader<P> {
    const [page, read] = [reader.page.bind(reader), reader.read.bind(reader)];
    reader.explain = this.#traced(`${source} explain`, attributes, reader.explain.bind(reader));
    reader.count = this.#traced(`${source} count`, attributes, reader.count.bind(reader));
    reader.page = (plan, request, context) =>
      this.#during(`${source} page`, attributes, context, () => page(plan, request, context));
    reader.read = async (plan, context) => {
      const { signal } = context;
      const [span, stream] = await this.#begin(`${source} stream`, attributes, () => read(plan, context));
      // Whoever consumes a stream cancels its call afterwards, so ABORTED is its ordinary end.
      const end = (): void => this.#end(span, context, hasCode(signal.reason, 'ABORTED') ? undefined : signal.reason);
      if (signal.aborted) end();
      else signal.addEventListener('abort', end);
      return stream;
    };
    return reader;
  }

  /** A job's span lasts until a watcher sees it end. The gateway watches every job that it starts. */
  #jobs(jobs: JobRunner, attributes: Attributes): void {
    const [start, watch] = [jobs.start.bind(jobs), jobs.watch.bind(jobs)];
    const running = new Map<string, Span>();
    const end = (jobId: string, error?: unknown): void => {
      const span = running.get(jobId);
      running.delete(jobId);
      if (span) this.#tracer.end(span, error ? codeOf(error) : undefined);
    };
    jobs.start = async (spec, deadlineMs, context) => {
      const [span, job] = await this.#begin(`job ${spec.kind}`, attributes, () => start(spec, deadlineMs, context));
      end(job.ref.jobId);
      running.set(job.ref.jobId, span.setAttribute('gadwall.job_id', job.ref.jobId));
      return job;
    };
    jobs.watch = async function* (ref, signal) {
      try {
        for await (const job of watch(ref, signal)) {
          if (job.state === 'DONE') end(ref.jobId, job.error && jobs.errorOf(job));
          yield job;
        }
      } catch (error) {
        if (!signal.aborted) end(ref.jobId, error);
        throw error;
      }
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

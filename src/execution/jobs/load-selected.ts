import { createHash } from 'node:crypto';
import { Readable } from 'node:stream';
import { formatBytes } from '../../config/units.ts';
import { exportRows } from '../../formats/write/index.ts';
import { badInput, GadwallError } from '../../errors.ts';
import type { Federated } from '../../plan/federated.ts';
import type { Field } from '../../plan/field.ts';
import type { Destination, JobSpec } from '../../plan/job.ts';
import { checkLoadOptions, type LoadOptions } from '../../plan/load.ts';
import { checkColumnNames } from '../../plan/names.ts';
import { onlyOnce } from '../writes/idempotency.ts';
import type { Job } from './jobs.ts';
import { Read } from '../reads/read.ts';
import { mayRunAgain, runJob, type JobRequest } from './run-job.ts';
import type { Scope } from '../scope.ts';
import { Upload } from './uploads.ts';
import { routeWrite } from '../writes/route.ts';

export interface SelectedLoad {
  readonly plan: Federated;
  readonly destination: Destination;
  readonly options: LoadOptions;
}

type StagedFormat = 'PARQUET' | 'ARROW';

/** What every engine reads back from Parquet as the same type. */
const PARQUET_TYPES = new Set([
  'BOOL',
  'INT64',
  'FLOAT64',
  'NUMERIC',
  'STRING',
  'BYTES',
  'DATE',
  'TIME',
  'TIMESTAMP',
  'STRUCT',
]);

function fitsParquet({ type, fields = [] }: Field): boolean {
  return PARQUET_TYPES.has(type) && fields.every(fitsParquet);
}

function specOf({ destination, options }: SelectedLoad, format: StagedFormat, file = { path: '', size: 0 }): JobSpec {
  const source = { kind: 'upload', name: 'sql', path: file.path, size: file.size } as const;
  return { kind: 'load', source, destination, options: { ...options, format } };
}

/** Writes the rows of a federated SELECT to a temporary file, and loads that. */
export async function loadSelected(scope: Scope, load: SelectedLoad, request: JobRequest): Promise<Job> {
  if (load.options.format) throw badInput('The option format does not apply to sql.', 'Leave it out.');
  checkLoadOptions('sql', { ...load.options, format: 'ARROW' });
  // Nothing is read, or billed, for a load that is not allowed.
  const unstaged = specOf(load, 'PARQUET');
  await routeWrite(scope, unstaged);
  const { idempotency } = request;
  if (!idempotency) return stageAndLoad(scope, load, request);
  // A repeat stages nothing, and the key then leads to the job that the first try started.
  const key = createHash('sha256').update(`staging ${idempotency.key}`).digest('hex');
  await onlyOnce(
    scope,
    { ...idempotency, key },
    async () => (await stageAndLoad(scope, load, { ...request, wait: false })).info.ref,
    (earlier) => mayRunAgain(scope, load.destination.ref.project, earlier),
  );
  return runJob(scope, unstaged, { ...request, isReplay: true });
}

async function stageAndLoad(scope: Scope, load: SelectedLoad, request: JobRequest): Promise<Job> {
  const { engine } = scope.services;
  const upload = new Upload(engine, 'sql');
  // The request's timeout is for waiting on the job.
  const options = { ...request, timeoutMs: 0, location: null };
  const { stream, call } = await new Read(scope, () => load.plan, options).stream();
  try {
    checkColumnNames(stream.fields);
    const format = [...stream.fields, ...(load.options.fields ?? [])].every(fitsParquet) ? 'PARQUET' : 'ARROW';
    await upload.receive(
      Readable.from(bounded(exportRows(stream, format, { engine, signal: call.signal }), engine.maxTempBytes)),
    );
    call.signal.throwIfAborted();
    call.cancel();
    return await runJob(scope, specOf(load, format, upload), { ...request, hold: () => upload.hold() });
  } finally {
    call.cancel();
    await upload.release();
  }
}

async function* bounded(chunks: AsyncIterable<Uint8Array>, limit: number): AsyncGenerator<Uint8Array> {
  let size = 0;
  for await (const chunk of chunks) {
    if ((size += chunk.length) > limit) {
      const message = `The rows need more than the ${formatBytes(limit)} of temporary disk allowed.`;
      throw new GadwallError('LIMIT_EXCEEDED', message, { hint: 'Use insertFrom, which stages nothing.' });
    }
    yield chunk;
  }
}

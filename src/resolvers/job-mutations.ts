import { badInput, quoted } from '../errors.ts';
import { loadSelected } from '../execution/jobs/load-selected.ts';
import type { Job } from '../execution/jobs/jobs.ts';
import { runJob, type JobRequest } from '../execution/jobs/run-job.ts';
import type { Upload } from '../execution/jobs/uploads.ts';
import { parseExtractOptions } from '../plan/extract.ts';
import { parseFields, type FieldInput } from '../plan/field-input.ts';
import { parseTableId } from '../plan/ids.ts';
import type { Destination, JobSpec, LoadSource } from '../plan/job.ts';
import { checkLoadOptions, type LoadOptions } from '../plan/load.ts';
import { checkColumnNames, checkTableName } from '../plan/names.ts';
import type { Context } from './context.ts';
import { idempotencyOf, parseTableOptions, withoutNulls, type Nullable, type TableOptionsInput } from './options.ts';
import { statementOf, type StatementArguments } from './plans.ts';

export type JobOptionsInput = Omit<JobRequest, 'idempotency' | 'hold' | 'transport' | 'maxStalenessMs'> & {
  readonly idempotencyKey?: string | null;
};
export type DestinationInput = { readonly table: string } & Nullable<
  Omit<Destination, 'ref' | 'options'> & { options: TableOptionsInput }
>;
/** Exactly one member is set. `file` names one of the request's uploads. */
export type LoadSourceInput = Nullable<{ file: string; path: string; uris: readonly string[]; sql: string }>;

type JobArguments = { readonly job?: JobOptionsInput | null };

const MAX_LOAD_URIS = 10_000;

export function execute(
  args: StatementArguments &
    JobArguments &
    Nullable<{ destination: DestinationInput; priority: 'INTERACTIVE' | 'BATCH' }>,
  context: Context,
): Promise<Job> {
  const destination = args.destination ? parseDestination(args.destination) : undefined;
  if (destination && destination.ref.project !== args.project) {
    throw badInput(
      `The destination lies outside ${args.project}, which runs the statement.`,
      'Use insertFrom to move rows between projects.',
    );
  }
  const priority = args.priority ?? 'INTERACTIVE';
  return run({ kind: 'execute', statement: statementOf(args), destination, priority }, args, context);
}

export function load(
  args: JobArguments & {
    readonly source: LoadSourceInput;
    readonly destination: DestinationInput;
    readonly options?: object | null;
  },
  context: Context,
): Promise<Job> {
  const { fields: declared, ...given } = withoutNulls<Omit<LoadOptions, 'fields'> & { fields?: FieldInput[] }>(
    args.options,
  );
  const options: LoadOptions = declared ? { ...given, fields: parseFields(declared) } : given;
  checkColumnNames(options.fields ?? []);
  const { sql } = args.source;
  if (typeof sql === 'string') {
    const plan = { kind: 'federated', sql, params: [] } as const;
    const selected = { plan, destination: parseDestination(args.destination), options };
    const { idempotencyKey: key, ...request } = args.job ?? {};
    return loadSelected(context.scope, selected, { ...request, idempotency: idempotencyOf(key, selected) });
  }
  const { source, names, upload } = sourceOf(args.source, context);
  const [format, ...others] = new Set(names.map((name) => checkLoadOptions(name, options)));
  if (!format || others.length > 0)
    throw badInput('The names in uris tell different formats.', 'Load one format at a time.');
  const destination = parseDestination(args.destination);
  return run({ kind: 'load', source, destination, options: { ...options, format } }, args, context, upload);
}

export function extract(
  args: JobArguments & { readonly table: string; readonly uris: readonly string[]; readonly options?: object | null },
  context: Context,
): Promise<Job> {
  const { uris } = args;
  const source = parseTableId(args.table);
  const options = parseExtractOptions(uris, withoutNulls(args.options));
  return run({ kind: 'extract', source, uris, options }, args, context);
}

export function copyTable(
  args: JobArguments & { readonly source: string; readonly destination: DestinationInput },
  context: Context,
): Promise<Job> {
  const source = parseTableId(args.source);
  return run({ kind: 'copy', source, destination: parseDestination(args.destination) }, args, context);
}

async function run(spec: JobSpec, { job }: JobArguments, { scope }: Context, upload?: Upload): Promise<Job> {
  const { idempotencyKey: key, ...options } = job ?? {};
  // An upload is the same where its bytes are, whatever temporary name it has.
  const requestOf = async (): Promise<unknown> => (upload ? { ...spec, source: await upload.sha256() } : spec);
  const idempotency = typeof key === 'string' ? { key, request: await requestOf() } : undefined;
  return runJob(scope, spec, { ...options, idempotency, hold: upload && (() => upload.hold()) });
}

function sourceOf(
  { file, path, uris }: LoadSourceInput,
  { uploads }: Context,
): { source: LoadSource; names: readonly string[]; upload?: Upload } {
  if (typeof path === 'string') return { source: { kind: 'path', path }, names: [path] };
  if (uris) {
    if (uris.length === 0 || uris.length > MAX_LOAD_URIS) throw badInput(`uris takes 1 to ${MAX_LOAD_URIS} names.`);
    const bad = uris.find((uri) => !/^gs:\/\/[^/*]+\/[^*]*\*?[^*]*$/.test(uri));
    if (bad !== undefined) throw badInput(`${quoted(bad)} is not a gs://bucket/name with at most one * in the name.`);
    return { source: { kind: 'uris', uris }, names: uris };
  }
  const upload = uploads?.get(file ?? '');
  if (!upload) throw badInput('source.file is not a file of this request.', 'Send it as a GraphQL multipart request.');
  const { name, size } = upload;
  return { source: { kind: 'upload', path: upload.path, name, size }, names: [name], upload };
}

function parseDestination(input: DestinationInput): Destination {
  const ref = parseTableId(input.table);
  checkTableName(ref.table);
  const partition = input.partition ?? undefined;
  if (partition !== undefined && !/^-?\d{1,19}$/.test(partition)) {
    throw badInput(
      `${quoted(partition)} does not name a partition.`,
      'Write 2024, 202401, 20240131 or 2024013113, or the first value of a range.',
    );
  }
  const writeDisposition = input.writeDisposition ?? 'WRITE_EMPTY';
  const schemaUpdates = input.schemaUpdates ?? [];
  const keepsSchema =
    writeDisposition === 'WRITE_TRUNCATE' ? partition !== undefined : writeDisposition !== 'WRITE_EMPTY';
  if (schemaUpdates.length > 0 && !keepsSchema) {
    throw badInput(
      `schemaUpdates do not go with ${writeDisposition}.`,
      'They are for WRITE_APPEND, WRITE_TRUNCATE_DATA, or WRITE_TRUNCATE of one partition.',
    );
  }
  const createDisposition = input.createDisposition ?? 'CREATE_IF_NEEDED';
  const options = parseTableOptions(input.options);
  return { ref, partition, writeDisposition, createDisposition, schemaUpdates, options };
}

import type { TempFiles } from '../../../duckdb/temp-files.ts';
import { badInput, GadwallError } from '../../../errors.ts';
import type { TableInfo } from '../../../plan/catalog.ts';
import { tableId, type TableRef } from '../../../plan/ids.ts';
import type { JobSpec } from '../../../plan/job.ts';
import type { CallContext } from '../../../duckdb/reader/reader.ts';
import { isStored, isWildcard } from '../catalog/table-info.ts';
import { tableReference } from '../ddl/table-resource.ts';
import { bytesToReserve, headroomFor } from './estimates.ts';
import { statementRequest } from './sql-request.ts';
import type { BigQueryClients } from '../services.ts';
import { afterWriting, destinationSettings, type SubmissionDraft, type WritingDraft } from './destination.ts';
import { checkUris, loadDraft } from './load.ts';
import { dropStaged, mayHaveBufferedRows, resultOfAllRows, stageAllRows, WAIT_HINT } from './streamed-source.ts';

type JobSpecOf<Kind> = Extract<JobSpec, { kind: Kind }>;

/** Checks a job and says how to start it. What it writes to `files` is needed until the job has started. */
export async function draftOf(
  services: BigQueryClients,
  spec: JobSpec,
  files: TempFiles,
  context: CallContext,
): Promise<SubmissionDraft> {
  if (spec.kind === 'extract') return extractDraft(services, spec, context);
  const dataset = spec.destination && (await services.catalog.requireDataset(spec.destination.ref));
  const location = context.location ?? dataset?.location;
  const { schema, ...draft } =
    spec.kind === 'execute'
      ? await executeDraft(services, spec, { ...context, location })
      : spec.kind === 'copy'
        ? await copyDraft(services, spec, context)
        : { ...(await loadDraft(services, spec, files, context.signal)), location };
  const onEnd = spec.destination && (await afterWriting(services, spec.destination, schema, context.signal));
  return spec.kind === 'copy' ? withBufferedRows(services, spec, { ...draft, onEnd }, context) : { ...draft, onEnd };
}

/** Makes a copy read from a staging table, where its source may have rows that the job would leave out. */
async function withBufferedRows(
  services: BigQueryClients,
  { source, destination }: JobSpecOf<'copy'>,
  draft: SubmissionDraft,
  context: CallContext,
): Promise<SubmissionDraft> {
  const table = await storedTable(services, source, context);
  if (!(await mayHaveBufferedRows(services, table, context.signal))) return draft;
  const { location } = await services.catalog.requireDataset(destination.ref);
  // A query cannot write to another location, and the source's project may be one that must not be written to.
  if (location !== table.location && source.project !== services.project.id) {
    const message = `${tableId(source)} has newly streamed rows, which cannot be copied to another project and location.`;
    throw new GadwallError('UNAVAILABLE', message, { hint: WAIT_HINT });
  }
  const staged = await stageAllRows(services, table, location === table.location ? destination.ref : source, context);
  return {
    ...draft,
    configuration: { copy: { ...draft.configuration.copy, sourceTables: [tableReference(staged)] } },
    onRefusal: () => dropStaged(services, staged),
    async onEnd(succeeded) {
      await dropStaged(services, staged);
      await draft.onEnd?.(succeeded);
    },
  };
}

async function executeDraft(
  { project, queries }: BigQueryClients,
  spec: JobSpecOf<'execute'>,
  context: CallContext,
): Promise<WritingDraft> {
  const { statement, destination, priority } = spec;
  const request = statementRequest(project, statement, context);
  // A cached result can lapse before the job runs, which would then be over its limit.
  const uncached = { ...request.query, useQueryCache: false };
  const estimate = await queries.dryRun({ ...request, query: uncached }, context.signal);
  const { statementType, explanation } = estimate;
  if (!project.config.writable && (statementType !== 'SELECT' || destination)) {
    throw new GadwallError('READ_ONLY', `The project ${project.id} is not writable, so only a plain SELECT can run.`);
  }
  if (destination && statementType !== 'SELECT') {
    throw badInput(`A destination takes the rows of one SELECT, and this is ${statementType}.`);
  }
  context.checkReach?.(estimate.reach);
  const isScript = statementType === 'SCRIPT' || statementType === 'CALL' || estimate.ignoresLimit;
  const target = destination && {
    ...destinationSettings(destination, explanation.fields),
    ...(statement.useLegacySql && { allowLargeResults: true, flattenResults: false }),
  };
  return {
    configuration: { query: { ...request.query, ...target, priority } },
    location: explanation.location ?? request.location,
    schema: { fields: async () => explanation.fields },
    // A script's estimate covers only the statements that its dry run reached.
    price: isScript
      ? { bytes: undefined, atLeast: explanation.estimatedBytes }
      : { bytes: bytesToReserve(estimate, context.meter.cap), headroom: headroomFor(estimate) },
    isScript,
  };
}

async function copyDraft(
  services: BigQueryClients,
  { source, destination }: JobSpecOf<'copy'>,
  context: CallContext,
): Promise<WritingDraft> {
  const { fields, location, primaryKey } = await storedTable(services, source, context);
  const refused = Object.entries({
    WRITE_TRUNCATE_DATA: destination.writeDisposition === 'WRITE_TRUNCATE_DATA',
    schemaUpdates: destination.schemaUpdates.length > 0,
    partitioning: destination.options.partitioning,
  }).find(([, isSet]) => isSet)?.[0];
  if (refused) {
    throw new GadwallError('UNSUPPORTED', `BigQuery cannot copy a table with ${refused}.`, {
      hint: 'Use execute with a destination.',
    });
  }
  const { destinationTable, writeDisposition, createDisposition } = destinationSettings(destination, fields);
  const copy = { sourceTables: [tableReference(source)], destinationTable, writeDisposition, createDisposition };
  return {
    configuration: { copy },
    location: context.location ?? location,
    schema: { fields: async () => fields, primaryKey },
  };
}

async function extractDraft(
  services: BigQueryClients,
  spec: JobSpecOf<'extract'>,
  context: CallContext,
): Promise<SubmissionDraft> {
  const { format, compression, csvHeader, csvDelimiter, avroUseLogicalTypes } = spec.options;
  checkUris(spec.uris);
  const table = await storedTable(services, spec.source, context);
  const isBuffered = await mayHaveBufferedRows(services, table, context.signal);
  const extract = {
    sourceTable: tableReference(isBuffered ? await resultOfAllRows(services, table, context) : spec.source),
    destinationUris: [...spec.uris],
    destinationFormat: format === 'NDJSON' ? 'NEWLINE_DELIMITED_JSON' : format,
    compression,
    ...(format === 'CSV' && { printHeader: csvHeader, fieldDelimiter: csvDelimiter }),
    ...(format === 'AVRO' && { useAvroLogicalTypes: avroUseLogicalTypes }),
  };
  return { configuration: { extract }, location: context.location ?? table.location };
}

async function storedTable(
  { project, catalog }: BigQueryClients,
  ref: TableRef,
  { signal }: CallContext,
): Promise<TableInfo> {
  // A copy's source can be in another project, whose own catalog has found it.
  const table = await (ref.project === project.id || isWildcard(ref)
    ? catalog.getTable(ref, signal)
    : catalog.getAnyTable(ref, signal));
  if (!table) throw new GadwallError('NOT_FOUND', `${tableId(ref)} was not found.`);
  if (isStored(table)) return table;
  throw badInput(
    `${tableId(ref)} is not one stored table.`,
    'Write its rows to a table first, with execute and a destination.',
  );
}

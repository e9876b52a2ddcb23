import { badInput, quoted } from '../../../errors.ts';
import { findField, type Field } from '../../../plan/field.ts';
import type { Destination } from '../../../plan/job.ts';
import { fitTableOptions, keyAfterReplacing, replacesSchema } from '../../../plan/table-options.ts';
import { fieldsOf } from '../catalog/fields.ts';
import { findResource, patchResource } from '../ddl/resources.ts';
import { layoutOf, optionsPatch, tablePathOf, tableReference } from '../ddl/table-resource.ts';
import type { BigQueryClients } from '../services.ts';
import type { ApiLoad, ApiTable } from '../wire/api.ts';
import type { JobSubmission } from './queries.ts';

type SharedSettings = 'destinationTable' | 'writeDisposition' | 'createDisposition' | 'schemaUpdateOptions';
type DestinationSettings = Pick<ApiLoad, SharedSettings> & ReturnType<typeof layoutOf>;

/** A submission that has no id yet. */
export type SubmissionDraft = Omit<JobSubmission, 'ref' | 'deadlineMs'> & { readonly location?: string };

/** The draft of a job that may have a destination. */
export type WritingDraft = SubmissionDraft & { readonly schema: NewSchema };

const PARTITION = /^(?:-?\d{1,19}|__NULL__|__UNPARTITIONED__)$/;

/** What a query or a load says of its destination. Options are checked against `fields`, where those are known. */
export function destinationSettings(
  destination: Destination,
  fields: readonly Field[] | undefined,
): DestinationSettings {
  const { ref, partition, writeDisposition, createDisposition, schemaUpdates, options } = destination;
  if (partition !== undefined && !PARTITION.test(partition)) {
    throw badInput(`${quoted(partition)} is not a partition.`, 'Write it like 20240131, or as the start of its range.');
  }
  return {
    destinationTable: tableReference(partition === undefined ? ref : { ...ref, table: `${ref.table}$${partition}` }),
    // A load would otherwise append.
    writeDisposition,
    createDisposition,
    schemaUpdateOptions: schemaUpdates.length > 0 ? [...schemaUpdates] : undefined,
    ...layoutOf(fields ? fitTableOptions(options, fields) : options),
  };
}

/** What a job puts in the place of its table's schema. */
export interface NewSchema {
  /** Undefined where only BigQuery will find them out. */
  fields(): Promise<readonly Field[] | undefined>;
  /** That of a copy's source. */
  readonly primaryKey?: readonly string[];
}

/**
 * Gives what to do when the job ends: set the options that a job cannot carry, and put back the constraints that
 * WRITE_TRUNCATE removes. Throws where the primary key could not be put back.
 */
export async function afterWriting(
  services: BigQueryClients,
  destination: Destination,
  schema: NewSchema,
  signal: AbortSignal,
): Promise<(succeeded: boolean) => Promise<void>> {
  const { ref, options } = destination;
  const path = tablePathOf(ref);
  const replaced = replacesSchema(destination) ? await findResource<ApiTable>(services, path, signal) : undefined;
  const { primaryKey: oldKey, foreignKeys = [] } = replaced?.tableConstraints ?? {};
  const primaryKey =
    oldKey && options.primaryKey === undefined
      ? (schema.primaryKey ?? keyAfterReplacing(destination, oldKey.columns, await schema.fields()))
      : options.primaryKey;
  const { description, labels, expiresAt, clustering, partitioning } = options;
  const hasOptions = [description, labels, expiresAt, primaryKey, clustering].some((option) => option !== undefined);
  return async (succeeded) => {
    services.streams.forget(ref);
    if (!succeeded || !(hasOptions || partitioning?.requireFilter || foreignKeys.length > 0)) return;
    await patchResource<ApiTable>(services, path, (table) => {
      const [before, fields] = [fieldsOf(replaced?.schema), fieldsOf(table.schema)];
      const kept = foreignKeys.filter(({ columnReferences = [] }) =>
        columnReferences.every(
          ({ referencingColumn: name = '' }) => findField(fields, name)?.type === findField(before, name)?.type,
        ),
      );
      // A copy brings those of its source.
      const restored = kept.length > 0 ? { foreignKeys: kept, ...table.tableConstraints } : undefined;
      const fitted = fitTableOptions({ ...options, primaryKey }, fields);
      return {
        ...optionsPatch(
          { ...fitted, partitioning: undefined },
          { ...table, tableConstraints: restored ?? table.tableConstraints },
        ),
        ...(primaryKey === undefined && { tableConstraints: restored }),
        requirePartitionFilter: partitioning?.requireFilter || undefined,
      };
    });
  };
}

import { badInput, messageOf, quoted } from '../errors.ts';
import type { Partitioning } from './catalog.ts';
import { findField, typeName, type Field, type FieldType } from './field.ts';
import { tableId } from './ids.ts';
import type { Destination } from './job.ts';
import type { TableOptions } from './write.ts';

const KEY_TYPES: readonly FieldType[] = [
  'BIGNUMERIC',
  'BOOL',
  'BYTES',
  'DATE',
  'DATETIME',
  'INT64',
  'NUMERIC',
  'STRING',
  'TIMESTAMP',
];
const CLUSTERING_TYPES: readonly FieldType[] = [
  'BIGNUMERIC',
  'BOOL',
  'DATE',
  'DATETIME',
  'GEOGRAPHY',
  'INT64',
  'NUMERIC',
  'RANGE',
  'STRING',
  'TIMESTAMP',
];
const MAX_KEY_COLUMNS = 16;
const MAX_CLUSTERING_COLUMNS = 4;

/** Checks, by BigQuery's rules, the columns that options name, and spells them as `fields` does. */
export function fitTableOptions(options: TableOptions, fields: readonly Field[]): TableOptions {
  const list = (names: readonly string[], role: string, types: readonly FieldType[], most: number): string[] | null => {
    const found = names.map((name) => columnFor(role, name, types, fields).name);
    if (found.length > most) throw badInput(`${role} takes at most ${most} columns.`);
    if (new Set(found).size < found.length) throw badInput(`${role} names a column twice.`);
    return found.length > 0 ? found : null;
  };
  const { primaryKey, clustering, partitioning } = options;
  return {
    ...options,
    primaryKey: primaryKey && list(primaryKey, 'primaryKey', KEY_TYPES, MAX_KEY_COLUMNS),
    clustering: clustering && list(clustering, 'clustering', CLUSTERING_TYPES, MAX_CLUSTERING_COLUMNS),
    partitioning: partitioning && fitPartitioning(partitioning, fields),
  };
}

export function replacesSchema({ writeDisposition, partition }: Destination): boolean {
  return writeDisposition === 'WRITE_TRUNCATE' && partition === undefined;
}

/**
 * The primary key that a table keeps when a job replaces its schema by `fields`, which are undefined where only
 * the job will find them out. Throws where the key would be lost. A key in the job's options wins, even an empty one.
 */
export function keyAfterReplacing(
  { ref, options }: Destination,
  key: readonly string[] | undefined,
  fields: readonly Field[] | undefined,
): TableOptions['primaryKey'] {
  if (options.primaryKey !== undefined) return options.primaryKey;
  if (!key?.length) return undefined;
  const refusal = (reason: string, remedy: string): Error =>
    badInput(
      `WRITE_TRUNCATE cannot keep the primary key (${key.join(', ')}) of ${tableId(ref)}: ${reason}`,
      `${remedy}, or name the key in the destination's options.primaryKey, where [] drops it.`,
    );
  if (!fields) throw refusal('the new columns are not known beforehand.', 'Use WRITE_TRUNCATE_DATA');
  try {
    return fitTableOptions({ primaryKey: key }, fields).primaryKey;
  } catch (error) {
    throw refusal(messageOf(error), "Give the rows the key's columns");
  }
}

function fitPartitioning(partitioning: Partitioning, fields: readonly Field[]): Partitioning {
  if (partitioning.column === undefined) return partitioning;
  const types: FieldType[] = partitioning.unit ? ['DATE', 'DATETIME', 'TIMESTAMP'] : ['INT64'];
  const column = columnFor(
    partitioning.unit ? 'Partitioning by time' : 'Partitioning by range',
    partitioning.column,
    types,
    fields,
  );
  if (column.type === 'DATE' && partitioning.unit === 'HOUR')
    throw badInput(`${column.name} is a DATE, which has no hours to partition by.`);
  return { ...partitioning, column: column.name };
}

function columnFor(role: string, name: string, types: readonly FieldType[], fields: readonly Field[]): Field {
  const field = findField(fields, name);
  if (!field) throw badInput(`${role} names ${quoted(name)}, which is not a top-level column.`);
  if (field.mode !== 'REPEATED' && types.includes(field.type)) return field;
  throw badInput(`${role} cannot use ${field.name}, which is ${typeName(field)}.`, `It takes ${types.join(', ')}.`);
}

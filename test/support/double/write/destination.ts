import { notFound } from '../errors.ts';
import type { Store } from '../store.ts';
import { INGESTION_COLUMNS, type Table, type TableOptions } from '../table.ts';
import { reshaper, type Cell } from '../values/cells.ts';
import { indexOfField, isPseudo, visible, type Field } from '../values/fields.ts';
import { concatRows, listRows, reshapeRows, storedRows, type Rows } from '../values/rows.ts';
import { DAY, floorMod, parseMoment, printMoment } from '../values/time.ts';
import { alreadyExists, checkTableName, createTable, patched } from './definitions.ts';
import { conform, defaultsOf } from './row-rules.ts';
import { checkChoice, checkDefinition, checkSchemaChange, ensure, modeOf } from './schema-rules.ts';

const DECORATOR_DIGITS: Record<string, number> = { YEAR: 4, MONTH: 6, DAY: 8, HOUR: 10 };

/** The part of a query, load or copy configuration that says where rows go. */
export function checkDestination(configuration: any, defaultDisposition: string): void {
  const { destinationTable, writeDisposition = defaultDisposition, schemaUpdateOptions = [] } = configuration;
  ensure(destinationTable?.projectId && destinationTable.datasetId, 'Required parameter is missing: destinationTable');
  const [tableId, partition] = String(destinationTable.tableId ?? '').split('$');
  checkTableName(tableId);
  checkChoice('writeDisposition', writeDisposition, [
    'WRITE_EMPTY',
    'WRITE_APPEND',
    'WRITE_TRUNCATE',
    'WRITE_TRUNCATE_DATA',
  ]);
  checkChoice('createDisposition', configuration.createDisposition, ['CREATE_IF_NEEDED', 'CREATE_NEVER']);
  for (const option of schemaUpdateOptions)
    checkChoice('schemaUpdateOptions', option, ['ALLOW_FIELD_ADDITION', 'ALLOW_FIELD_RELAXATION']);
  ensure(
    schemaUpdateOptions.length === 0 ||
      /APPEND|DATA/.test(writeDisposition) ||
      (partition && writeDisposition === 'WRITE_TRUNCATE'),
    'Schema update options should only be specified with WRITE_APPEND or WRITE_TRUNCATE_DATA, or with WRITE_TRUNCATE on a table partition.',
  );
  ensure(
    !(configuration.timePartitioning && configuration.rangePartitioning),
    'Cannot specify both time and range partitioning',
  );
}

export function existingDestination(store: Store, { destinationTable }: any): Table | undefined {
  return store.dataset(destinationTable).tables.get(destinationTable.tableId.split('$')[0]);
}

function mergedFields(id: string, old: Field[], incoming: Field[], allowed: string[], checksModes: boolean): Field[] {
  const mismatch = `Provided Schema does not match Table ${id}.`;
  const mayRelax = allowed.includes('ALLOW_FIELD_RELAXATION');
  const kept = old.map((field) => {
    const given = incoming[indexOfField(incoming, field.name)];
    const relaxes = field.mode === 'REQUIRED' && (!given || modeOf(given) === 'NULLABLE');
    if (!given) return relaxes && mayRelax ? { ...field, mode: 'NULLABLE' } : field;
    checkSchemaChange(
      id,
      [{ ...field, fields: undefined, mode: field.mode === 'REPEATED' ? 'REPEATED' : 'REQUIRED' }],
      [given],
    );
    ensure(
      !relaxes || mayRelax || !checksModes,
      `${mismatch} Field ${field.name} has changed mode from REQUIRED to NULLABLE`,
    );
    const members = field.fields && { fields: mergedFields(id, field.fields, given.fields!, allowed, checksModes) };
    return { ...field, ...members, ...(relaxes && mayRelax && { mode: 'NULLABLE' }) };
  });
  const added = incoming.filter(({ name }) => indexOfField(old, name) < 0);
  const mayAdd = old.length === 0 || allowed.includes('ALLOW_FIELD_ADDITION');
  ensure(added.length === 0 || mayAdd, `${mismatch} Cannot add fields (field: ${added[0]?.name})`);
  checkSchemaChange(id, old, [...kept, ...added]);
  return [...kept, ...added];
}

/** A test for the rows of the partition that a decorator names, and the cells that put a row there by ingestion time. */
function partitionOf({ timePartitioning: time, rangePartitioning: range }: TableOptions, fields: Field[], id: string) {
  ensure(time ?? range, 'Cannot add storage to a non-partitioned table with a partition reference');
  const index = indexOfField(fields, (time ?? range)!.field ?? '_PARTITIONTIME');
  if (range) {
    const { start, interval } = range.range as any;
    ensure(/^-?\d+$/.test(id), `Invalid partition decorator: ${id}`);
    return {
      holds: (row: Cell[]) =>
        row[index] !== null && row[index] - floorMod(row[index] - BigInt(start), BigInt(interval)) === BigInt(id),
    };
  }
  ensure(
    /^\d+$/.test(id) && id.length === DECORATOR_DIGITS[time!.type],
    `Invalid date partitioned partition key: ${id}`,
  );
  const begins = parseMoment((id + '0000010100'.slice(id.length)).replace(/(....)(..)(..)(..)/, '$1-$2-$3T$4:00:00'));
  const digits = (cell: Cell) => printMoment(typeof cell === 'number' ? BigInt(cell) * DAY : cell).replace(/\D/g, '');
  return {
    holds: (row: Cell[]) => row[index] !== null && digits(row[index]).startsWith(id),
    pseudoCells: [begins, Number(begins / DAY)],
  };
}

export interface Writing {
  defaultDisposition: string;
  location: string;
  ended: AbortSignal;
  /** A load must declare a required column as required. A query's values are checked instead. */
  checksModes?: boolean;
  /** Properties for a table that this job creates. */
  inherited?: TableOptions;
}

/** Stores a job's rows as its dispositions say: all of them, or none. Call it inside `store.exclusive`. */
export async function writeDestination(store: Store, configuration: any, rows: Rows, writing: Writing): Promise<void> {
  const { destinationTable, writeDisposition = writing.defaultDisposition, schemaUpdateOptions = [] } = configuration;
  const { timePartitioning, rangePartitioning, clustering, destinationTableProperties } = configuration;
  const [tableId, partitionId] = destinationTable.tableId.split('$');
  const dataset = store.dataset(destinationTable);
  const id = `${dataset.id}.${tableId}`;
  if (dataset.location.toLowerCase() !== writing.location.toLowerCase())
    throw notFound(`Dataset ${dataset.id} was not found in location ${writing.location}`);
  const table = dataset.tables.get(tableId);
  if (!table && configuration.createDisposition === 'CREATE_NEVER') throw notFound(`Table ${id}`);
  ensure(
    !table || table.type === 'TABLE',
    `${id} is not allowed for this operation because it is currently a ${table?.type}`,
  );

  const layout = patched(
    {},
    { timePartitioning: timePartitioning && { type: 'DAY', ...timePartitioning }, rangePartitioning, clustering },
  );
  let options: TableOptions = { ...writing.inherited, ...layout, ...destinationTableProperties, fields: rows.fields };
  if (table) {
    const spec = (given: any) =>
      JSON.stringify([
        given?.type,
        given?.field,
        given?.fields,
        Object.values(given?.range ?? {})
          .map(String)
          .toSorted(),
      ]);
    for (const key in layout)
      ensure(
        spec(layout[key]) === spec(table.options[key]),
        `Incompatible table partitioning specification for ${id}: ${key}`,
      );
    const replacesSchema = writeDisposition === 'WRITE_TRUNCATE' && !partitionId;
    const old = visible(table.current.fields);
    options = replacesSchema
      ? { ...table.options, fields: rows.fields, tableConstraints: undefined }
      : {
          ...table.options,
          fields: mergedFields(id, old, rows.fields, schemaUpdateOptions, writing.checksModes ?? false),
        };
  }
  checkDefinition(options);

  const isByIngestion = options.timePartitioning && !options.timePartitioning.field;
  const fields = [...options.fields!, ...(isByIngestion ? INGESTION_COLUMNS : [])];
  const partition = partitionId ? partitionOf(options, fields, partitionId) : undefined;
  const fillers = await defaultsOf(fields);
  if (isByIngestion && partition) fillers.splice(-2, 2, ...partition.pseudoCells!);
  const isGiven = fields.map((field) => !isPseudo(field) && indexOfField(rows.fields, field.name) >= 0);
  const reshape = reshaper(rows.fields, fields);
  const added = listRows(rows).map((row) =>
    conform(
      fields,
      reshape(row).map((cell, i) => (isGiven[i] && cell !== undefined ? cell : fillers[i])),
    ),
  );
  ensure(
    !partition || added.every(partition.holds),
    `Some rows belong to different partitions rather than destination partition ${partitionId}`,
  );

  const truncates = writeDisposition.startsWith('WRITE_TRUNCATE');
  const before = table && (partition || !truncates) ? reshapeRows(table.current, fields) : storedRows(fields, []);
  const others = storedRows(fields, partition ? listRows(before).filter((row) => !partition.holds(row)) : []);
  if (writeDisposition === 'WRITE_EMPTY' && before.count > others.count) throw alreadyExists(`Table ${id}`);
  writing.ended.throwIfAborted();
  const written = { added: storedRows(fields, added) };
  const stored = concatRows(fields, [truncates ? others : before, written.added]);
  if (table) table.redefine(options, stored, written);
  else createTable(store, { ...destinationTable, tableId }, options).commit(stored);
}

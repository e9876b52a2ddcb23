import { invalid } from '../errors.ts';
import { billedSize, parseRow, printRow, reshaper, type Cell, type PlainRow } from './cells.ts';
import { visible, type Field } from './fields.ts';

/** An immutable list of rows: a version of a table, a query result or a read session. */
export interface Rows {
  fields: Field[];
  count: number;
  row(index: number): Cell[];
  /** Set where rows repeat every `period` rows, apart from the `idColumns`, which count up by one. */
  replay?: {
    period: number;
    idColumns: string[];
    /** Every row has the same value in the partition column. */
    isPartition?: boolean;
    /** Measured sizes, shared by the partitions of one generated table. */
    sizes?: Map<string, number>;
  };
  /** Set where these are several lists end to end, so that generated ones need not be spelled out. */
  parts?: Rows[];
}

export interface Generated {
  count: number;
  /** Called once for each index below `period`. Later rows repeat these. */
  row(index: number): PlainRow;
  /** 4,096 unless given. */
  period?: number;
  /** An INTEGER column that runs from 1 to `count`, which makes every row distinct. */
  idColumn?: string;
  /** Values of the partition column. Each is given to an equal run of the rows. */
  partitions?: unknown[];
}

export const storedRows = (fields: Field[], rows: Cell[][]): Rows => ({
  fields,
  count: rows.length,
  row: (index) => rows[index]!,
});

export function generatedRows(fields: Field[], generated: Generated, partitionColumn?: string): Rows {
  const { count, row, period = 4096, idColumn, partitions } = generated;
  const id = fields.findIndex((field) => field.name === idColumn && field.type === 'INTEGER');
  if (idColumn && id < 0) throw invalid(`${idColumn} is not an INTEGER column`);
  if (partitions && !partitionColumn)
    throw invalid('generated.partitions needs a table that is partitioned by a column');
  const given = (value: unknown) => ({
    ...(idColumn && { [idColumn]: 0 }),
    ...(partitions && { [partitionColumn!]: value }),
  });
  const pattern = Array.from({ length: Math.min(period, count) }, (_, index) =>
    parseRow(fields, { ...row(index), ...given(partitions?.[0]) }),
  );
  const replay = { period, idColumns: idColumn ? [idColumn] : [] };
  const rowAt = (index: number, start = 0) =>
    id < 0 ? pattern[index % period]! : pattern[index % period]!.with(id, BigInt(start + index + 1));
  if (!partitions) return { fields, count, row: (index) => rowAt(index), replay };

  const column = fields.findIndex((field) => field.name === partitionColumn);
  const sizes = new Map<string, number>();
  const startOf = (position: number) => Math.floor((count * position) / partitions.length);
  const parts = partitions.map((value, position): Rows => {
    const [cell] = parseRow([fields[column]!], { [partitionColumn!]: value });
    const start = startOf(position);
    return {
      fields,
      count: startOf(position + 1) - start,
      row: (index) => rowAt(index, start).with(column, cell),
      replay: { ...replay, isPartition: true, sizes: cell === null ? new Map() : sizes },
    };
  });
  return concatRows(fields, parts);
}

export const partsOf = (rows: Rows): Rows[] => rows.parts ?? (rows.count > 0 ? [rows] : []);

/** Finds the part that holds a row, and the index at which that part starts. */
export function partFinder(parts: Rows[]): (index: number) => { part: Rows; start: number } {
  let [position, start] = [0, 0];
  return (index) => {
    while (index < start) start -= parts[--position]!.count;
    while (index >= start + parts[position]!.count) start += parts[position++]!.count;
    return { part: parts[position]!, start };
  };
}

export function concatRows(fields: Field[], lists: Rows[]): Rows {
  const parts = lists.flatMap(partsOf);
  if (parts.length <= 1) return parts[0] ?? storedRows(fields, []);
  const find = partFinder(parts);
  const row = (index: number) => {
    const { part, start } = find(index);
    return part.row(index - start);
  };
  return { fields, count: parts.reduce((sum, part) => sum + part.count, 0), row, parts };
}

export function sliceRows(rows: Rows, start: number, end = rows.count): Rows {
  const [from, to] = [Math.max(start, 0), Math.min(end, rows.count)];
  if (from === 0 && to === rows.count) return rows;
  if (!rows.parts) return { ...rows, count: Math.max(to - from, 0), row: (index) => rows.row(from + index) };
  let passed = 0;
  const slices = rows.parts.map((part) => {
    passed += part.count;
    return sliceRows(part, from - passed + part.count, to - passed + part.count);
  });
  return concatRows(rows.fields, slices);
}

function mapRows(rows: Rows, fields: Field[], change: (row: Cell[]) => Cell[]): Rows {
  const parts = rows.parts?.map((part) => mapRows(part, fields, change));
  return { ...rows, fields, parts, row: (index) => change(rows.row(index)) };
}

export function withConstants(rows: Rows, fields: Field[], cells: Cell[]): Rows {
  return mapRows(rows, [...rows.fields, ...fields], (row) => [...row, ...cells]);
}

export function listRows(rows: Rows, start = 0, end = rows.count): Cell[][] {
  return Array.from({ length: Math.min(end, rows.count) - start }, (_, index) => rows.row(start + index));
}

export function reshapeRows(rows: Rows, fields: Field[]): Rows {
  return mapRows(rows, fields, reshaper(rows.fields, fields));
}

export function pickRows(rows: Rows, indexes: number[]): Rows {
  return { fields: rows.fields, count: indexes.length, row: (index) => rows.row(indexes[index]!) };
}

export function plainRows(rows: Rows): PlainRow[] {
  const fields = visible(rows.fields);
  return listRows(reshapeRows(rows, fields)).map((row) => printRow(fields, row));
}

/** The logical size of the visible columns. A generated table is measured over one period. */
export function sizeOfRows({ fields, count, row, replay, parts }: Rows): number {
  if (parts) return parts.reduce((sum, part) => sum + sizeOfRows(part), 0);
  const sampled = Math.min(count, replay?.period ?? count);
  const record = { name: '', type: 'RECORD', fields: visible(fields) };
  const key = replay?.sizes ? JSON.stringify([sampled, fields]) : '';
  let bytes = replay?.sizes?.get(key);
  if (bytes === undefined) {
    bytes = 0;
    // Pseudo-columns come last.
    for (let index = 0; index < sampled; index++)
      bytes += billedSize(record, row(index).slice(0, record.fields.length));
    replay?.sizes?.set(key, bytes);
  }
  return sampled && Math.round((bytes * count) / sampled);
}

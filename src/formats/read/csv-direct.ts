import { quoteName, quoteText } from '../../sql/duckdb-types.ts';
import type { FileColumn } from './column.ts';
import { TOTALS } from './csv-header.ts';
import type { CsvTable } from './csv-layout.ts';
import { hasOnlyBarePadding, unpadded } from './csv-padding.ts';
import type { Skim } from './csv-rows.ts';
import { soundRowSkim } from './csv-skim.ts';
import { dateForm, leavesOrderOpen, orderWitnesses } from './csv-times.ts';
import { fileArguments, GIVE_UP, nullOf, plainCheck, plainValue } from './plain.ts';
import type { DirectRead, FileRecord, FileRead } from './source.ts';
import type { SchemaDetector } from './survey.ts';
import { isTimeType } from './times.ts';

const MAX_DIRECT_DELIMITER_BYTES = 4;

/** The file's cells as the text columns c0, c1 and so on, where DuckDB splits it as the records do. */
function cellsSql(reading: FileRead, table: CsvTable): string | undefined {
  const { keys, sample, skip, markers } = table;
  const { allowQuotedNewlines, preserveAsciiControlCharacters } = reading.options.csv ?? {};
  if (allowQuotedNewlines === false || preserveAsciiControlCharacters === false) return undefined;
  if (Buffer.byteLength(table.delimiter) > MAX_DIRECT_DELIMITER_BYTES || (table.trim && reading.schema))
    return undefined;
  // DuckDB skips lines, not rows.
  if (sample[skip]?.line !== skip + 1 || sample.slice(0, skip).some((row) => row.fault)) return undefined;
  const quote = quoteText(table.quote);
  const cells =
    `read_csv(${fileArguments(reading.path)}, compression = 'none', auto_detect = false, header = false, ` +
    `skip = ${skip}, delim = ${quoteText(table.delimiter)}, quote = ${quote}, escape = ${quote}, ` +
    `allow_quoted_nulls = ${markers.includes('')}, columns = {${keys.map((_, index) => `c${index}: 'VARCHAR'`).join(', ')}})`;
  if (!table.hasBarePadding) return cells;
  return `(SELECT ${keys.map((_, index) => `${unpadded(`c${index}`)} AS c${index}`).join(', ')} FROM ${cells})`;
}

function unlessOneOf(cell: string, nulls: readonly string[]): string {
  return nulls.length > 0 ? `CASE WHEN ${cell} NOT IN (${nulls.map(quoteText).join(', ')}) THEN ${cell} END` : cell;
}

/** Makes a record of each list of aggregates. */
async function aggregated(
  reading: FileRead,
  { keys }: CsvTable,
  from: string,
  lists: readonly string[][],
): Promise<FileRecord[]> {
  const query = `SELECT unnest([${lists.map((list) => `[${list.join(', ')}]`).join(', ')}]) AS cells FROM ${from}`;
  const rows = await reading.database.all<{ cells: (string | null)[] }>(query, reading.signal);
  return rows.map((row) => ({ at: 0, keys, values: row.cells }));
}

/** Records that tell whether the day or the month comes first, for the columns in which those `seen` do not. */
export async function orderRecords(
  reading: FileRead,
  table: CsvTable,
  survey: SchemaDetector,
  seen: readonly FileRecord[],
): Promise<FileRecord[]> {
  const from = cellsSql(reading, table);
  const witnesses = table.keys.map((key, index) => {
    const column = survey.root.member(key);
    const type = column?.given?.type;
    const mayAsk = column && (!type || (isTimeType(type) && !column.spelling.times.hasFormat(type)));
    return mayAsk && leavesOrderOpen(seen.map(({ values }) => values[index]))
      ? orderWitnesses(unlessOneOf(`c${index}`, table.markers))
      : [];
  });
  const kinds = witnesses.find((list) => list.length > 0);
  if (!from || !kinds) return [];
  return aggregated(
    reading,
    table,
    from,
    kinds.map((_, kind) => witnesses.map((list) => list[kind] ?? 'NULL')),
  );
}

/** DuckDB reads every cell as text, and casts a row only once each of its cells has passed a check. */
export function directCsv(
  reading: FileRead,
  table: CsvTable,
  survey: SchemaDetector,
  recordsPast: (skim: Skim) => AsyncIterable<FileRecord[]>,
): DirectRead | undefined {
  const { keys, sample, skip, markers } = table;
  const from = cellsSql(reading, table);
  if (!from) return undefined;
  const forms = new Map(survey.columns.map((column) => [column, dateForm(column)]));
  const hasQuotedEmpty = table.keepsEmpty || sample.slice(skip).some((row) => row.cells.includes(''));
  const cells = new Map<FileColumn, string>();
  const checks = keys.map((key, index) => {
    const column = survey.root.member(key);
    if (!column) return reading.options.ignoreUnknownValues ? 'true' : `c${index} IS NULL`;
    const nulls = hasQuotedEmpty && !column.keepsEmptyText ? [...markers, ''] : markers;
    const cell = unlessOneOf(table.keepsEmpty ? `coalesce(c${index}, '')` : `c${index}`, nulls);
    cells.set(column, cell);
    return plainCheck(cell, column, table.trim, forms.get(column));
  });
  if (checks.includes(undefined)) return undefined;

  const values = survey.columns.map((column) => {
    const cell = cells.get(column);
    return `${cell ? plainValue(cell, column, forms.get(column)) : nullOf(column.field)} AS ${quoteName(column.field.name)}`;
  });
  const isEmpty = keys.map((_, index) => `c${index} IS NULL`).join(' AND ');
  const sql = `SELECT ${values.join(', ')} FROM ${from}
    WHERE CASE WHEN ${isEmpty} THEN false WHEN ${checks.join(' AND ')} THEN true ELSE ${GIVE_UP} END`;

  const invalidRecords = async (): Promise<FileRecord[]> => {
    const ends = (pick: string): string[] =>
      keys.map(
        (key, index) =>
          `${pick}(CASE WHEN NOT (${checks[index]}) THEN ${cells.get(survey.root.member(key) as FileColumn) ?? 'NULL'} END)`,
      );
    const records = await aggregated(reading, table, from, [ends('min'), ends('max')]);
    if (records.some((record) => record.values.some((cell) => /^ | $/.test(String(cell)))))
      table.hasBarePadding ??= await hasOnlyBarePadding(reading, table);
    // A row of totals must be judged where it stands.
    return records.some(({ values: [label] }) => TOTALS.test(String(label).trim())) ? [] : records;
  };
  const columns = keys.map((key) => survey.root.member(key));
  return {
    sql,
    invalidRecords: reading.schema ? undefined : invalidRecords,
    suspects: () => recordsPast(soundRowSkim(table, columns)),
  };
}

import { quoted } from '../../errors.ts';
import { distinctNames } from '../../plan/field.ts';
import type { CsvLoadOptions } from '../../plan/load.ts';
import { ValueError } from '../../plan/values/cell.ts';
import { unnamedKey } from './column.ts';
import { directCsv, orderRecords } from './csv-direct.ts';
import { strayFinder } from './csv-header.ts';
import { findLayout, type CsvTable } from './csv-layout.ts';
import { csvSplitter, isFilled, LostRows, type CsvRow, type Skim } from './csv-rows.ts';
import { faulty, recordError, type FileRecord, type FileRead } from './source.ts';
import type { FastSource } from './survey.ts';
import { split } from './text.ts';

// oxlint-disable-next-line no-control-regex
const CONTROL = /[\0-\x08\v\f\x0e-\x1f]/;

export async function csvSource(reading: FileRead): Promise<FastSource> {
  const layout = await findLayout(reading);
  const { nullMarkers = [] } = reading.options.csv ?? {};
  // Where every cell is in quotes, they cannot tell empty text from NULL.
  const quotesAll = layout.sample.every((row) => !row.cells.some(isFilled) || row.quotedCells === row.cells.length);
  const keepsEmpty = nullMarkers.length > 0 && !nullMarkers.includes('');
  const table: CsvTable = {
    ...layout,
    keys: distinctNames(layout.names.map((name, index) => name || unnamedKey(index))),
    markers: [...nullMarkers.filter(Boolean), ...(quotesAll && !reading.schema && !keepsEmpty ? [''] : [])],
    keepsEmpty,
  };
  return {
    kind: 'cells',
    keys: table.keys,
    delimiter: table.delimiter,
    records: () => records(reading, table),
    direct: (survey) => directCsv(reading, table, survey, (skim) => records(reading, table, skim)),
    witnesses: (survey, seen) => orderRecords(reading, table, survey, seen),
  };
}

async function* records(reading: FileRead, table: CsvTable, skim?: Skim): AsyncGenerator<FileRecord[]> {
  const { keys, markers, keepsEmpty } = table;
  const { csv = {}, ignoreUnknownValues = false } = reading.options;
  const valueOf = (cell: string | null): string | null =>
    cell === null ? (keepsEmpty ? '' : null) : markers.includes(cell) ? null : cell;
  const isEmpty = ({ cells }: CsvRow): boolean =>
    cells.length >= keys.length
      ? cells.every((cell) => cell === null || (!cell && markers.includes('')))
      : !cells.some(isFilled);
  const strayOf = reading.schema ? undefined : strayFinder(table.sample.slice(table.skip));
  let seen = 0;
  for await (const rows of split(reading, csvSplitter(table, skim))) {
    yield rows
      .filter((row) => seen++ >= table.skip && (row.fault || !isEmpty(row)))
      .map((row) => {
        if (row.fault instanceof LostRows) throw recordError(reading, `line ${row.line}`, row.fault);
        const fault = row.fault ?? strayOf?.(row) ?? faultOf(row, keys, csv, ignoreUnknownValues);
        if (fault) return faulty(row.line, fault);
        return { at: row.line, keys, values: markers.length > 0 ? row.cells.map(valueOf) : row.cells };
      });
  }
}

function faultOf(
  row: CsvRow,
  keys: readonly string[],
  csv: CsvLoadOptions,
  ignoreExtra: boolean,
): ValueError | undefined {
  const { cells } = row;
  if (cells.length < keys.length && !csv.allowJaggedRows) {
    return new ValueError(
      `the row has ${cells.length} of ${keys.length} cells, and ends with ${quoted(cells.at(-1) ?? '')}`,
      'Mend the row, or set the option csv.allowJaggedRows to read missing cells as NULL.',
    );
  }
  const extra = cells.length > keys.length && !ignoreExtra && cells.slice(keys.length).find(isFilled);
  if (extra) {
    return new ValueError(
      `the row has ${cells.length} cells for ${keys.length} columns, which leaves ${quoted(extra)} over`,
      'Quote cells that hold the delimiter, or set the option csv.delimiter, csv.skipLeadingRows or ignoreUnknownValues.',
    );
  }
  const holding = (pattern: RegExp, option: string): ValueError | undefined => {
    const cell = cells.find((text) => text !== null && pattern.test(text));
    return cell ? new ValueError(`${quoted(cell)} holds a character that csv.${option}: false refuses`) : undefined;
  };
  return (
    (csv.allowQuotedNewlines === false ? holding(/[\r\n]/, 'allowQuotedNewlines') : undefined) ??
    (csv.preserveAsciiControlCharacters === false ? holding(CONTROL, 'preserveAsciiControlCharacters') : undefined)
  );
}

import { createWriteStream } from 'node:fs';
import { pipeline } from 'node:stream/promises';
import type { GadwallError } from '../../errors.ts';
import { fromText, textType } from '../../sql/duckdb-decode.ts';
import { duckDbType, quoteName, quoteText } from '../../sql/duckdb-types.ts';
import { ValueError } from '../../plan/values/cell.ts';
import { AmbiguousValueError } from './guess.ts';
import { fileArguments } from './plain.ts';
import { recordError, type FileRecord, type FileRows, type FileRead, type RecordSource } from './source.ts';
import { SchemaDetector } from './survey.ts';

const WARNINGS_KEPT = 10;
const MIN_OBJECT_BYTES = 2 ** 24;

/** Reads a file record by record, twice: to settle its columns, then to check each value and write its one spelling. */
export async function stageRecords(reading: FileRead, source: RecordSource): Promise<FileRows> {
  const { maxBadRecords = 0 } = reading.options;
  const errorAt = (at: number, valueError: ValueError): GadwallError =>
    recordError(reading, `${source.kind === 'typed' ? 'row' : 'line'} ${at}`, valueError);

  const survey = new SchemaDetector(reading, source);
  let firstFault: GadwallError | undefined;
  for await (const records of source.fields && !reading.schema ? [] : source.records()) {
    survey.see(records);
    for (const { at, fault } of records) firstFault ??= fault && errorAt(at, fault);
    if (firstFault && maxBadRecords === 0) throw firstFault;
  }
  if (firstFault && survey.root.members.size === 0) throw firstFault;
  try {
    survey.settle();
  } catch (error) {
    throw error instanceof AmbiguousValueError ? errorAt(error.at, error) : error;
  }
  survey.checkColumns();

  const warnings: string[] = [];
  let badRecords = 0;
  let longest = 0;
  const lineOf = ({ at, keys, values, fault }: FileRecord): string => {
    try {
      if (fault) throw fault;
      const row = survey.root.readMembers(keys, values, source.kind !== 'json');
      const line = `${JSON.stringify({ ...row })}\n`;
      longest = Math.max(longest, line.length);
      return line;
    } catch (error) {
      if (!(error instanceof ValueError)) throw error;
      if (++badRecords > maxBadRecords) {
        if (maxBadRecords > 0) error.message += `, and maxBadRecords allows only ${maxBadRecords} such`;
        throw errorAt(at, error);
      }
      if (warnings.length < WARNINGS_KEPT) warnings.push(errorAt(at, error).message);
      return '';
    }
  };
  const path = reading.tempPath();
  await pipeline(async function* () {
    for await (const records of source.records()) yield records.map(lineOf).join('');
  }, createWriteStream(path));

  const { fields } = survey;
  const columns = fields.map((field, index) => `"${index}": ${quoteText(duckDbType(textType(field)))}`);
  const values = fields.map((field, index) => `${fromText(`"${index}"`, field)} AS ${quoteName(field.name)}`);
  const sql = `SELECT ${values.join(', ')} FROM read_json(${fileArguments(path)}, format = 'newline_delimited',
    records = true, columns = {${columns.join(', ')}}, maximum_object_size = ${Math.max(MIN_OBJECT_BYTES, longest * 3)})`;
  return { sql, fields, badRecords, warnings };
}

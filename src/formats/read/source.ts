import { LosslessNumber, parse } from 'lossless-json';
import { badInput, GadwallError, messageOf, quoted } from '../../errors.ts';
import type { Field } from '../../plan/field.ts';
import type { LoadOptions } from '../../plan/load.ts';
import { ValueError } from '../../plan/values/cell.ts';
import { quoteText } from '../../sql/duckdb-types.ts';
import type { Database } from '../../duckdb/database.ts';
import type { Engine } from '../../duckdb/engine.ts';
import { explainRunning, faultOf, reasonOf } from '../../duckdb/errors.ts';

export interface FileContext {
  readonly engine: Engine;
  readonly database: Database;
  readonly signal?: AbortSignal;
  /** The schema of the table that the rows are for, where it exists. */
  readonly tableFields?: readonly Field[];
  /** Whether columns that `tableFields` lacks are taken too. */
  readonly allowNewFields?: boolean;
}

export interface FileRows {
  /** A SELECT without parameters, of `fields` by name, in stored types and in the file's order. */
  readonly sql: string;
  readonly fields: readonly Field[];
  /** How many records `maxBadRecords` let pass. */
  readonly badRecords: number;
  /** What was passed over, and what was wrong with the first few bad records. */
  readonly warnings: readonly string[];
}

/** One reading of one file. */
export interface FileRead extends FileContext {
  readonly path: string;
  /** The user's name for the file. Only this appears in messages. */
  readonly name: string;
  readonly options: LoadOptions;
  /** The option `fields`, else the table's. */
  readonly schema: readonly Field[] | undefined;
  /** What was left out in turning the user's file into this one. */
  readonly warnings?: readonly string[];
  /** Registers work for when the reading has ended. */
  defer(cleanUp: () => Promise<unknown>): void;
  /** A name for a file that is removed when the reading has ended. */
  tempPath(): string;
}

export interface FileRecord {
  /** The line on which it starts, or its row number in a file without lines. */
  readonly at: number;
  readonly keys: readonly string[];
  readonly values: readonly unknown[];
  readonly fault?: ValueError;
}

export type Warn = (warning: string) => void;

/** A file of any format, as records. */
export interface RecordSource {
  /** Cells are all text; JSON tells text from numbers; typed formats bring their own `fields`. */
  readonly kind: 'cells' | 'json' | 'typed';
  readonly fields?: readonly Field[];
  /** The columns, where they are known before any record. */
  readonly keys?: readonly string[];
  readonly delimiter?: string;
  readonly geoJson?: boolean;
  /** Whether BigQuery, given this Parquet or Avro file as it is, would refuse it or find other types in it. */
  readonly needsConverting?: boolean;
  records(warn: Warn): AsyncIterable<readonly FileRecord[]>;
}

/** A fault that cannot be skipped as one bad record. */
export class FatalValueError extends ValueError {}

/** Fails a statement at a row that it cannot be trusted with. The reader then finds out why. */
export const GIVE_UP = `error('The file has a row that must be read in another way.')`;

/** BigQuery's limits. */
export const MAX_RECORD_LENGTH = 100_000_000;
export const MAX_COLUMNS = 10_000;
export const MAX_DEPTH = 15;

export function faulty(at: number, fault: ValueError): FileRecord {
  return { at, keys: [], values: [], fault };
}

export function fileError({ name }: Pick<FileRead, 'name'>, problem: string, hint?: string): GadwallError {
  return badInput(`${quoted(name)} ${problem}.`, hint);
}

/** `place` is such as "line 3". */
export function recordError({ name }: Pick<FileRead, 'name'>, place: string, valueError: ValueError): GadwallError {
  const path = valueError.path.map((step) => (typeof step === 'number' ? `[${step}]` : `.${step}`)).join('');
  const column = path && `, column ${quoted(path.slice(1))}`;
  return badInput(`${quoted(name)}, ${place}${column}: ${valueError.message}.`, valueError.hint);
}

/** Whether DuckDB may have failed at what a file holds, rather than at memory, disk or the table. */
export function isAboutData(error: unknown): boolean {
  const fault = faultOf(error);
  return fault !== undefined && !explainRunning(fault) && !['Catalog', 'Binder', 'Permission'].includes(fault.kind);
}

/** Blames the file for a decoder's error. Any other is given back as it is. */
export function unreadable(reading: FileRead, format: string, error: unknown): unknown {
  const fault = faultOf(error);
  const isSystem = error instanceof Error && 'syscall' in error;
  if (error instanceof GadwallError || reading.signal?.aborted || isSystem || (fault && !isAboutData(error)))
    return error;
  const cause = (
    fault ? reasonOf({ ...fault, text: fault.text.replaceAll(reading.path, reading.name) }) : messageOf(error)
  ).slice(0, 200);
  return fileError(reading, `cannot be read as ${format} (${cause})`);
}

export function globFree(path: string): string {
  return quoteText(path.replace(/[*?[]/g, '[$&]'));
}

/** The first arguments of a DuckDB reader, which would take the path as a glob and its folders as columns. */
export function fileArguments(path: string): string {
  return `${globFree(path)}, hive_partitioning = false`;
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value) && !(value instanceof LosslessNumber);
}

export const JSON_STRING = String.raw`"[^"\\]*(?:\\.[^"\\]*)*"`;
const STRING_OR_NON_FINITE = new RegExp(`${JSON_STRING}|NaN|-?Infinity`, 'g');

/** Numbers keep their digits. The bare NaN and Infinity that Python writes become text. Throws a ValueError. */
export function parseJson(text: string): unknown {
  const inQuotes = (token: string): string => (token.startsWith('"') ? token : `"${token}"`);
  try {
    return parse(/NaN|Infinity/.test(text) ? text.replace(STRING_OR_NON_FINITE, inQuotes) : text);
  } catch (error) {
    const cause = error instanceof RangeError ? 'it is nested too deeply' : messageOf(error).slice(0, 200);
    throw new ValueError(`${quoted(text.slice(0, 200))} is not valid JSON: ${cause}`);
  }
}

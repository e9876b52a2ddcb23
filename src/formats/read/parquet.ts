import { GadwallError, quoted } from '../../errors.ts';
import { quoteName } from '../../sql/duckdb-types.ts';
import { converted, mapColumns } from '../../duckdb/native-types.ts';
import type { NativeColumn } from '../../duckdb/session.ts';
import { fileArguments, globFree } from './plain.ts';
import { unreadable, type FileRead } from './source.ts';
import type { FastSource } from './survey.ts';
import { typedSource } from './typed.ts';

/** Quoted member names are matched too, so that they can be left as they are. */
const NANOSECOND_TYPE = /"(?:[^"]|"")*"|\b(TIMESTAMP|TIMESTAMPTZ|TIME)_NS\b/g;

export async function parquetSource(reading: FileRead): Promise<FastSource> {
  const explainError = (error: unknown): unknown => unreadable(reading, 'Parquet', error);
  try {
    await refuseWideDecimals(reading);
    const sql = await withMicroseconds(reading, `SELECT * FROM read_parquet(${fileArguments(reading.path)})`);
    const natives = await describe(reading, sql);
    const columns = mapColumns(natives);
    const values = columns.map(
      (column, index) =>
        `${converted(column, quoteName((natives[index] as NativeColumn).name))} AS ${quoteName(column.field.name)}`,
    );
    const fields = columns.map((column) => column.field);
    return typedSource(reading, `SELECT ${values.join(', ')} FROM (${sql})`, fields, explainError);
  } catch (error) {
    throw explainError(error);
  }
}

function describe({ database, signal }: FileRead, sql: string): Promise<NativeColumn[]> {
  return database.session((session) => session.describe(sql), signal);
}

/** DuckDB would read them as FLOAT64. */
async function refuseWideDecimals({ database, path, name, signal }: FileRead): Promise<void> {
  const sql = `SELECT name FROM parquet_schema(${globFree(path)}) WHERE precision > 38`;
  const [wide] = await database.all<{ name: string }>(sql, signal);
  if (!wide) return;
  const message = `${quoted(name)}, column ${quoted(wide.name)}: Parquet decimals of more than 38 digits cannot be read exactly.`;
  throw new GadwallError('UNSUPPORTED', message, { hint: 'Write the column as text, or use Avro, Arrow or CSV.' });
}

/** Times in nanoseconds become microseconds where that loses nothing, and text where it would. */
async function withMicroseconds(reading: FileRead, sql: string): Promise<string> {
  const values: string[] = [];
  for (const column of await describe(reading, sql)) {
    const [name, type] = [quoteName(column.name), column.type.toString()];
    const castTo = (to?: string): string =>
      `CAST(${name} AS ${type.replace(NANOSECOND_TYPE, (text, coarse?: string) => (coarse ? (to ?? coarse) : text))})`;
    if (castTo() === castTo('VARCHAR')) {
      values.push(name);
      continue;
    }
    const finer = `SELECT 1 FROM (${sql}) WHERE CAST(${castTo()} AS ${type}) IS DISTINCT FROM ${name} LIMIT 1`;
    const isFiner = (await reading.database.all(finer, reading.signal)).length > 0;
    values.push(`${castTo(isFiner ? 'VARCHAR' : undefined)} AS ${name}`);
  }
  return `SELECT ${values.join(', ')} FROM (${sql})`;
}

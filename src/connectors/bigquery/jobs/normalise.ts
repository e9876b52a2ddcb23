import type { TempFiles } from '../../../duckdb/temp-files.ts';
import { readFile, type FileContext, type FileRows, type NamedFile } from '../../../formats/read/index.ts';
import { quoted } from '../../../errors.ts';
import type { Field } from '../../../plan/field.ts';
import type { LoadOptions } from '../../../plan/load.ts';
import { loadLines, storedNames, writeGzipped } from './ndjson.ts';

export interface NormalisedFile extends Omit<FileRows, 'sql'> {
  readonly path: string;
}

/** Reads a file as the embedded engine does, and writes it as gzipped NDJSON, which carries every type exactly. */
export function normalise(
  file: NamedFile,
  options: LoadOptions,
  context: FileContext & { readonly signal: AbortSignal },
  files: TempFiles,
): Promise<NormalisedFile> {
  const written: string[] = [];
  return readFile(file, options, context, async ({ sql, ...found }) => {
    const relation = { database: context.database, query: { sql }, fields: found.fields };
    // An earlier reading may have stopped halfway.
    await files.remove(written.splice(0));
    const path = await files.write((to, signal) => {
      written.push(to);
      return writeGzipped(
        loadLines(relation, (source) => source(signal)),
        to,
      );
    }, context.signal);
    const warnings = [...found.warnings];
    return { ...found, fields: renamed(found.fields, warnings), warnings, path };
  });
}

/** The fields under names that BigQuery takes, with a warning for each that changes. */
function renamed(fields: readonly Field[], warnings: string[]): Field[] {
  const names = storedNames(fields);
  return fields.map((field, index) => {
    const name = names[index] as string;
    if (name !== field.name) warnings.push(`The column ${quoted(field.name)} is named ${quoted(name)} in BigQuery.`);
    return { ...field, name, ...(field.fields && { fields: renamed(field.fields, warnings) }) };
  });
}

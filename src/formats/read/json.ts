import { extensionOf } from '../../plan/load.ts';
import { fromText } from '../../sql/duckdb-decode.ts';
import { memberOf, quoteName, quoteText } from '../../sql/duckdb-types.ts';
import type { FileColumn } from './column.ts';
import { plainObjectCheck } from './json-plain.ts';
import { jsonLayout, jsonRecords, recordsOf, type JsonLayout } from './json-records.ts';
import { fileArguments, GIVE_UP } from './plain.ts';
import type { DirectRead, FileRead } from './source.ts';
import type { FastSource, SchemaDetector } from './survey.ts';
import { bytesAt } from './text.ts';

const START_BYTES = 65_536;
const MISFITS_SEEN = 500;
const MAX_MISFIT_BYTES = 100_000;

export async function jsonSource(reading: FileRead): Promise<FastSource> {
  const layout = jsonLayout((await bytesAt(reading.path, 0, START_BYTES)).toString());
  const geoJson = reading.options.geoJson ?? extensionOf(reading.name).startsWith('geojson');
  return {
    kind: 'json',
    geoJson,
    records: () => jsonRecords(reading, layout, geoJson),
    direct: geoJson || layout === 'objects' ? undefined : (survey) => direct(reading, layout, survey),
  };
}

/** DuckDB's parser rounds long numbers and passes over unknown keys, so each object's text is matched first. */
function direct(
  { path, database, signal }: FileRead,
  layout: JsonLayout,
  survey: SchemaDetector,
): DirectRead | undefined {
  const isPlain = plainObjectCheck(survey.root);
  if (isPlain === undefined) return undefined;
  const fields = survey.columns.map((column) => column.field);
  const structure = structureOf(survey.root);
  const values = fields.map((field) => `${fromText(memberOf('texts', field.name), field)} AS ${quoteName(field.name)}`);
  const format = layout === 'array' ? 'array' : 'newline_delimited';
  const from = `read_json_objects(${fileArguments(path)}, format = '${format}', compression = 'uncompressed')`;
  return {
    sql: `SELECT ${values.join(', ')} FROM (
      SELECT json_transform(json, ${quoteText(JSON.stringify(structure))}) AS texts
      FROM ${from} WHERE CASE WHEN ${isPlain} THEN true ELSE ${GIVE_UP} END)`,
    invalidRecords: async () => {
      const query = `SELECT CAST(json AS VARCHAR) AS text FROM ${from}
        WHERE strlen(json) <= ${MAX_MISFIT_BYTES} AND NOT (${isPlain}) LIMIT ${MISFITS_SEEN}`;
      const rows = await database.all<{ text: string }>(query, signal);
      return rows.flatMap(({ text }) => recordsOf({ line: 0, text }, false));
    },
  };
}

function structureOf(column: FileColumn): unknown {
  const members =
    ['STRUCT', 'RANGE'].includes(column.field.type) &&
    column.columns.map((member) => [member.field.name, structureOf(member)]);
  const element: unknown = members ? Object.fromEntries(members) : 'VARCHAR';
  return column.field.mode === 'REPEATED' ? [element] : element;
}

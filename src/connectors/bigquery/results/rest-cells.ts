import { VARCHAR } from '@duckdb/node-api';
import type { Database } from '../../../duckdb/database.ts';
import type { Relation } from '../../../duckdb/relation.ts';
import { elementOf, rangeBounds, type Field, type ValueType } from '../../../plan/field.ts';
import { fromText } from '../../../sql/duckdb-decode.ts';
import { trimmedDecimal } from '../../../sql/duckdb-encode.ts';
import { boundName, mapList, structOf, unlessNull } from '../../../sql/duckdb-types.ts';

// A row is {"f": [{"v": cell}, ...]}. Read as text, a cell that is a list or a struct keeps its JSON.
const CELLS = '[{"v":"VARCHAR"}]';
/** Each lambda doubles the planning of those inside it, so deeper structs are parsed once for each member instead. */
const MAX_PARSED_LEVELS = 5;

/** The rows inside the JSON of a query's answer. */
export function restRelation(database: Database, body: string, fields: readonly Field[]): Relation {
  const values = fields.map((field, index) => decode(cellAt('cells', index), field, 0));
  // Selecting the parameter first keeps the planner from parsing it as a constant.
  const rows = `SELECT unnest(from_json(body, '{"rows":[{"f":${CELLS}}]}').rows).f AS cells FROM (SELECT $1 AS body)`;
  return {
    database,
    fields,
    query: { sql: `SELECT ${values.join(', ')} FROM (${rows})`, values: [body], types: [VARCHAR] },
  };
}

function cellAt(cells: string, index: number): string {
  return `struct_extract(${cells}[${index + 1}], 'v')`;
}

function levelsOf({ mode, fields }: ValueType): number {
  const below = fields?.reduce((most, field) => Math.max(most, 1 + levelsOf(field)), 0);
  return Number(mode === 'REPEATED') + (below ?? 0);
}

function decode(text: string, type: ValueType, depth: number): string {
  if (type.mode === 'REPEATED') {
    const element = (cell: string): string => decode(`struct_extract(${cell}, 'v')`, elementOf(type), depth + 1);
    return mapList(`from_json(${text}, '${CELLS}')`, depth, element);
  }
  switch (type.type) {
    case 'STRUCT': {
      const members = (cell: (index: number) => string): string =>
        structOf((type.fields ?? []).map((field, index) => [field.name, decode(cell(index), field, depth + 1)]));
      if (depth + levelsOf(type) > MAX_PARSED_LEVELS)
        return unlessNull(
          text,
          members((index) => `json_extract_string(${text}, '$.f[${index}].v')`),
        );
      // A list of one names the parsed cells, so that they are parsed once for all members.
      const parsed = `[struct_extract(from_json(${text}, '{"f":${CELLS}}'), 'f')]`;
      return `${mapList(parsed, depth, (cells) =>
        unlessNull(
          cells,
          members((index) => cellAt(cells, index)),
        ),
      )}[1]`;
    }
    case 'RANGE': {
      const bounds = rangeBounds(type).map((bound, index) => {
        const part = `split_part(trim(${text}, '[)'), ', ', ${index + 1})`;
        return [boundName(bound.name), decode(`nullif(nullif(${part}, 'UNBOUNDED'), 'NULL')`, bound, depth)] as const;
      });
      return unlessNull(text, structOf(bounds));
    }
    case 'TIMESTAMP':
      return `make_timestamptz(CAST(${text} AS BIGINT))`;
    case 'BIGNUMERIC':
      return fromText(`CASE WHEN contains(${text}, '.') THEN ${trimmedDecimal(text)} ELSE ${text} END`, type);
    default:
      return fromText(text, type);
  }
}

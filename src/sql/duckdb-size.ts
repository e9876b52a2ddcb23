import { elementOf, findField, listLevels, type Field, type ValueType } from '../plan/field.ts';
import { plainShape, type Shape } from '../plan/shape.ts';
import { MAX_PLAIN_LEVELS } from './duckdb-nested-json.ts';
import { mapList, memberOf, WKT } from './duckdb-types.ts';

/** JSON text can lose its indentation when it is written. */
const JSON_SHRINKAGE = 8;

/**
 * SQL for the fewest bytes that the texts and lists of an object take as JSON, found without copying them.
 * Undefined where all of its values are of a fixed size.
 */
export function leastBytes(
  shape: Shape,
  fields: readonly Field[],
  valueOf: (field: Field) => string,
  depth: number = 0,
): string | undefined {
  const sizes = shape.flatMap((member) => {
    if (member.kind === 'text') return [];
    if (member.kind === 'object') return leastBytes(member.shape, fields, valueOf, depth) ?? [];
    const field = findField(fields, member.name);
    return (field && valueBytes(valueOf(field), field, member.shape, depth)) ?? [];
  });
  // A chain of additions would nest as deeply as the table is wide.
  return sizes.length > 1 ? `list_aggregate([${sizes.join(', ')}], 'sum')` : sizes[0];
}

function valueBytes(sql: string, type: ValueType, shape: Shape | undefined, depth: number): string | undefined {
  if (type.mode === 'REPEATED') {
    let each: string | undefined;
    const isMeasured = depth < MAX_PLAIN_LEVELS || listLevels(type) === 1;
    const sizes = mapList(sql, depth, (item) => {
      each = isMeasured ? valueBytes(item, elementOf(type), shape, depth + 1) : undefined;
      return each ?? '';
    });
    return `2 * len(${sql})${each ? ` + coalesce(list_aggregate(${sizes}, 'sum'), 0)` : ''}`;
  }
  switch (type.type) {
    case 'STRING':
    case 'UNKNOWN':
      return `strlen(${sql})`;
    case 'BYTES':
      return `octet_length(${sql})`;
    case 'GEOGRAPHY':
      return `strlen(${memberOf(sql, WKT)})`;
    case 'JSON':
      return `strlen(CAST(${sql} AS VARCHAR)) // ${JSON_SHRINKAGE}`;
    case 'STRUCT': {
      const fields = type.fields ?? [];
      return leastBytes(shape ?? plainShape(fields), fields, ({ name }) => memberOf(sql, name), depth);
    }
    default:
      return undefined;
  }
}

import { elementOf, rangeBounds, type ValueType } from '../../../plan/field.ts';
import { fromText } from '../../../sql/duckdb-decode.ts';
import { boundName, duckDbType, quoteText, structOf } from '../../../sql/duckdb-types.ts';
import { cellText, type Cell } from '../../../plan/values/cell.ts';

/** A checked value as SQL, for a column's default, where DuckDB takes neither parameters nor lambdas. */
export function literal(cell: Cell, type: ValueType): string {
  if (cell === null) return `CAST(NULL AS ${duckDbType(type)})`;
  if (type.mode === 'REPEATED') {
    const elements = (cell as readonly Cell[]).map((element) => literal(element, elementOf(type)));
    return `CAST(list_value(${elements.join(', ')}) AS ${duckDbType(type)})`;
  }
  if (typeof cell === 'object') {
    const members = cell as Record<string, Cell>;
    return structOf(
      (type.fields ?? rangeBounds(type)).map((field) => [
        type.type === 'RANGE' ? boundName(field.name) : field.name,
        literal(members[field.name] ?? null, field),
      ]),
    );
  }
  const text = cellText(cell);
  if (type.type === 'BOOL' || (type.type === 'INT64' && /^-?\d+$/.test(text))) return text;
  // A NUL would end the statement's text.
  const string = text.split('\0').map(quoteText).join(' || chr(0) || ');
  return type.type === 'STRING' ? string : fromText(string, type);
}

import { fitted } from '../connectors/embedded/destination/fit.ts';
import { explainRefusal } from '../connectors/embedded/write/refusal.ts';
import { columnAt, selectFrom, type Relation, type RelationStream } from '../duckdb/relation.ts';
import { badInput, hasCode, quoted } from '../errors.ts';
import type { TableInfo } from '../plan/catalog.ts';
import { findField, type Field } from '../plan/field.ts';
import { tableId } from '../plan/ids.ts';

/** The same rows in the table's own names and types. Columns are checked at once, and values as they flow. */
export function fitRows(
  { fields: given, parts }: RelationStream,
  table: Pick<TableInfo, 'ref' | 'fields'>,
): RelationStream {
  const lacking = table.fields.find(
    ({ name, mode, defaultValue }) => mode === 'REQUIRED' && defaultValue === undefined && !findField(given, name),
  );
  if (lacking) throw badInput(`The SELECT lacks ${quoted(lacking.name)}, which is required.`);
  const fields = given.map(({ name }) => {
    const field = findField(table.fields, name);
    if (field) return field;
    throw badInput(`${tableId(table.ref)} has no column ${quoted(name)}.`, 'Name each column of the SELECT with AS.');
  });
  const values = given.map((source, index) => {
    const target = fields[index] as Field;
    try {
      return fitted(columnAt(index), source, target, target.name);
    } catch (error) {
      throw hasCode(error, 'BAD_INPUT')
        ? badInput(error.message, 'CAST it in the SELECT to the type that the table has.')
        : error;
    }
  });
  async function* fittedParts(): AsyncGenerator<Relation> {
    for await (const part of parts) {
      const explainError = (error: unknown): unknown => {
        const refusal = explainRefusal(error);
        return refusal === error ? (part.explainError?.(error) ?? error) : refusal;
      };
      yield { database: part.database, query: selectFrom(part, values), fields, explainError, letGo: part.letGo };
    }
  }
  return { fields, parts: fittedParts() };
}

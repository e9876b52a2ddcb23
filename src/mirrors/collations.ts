import type { Connector } from '../connectors/connector.ts';
import type { CallContext } from '../duckdb/reader/reader.ts';
import type { TableInfo } from '../plan/catalog.ts';
import type { Field } from '../plan/field.ts';
import type { Statement } from '../plan/plan.ts';
import { memberOf, quoteName } from '../sql/duckdb-types.ts';

/**
 * An embedded table with its collated columns marked, so that no copy takes them. DuckDB's catalog does not tell which
 * they are, but a column lends its collation to any text that stands in for it. No row is read.
 */
export async function withCollations(connector: Connector, table: TableInfo, call: CallContext): Promise<TableInfo> {
  const { project, dataset, table: name } = table.ref;
  const from = `(SELECT 1) LEFT JOIN (FROM ${quoteName(dataset)}.${quoteName(name)} LIMIT 0) AS t ON true`;
  const isCollated = async (values: readonly string[]): Promise<boolean> => {
    const tests = values.map((value) => {
      const text = (given: string): string => `coalesce(${value}, '${given}')`;
      return `${text('a')} < 'B' OR ${text('á')} IN ('a', 'a\u0301')`;
    });
    const sql = `SELECT 1 FROM ${from} WHERE ${['false', ...tests].join(' OR ')}`;
    const statement: Statement = { kind: 'statement', project, sql, params: [] };
    return (await connector.count(statement, call)) > 0;
  };
  const valueOf = (field: Field, parent?: string): string =>
    parent ? memberOf(parent, field.name) : `t.${quoteName(field.name)}`;
  const textsIn = (field: Field, parent?: string): string[] => {
    if (field.mode === 'REPEATED') return [];
    const value = valueOf(field, parent);
    return field.type === 'STRING' ? [value] : (field.fields ?? []).flatMap((member) => textsIn(member, value));
  };
  const fields: Field[] = [];
  for (const field of table.fields) {
    const texts = textsIn(field);
    fields.push(texts.length > 0 && (await isCollated(texts)) ? { ...field, collation: 'unknown' } : field);
  }
  return { ...table, fields };
}

import type { DuckDBType, DuckDBValue } from '@duckdb/node-api';
import type { Query } from '../../duckdb/session.ts';
import type { ClientSql } from '../../duckdb/guard/index.ts';
import { splitStatements } from '../../duckdb/guard/tokens.ts';
import { GadwallError } from '../../errors.ts';
import { findField, type Field } from '../../plan/field.ts';
import { baseOf, selectsOf, sourceName } from '../../plan/inspect.ts';
import type { ComputedColumn, ComputedSource, Select, SqlSource, TableSource } from '../../plan/plan.ts';
import { duckDbType, quoteName } from '../../sql/duckdb-types.ts';
import { computedName } from '../../sql/duckdb.ts';
import type { OperatorSql } from '../../duckdb/reader/local-reader.ts';
import type { EmbeddedCatalog } from './catalog.ts';
import { qualifiedName } from './store.ts';
import { ROW_ID } from '../../duckdb/reader/stored-table.ts';

/** Undefined where the plan has no such parts. */
export async function checkOperatorSql(
  plan: Select,
  { clientSql, catalog }: { clientSql: ClientSql; catalog: EmbeddedCatalog },
  signal: AbortSignal,
): Promise<OperatorSql | undefined> {
  const texts = new Map<SqlSource | readonly ComputedColumn[], string>();
  const values: DuckDBValue[] = [];
  const types: DuckDBType[] = [];
  let prelude: Query['prelude'];
  let isRepeatable = true;

  async function addSelect(source: SqlSource): Promise<void> {
    const { project, sql, params } = source;
    const { relation, repeatable } = await clientSql.prepareRead({ kind: 'statement', project, sql, params }, signal);
    for (const field of source.fields) requireType(field, findField(relation.fields, field.name), source.name);
    texts.set(source, renumbered(relation.query.sql, values.length));
    values.push(...((relation.query.values ?? []) as DuckDBValue[]));
    types.push(...((relation.query.types ?? []) as DuckDBType[]));
    prelude = relation.query.prelude;
    isRepeatable &&= repeatable;
  }

  async function addComputed(source: ComputedSource): Promise<void> {
    const { table, restriction } = baseOf(source) as TableSource;
    const outputs = ['*', ...((await catalog.stored(table.ref)).hasRowId ? [ROW_ID.name] : [])];
    for (const [index, { sql }] of source.columns.entries()) {
      // A window function, which cannot stand in a condition, would look at rows that a rule leaves out.
      await clientSql.checkRestriction(`(${sql}\n) IS NULL`, table.ref, signal);
      outputs.push(`(${sql}\n) AS ${quoteName(computedName(index))}`);
    }
    const where = restriction === undefined ? '' : ` WHERE (${restriction}\n)`;
    const sql = `SELECT ${outputs.join(', ')} FROM ${qualifiedName(table.ref)} AS _t${where}`;
    const read = await clientSql.prepareRead(
      { kind: 'statement', project: table.ref.project, sql, params: [] },
      signal,
    );
    for (const [index, { field }] of source.columns.entries()) {
      requireType(field, findField(read.relation.fields, computedName(index)), sourceName(source));
    }
    texts.set(source.columns, `(${read.relation.query.sql}\n)`);
    isRepeatable &&= read.repeatable;
  }

  for (const { from } of selectsOf(plan)) {
    if (from.kind === 'sql' && !texts.has(from)) await addSelect(from);
    if (from.kind === 'computed') await addComputed(from);
  }
  if (texts.size === 0) return undefined;
  return {
    parameterCount: values.length,
    isRepeatable,
    sqlOf: (source) => texts.get(source) as string,
    tableWith: (computed) => texts.get(computed) as string,
    complete: (query) => ({
      sql: query.sql,
      values: [...values, ...(query.values as DuckDBValue[])],
      types: [...types, ...(query.types as DuckDBType[])],
      prelude,
    }),
  };
}

function requireType(planned: Field, found: Field | undefined, owner: string): void {
  if (found && duckDbType(found) === duckDbType(planned)) return;
  const message = `The column ${planned.name} of ${owner} has gone, or has changed its type.`;
  throw new GadwallError('INVALID_QUERY', message, { staleMetadata: true });
}

/** Moves each of $1, $2 and so on up by `offset`. */
function renumbered(sql: string, offset: number): string {
  if (offset === 0) return sql;
  const parameters = splitStatements(sql)
    .flat()
    .filter(({ kind }) => kind === 'parameter');
  return parameters.reduceRight(
    (text, { at, text: name }) =>
      `${text.slice(0, at)}$${Number(name.slice(1)) + offset}${text.slice(at + name.length)}`,
    sql,
  );
}

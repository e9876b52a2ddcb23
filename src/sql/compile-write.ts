import type { Field } from '../plan/field.ts';
import type { Param } from '../plan/plan.ts';
import { atMostOneSql, holdsPrimaryKey, upsertKey } from '../plan/repeated-keys.ts';
import type { RowWrite } from '../plan/write.ts';
import { newScope } from './compile.ts';
import type { Cell } from '../plan/values/cell.ts';
import type { Bind, Dialect } from './dialect.ts';
import { predicateSql, type ExpressionScope } from './predicate.ts';

export interface CompiledWrite {
  readonly sql: string;
  /** Numbered from 1, in this order. */
  readonly params: readonly Param[];
}

/** The rows of an insert or upsert, as the connector has staged them. */
export interface MergeSource {
  /** A FROM item with the alias `_s`. */
  readonly from: string;
  /** SQL for a given field's value in one source row. */
  value(field: Field): string;
  /** SQL that is true where the source row gives the field. Undefined where every row does. */
  isGiven(field: Field): string | undefined;
}

type RowWriteOf<Kind extends RowWrite['kind']> = Extract<RowWrite, { kind: Kind }>;

/** How a table holds its values, where a column may have another type than its field's stored one. */
export interface ColumnStorage {
  /** What stands before `.column` to give a column of the row `alias` in its stored type. */
  row(alias: string): string;
  /** A stored value as its column takes it. */
  value(sql: string, field: Field): string;
  defaultOf(field: Field): string;
  /** Binds a value that an update sets, where a plain parameter will not do. */
  bind?(value: Cell, field: Field, bind: Bind): string;
}

export const AS_STORED: ColumnStorage = {
  row: (alias) => alias,
  value: (sql) => sql,
  defaultOf: (field) => `(${field.defaultValue ?? 'NULL'}\n)`,
};

/** `target` is the table's quoted name. */
export function compileUpdateOrDelete(
  write: RowWriteOf<'update' | 'delete'>,
  target: string,
  dialect: Dialect,
  storage: ColumnStorage = AS_STORED,
): CompiledWrite {
  const { table, scope, params } = scopeOver(target, dialect, storage);
  if (write.kind === 'delete') return { sql: `DELETE FROM ${table} WHERE ${predicateSql(write.where, scope)}`, params };
  const set = write.set.map(({ field, value, adds }) => {
    const name = dialect.quote(field.name);
    if (value === null) return `${name} = NULL`;
    const given = storage.bind?.(value, field, scope.bind) ?? scope.bind(value, field);
    return `${name} = ${storage.value(adds ? `(${scope.base}.${name} + ${given})` : given, field)}`;
  });
  return { sql: `UPDATE ${table} SET ${set.join(', ')} WHERE ${predicateSql(write.where, scope)}`, params };
}

/** `source` may bind parameters of its own through the scope that it is given. */
export function compileMerge(
  write: RowWriteOf<'upsert'>,
  target: string,
  dialect: Dialect,
  sourceOf: (scope: ExpressionScope) => MergeSource,
  storage: ColumnStorage = AS_STORED,
): CompiledWrite {
  const { table, alias, scope, params } = scopeOver(target, dialect, storage);
  const source = sourceOf(scope);
  const stored = (field: Field): string => `${scope.base}.${dialect.quote(field.name)}`;
  const { fields } = write.rows;
  const storedKey = write.key.map((field) => dialect.comparable(stored(field), field));
  const matches = write.key.map(
    (field, index) => `${storedKey[index]} = ${dialect.comparable(source.value(field), field)}`,
  );
  const on = [...matches, ...(write.where ? [predicateSql(write.where, scope)] : [])].join(' AND ');
  // MERGE would change every stored row that has a given key. Counting them in the same statement leaves no gap.
  const key = upsertKey(write);
  const counts = `SELECT COUNT(*) AS _rows FROM ${table} JOIN ${source.from} ON ${on} GROUP BY ${storedKey.join(', ')}`;
  const using =
    dialect.enforcesKeys && holdsPrimaryKey({ kind: 'table', table: write.table }, key.columns)
      ? source.from
      : `(SELECT * FROM ${source.from} WHERE (SELECT ${atMostOneSql('MAX(_rows)', key)} FROM (${counts}) AS _counts)) AS _s`;
  const updates = fields
    .filter(({ name }) => !write.key.some((field) => field.name === name))
    .map(
      (field) =>
        `${dialect.quote(field.name)} = ${givenOr(field, `${alias}.${dialect.quote(field.name)}`, source, storage)}`,
    );
  const clauses = [
    `MERGE INTO ${table} USING ${using} ON ${on}`,
    ...(updates.length > 0 ? [`WHEN MATCHED THEN UPDATE SET ${updates.join(', ')}`] : []),
    `WHEN NOT MATCHED THEN INSERT (${fields.map(({ name }) => dialect.quote(name)).join(', ')})`,
    `VALUES (${fields.map((field) => givenOr(field, storage.defaultOf(field), source, storage)).join(', ')})`,
  ];
  return { sql: clauses.join(' '), params };
}

export function compileInsert(
  { rows: { fields } }: RowWriteOf<'insert'>,
  target: string,
  dialect: Dialect,
  sourceOf: (scope: ExpressionScope) => MergeSource,
  storage: ColumnStorage,
): CompiledWrite {
  const { scope, params } = newScope(dialect);
  const source = sourceOf(scope);
  const names = fields.map(({ name }) => dialect.quote(name));
  const values = fields.map((field) => givenOr(field, storage.defaultOf(field), source, storage));
  return { sql: `INSERT INTO ${target} (${names.join(', ')}) SELECT ${values.join(', ')} FROM ${source.from}`, params };
}

function givenOr(field: Field, otherwise: string, source: MergeSource, storage: ColumnStorage): string {
  const value = storage.value(source.value(field), field);
  const isGiven = source.isGiven(field);
  return isGiven === undefined ? value : `CASE WHEN ${isGiven} THEN ${value} ELSE ${otherwise} END`;
}

function scopeOver(
  target: string,
  dialect: Dialect,
  storage: ColumnStorage,
): { table: string; alias: string; scope: ExpressionScope; params: Param[] } {
  const { scope, params } = newScope(dialect);
  const alias = scope.base as string;
  return { table: `${target} AS ${alias}`, alias, scope: { ...scope, base: storage.row(alias) }, params };
}

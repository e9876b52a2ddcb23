import { randomUUID } from 'node:crypto';
import type { Session } from '../../../duckdb/session.ts';
import { splitStatements } from '../../../duckdb/guard/tokens.ts';
import { quoteName } from '../../../sql/duckdb-types.ts';
import { qualifiedName } from '../store.ts';
import type { TableDefinition } from '../structure.ts';

interface Rebuild {
  /** What follows `ALTER TABLE name`, each. They run while the table is empty and has no primary key. */
  readonly alterations: readonly string[];
  /** SQL over the old row for a column's new value, or null where it is dropped. */
  readonly values?: ReadonlyMap<string, string | null>;
}

/** Makes changes that DuckDB refuses beside a primary key, by copying the rows to a new table. All else stays. */
export async function rebuild(
  session: Session,
  table: TableDefinition,
  { alterations, values }: Rebuild,
): Promise<void> {
  const old = { ...table.ref, table: `$old ${randomUUID()}` };
  await session.run(`ALTER TABLE ${table.name} RENAME TO ${quoteName(old.table)}`);
  await session.run(`CREATE TABLE ${table.name} ${bodyWithoutKey(table.createSql)}`);
  const required = (table.primaryKey ?? []).map((name) => `ALTER ${quoteName(name)} SET NOT NULL`);
  for (const alteration of [...required, ...alterations]) await session.run(`ALTER TABLE ${table.name} ${alteration}`);

  const names = table.columns
    .filter(({ field, generated }) => !generated && values?.get(field.name) !== null)
    .map(({ field }) => field.name);
  await session.run(`
    INSERT INTO ${table.name} (${names.map(quoteName).join(', ')})
    SELECT ${names.map((name) => values?.get(name) ?? quoteName(name)).join(', ')} FROM ${qualifiedName(old)}`);
  await session.run(`DROP TABLE ${qualifiedName(old)}`);
}

/** DuckDB writes a key as `column type PRIMARY KEY`, or as `, PRIMARY KEY(columns)`. */
function bodyWithoutKey(createSql: string): string {
  const tokens = splitStatements(createSql)[0] ?? [];
  const body = tokens.slice(tokens.findIndex(({ key }) => key === '('));
  const at = body.findIndex(
    ({ key, depth }, index) => key === 'PRIMARY' && depth === 1 && body[index + 1]?.key === 'KEY',
  );
  if (at >= 0 && body[at + 2]?.key === '(') {
    const start = body.findLastIndex(({ key }, index) => index < at && key === ',');
    body.splice(start, body.findIndex(({ key }, index) => index > at && key === ')') - start + 1);
  } else if (at >= 0) body.splice(at, 2);
  return body.map(({ gap, text }) => gap + text).join('');
}

import type { TokenReader } from './token-reader.ts';
import type { Token } from './tokens.ts';

// DuckDB gives syntax trees for SELECT, INSERT, UPDATE and DELETE alone. Any other statement is read as fixed
// keywords and names around fragments, and each fragment is made into a SELECT for the guard. Nothing is skipped.

export interface Fragment {
  readonly parts: readonly (string | readonly Token[])[];
  /** A `write` has an INSERT, UPDATE or DELETE as its one CTE. A `generated` column must be deterministic. */
  readonly role?: 'write' | 'generated';
}

/** An object that a statement names in order to change it. */
export interface StatementTarget {
  readonly action: 'create' | 'alter' | 'drop' | 'write';
  readonly kind: 'dataset' | 'table' | 'view';
  readonly path: readonly string[];
  readonly at: number | undefined;
  readonly temporary?: boolean;
  /** It has IF EXISTS, IF NOT EXISTS or OR REPLACE. */
  readonly lenient?: boolean;
  readonly replaces?: boolean;
}

export interface Outline {
  /** BigQuery's name for this kind of statement. */
  readonly statementType: string;
  readonly fragments: readonly Fragment[];
  readonly targets: readonly StatementTarget[];
  /** Tables named by foreign keys. */
  readonly references?: readonly Pick<StatementTarget, 'path' | 'at'>[];
}

export function readName(reader: TokenReader): Pick<StatementTarget, 'path' | 'at'> {
  return { at: reader.next?.at, path: reader.path() };
}

export function expression(tokens: readonly Token[], role?: 'generated'): Fragment {
  return { parts: ['SELECT (\n', tokens, '\n)'], role };
}

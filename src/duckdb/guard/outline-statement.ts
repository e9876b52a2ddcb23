import { outlineAlter, outlineCreate, outlineDrop } from './outline-ddl.ts';
import { readName, type Fragment, type Outline, type StatementTarget } from './outline.ts';
import { TokenReader } from './token-reader.ts';
import { errorAt } from './text.ts';
import type { Token } from './tokens.ts';

const QUERIES = 'SELECT FROM VALUES TABLE ( PIVOT UNPIVOT PIVOT_WIDER PIVOT_LONGER DESCRIBE DESC SUMMARIZE SHOW'.split(
  ' ',
);
const WRITES = ['INSERT', 'UPDATE', 'DELETE', 'TRUNCATE', 'MERGE'];
const DDL: Record<string, (reader: TokenReader) => Outline> = {
  CREATE: outlineCreate,
  ALTER: outlineAlter,
  DROP: outlineDrop,
};
const TRANSACTIONS: Record<string, string> = {
  BEGIN: 'BEGIN_TRANSACTION',
  START: 'BEGIN_TRANSACTION',
  COMMIT: 'COMMIT_TRANSACTION',
  END: 'COMMIT_TRANSACTION',
  ROLLBACK: 'ROLLBACK_TRANSACTION',
  ABORT: 'ROLLBACK_TRANSACTION',
};

/** The keyword that says what a statement does, after any WITH clause. */
export function verbOf(tokens: readonly Token[]): Token {
  const [first] = tokens as [Token];
  if (first.key !== 'WITH') return first;
  // The last CTE ends with a bracket, and a verb follows no other.
  const isVerb = ({ key, depth }: Token, index: number): boolean =>
    depth === 0 && tokens[index - 1]?.key === ')' && (QUERIES.includes(key) || WRITES.includes(key));
  return tokens.find(isVerb) ?? first;
}

export function isQuery({ key }: Token): boolean {
  return key === 'WITH' || QUERIES.includes(key);
}

export function isWrite({ key }: Token): boolean {
  return WRITES.includes(key) || Object.hasOwn(DDL, key) || ['COPY', 'IMPORT', 'EXPORT', 'COMMENT'].includes(key);
}

/** Reads one statement whose syntax DuckDB has accepted. Throws for a kind that `execute` does not run. */
export function outline(source: string, tokens: readonly Token[]): Outline {
  const verb = verbOf(tokens);
  if (isQuery(verb)) return { statementType: 'SELECT', fragments: [{ parts: [tokens] }], targets: [] };
  const start = tokens.indexOf(verb);
  const reader = new TokenReader(source, tokens.slice(start + 1));
  if (verb.key === 'MERGE') return outlineMerge(reader, tokens.slice(0, start));
  if (WRITES.includes(verb.key)) {
    reader.take('OR REPLACE', 'OR IGNORE');
    reader.take('INTO', 'FROM', 'TABLE');
    const statementType = verb.key === 'TRUNCATE' ? 'TRUNCATE_TABLE' : verb.key;
    return { statementType, fragments: [write(tokens)], targets: [readWriteTarget(reader)] };
  }
  const result = DDL[verb.key]?.(reader) ?? outlineTransaction(reader, verb);
  reader.end();
  return result;
}

function outlineTransaction(reader: TokenReader, { key, at }: Token): Outline {
  const statementType = TRANSACTIONS[key];
  if (!statementType) {
    const hint = 'SQL can query, and change datasets, tables, views and rows. For files, use load and extract.';
    throw errorAt(reader.source, at, 'FORBIDDEN', `${key} statements are not allowed.`, hint);
  }
  reader.take('TRANSACTION', 'WORK');
  return { statementType, fragments: [], targets: [] };
}

function readWriteTarget(reader: TokenReader): StatementTarget {
  return { action: 'write', kind: 'table', ...readName(reader) };
}

function write(...parts: Fragment['parts']): Fragment {
  return { parts: ['WITH "$write" AS (\n', ...parts, '\n) SELECT 1'], role: 'write' };
}

function outlineMerge(reader: TokenReader, ctes: readonly Token[]): Outline {
  reader.expect('INTO');
  const table = reader.until('USING');
  const targets = [readWriteTarget(new TokenReader(reader.source, table))];
  const select = (...parts: Fragment['parts']): Fragment => ({ parts: [ctes, '\nSELECT\n', ...parts] });
  const clauseEnds = ['WHEN', 'RETURNING'];
  reader.expect('USING');
  const fragments = [select('1 FROM\n', table, '\nJOIN\n', reader.until(...clauseEnds))];
  while (reader.take('WHEN MATCHED', 'WHEN NOT MATCHED')) {
    reader.take('BY SOURCE', 'BY TARGET');
    if (reader.take('AND')) fragments.push(select(reader.until('THEN')));
    reader.expect('THEN');
    const action = reader.expect('UPDATE', 'INSERT', 'DELETE', 'DO NOTHING', 'ERROR');
    reader.take('BY NAME', 'BY POSITION');
    if (action === 'INSERT') reader.names();
    if (reader.take('SET *', '*', 'DEFAULT VALUES') || !reader.next || reader.sees(...clauseEnds)) continue;
    const rest = reader.until(...clauseEnds);
    if (action === 'UPDATE') fragments.push(write(ctes, '\nUPDATE\n', table, '\n', rest));
    else fragments.push(action === 'INSERT' ? { parts: [ctes, '\n', rest] } : select(rest));
  }
  if (reader.take('RETURNING')) fragments.push(select(reader.until()));
  reader.end();
  return { statementType: 'MERGE', fragments, targets };
}

import { GadwallError } from '../../errors.ts';
import type { Session } from '../session.ts';
import { errorAt, type SqlText } from './text.ts';

/** A node of DuckDB's syntax tree. Only the members that are read by name are declared. */
export interface SyntaxNode {
  /** Expressions have one. */
  readonly class?: string;
  readonly type?: unknown;
  /** A byte offset. */
  readonly query_location?: number;
  readonly qualified_name?: { readonly path?: readonly string[] };
  readonly function_name?: string;
  readonly column_names?: readonly string[];
  readonly identifier?: string;
  readonly cte_name?: string;
  readonly cte_map?: { readonly map?: readonly { readonly key: string; readonly value: SyntaxNode }[] };
  readonly query_node?: SyntaxNode;
  readonly function?: SyntaxNode;
  readonly arguments?: readonly unknown[];
  readonly [member: string]: unknown;
}

export interface Parsed {
  readonly error: boolean;
  readonly error_type?: string;
  readonly error_message?: string;
  readonly position?: string;
  readonly statements?: readonly { readonly node: SyntaxNode }[];
}

const SERIALIZE = `SELECT CAST(json_serialize_sql(unnest(CAST(CAST($1 AS JSON) AS VARCHAR[])),
  skip_null := true, skip_empty := true, skip_default := true) AS VARCHAR) AS tree`;

/** Parses each text without binding or running any. */
export async function parseAll(session: Session, texts: readonly string[]): Promise<Parsed[]> {
  // The round trip through bytes mends lone surrogates, which JSON would carry.
  const values = [JSON.stringify(texts.map((text) => Buffer.from(text).toString()))];
  const rows = await session.all<{ tree: string }>({ sql: SERIALIZE, values });
  return rows.map(({ tree }) => JSON.parse(tree) as Parsed);
}

/** The tree of a text that is exactly one SELECT. */
export function selectIn({ statements }: Parsed): SyntaxNode | undefined {
  return statements?.length === 1 ? statements[0]?.node : undefined;
}

/** Throws unless the text is valid SQL, of whatever kind. */
export function checkSyntax(parsed: Parsed, text: SqlText): void {
  if (!parsed.error || parsed.error_message?.startsWith('Only SELECT')) return;
  const reason = (parsed.error_message ?? '').split('\n', 1)[0]?.slice(0, 300);
  if (reason?.startsWith('Max expression depth')) throw tooDeep();
  const byte = parsed.position === undefined ? undefined : Number(parsed.position);
  throw text.error(byte, 'INVALID_QUERY', `The SQL cannot be parsed: ${reason}`, DIALECT_HINT);
}

export function requireSelect(parsed: Parsed, text: SqlText): SyntaxNode {
  checkSyntax(parsed, text);
  const node = selectIn(parsed);
  if (node) return node;
  // Such a PIVOT is several statements to DuckDB, the first of which makes a type.
  if (/\bpivot/i.test(text.sql)) {
    const hint = "List the values, as in PIVOT t ON city IN ('Oslo', 'Rome').";
    throw text.error(undefined, 'UNSUPPORTED', 'PIVOT needs an IN list of values.', hint);
  }
  throw errorAt(text.source, text.origin(undefined), 'INVALID_QUERY', 'A SELECT is needed here.');
}

export function tooDeep(): GadwallError {
  return new GadwallError('LIMIT_EXCEEDED', 'The SQL chains too many operators, joins or unions.', {
    hint: 'Use IN for many alternatives, or VALUES for many rows.',
  });
}

const DIALECT_HINT =
  'An embedded project speaks DuckDB SQL: names are quoted as "name", and parameters are ? or $name.';

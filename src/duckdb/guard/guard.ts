import { GadwallError, quoted, type ErrorCode } from '../../errors.ts';
import { MAX_NESTED_LAMBDAS } from '../../sql/duckdb-types.ts';
import { CLOCK_WORDS, TABLE_FUNCTIONS, TIE_BLIND_WINDOWS, type Builtins, type Stability } from './functions.ts';
import { tooDeep, type SyntaxNode } from './syntax.ts';
import type { SqlText } from './text.ts';
import { folded } from './tokens.ts';

/** A name in a FROM clause, or the target of a write, that is not a CTE. */
export interface TableUse {
  readonly path: readonly string[];
  /** Where it starts in the caller's text. Worked out on demand, where DuckDB tells. */
  offset(): number | undefined;
}

export interface Findings {
  /** The guard lets any name through: the caller must resolve every one of these. */
  readonly tables: TableUse[];
  stability: Stability;
  /** Parameters whose values may decide the type of a result column. */
  readonly shapingParameters: Set<string>;
}

const EXPRESSIONS = new Set(
  `BETWEEN CASE CAST COLLATE COLUMN_REF COMPARISON CONJUNCTION CONSTANT DEFAULT FUNCTION LAMBDA OPERATOR PARAMETER
  POSITIONAL_REFERENCE STAR SUBQUERY TYPE WINDOW`.split(/\s+/),
);
const CLAUSES = new Set(
  `SELECT_NODE SET_OPERATION_NODE RECURSIVE_CTE_NODE BASE_TABLE EMPTY EXPRESSION_LIST JOIN PIVOT SHOW_REF SUBQUERY
  TABLE_FUNCTION DISTINCT_MODIFIER LIMIT_MODIFIER LIMIT_PERCENT_MODIFIER ORDER_MODIFIER ORDER_DEFAULT ASCENDING
  DESCENDING`.split(/\s+/),
);
const WRITES = new Set(['INSERT_QUERY_NODE', 'UPDATE_QUERY_NODE', 'DELETE_QUERY_NODE']);
/** Members that choose or order rows, and so cannot change a column's type. */
const ROW_CHOOSERS = new Set(['where_clause', 'having', 'qualify', 'condition', 'modifiers']);
const STABILITIES: readonly Stability[] = ['repeatable', 'orderDependent', 'volatile'];
const MAX_TREE_DEPTH = 1500;
const MAX_TABLE_USES = 2000;

export function leastStable(a: Stability, b: Stability): Stability {
  return STABILITIES.indexOf(a) > STABILITIES.indexOf(b) ? a : b;
}

/**
 * Throws unless every node and function of a tree is on the allow-list. It looks nothing up, so it serves any
 * database. `write` is the one INSERT, UPDATE or DELETE node that is allowed.
 */
export function guard(tree: SyntaxNode, text: SqlText, builtins: Builtins, write?: SyntaxNode): Findings {
  const walk = new SyntaxWalker(text, builtins, write);
  walk.visit(tree, { shaping: true, depth: 0 });
  return walk.findings;
}

interface Ctes {
  readonly name: string;
  readonly outer?: Ctes;
}

interface NameScope {
  readonly ctes?: Ctes;
  readonly shaping: boolean;
  readonly depth: number;
  readonly lambdas?: number;
}

class SyntaxWalker {
  readonly findings: Findings = { tables: [], stability: 'repeatable', shapingParameters: new Set() };
  readonly #text: SqlText;
  readonly #builtins: Builtins;
  readonly #write: SyntaxNode | undefined;
  /** The macros being expanded. */
  readonly #macros: readonly string[];
  #tableCount = 0;

  constructor(text: SqlText, builtins: Builtins, write?: SyntaxNode, macros: readonly string[] = []) {
    this.#text = text;
    this.#builtins = builtins;
    this.#write = write;
    this.#macros = macros;
  }

  /** Goes into every member, known or not, so that no clause can carry something past the lists. */
  visit(value: unknown, outer: NameScope): void {
    if (typeof value !== 'object' || value === null) return;
    if (Array.isArray(value)) {
      for (const item of value) this.visit(item, outer);
      return;
    }
    if (outer.depth > MAX_TREE_DEPTH) throw tooDeep();
    const node = value as SyntaxNode;
    const scope = this.#defineCtes(node, { ...outer, depth: outer.depth + 1 });
    if (node.class !== undefined) this.#expression(node, scope);
    else if (typeof node.type === 'string') this.#clause(node, node.type, scope);
    if (node.class === 'CONSTANT') return;

    for (const [member, child] of Object.entries(node)) {
      if (member === 'cte_map') continue;
      if (member === 'sample') this.#note('volatile');
      else if (member === 'function' && node.type === 'TABLE_FUNCTION')
        this.visit(Object.values(child as object), scope);
      else this.visit(child, this.#scopeOf(node, member, scope));
    }
  }

  #scopeOf(node: SyntaxNode, member: string, scope: NameScope): NameScope {
    // `->` on JSON parses as a lambda too, and chains through its left side.
    if (node.class === 'LAMBDA' && member === 'expr') return { ...scope, lambdas: (scope.lambdas ?? 0) + 1 };
    if (ROW_CHOOSERS.has(member)) return { ...scope, shaping: false };
    // The target of a write is never a CTE.
    if (node === this.#write && (member === 'table' || member === 'table_ref')) return { ...scope, ctes: undefined };
    // A recursive CTE sees itself only after its UNION.
    if (node.type === 'RECURSIVE_CTE_NODE' && member === 'right') return withCte(scope, node.cte_name ?? '');
    return scope;
  }

  /** Each CTE sees those before it. */
  #defineCtes(node: SyntaxNode, outer: NameScope): NameScope {
    let scope = outer;
    for (const { key, value } of node.cte_map?.map ?? []) {
      // With these names ruled out, a CTE cannot be taken for a file or a system view wherever it is used.
      if (key.includes('.') || this.#builtins.views.has(folded(key))) {
        this.#refuse(node, 'INVALID_QUERY', `A CTE cannot be named ${quoted(key)}.`, 'Choose another name.');
      }
      this.visit(value, scope);
      if (value.query_node !== this.#write) scope = withCte(scope, key);
    }
    return scope;
  }

  #clause(node: SyntaxNode, type: string, scope: NameScope): void {
    if (node === this.#write && WRITES.has(type)) return;
    if (WRITES.has(type) || type === 'COPY_QUERY_NODE') {
      this.#refuse(node, 'READ_ONLY', 'A WITH clause cannot write.', 'Send each write as a statement to execute.');
    }
    if (!CLAUSES.has(type) || node.at_clause) this.#unsupported(node, node.at_clause ? 'AT' : type);
    if (type === 'BASE_TABLE') this.#table(node, scope);
    if (type === 'TABLE_FUNCTION') this.#tableFunction(node);
    if (type === 'SHOW_REF' && !node.query) {
      this.#refuse(node, 'FORBIDDEN', 'SHOW is not allowed.', 'Browse with the datasets and tables fields.');
    }
    if (picksRows(node, type)) this.#note('orderDependent');
  }

  #table(node: SyntaxNode, { ctes }: NameScope): void {
    if (++this.#tableCount > MAX_TABLE_USES) {
      this.#refuse(node, 'LIMIT_EXCEEDED', `The statement names tables more than ${MAX_TABLE_USES} times.`);
    }
    const path = node.qualified_name?.path ?? [];
    const name = folded(path.at(-1) ?? '');
    if (path.length === 1 || (path.length === 2 && path[0] === 'recurring')) {
      for (let cte = ctes; cte; cte = cte.outer) if (cte.name === name) return;
    }
    const byte = node.query_location;
    this.findings.tables.push({ path, offset: () => (byte === undefined ? byte : this.#text.originOfByte(byte)) });
  }

  #tableFunction(node: SyntaxNode): void {
    const path = node.function?.qualified_name?.path ?? [];
    if (node.function?.class === 'FUNCTION' && path.length === 1 && TABLE_FUNCTIONS.has(folded(path[0] ?? ''))) return;
    const hint = `SQL can use ${[...TABLE_FUNCTIONS].join(', ')}. To read a file, load it into a table.`;
    this.#refuse(node, 'FORBIDDEN', `The table function ${quoted(path.join('.'))} is not allowed.`, hint);
  }

  #expression(node: SyntaxNode, scope: NameScope): void {
    if (!EXPRESSIONS.has(node.class ?? '')) this.#unsupported(node, node.class ?? '');
    if (node.class === 'FUNCTION' || node.class === 'WINDOW') this.#call(node);
    if ((scope.lambdas ?? 0) > MAX_NESTED_LAMBDAS) {
      const message = `The SQL nests more than ${MAX_NESTED_LAMBDAS} lambdas.`;
      this.#refuse(node, 'LIMIT_EXCEEDED', message, 'Flatten or unnest the outer lists first.');
    }
    if (node.class === 'PARAMETER' && scope.shaping) this.findings.shapingParameters.add(node.identifier ?? '');
    // Values that a collation holds equal can stand for one another in a group.
    if (node.class === 'COLLATE') this.#note('orderDependent');
    if (node.class === 'TYPE') {
      const path = node.qualified_name?.path ?? [];
      if (path.length > 1 || /aggregate_state/i.test(path[0] ?? '')) {
        this.#refuse(node, 'FORBIDDEN', `The type ${quoted(path.join('.'))} is not allowed.`);
      }
    }
    if (node.class === 'COLUMN_REF') {
      const name = folded(node.column_names?.at(-1) ?? '');
      if (CLOCK_WORDS.has(name)) this.#note('volatile');
      if (name === 'rowid') this.#note('orderDependent');
    }
  }

  #call(node: SyntaxNode): void {
    const name = folded(node.function_name ?? '');
    const builtin = this.#builtins.functions.get(name);
    if (!builtin) {
      const hint = "An embedded project has DuckDB's functions, not BigQuery's.";
      this.#refuse(node, 'INVALID_QUERY', `There is no function ${quoted(name)}.`, hint);
    }
    // A qualifier is a schema, or the first argument as in name.lower().
    const hidden = node.qualified_name?.path?.some((part) => part.startsWith('$'));
    const stability =
      builtin === 'refused' ? undefined : 'bodies' in builtin ? this.#expand(name, builtin.bodies) : builtin.stability;
    if (!stability || hidden || node.export_state) {
      this.#refuse(node, 'FORBIDDEN', `The function ${quoted(name)} is not allowed.`);
    }
    this.#note(stability);
    if (node.class === 'WINDOW' && !TIE_BLIND_WINDOWS.has(name)) this.#note('orderDependent');
    // With one argument it counts from today.
    if (name === 'age' && (node.arguments?.length ?? 0) < 2) this.#note('volatile');
  }

  /** A macro's stability, or undefined where it does anything that the caller could not. */
  #expand(name: string, bodies: readonly SyntaxNode[]): Stability | undefined {
    if (this.#macros.includes(name)) return undefined;
    const walk = new SyntaxWalker(this.#text, this.#builtins, undefined, [...this.#macros, name]);
    try {
      walk.visit(bodies, { shaping: false, depth: 0 });
    } catch (error) {
      if (error instanceof GadwallError) return undefined;
      throw error;
    }
    return walk.findings.tables.length === 0 ? walk.findings.stability : undefined;
  }

  #note(stability: Stability): void {
    this.findings.stability = leastStable(this.findings.stability, stability);
  }

  #unsupported(node: SyntaxNode, what: string): never {
    this.#refuse(node, 'UNSUPPORTED', `SQL on an embedded project cannot use ${what.replaceAll('_', ' ')}.`);
  }

  #refuse(node: SyntaxNode, code: ErrorCode, message: string, hint?: string): never {
    throw this.#text.error(node.query_location, code, message, hint);
  }
}

function withCte(scope: NameScope, name: string): NameScope {
  return { ...scope, ctes: { name: folded(name), outer: scope.ctes } };
}

/** Whether a clause keeps some of several equally good rows, or otherwise depends on their order. */
function picksRows(node: SyntaxNode, type: string): boolean {
  return (
    type.startsWith('LIMIT') ||
    Boolean(node.distinct_on_targets ?? node.key_targets) ||
    node.show_type === 'SUMMARY' ||
    ['ASOF', 'POSITIONAL', 'NEAREST'].includes(node.ref_type as string)
  );
}

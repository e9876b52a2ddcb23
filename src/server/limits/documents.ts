import {
  Lexer,
  parse,
  Source,
  specifiedRules,
  TokenKind,
  validate,
  type DocumentNode,
  type GraphQLError,
  type GraphQLSchema,
  type ValidationRule,
} from 'graphql';
import { LRUCache } from 'lru-cache';
import type { CallerLimits, Limits } from '../../config/limits.ts';
import { formatBytes } from '../../config/units.ts';
import { withoutSuggestion } from '../hints.ts';
import { exceeded } from './exceeded.ts';
import { measure, type DocumentCost } from './selections.ts';

const MAX_CACHE_BYTES = 48 * 2 ** 20;
const MAX_ERRORS = 10;
const SPECIFIED_RULES = new Set(specifiedRules);

/** Parses, measures and validates each role's documents once. Bounded by memory; a failure is not kept. */
export class Documents {
  readonly #parsed = new LRUCache<string, DocumentNode>({ maxSize: MAX_CACHE_BYTES });
  readonly #valid = new WeakMap<GraphQLSchema, WeakMap<DocumentNode, DocumentCost>>();

  parse(text: string, role: string, limits: CallerLimits): DocumentNode {
    const key = `${role.length}:${role}${text}`;
    const known = text.length <= limits.maxDocumentBytes && this.#parsed.get(key);
    if (known) return known;
    const { document, size } = parseDocument(text, limits);
    this.#parsed.set(key, document, { size });
    return document;
  }

  /** A plugin's `rules` may depend on the request, so they run each time. */
  validate(
    document: DocumentNode,
    schema: GraphQLSchema,
    limits: CallerLimits,
    rules: readonly ValidationRule[] = [],
  ): readonly GraphQLError[] {
    const errors = this.#validateOnce(document, schema, limits);
    const added = rules.filter((rule) => !SPECIFIED_RULES.has(rule));
    return errors.length > 0 || added.length === 0
      ? errors
      : validate(schema, document, added, { maxErrors: MAX_ERRORS });
  }

  /** Limits come first, since some of GraphQL's rules take quadratic time. */
  #validateOnce(document: DocumentNode, schema: GraphQLSchema, limits: CallerLimits): readonly GraphQLError[] {
    const valid = this.#valid.get(schema) ?? new WeakMap<DocumentNode, DocumentCost>();
    if (valid.has(document)) return [];
    const measures = measure(document, schema, limits);
    const errors = validate(schema, document, undefined, { maxErrors: MAX_ERRORS });
    if (errors.length === 0) this.#valid.set(schema, valid.set(document, measures));
    if (!limits.introspection) for (const error of errors) error.message = withoutSuggestion(error.message);
    return errors;
  }

  /** Of a document that has just been found valid. */
  measuresOf(document: DocumentNode, schema: GraphQLSchema): DocumentCost {
    const found = this.#valid.get(schema)?.get(document);
    if (!found) throw new Error('A document reached execution without validation.');
    return found;
  }
}

/**
 * An error finds the line of each node that it names by reading the text from its start. Where that could take
 * long, nodes get no locations.
 */
const MAX_LOCATING_STEPS = 2_000_000;
const CHARACTERS_PER_STEP = 50;

/** Checks a document's size and nesting without recursion. Throws a syntax error for what is not a token. */
export function surveyText(text: string, limits: Limits): { tokens: number; lines: number } {
  const { maxDocumentBytes, maxTokens, maxNesting } = limits;
  const hint = 'Pass large values as variables.';
  if (Buffer.byteLength(text) > maxDocumentBytes)
    throw exceeded(
      'maxDocumentBytes',
      `The document is larger than the ${formatBytes(maxDocumentBytes)} allowed.`,
      hint,
    );
  const lexer = new Lexer(new Source(text));
  let tokens = 0;
  let depth = 0;
  for (let { kind } = lexer.advance(); kind !== TokenKind.EOF; { kind } = lexer.advance()) {
    if (++tokens > maxTokens) throw exceeded('maxTokens', `The document has more than ${maxTokens} tokens.`, hint);
    if (kind === TokenKind.BRACE_R || kind === TokenKind.BRACKET_R) depth--;
    else if ((kind === TokenKind.BRACE_L || kind === TokenKind.BRACKET_L) && ++depth > maxNesting)
      throw exceeded('maxNesting', `The document nests more than ${maxNesting} deep.`);
  }
  return { tokens, lines: lexer.line };
}

/** Also gives about how many bytes the document keeps in memory. */
function parseDocument(text: string, limits: Limits): { document: DocumentNode; size: number } {
  const { tokens, lines } = surveyText(text, limits);
  const noLocation = tokens * (lines + text.length / CHARACTERS_PER_STEP) > MAX_LOCATING_STEPS;
  // Any line may be a comment, which is kept as a token too.
  return { document: parse(text, { noLocation }), size: 1000 + text.length * 6 + tokens * 500 + lines * 150 };
}

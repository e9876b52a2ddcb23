import { validate, type DocumentNode, type GraphQLError, type GraphQLSchema } from 'graphql';
import { LRUCache } from 'lru-cache';
import type { CallerLimits } from '../../config/limits.ts';
import { parseDocument } from './parse.ts';
import { measure, type DocumentCost } from './selections.ts';

const MAX_CACHE_BYTES = 48 * 2 ** 20;
const MAX_ERRORS = 10;
const SUGGESTION = / Did you mean .*\?$/s;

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

  /** Limits come first, since some of GraphQL's rules take quadratic time. */
  validate(document: DocumentNode, schema: GraphQLSchema, limits: CallerLimits): readonly GraphQLError[] {
    const valid = this.#valid.get(schema) ?? new WeakMap<DocumentNode, DocumentCost>();
    if (valid.has(document)) return [];
    const measures = measure(document, schema, limits);
    const errors = validate(schema, document, undefined, { maxErrors: MAX_ERRORS });
    if (errors.length === 0) this.#valid.set(schema, valid.set(document, measures));
    if (!limits.introspection) for (const error of errors) error.message = error.message.replace(SUGGESTION, '');
    return errors;
  }

  /** Of a document that has just been found valid. */
  measuresOf(document: DocumentNode, schema: GraphQLSchema): DocumentCost {
    const found = this.#valid.get(schema)?.get(document);
    if (!found) throw new Error('A document reached execution without validation.');
    return found;
  }
}

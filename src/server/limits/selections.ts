import {
  getNamedType,
  isInterfaceType,
  isObjectType,
  Kind,
  type DocumentNode,
  type FieldNode,
  type FragmentDefinitionNode,
  type GraphQLField,
  type GraphQLNamedType,
  type GraphQLSchema,
  type OperationDefinitionNode,
  type SelectionSetNode,
} from 'graphql';
import type { CallerLimits } from '../../config/limits.ts';
import { GadwallError } from '../../errors.ts';
import { builtInName } from '../../schema/built-ins.ts';
import { exceeded } from './exceeded.ts';
import { Inputs } from './inputs.ts';

/** What a document's limits leave to be checked as it runs. */
export interface DocumentCost {
  readonly inputs: ReadonlyMap<OperationDefinitionNode, Inputs>;
  /** How many fields lie under each field. */
  readonly weights: ReadonlyMap<FieldNode, number>;
}

interface SelectionDepth {
  readonly depth: number;
  /** Selection sets and fragments above this one. */
  readonly nesting: number;
  readonly connections: number;
  readonly isIntrospection: boolean;
  readonly fragments: readonly string[];
}

/** One use of a response key. */
interface FieldUse {
  readonly node: FieldNode;
  readonly field: GraphQLField<unknown, unknown> | undefined;
  readonly position: SelectionDepth;
}

interface SelectionLevel {
  readonly uses: Map<string, FieldUse[]>;
  fields: number;
  spreads: number;
}

const TOP: SelectionDepth = { depth: 1, nesting: 0, connections: 0, isIntrospection: false, fragments: [] };
const CATALOG_CONNECTION = /^(?:Dataset|Table|Job)Connection$/;
/** One alias can repeat the whole schema, and tools use none. */
const MAX_INTROSPECTION_ALIASES = 10;
/** Validation compares the uses of a response key in pairs, and likewise the fragments of a selection. */
const COMPARISONS_PER_FIELD = 5;

/** Walks a document that is not yet validated as it would run, and throws as soon as it passes a limit. */
export function measure(document: DocumentNode, schema: GraphQLSchema, limits: CallerLimits): DocumentCost {
  const { inputs, weights } = new SelectionWalker(document, schema, limits);
  return { inputs, weights };
}

class SelectionWalker implements DocumentCost {
  readonly inputs = new Map<OperationDefinitionNode, Inputs>();
  readonly weights = new Map<FieldNode, number>();
  readonly #schema: GraphQLSchema;
  readonly #limits: CallerLimits;
  readonly #fragments = new Map<string, FragmentDefinitionNode>();
  readonly #reached = new Set<FragmentDefinitionNode>();
  #selections = 0;
  #comparisons = 0;
  #operation: { readonly inputs: Inputs; aliases: number; introspectionAliases: number };

  constructor({ definitions }: DocumentNode, schema: GraphQLSchema, limits: CallerLimits) {
    this.#schema = schema;
    this.#limits = limits;
    this.#operation = this.#nextOperation();
    const fragments = definitions.filter((node) => node.kind === Kind.FRAGMENT_DEFINITION);
    for (const fragment of fragments) this.#fragments.set(fragment.name.value, fragment);
    for (const node of definitions) {
      if (node.kind !== Kind.OPERATION_DEFINITION) continue;
      this.inputs.set(node, this.#operation.inputs);
      const level = this.#level([[node.selectionSet, schema.getRootType(node.operation) ?? undefined, TOP]]);
      if (level.uses.size > limits.maxRootFields)
        throw exceeded('maxRootFields', `The operation has more than ${limits.maxRootFields} root fields.`);
      this.#descend(level);
      this.#operation = this.#nextOperation();
    }
    // An unused fragment is an error, but validation goes through it all the same.
    for (const node of fragments)
      if (!this.#reached.has(node)) this.#descend(this.#level([[node.selectionSet, undefined, TOP]]));
  }

  #nextOperation(): { inputs: Inputs; aliases: number; introspectionAliases: number } {
    return { inputs: new Inputs(this.#limits), aliases: 0, introspectionAliases: 0 };
  }

  /** Merges selection sets, as those of one response key are merged. */
  #level(sets: readonly (readonly [SelectionSetNode, GraphQLNamedType | undefined, SelectionDepth])[]): SelectionLevel {
    const level: SelectionLevel = { uses: new Map(), fields: 0, spreads: 0 };
    for (const [set, type, position] of sets) this.#collect(level, set, type, position);
    this.#compare((level.spreads * (level.spreads + level.fields)) / 2);
    return level;
  }

  #collect(
    level: SelectionLevel,
    set: SelectionSetNode,
    type: GraphQLNamedType | undefined,
    above: SelectionDepth,
  ): void {
    const { maxFields, maxNesting } = this.#limits;
    const position = { ...above, nesting: above.nesting + 1 };
    if (position.nesting > maxNesting)
      throw exceeded('maxNesting', `With its fragments, the document nests more than ${maxNesting} deep.`);
    for (const node of set.selections) {
      if (++this.#selections > maxFields)
        throw exceeded('maxFields', `With its fragments spread, the document has more than ${maxFields} fields.`);
      if (node.kind === Kind.FIELD) {
        const field = isObjectType(type) || isInterfaceType(type) ? type.getFields()[node.name.value] : undefined;
        const key = (node.alias ?? node.name).value;
        const uses = level.uses.get(key) ?? [];
        level.uses.set(key, uses);
        uses.push({ node, field, position });
        level.fields++;
        continue;
      }
      level.spreads++;
      if (node.kind === Kind.INLINE_FRAGMENT) {
        const inner = node.typeCondition ? this.#schema.getType(node.typeCondition.name.value) : type;
        this.#collect(level, node.selectionSet, inner, position);
        continue;
      }
      const fragment = this.#fragments.get(node.name.value);
      // Validation names an unknown fragment, and a cycle.
      if (!fragment || position.fragments.includes(node.name.value)) continue;
      this.#reached.add(fragment);
      const within = { ...position, fragments: [...position.fragments, node.name.value] };
      this.#collect(level, fragment.selectionSet, this.#schema.getType(fragment.typeCondition.name.value), within);
    }
  }

  /** Gives the number of fields at and under the level. */
  #descend(level: SelectionLevel): number {
    let total = 0;
    for (const uses of level.uses.values()) {
      const argumentNodes = uses.reduce((sum, use) => sum + this.#addArguments(use), 0);
      this.#compare((uses.length - 1) * (uses.length / 2 + argumentNodes));
      const sets = uses.flatMap((use, index) => {
        const position = this.#enter(use, index === 0);
        const { selectionSet } = use.node;
        return selectionSet ? [[selectionSet, getNamedType(use.field?.type), position] as const] : [];
      });
      const weight = sets.length > 0 ? this.#descend(this.#level(sets)) : 0;
      if (weight > 0)
        for (const { node } of uses) this.weights.set(node, Math.max(weight, this.weights.get(node) ?? 0));
      total += 1 + weight;
    }
    return total;
  }

  #addArguments({ node, field }: FieldUse): number {
    let nodes = 0;
    for (const { name, value } of node.arguments ?? [])
      nodes += this.#operation.inputs.addArgument(
        value,
        field?.args.find((arg) => arg.name === name.value),
      );
    // One large literal in a fragment is walked again at each spread.
    this.#compare(nodes);
    return nodes;
  }

  /** Checks a field, and gives the position of what it selects. */
  #enter({ node, field, position }: FieldUse, isFirstUse: boolean): SelectionDepth {
    const { maxDepth, maxAliases, maxConnectionDepth, introspection } = this.#limits;
    const isIntrospection = position.isIntrospection || node.name.value === '__schema' || node.name.value === '__type';
    if (isIntrospection && !introspection) throw new GadwallError('FORBIDDEN', 'Your role may not use introspection.');
    // Tools' introspection is deep, and GraphQL has a rule of its own against its cycles.
    if (!isIntrospection && position.depth > maxDepth)
      throw exceeded('maxDepth', `The operation's fields nest more than ${maxDepth} deep.`);
    if (node.alias && isFirstUse) {
      if (++this.#operation.aliases > maxAliases)
        throw exceeded('maxAliases', `The operation has more than ${maxAliases} aliases.`);
      const canRepeatSchema = position.isIntrospection || node.name.value === '__schema';
      if (canRepeatSchema && ++this.#operation.introspectionAliases > MAX_INTROSPECTION_ALIASES)
        throw exceeded('maxAliases', `Introspection may have at most ${MAX_INTROSPECTION_ALIASES} aliases.`);
    }
    const connections =
      position.connections + Number(CATALOG_CONNECTION.test(builtInName(getNamedType(field?.type)) ?? ''));
    if (connections > maxConnectionDepth) {
      const message = `Listings of datasets, tables and jobs nest more than ${maxConnectionDepth} deep.`;
      throw exceeded('maxConnectionDepth', message);
    }
    return { ...position, depth: position.depth + 1, connections, isIntrospection };
  }

  #compare(count: number): void {
    if ((this.#comparisons += count) <= this.#limits.maxFields * COMPARISONS_PER_FIELD) return;
    throw exceeded('maxFields', 'The document repeats too many fields or fragments within one selection.');
  }
}

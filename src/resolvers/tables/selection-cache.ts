import { visit, type ASTNode, type FieldNode, type GraphQLResolveInfo } from 'graphql';

interface CachedSelection<T> {
  /** The variables that the selection names. */
  readonly variables: readonly string[];
  readonly values: string;
  readonly lowered: T;
}

/**
 * What a root field's selection was last lowered to. The server keeps parsed operations, so a repeated one has the
 * same nodes, and an entry lives as long as they do.
 */
export class SelectionCache<T> {
  readonly #entries = new WeakMap<FieldNode, CachedSelection<T>>();

  get(info: GraphQLResolveInfo, lower: () => T): T {
    const [node, ...merged] = info.fieldNodes;
    if (!node || merged.length > 0) return lower();
    const known = this.#entries.get(node);
    const variables = known?.variables ?? variablesIn(node, info);
    const values = JSON.stringify(variables.map((name) => ({ value: info.variableValues[name] })));
    if (known?.values === values) return known.lowered;
    const lowered = lower();
    this.#entries.set(node, { variables, values, lowered });
    return lowered;
  }
}

function variablesIn({ selectionSet }: FieldNode, { fragments }: GraphQLResolveInfo): string[] {
  const variables = new Set<string>();
  // A set's iterator also visits what is added on the way.
  const parts = new Set<ASTNode | undefined>([selectionSet]);
  for (const part of parts) {
    if (!part) continue;
    visit(part, {
      Variable: ({ name }) => void variables.add(name.value),
      FragmentSpread: ({ name }) => void parts.add(fragments[name.value]),
    });
  }
  return [...variables];
}

import { visit, type ASTNode, type FieldNode, type GraphQLResolveInfo } from 'graphql';
import { joinedShape, type ListItemPart } from '../../execution/response/row-lists.ts';
import type { Shape } from '../../plan/shape.ts';
import { resultSelection, type ResultSelection, type SelectedField } from '../selection.ts';

/** What an operation asks of a connection or a batch. */
export interface ResponseLayout extends ResultSelection {
  readonly shape: Shape;
  /** How many different selections of a row `shape` holds. */
  readonly shapes: number;
  /** Each `nodes` and `edges`, by response key, with the pieces of its items. */
  readonly lists: readonly (readonly [key: string, pieces: readonly ListItemPart[]])[];
}

export function layoutOf(root: SelectedField, shapeOf: (row: SelectedField) => Shape): ResponseLayout {
  const shapes: Shape[] = [];
  const indexes = new Map<string, number>();
  const rowOf = (selected: SelectedField): number => {
    const shape = shapeOf(selected);
    const text = JSON.stringify(shape);
    if (!indexes.has(text)) indexes.set(text, shapes.push(shape) - 1);
    return indexes.get(text) as number;
  };
  const edgeOf = (edges: SelectedField): ListItemPart[] => {
    const members = edges.children().flatMap((selected, index): ListItemPart[] => {
      const key = Buffer.from(`${index === 0 ? '{' : ','}"${selected.key}":`);
      if (selected.typename) return [key, Buffer.from(`"${selected.typename}"`)];
      return [key, selected.name === 'cursor' ? 'cursor' : rowOf(selected)];
    });
    return [...members, Buffer.from(members.length === 0 ? '{}' : '}')];
  };

  const children = root.children();
  const lists = children
    .filter(({ name }) => name === 'nodes' || name === 'edges')
    .map((selected) => [selected.key, selected.name === 'nodes' ? [rowOf(selected)] : edgeOf(selected)] as const);
  const { names, wantsCursors } = resultSelection(children);
  const hasEdgeCursors = lists.some(([, pieces]) => pieces.includes('cursor'));
  return {
    shape: joinedShape(shapes),
    shapes: shapes.length,
    lists,
    names,
    wantsCursors: wantsCursors || hasEdgeCursors,
  };
}

const WITHIN = 'within';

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
    // The bounds of `within` move with the clock, so a selection that has one is lowered each time.
    if (variables.includes(WITHIN) || values.includes(`"${WITHIN}"`)) return lower();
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
      ObjectField: ({ name }) => void (name.value === WITHIN && variables.add(WITHIN)),
      FragmentSpread: ({ name }) => void parts.add(fragments[name.value]),
    });
  }
  return [...variables];
}

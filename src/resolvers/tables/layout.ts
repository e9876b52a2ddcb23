import { joinedShape, type ListItemPart } from '../../execution/response/row-lists.ts';
import type { Shape } from '../../plan/shape.ts';
import type { ResultSelection } from '../results.ts';
import type { SelectedField } from './selected-field.ts';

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
  const rowOf = (pick: SelectedField): number => {
    const shape = shapeOf(pick);
    const text = JSON.stringify(shape);
    if (!indexes.has(text)) indexes.set(text, shapes.push(shape) - 1);
    return indexes.get(text) as number;
  };
  const edgeOf = (edges: SelectedField): ListItemPart[] => {
    const members = edges.children().flatMap((pick, index): ListItemPart[] => {
      const key = Buffer.from(`${index === 0 ? '{' : ','}"${pick.key}":`);
      if (pick.typename) return [key, Buffer.from(`"${pick.typename}"`)];
      return [key, pick.name === 'cursor' ? 'cursor' : rowOf(pick)];
    });
    return [...members, Buffer.from(members.length === 0 ? '{}' : '}')];
  };

  const picks = root.children();
  const lists = picks
    .filter(({ name }) => name === 'nodes' || name === 'edges')
    .map((pick) => [pick.key, pick.name === 'nodes' ? [rowOf(pick)] : edgeOf(pick)] as const);
  const wantsCursors =
    lists.some(([, pieces]) => pieces.includes('cursor')) ||
    picks.some((pick) => pick.name === 'pageInfo' && pick.children().some(({ name }) => name.endsWith('Cursor')));
  return {
    shape: joinedShape(shapes),
    shapes: shapes.length,
    lists,
    names: new Set(picks.map(({ name }) => name)),
    wantsCursors,
  };
}

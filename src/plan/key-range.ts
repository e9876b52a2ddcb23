import { columnPath } from './inspect.ts';
import { allOf, conditionsOf, type Column, type Predicate } from './plan.ts';
import type { Cell } from './values/cell.ts';

/** A filter, split into what it says of one key column and all the rest. */
export interface KeyRange {
  readonly equals?: Cell;
  /** For an INT64 key. Both are inclusive. */
  readonly least?: bigint;
  readonly most?: bigint;
  readonly rest?: Predicate;
}

export function keyRangeOf(where: Predicate | undefined, key: Column): KeyRange {
  const path = columnPath(key);
  const rest: Predicate[] = [];
  let equals: Cell | undefined;
  let least: bigint | undefined;
  let most: bigint | undefined;
  for (const part of conditionsOf(where)) {
    const isOnKey =
      part.kind === 'compare' &&
      !part.ignoreCase &&
      part.column.fieldPath.length === key.fieldPath.length &&
      columnPath(part.column) === path;
    if (isOnKey && part.operator === '=' && equals === undefined) {
      equals = part.value;
    } else if (isOnKey && key.type.type === 'INT64' && part.operator !== '=' && part.operator !== '<>') {
      const bound = BigInt(part.value as string) + { '>': 1n, '>=': 0n, '<': -1n, '<=': 0n }[part.operator];
      if (part.operator[0] === '>') least = least === undefined || bound > least ? bound : least;
      else most = most === undefined || bound < most ? bound : most;
    } else {
      rest.push(part);
    }
  }
  return { equals, least, most, rest: allOf(...rest) };
}

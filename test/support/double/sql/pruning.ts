import { unitAround, type Bounds } from '../partitioning.ts';
import { parseScalar, type Cell } from '../values/cells.ts';
import { DAY, floorMod, SECOND, type TimeUnit } from '../values/time.ts';
import type { Parameter } from './parameters.ts';
import { cellOfValue, fieldOfType } from './protos.ts';

/** By the numbers of the evaluator's date parts. */
const UNITS: Record<number, TimeUnit> = { 1: 'YEAR', 2: 'MONTH', 3: 'DAY', 7: 'HOUR' };
const LENGTHS: Record<number, bigint> = { 3: DAY, 7: 3600n * SECOND, 8: 60n * SECOND, 9: SECOND, 10: 1000n, 11: 1n };

const microsOf = (cell: Cell): bigint =>
  typeof cell === 'string' ? parseScalar('TIMESTAMP', cell, '') : typeof cell === 'number' ? BigInt(cell) * DAY : cell;
const dateOf = (micros: bigint): number => Number((micros - floorMod(micros, DAY)) / DAY);
const like = (cell: Cell, micros: bigint): Cell => (typeof cell === 'number' ? dateOf(micros) : micros);
const shift = (sign: bigint) => (cell: Cell, count: bigint, part: number) =>
  LENGTHS[part] && like(cell, microsOf(cell) + sign * count * LENGTHS[part]);
const truncate = (cell: Cell, part: number, zone = 'UTC') =>
  UNITS[part] && zone === 'UTC' ? like(cell, unitAround(microsOf(cell), UNITS[part])[0]) : undefined;

/** Functions that never fall as their first argument rises, so bounds map to bounds. Undefined means unknown. */
const RISING: Record<string, (...values: Cell[]) => Cell> = {
  date: (cell, zone = 'UTC') => (zone === 'UTC' ? dateOf(microsOf(cell)) : undefined),
  timestamp: (cell, zone = 'UTC') => (zone === 'UTC' ? microsOf(cell) : undefined),
  timestamp_micros: (count) => count,
  timestamp_millis: (count) => count * 1000n,
  timestamp_seconds: (count) => count * SECOND,
  ...Object.fromEntries(
    ['date', 'datetime', 'timestamp'].flatMap((type) => [
      [`${type}_add`, shift(1n)],
      [`${type}_sub`, shift(-1n)],
      [`${type}_trunc`, truncate],
    ]),
  ),
};

type Span = [Cell, Cell];
const overlaps = (a: Span, b: Span): boolean => a[0] <= b[1] && a[1] >= b[0];
const COMPARISONS: Record<string, (...spans: Span[]) => boolean> = {
  $equal: overlaps,
  $not_equal: (a, b) => !(a[0] === a[1] && b[0] === b[1] && a[0] === b[0]),
  $less: (a, b) => a[0] < b[1],
  $less_or_equal: (a, b) => a[0] <= b[1],
  $greater: (a, b) => a[1] > b[0],
  $greater_or_equal: (a, b) => a[1] >= b[0],
  $between: (a, low, high) => a[1] >= low[0] && a[0] <= high[1],
};

export function callOf(expression: any): { name: string; args: any[] } | undefined {
  const call = expression.resolvedFunctionCallBaseNode?.resolvedFunctionCallNode?.parent;
  return call && { name: call.function.name.replace('ZetaSQL:', ''), args: call.argumentList ?? [] };
}

/** The value of a literal or a parameter; undefined for anything else. */
export function constantOf(expression: any, parameters: Parameter[]): Cell {
  const literal = expression.resolvedLiteralNode?.value;
  if (literal) return literal.value?.enumValue ?? cellOfValue(fieldOfType('', literal.type), literal.value ?? {});
  const name = expression.resolvedParameterNode?.name.toLowerCase();
  return parameters.find(({ field }) => field.name.toLowerCase() === name)?.cell;
}

/** False only where no row with its columns inside these bounds can meet a condition. */
export function mayMatch(condition: any, columns: Map<string, Bounds>, parameters: Parameter[]): boolean {
  function boundsOf(expression: any): Bounds | undefined {
    const { resolvedColumnRefNode: reference, resolvedCastNode: cast } = expression;
    if (reference) return columns.get(reference.column.columnId);
    const constant = constantOf(expression, parameters);
    // Bytes, intervals and structs do not compare as JavaScript compares them.
    if (constant && typeof constant === 'object') return undefined;
    if (constant !== undefined) return constant === null ? null : [constant, constant];
    const { name = '', args = [cast?.expr] } = callOf(expression) ?? {};
    const type = cast && !cast.format && !cast.returnNullOnError && fieldOfType('', cast.parent.type).type;
    const convert = type ? (cell: Cell) => castCell(cell, type) : RISING[name];
    if (!convert) return undefined;
    const [first, ...rest] = args.map(boundsOf);
    if (!first || rest.some((bounds) => !bounds || bounds[0] !== bounds[1])) return first === null ? null : undefined;
    const others = rest.map((bounds) => bounds![0]);
    try {
      const ends = first.map((cell) => (cell === Infinity || cell === -Infinity ? cell : convert(cell, ...others)));
      return ends.includes(undefined) ? undefined : (ends as Span);
    } catch {
      // The evaluator reports a bad value when the query runs.
      return undefined;
    }
  }

  function test(expression: any): boolean {
    const { name = '', args = [] } = callOf(expression) ?? {};
    if (name === '$and') return args.every(test);
    if (name === '$or') return args.some(test);
    const negated = name === '$not' && callOf(args[0]);
    if (negated && negated.name === '$is_null') return boundsOf(negated.args[0]) !== null;
    if (name === '$is_null') return !boundsOf(args[0]);
    if (name === '$in_array') {
      const [span, list] = [boundsOf(args[0]), constantOf(args[1], parameters)];
      return (
        span === undefined || !list || list.some((item: Cell) => span && item !== null && overlaps(span, [item, item]))
      );
    }
    if (name !== '$in' && !COMPARISONS[name]) return constantOf(expression, parameters) !== false;
    const spans = args.map(boundsOf);
    if (spans.includes(undefined)) return true;
    if (name === '$in') return spans.slice(1).some((item) => spans[0] && item && overlaps(spans[0], item));
    return !spans.includes(null) && COMPARISONS[name]!(...(spans as Span[]));
  }
  return test(condition);
}

function castCell(cell: Cell, type: string): Cell {
  if (!/^(DATE|DATETIME|TIMESTAMP|INTEGER)$/.test(type)) return undefined;
  if (typeof cell === 'string') return parseScalar(type, cell, '');
  return type === 'INTEGER' ? undefined : type === 'DATE' ? dateOf(microsOf(cell)) : microsOf(cell);
}

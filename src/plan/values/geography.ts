import { LosslessNumber } from 'lossless-json';
import { quoted } from '../../errors.ts';
import { ValueError } from './cell.ts';

type Coordinates = readonly [longitude: number, latitude: number];
type UnitVector = readonly [number, number, number];

const EMPTY = 'GEOMETRYCOLLECTION EMPTY';
const MAX_COLLECTION_DEPTH = 8;
const HINT = 'Give WKT or a GeoJSON geometry, in two dimensions, with the longitude first.';

const SPELLINGS = new Map<string, (coordinates: unknown) => string>([
  ['POINT', (point) => `(${positionOf(point).join(' ')})`],
  ['MULTIPOINT', (points) => runText(listOf(points).map(positionOf))],
  ['LINESTRING', lineText],
  ['MULTILINESTRING', (lines) => group(listOf(lines).map(lineText))],
  ['POLYGON', polygonText],
  ['MULTIPOLYGON', (polygons) => group(listOf(polygons).map(polygonText))],
]);

/** WKT as BigQuery writes it, from WKT or from a GeoJSON geometry as an object or as text. */
export function parseGeography(input: unknown): string {
  try {
    const text = typeof input === 'string' ? input.trim() : undefined;
    return spell(text === undefined ? input : text.startsWith('{') ? JSON.parse(text) : parseWkt(text), 0);
  } catch (error) {
    if (!(error instanceof ValueError || error instanceof SyntaxError)) throw error;
    const cause = error instanceof ValueError ? error.message : 'it is neither WKT nor GeoJSON';
    throw new ValueError(`${quoted(input)} is not a GEOGRAPHY: ${cause}`, HINT);
  }
}

function spell(geometry: unknown, depth: number): string {
  const { type, coordinates, geometries } = (geometry ?? {}) as Partial<Geometry>;
  const kind = typeof type === 'string' ? type.toUpperCase() : '';
  if (kind === 'GEOMETRYCOLLECTION' && Array.isArray(geometries)) {
    if (depth >= MAX_COLLECTION_DEPTH) throw new ValueError('its collections nest too deeply');
    const members = geometries.map((member) => spell(member, depth + 1)).filter((member) => member !== EMPTY);
    return members.length > 0 ? kind + group(members) : EMPTY;
  }
  const spelling = SPELLINGS.get(kind);
  if (!spelling) throw new ValueError('it is no kind of geometry');
  return Array.isArray(coordinates) && coordinates.length === 0 ? EMPTY : kind + spelling(coordinates);
}

function group(parts: readonly string[]): string {
  return `(${parts.join(', ')})`;
}

function listOf(input: unknown): readonly unknown[] {
  if (Array.isArray(input) && input.length > 0) return input;
  throw new ValueError('its coordinates are not nested as its kind needs');
}

function positionOf(input: unknown): Coordinates {
  const numbers = listOf(input).map((number) => (number instanceof LosslessNumber ? Number(number.value) : number));
  if (numbers.length !== 2 || !numbers.every(Number.isFinite)) throw new ValueError('a position is not two numbers');
  const position = numbers as unknown as Coordinates;
  if (Math.abs(position[1]) > 90) throw new ValueError(`the position ${position.join(' ')} has a latitude past 90`);
  return position;
}

function runText(positions: readonly Coordinates[]): string {
  return group(positions.map((position) => position.join(' ')));
}

function lineText(line: unknown): string {
  if (listOf(line).length < 2) throw new ValueError('a line needs two positions');
  return runText(listOf(line).map(positionOf));
}

/** Storage Write and loads take the area to the left of each ring, so a clockwise shell would be the rest of the globe. */
function polygonText(rings: unknown): string {
  const texts = listOf(rings).map((input, index) => {
    const ring = listOf(input).map(positionOf);
    if (ring.length < 4 || String(ring[0]) !== String(ring.at(-1))) {
      throw new ValueError('a ring needs four positions, and must end where it starts');
    }
    const area = signedArea(ring);
    return runText((index === 0 ? area < 0 : area > 0) ? ring.toReversed() : ring);
  });
  return group(texts);
}

/** The smaller of the two areas that a ring bounds on the unit sphere: positive where that lies to its left. */
function signedArea(ring: readonly Coordinates[]): number {
  const points = ring.map(vectorOf);
  const a = points[0] as UnitVector;
  let area = 0;
  for (let index = 2; index < points.length - 1; index++) {
    const [b, c] = [points[index - 1], points[index]] as [UnitVector, UnitVector];
    // Differences keep the digits of a ring that is only centimetres wide.
    area += 2 * Math.atan2(dot(a, cross(minus(b, a), minus(c, a))), 1 + dot(a, b) + dot(b, c) + dot(c, a));
  }
  return area - 4 * Math.PI * Math.round(area / (4 * Math.PI));
}

function vectorOf(position: Coordinates): UnitVector {
  const [longitude = 0, latitude = 0] = position.map((degrees) => (degrees * Math.PI) / 180);
  return [Math.cos(latitude) * Math.cos(longitude), Math.cos(latitude) * Math.sin(longitude), Math.sin(latitude)];
}

function dot(a: UnitVector, b: UnitVector): number {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

function minus(a: UnitVector, b: UnitVector): UnitVector {
  return [a[0] - b[0], a[1] - b[1], a[2] - b[2]];
}

function cross(a: UnitVector, b: UnitVector): UnitVector {
  return [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];
}

/** In GeoJSON's shape. Whether the parts fit the type has not been checked. */
interface Geometry {
  readonly type: string;
  readonly coordinates?: readonly unknown[];
  readonly geometries?: readonly unknown[];
}

const TOKEN = /[(),]|[^\s(),]+/g;
const NUMBER = /^[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:E[+-]?\d+)?$/;
const MAX_DEPTH = 32;

/** Throws a SyntaxError, where the WKT libraries pass over what they do not understand. */
function parseWkt(text: string): Geometry {
  const tokens = text.toUpperCase().match(TOKEN) ?? [];
  let at = 0;
  const takes = (token: string): boolean => tokens[at] === token && ++at > 0;
  const expect = (holds: boolean): void => {
    if (!holds) throw new SyntaxError('Not WKT.');
  };

  function list(item: (depth: number) => unknown, depth: number): unknown[] {
    if (takes('EMPTY')) return [];
    expect(depth < MAX_DEPTH && takes('('));
    const items = [item(depth + 1)];
    while (takes(',')) items.push(item(depth + 1));
    expect(takes(')'));
    return items;
  }

  function positions(depth: number): unknown[] {
    if (tokens[at] === '(') return list(positions, depth);
    const numbers = [];
    while (NUMBER.test(tokens[at] ?? '')) numbers.push(Number(tokens[at++]));
    expect(numbers.length > 0);
    return numbers;
  }

  function geometry(depth: number): Geometry {
    const type = tokens[at++] ?? '';
    if (type === 'GEOMETRYCOLLECTION') return { type, geometries: list(geometry, depth) };
    const coordinates = list(positions, depth);
    if (type === 'POINT') return { type, coordinates: unwrapped(coordinates) };
    // Each point may have parentheses of its own.
    return { type, coordinates: type === 'MULTIPOINT' ? (coordinates as unknown[][]).map(unwrapped) : coordinates };
  }

  const whole = geometry(0);
  expect(at === tokens.length);
  return whole;
}

function unwrapped(point: unknown[]): unknown[] {
  return point.length === 1 && Array.isArray(point[0]) ? point[0] : point;
}

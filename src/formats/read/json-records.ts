import { createWriteStream } from 'node:fs';
import { pipeline } from 'node:stream/promises';
import { quoted } from '../../errors.ts';
import { fieldFor } from '../../plan/names.ts';
import { ValueError } from '../../plan/values/cell.ts';
import {
  faulty,
  isObject,
  JSON_STRING,
  parseJson,
  recordError,
  type FileRecord,
  type FileRead,
  type Warn,
} from './source.ts';
import { lineBreaksIn, split, textOf, type Splitter } from './text.ts';

interface JsonText {
  readonly line: number;
  readonly text: string;
}

const WRAPPER = new RegExp(String.raw`^\s*\{\s*(${JSON_STRING})\s*:\s*(?=\[\s*\{)`);

/** Follows brackets across any number of texts. Gives the end of the value that the first text starts, or -1. */
function valueFinder(): (text: string, from: number) => number {
  let [depth, inString, isEscaped] = [0, false, false];
  return (text, from) => {
    for (let at = from; at < text.length; at++) {
      const char = text[at];
      if (isEscaped) isEscaped = false;
      else if (char === '"') inString = !inString;
      else if (inString) isEscaped = char === '\\';
      else if (char === '{' || char === '[') depth++;
      else if ((char === '}' || char === ']') && --depth === 0) return at + 1;
    }
    return -1;
  };
}

/** The same reading of the list alone, where the file is one object that only wraps a list of records. */
export async function unwrapped(
  reading: FileRead,
  start: string,
): Promise<{ list: FileRead; key: string } | undefined> {
  const [opening, name] = WRAPPER.exec(start) ?? [];
  const key = name?.slice(1, -1);
  if (!opening || key === undefined || fieldFor(reading.schema ?? [], key)) return undefined;
  const path = reading.tempPath();
  const endOf = valueFinder();
  let after: string | undefined;
  await pipeline(async function* () {
    yield opening.replace(/[^\r\n]/g, '');
    let from = opening.length;
    for await (const text of textOf(reading)) {
      const end = after === undefined ? endOf(text, from) : 0;
      yield text.slice(from, end < 0 ? undefined : end);
      if (end >= 0 && (after = (after ?? '') + text.slice(end).trim()).length > 1) return;
      from = 0;
    }
  }, createWriteStream(path));
  return after === '}' ? { list: { ...reading, path }, key } : undefined;
}

export async function* jsonRecords(
  reading: FileRead,
  isArray: boolean,
  geoJson: boolean,
  warn: Warn,
): AsyncGenerator<FileRecord[]> {
  let hasAltitude = false;
  const flat = (part: unknown): unknown => {
    if (isObject(part)) return { ...part, coordinates: flat(part.coordinates), geometries: flat(part.geometries) };
    if (!Array.isArray(part)) return part;
    if (part.length < 3 || Array.isArray(part[0]) || isObject(part[0])) return part.map(flat);
    hasAltitude = true;
    return part.slice(0, 2);
  };
  const rowsOf = (object: Record<string, unknown>): Record<string, unknown>[] =>
    geoJson ? featuresOf(object).map((row) => ({ ...row, geometry: flat(row.geometry) })) : [object];
  for await (const texts of split(reading, isArray ? arraySplitter(reading) : objectSplitter()))
    yield texts.flatMap((text) => recordsOf(text, rowsOf));
  if (hasAltitude)
    warn(`${quoted(reading.name)}: left out the altitude of its positions, which a GEOGRAPHY cannot hold.`);
}

export function recordsOf(
  { line, text }: JsonText,
  rowsOf: (object: Record<string, unknown>) => Record<string, unknown>[] = (object) => [object],
): FileRecord[] {
  try {
    return rowsOf(objectOf(parseJson(text))).map((row) => ({
      at: line,
      keys: Object.keys(row),
      values: Object.values(row),
    }));
  } catch (error) {
    if (error instanceof ValueError) return [faulty(line, error)];
    throw error;
  }
}

function objectOf(value: unknown): Record<string, unknown> {
  if (isObject(value)) return value;
  throw new ValueError(`${quoted(value)} is not an object`, 'Each row is a JSON object, whose keys are its columns.');
}

function featuresOf(object: Record<string, unknown>): Record<string, unknown>[] {
  const { type, features, geometry, id, properties } = object;
  if (type === 'FeatureCollection' && Array.isArray(features)) return features.map(objectOf).flatMap(featuresOf);
  if (type !== 'Feature') throw new ValueError(`${quoted(object)} is not a GeoJSON Feature`);
  const own: Record<string, unknown> = { geometry, ...(id === undefined ? {} : { id }) };
  const rest = objectOf(properties ?? {});
  const clash = Object.keys(own).find((key) => key in rest && quoted(rest[key]) !== quoted(own[key]));
  if (clash) throw new ValueError(`the feature and its properties each have their own ${quoted(clash)}`);
  return [{ ...own, ...rest }];
}

/** Objects one after another, however their lines break. What is no whole object ends with its line, as one bad record. */
function objectSplitter(): Splitter<JsonText> {
  // In valid JSON, a line that starts an object inside another follows a comma, a colon or a bracket.
  const nextRecord = /[^\s,:[]\s*[\r\n]\{/g;
  let line = 1;
  return (text, isLast, texts) => {
    const find = (pattern: RegExp, from: number): number => {
      pattern.lastIndex = from;
      return pattern.exec(text)?.index ?? text.length;
    };
    for (let used = 0, limit = 0; ;) {
      const start = find(/\S/g, used);
      if (start === text.length) return isLast ? start : used;
      if (limit <= start) limit = find(nextRecord, start) + 1;
      const size = text[start] === '{' ? valueFinder()(text.slice(start, limit), 0) : -1;
      if (size < 0 && limit > text.length && !isLast) return used;
      const end = size < 0 ? find(/[\r\n]/g, start) : start + size;
      line += lineBreaksIn(text.slice(used, start));
      texts.push({ line, text: text.slice(start, end) });
      line += lineBreaksIn(text.slice(start, end));
      used = end;
    }
  };
}

function arraySplitter(reading: FileRead): Splitter<JsonText> {
  let line = 1;
  let isFirst = true;
  const refuse = (problem: string): never => {
    throw recordError(
      reading,
      `line ${line}`,
      new ValueError(problem, 'Give an array of objects, or one object a line.'),
    );
  };
  return (text, isLast, texts) => {
    for (let used = 0; ;) {
      const start = text.indexOf('{', used);
      const end = start < 0 ? -1 : valueFinder()(text, start);
      if (end < 0 && !isLast) return used;
      const gap = text.slice(used, start < 0 ? undefined : start);
      const expected = start >= 0 ? [isFirst ? '[' : ','] : isFirst ? ['[]'] : [']', ',]'];
      const between = gap.replace(/\s+/g, '');
      line += lineBreaksIn(gap);
      if (!expected.includes(between))
        refuse(`${between ? quoted(between) : 'nothing'} stands where ${quoted(expected[0])} should`);
      if (start < 0) return text.length;
      if (end < 0) refuse('the file ends inside the object that starts here');
      texts.push({ line, text: text.slice(start, end) });
      line += lineBreaksIn(text.slice(start, end));
      isFirst = false;
      used = end;
    }
  };
}

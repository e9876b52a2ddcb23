import { quoted } from '../../errors.ts';
import { ValueError } from '../../plan/values/cell.ts';
import { isObject, parseJson } from './json-values.ts';
import { faulty, recordError, type FileRecord, type FileRead } from './source.ts';
import { lineBreaksIn, split, type Splitter } from './text.ts';

interface JsonText {
  readonly line: number;
  readonly text: string;
}

/** One object a line, one array of objects, or objects that each take several lines. */
export type JsonLayout = 'lines' | 'array' | 'objects';

export function jsonLayout(start: string): JsonLayout {
  const text = start.trimStart();
  if (text.startsWith('[')) return 'array';
  const [first = '', second] = text.split(/[\r\n]/, 2);
  return second !== undefined && /(?:[{[]|[^}],)$/.test(first.trimEnd()) ? 'objects' : 'lines';
}

export async function* jsonRecords(
  reading: FileRead,
  layout: JsonLayout,
  geoJson: boolean,
): AsyncGenerator<FileRecord[]> {
  for await (const texts of split(reading, layout === 'lines' ? lineSplitter() : valueSplitter(reading, layout))) {
    yield texts.flatMap((text) => recordsOf(text, geoJson));
  }
}

export function recordsOf({ line, text }: JsonText, geoJson: boolean): FileRecord[] {
  try {
    const object = objectOf(parseJson(text));
    const rows = geoJson ? featuresOf(object) : [object];
    return rows.map((row) => ({ at: line, keys: Object.keys(row), values: Object.values(row) }));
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

function lineSplitter(): Splitter<JsonText> {
  let line = 1;
  return (text, isLast, texts) => {
    const lines = text.split(isLast ? /\r\n?|\n/ : /\r\n|\r(?!$)|\n/);
    const rest = isLast ? '' : (lines.pop() as string);
    for (const each of lines) {
      if (each.trim()) texts.push({ line, text: each });
      line++;
    }
    return text.length - rest.length;
  };
}

function valueSplitter(reading: FileRead, layout: JsonLayout): Splitter<JsonText> {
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
      const end = start < 0 ? -1 : objectEnd(text, start);
      if (end < 0 && !isLast) return used;
      const gap = text.slice(used, start < 0 ? undefined : start);
      const expected =
        layout === 'objects' ? [''] : start >= 0 ? [isFirst ? '[' : ','] : isFirst ? ['[]'] : [']', ',]'];
      const between = gap.replace(/\s+/g, '');
      line += lineBreaksIn(gap);
      if (!expected.includes(between)) {
        refuse(`${between ? quoted(between) : 'nothing'} stands where ${quoted(expected[0] || '{')} should`);
      }
      if (start < 0) return text.length;
      if (end < 0) refuse('the file ends inside the object that starts here');
      const object = text.slice(start, end);
      texts.push({ line, text: object });
      line += lineBreaksIn(object);
      isFirst = false;
      used = end;
    }
  };
}

function objectEnd(text: string, start: number): number {
  let depth = 0;
  let inString = false;
  for (let at = start; at < text.length; at++) {
    const char = text[at];
    if (char === '"') inString = !inString;
    else if (inString) at += char === '\\' ? 1 : 0;
    else if (char === '{') depth++;
    else if (char === '}' && --depth === 0) return at + 1;
  }
  return -1;
}

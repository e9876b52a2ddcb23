import { badInput, quoted } from '../errors.ts';

export const FIELD_TYPES = [
  'BOOL',
  'INT64',
  'FLOAT64',
  'NUMERIC',
  'BIGNUMERIC',
  'STRING',
  'BYTES',
  'DATE',
  'TIME',
  'DATETIME',
  'TIMESTAMP',
  'INTERVAL',
  'RANGE',
  'GEOGRAPHY',
  'JSON',
  'STRUCT',
  'UNKNOWN',
] as const;

export type FieldType = (typeof FIELD_TYPES)[number];
export type FieldMode = 'NULLABLE' | 'REQUIRED' | 'REPEATED';

/** BigQuery's type system, which both engines present. */
export interface ValueType {
  readonly type: FieldType;
  readonly mode: FieldMode;
  readonly precision?: number;
  readonly scale?: number;
  readonly rangeOf?: FieldType;
  readonly fields?: readonly Field[];
}

export interface Field extends ValueType {
  readonly name: string;
  readonly description?: string;
  /** An expression in the project's own SQL. */
  readonly defaultValue?: string;
  /** Only the engine that holds a collated column compares it rightly. */
  readonly collation?: string;
  /** A TIMESTAMP that is finer than the gateway's own, which end at microseconds. */
  readonly hasPicoseconds?: boolean;
}

export function scalar(type: FieldType): ValueType {
  return { type, mode: 'NULLABLE' };
}

export function elementOf<T extends ValueType>(list: T): T {
  return { ...list, mode: 'NULLABLE' };
}

export function rangeBounds(range: ValueType): Field[] {
  return ['start', 'end'].map((name) => ({ name, ...scalar(range.rangeOf ?? 'DATE') }));
}

const UNORDERED_TYPES: ReadonlySet<FieldType> = new Set(['RANGE', 'GEOGRAPHY', 'JSON', 'STRUCT', 'UNKNOWN']);

/** Whether values can be compared, sorted and grouped. */
export function isOrdered(type: ValueType): boolean {
  return type.mode !== 'REPEATED' && !UNORDERED_TYPES.has(type.type);
}

export function typeName(type: ValueType): string {
  return type.mode === 'REPEATED' ? `repeated ${type.type}` : type.type;
}

const indexes = new WeakMap<readonly Field[], Map<string, Field>>();

/** Column names ignore case, as in BigQuery. */
export function findField(fields: readonly Field[], name: string): Field | undefined {
  let index = indexes.get(fields);
  if (!index) {
    index = new Map(fields.map((field) => [field.name.toLowerCase(), field]));
    indexes.set(fields, index);
  }
  return index.get(name.toLowerCase());
}

/** How many lists lie inside one another in a value of this type. */
export function listLevels({ mode, fields = [] }: ValueType): number {
  return Number(mode === 'REPEATED') + fields.reduce((most, field) => Math.max(most, listLevels(field)), 0);
}

/** The fields along a dotted path, outermost first. `owner` names their holder in messages. */
export function resolvePath(fields: readonly Field[], path: string, owner: string): Field[] {
  // Files may have dots in their column names, so a whole name wins over a path.
  const whole = findField(fields, path);
  if (whole) return [whole];
  for (let dot = path.indexOf('.'); dot > 0 && dot < 1024; dot = path.indexOf('.', dot + 1)) {
    const parent = findField(fields, path.slice(0, dot));
    const members = parent?.type === 'RANGE' ? rangeBounds(parent) : parent?.fields;
    if (parent && members) return [parent, ...resolvePath(members, path.slice(dot + 1), `${owner}.${parent.name}`)];
  }
  const names = fields.slice(0, 30).map((field) => field.name);
  throw badInput(
    `${owner} has no column ${quoted(path)}.`,
    `Its columns are ${names.join(', ')}${fields.length > names.length ? ' and more' : ''}.`,
  );
}

/** Merges paths into a tree that holds only what they name, in the order first named. */
export function projectFields(fieldPaths: readonly (readonly Field[])[]): Field[] {
  const tails = new Map<string, { field: Field; below: Field[][] }>();
  for (const [field, ...rest] of fieldPaths) {
    if (!field) continue;
    const entry = tails.get(field.name) ?? { field, below: [] };
    entry.below.push(rest);
    tails.set(field.name, entry);
  }
  return [...tails.values()].map(({ field, below }) =>
    field.type !== 'STRUCT' || below.some((rest) => rest.length === 0)
      ? field
      : { ...field, fields: projectFields(below) },
  );
}

/** Whether `part`, a projection of `whole`, is all of it in the same order. */
export function isWhole(part: Field, whole: Field): boolean {
  if (part === whole || !part.fields || !whole.fields) return true;
  return (
    part.fields.length === whole.fields.length &&
    whole.fields.every((field, index) => {
      const kept = part.fields?.[index];
      return kept?.name === field.name && isWhole(kept, field);
    })
  );
}

/** The shortest paths that name exactly `projection` within `fields`. */
export function projectionPaths(projection: readonly Field[], fields: readonly Field[]): string[][] {
  return projection.flatMap((part) => {
    const whole = findField(fields, part.name);
    if (!whole || isWhole(part, whole)) return [[part.name]];
    return projectionPaths(part.fields ?? [], whole.fields ?? []).map((path) => [part.name, ...path]);
  });
}

/** Numbers repeated names as BigQuery does: a, a_1, a_2. */
export function distinctNames(names: readonly string[]): string[] {
  const given = new Set(names.map((name) => name.toLowerCase()));
  const used = new Set<string>();
  return names.map((name) => {
    let candidate = name;
    for (let n = 1; used.has(candidate.toLowerCase()) || (n > 1 && given.has(candidate.toLowerCase())); n++) {
      candidate = `${name}_${n}`;
    }
    used.add(candidate.toLowerCase());
    return candidate;
  });
}

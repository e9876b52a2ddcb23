import { findField, type Field, type ValueType } from '../../plan/field.ts';
import { DECIMAL_TARGETS, type LoadOptions } from '../../plan/load.ts';
import { duckDbType, quoteName } from '../../sql/duckdb-types.ts';
import { jsonRows } from '../../duckdb/json-rows.ts';
import { parseJson } from './json-values.ts';
import { digitsOf } from '../../plan/values/numbers.ts';
import { GIVE_UP, nullOf } from './plain.ts';
import type { DirectRead, FileRecord, FileRead } from './source.ts';
import type { FastSource, SchemaDetector } from './survey.ts';

/** A source for rows that DuckDB can select already: `sql` gives `fields` by name, in stored types. */
export function typedSource(
  reading: FileRead,
  sql: string,
  fields: readonly Field[],
  explainError?: (error: unknown) => unknown,
): FastSource {
  const keys = fields.map((field) => field.name);
  async function* records(): AsyncGenerator<FileRecord[]> {
    // JSON comes as its text, just as it does from a column of strings.
    const texts = fields.map((field) =>
      mapLeaves(field, (leaf) => (leaf.type === 'JSON' ? { ...leaf, type: 'STRING' } : leaf)),
    );
    const columns = texts.map((field) => `CAST(${quoteName(field.name)} AS ${duckDbType(field)})`);
    const query = { sql: `SELECT ${columns.join(', ')} FROM (${sql})` };
    let at = 0;
    for await (const rows of jsonRows(
      [{ database: reading.database, query, fields: texts, explainError }],
      ',',
      reading,
    )) {
      const objects = parseJson(`[${rows.bytes.toString('utf8', 0, rows.bytes.length - 1)}]`) as Record<
        string,
        unknown
      >[];
      yield objects.map((row) => ({ at: ++at, keys, values: keys.map((key) => row[key]) }));
    }
  }
  return {
    kind: 'typed',
    keys,
    fields: withDecimalTargets(fields, reading.options),
    records,
    direct: (survey) => direct(reading, sql, fields, survey),
  };
}

/** Each decimal as the narrowest of the option's types that holds it, or else as the widest. */
export function withDecimalTargets(fields: readonly Field[], { decimalTargetTypes }: LoadOptions): readonly Field[] {
  if (!decimalTargetTypes) return fields;
  const targets = DECIMAL_TARGETS.filter((type) => decimalTargetTypes.includes(type));
  return fields.map((field) =>
    mapLeaves(field, (leaf) => {
      if (!isDecimal(leaf)) return leaf;
      const choices = targets.map((type) => ({ name: leaf.name, mode: leaf.mode, type }));
      return choices.find((choice) => choice.type === 'STRING' || hasRoom(choice, leaf)) ?? (choices.at(-1) as Field);
    }),
  );
}

function mapLeaves(field: Field, map: (leaf: Field) => Field): Field {
  return field.fields ? { ...field, fields: field.fields.map((member) => mapLeaves(member, map)) } : map(field);
}

function isDecimal({ type }: ValueType): boolean {
  return type === 'NUMERIC' || type === 'BIGNUMERIC';
}

function hasRoom(target: ValueType, source: ValueType): boolean {
  const needed = source.type === 'INT64' ? [19, 0] : digitsOf(source);
  return digitsOf(target).every((digits, index) => digits >= (needed[index] as number));
}

/** Whether DuckDB's own cast keeps every value of `source`, and leaves no rule of `target` unchecked but NOT NULL. */
function widens(source: ValueType, target: ValueType): boolean {
  if (source === target) return true;
  if ((source.mode === 'REPEATED') !== (target.mode === 'REPEATED')) return false;
  if (source.type === 'INT64' && target.type === 'NUMERIC') return hasRoom(target, source);
  if (source.type === 'DATETIME' && target.type === 'TIMESTAMP') return true;
  if (source.type !== target.type || source.rangeOf !== target.rangeOf) return false;
  if (isDecimal(source)) return hasRoom(target, source);
  const members = source.fields ?? [];
  return (
    members.length === (target.fields?.length ?? 0) &&
    members.every((member, index) => {
      const wanted = target.fields?.[index] as Field;
      return wanted.name === member.name && (wanted === member || wanted.mode !== 'REQUIRED') && widens(member, wanted);
    })
  );
}

function direct(
  { options }: FileRead,
  sql: string,
  fields: readonly Field[],
  survey: SchemaDetector,
): DirectRead | undefined {
  const values: string[] = [];
  const unknown = options.ignoreUnknownValues ? [] : fields.filter(({ name }) => !survey.root.member(name));
  const checks = unknown.map(({ name }) => `${quoteName(name)} IS NULL`);
  for (const target of survey.fields) {
    const source = findField(fields, target.name);
    if (source && !widens(source, target)) return undefined;
    const value = source ? `CAST(${quoteName(source.name)} AS ${duckDbType(target)})` : nullOf(target);
    values.push(`${value} AS ${quoteName(target.name)}`);
    if (target.mode === 'REQUIRED') checks.push(`${value} IS NOT NULL`);
  }
  const where = checks.length > 0 ? ` WHERE CASE WHEN ${checks.join(' AND ')} THEN true ELSE ${GIVE_UP} END` : '';
  return { sql: `SELECT ${values.join(', ')} FROM (${sql})${where}` };
}

import { columnAt, selectFrom, type Relation, type RelationStream } from '../../duckdb/relation.ts';
import { distinctNames, findField, type Field } from '../../plan/field.ts';
import { columnPath, isGrouped, sourceKey } from '../../plan/inspect.ts';
import type { Select } from '../../plan/plan.ts';
import type { Shape } from '../../plan/shape.ts';
import { mapList, memberOf, structOf, unlessNull } from '../../sql/duckdb-types.ts';

/** A field under the name that the operation gave it. */
interface AliasedField {
  readonly source: Field;
  readonly field: Field;
  /** Absent where the value stays as it is. */
  readonly members?: readonly AliasedField[];
}

type FieldMember = Extract<Shape[number], { kind: 'field' }>;

/** A typed read's rows with the names and the order of its selection, for a file. Values keep their types. */
export function aliasedStream(stream: RelationStream, { shape, from }: Select): RelationStream {
  const selected = selectedIn(shape ?? []);
  if (selected.length === 0) return stream;
  // A group means little without its keys, so those stay even where they are not selected.
  const keys = stream.fields
    .filter(({ name }) => isGrouped(from) && sourceKey(from)?.some((column) => columnPath(column) === name))
    .map(({ name }): FieldMember => ({ kind: 'field', key: name, name }))
    .filter((key) => !selected.some(({ name }) => name === key.name));
  const columns = aliased([...keys, ...selected], stream.fields);
  const fields = columns.map(({ field }) => field);
  const values = columns.map((column) => valueOf(column, columnAt(stream.fields.indexOf(column.source)), 0));
  async function* parts(): AsyncGenerator<Relation> {
    for await (const part of stream.parts) {
      const { database, explainError, letGo } = part;
      yield { database, explainError, letGo, fields, query: selectFrom(part, values) };
    }
  }
  return { ...stream, fields, parts: parts() };
}

/** Flat, so that `sum { amount }` is sum_amount, and without type names. */
function selectedIn(shape: Shape, prefix: string = ''): FieldMember[] {
  return shape.flatMap((member) => {
    if (member.kind === 'text') return [];
    if (member.kind === 'field') return [{ ...member, key: prefix + member.key }];
    return selectedIn(member.shape, member.key === '' || member.key === 'key' ? '' : `${member.key}_`);
  });
}

function aliased(selected: readonly FieldMember[], fields: readonly Field[]): AliasedField[] {
  // `nodes` and `edges` can both select a column.
  const once = [...new Map(selected.map((member) => [JSON.stringify(member), member])).values()];
  const names = distinctNames(once.map(({ key }) => key));
  return once.map(({ name, shape = [] }, index) => {
    const source = findField(fields, name) as Field;
    const field = { ...source, name: names[index] as string };
    const members = source.fields ? aliased(selectedIn(shape), source.fields) : [];
    if (members.length === 0) return { source, field };
    return { source, field: { ...field, fields: members.map((member) => member.field) }, members };
  });
}

function valueOf({ source, members }: AliasedField, sql: string, depth: number): string {
  if (!members) return sql;
  const rebuilt = (struct: string): string =>
    unlessNull(
      struct,
      structOf(members.map((each) => [each.field.name, valueOf(each, memberOf(struct, each.source.name), depth + 1)])),
    );
  return source.mode === 'REPEATED' ? mapList(sql, depth, rebuilt) : rebuilt(sql);
}

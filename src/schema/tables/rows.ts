import { GraphQLInt, GraphQLList, GraphQLString, type GraphQLObjectType } from 'graphql';
import type { TypedColumn, TypedColumns, TypedRelation, TypedTable } from '../../resolvers/tables/model.ts';
import { traitsOf } from '../../sql/engines.ts';
import { groupArguments, groupType } from './groups.ts';
import { rowArguments } from './inputs.ts';
import { fieldsFor, type TypeRegistry } from './registry.ts';
import { listOf, required, type Fields } from './shared-types.ts';

const FIRST = { type: GraphQLInt, description: 'The most for each parent. All, unless given.' };
/** The engine's JSON takes the place of this after execution. */
const NO_ITEMS = (): never[] => [];

/** The fields that tell a table's rows apart, if any do. */
export function keyFieldsOf({ key, exposed }: TypedTable): string[] | undefined {
  // With other arguments, the same key can stand for other values.
  return exposed.parameters.every(({ claim }) => claim) ? key?.map(({ name }) => name) : undefined;
}

export function rowType(types: TypeRegistry, table: TypedTable): GraphQLObjectType {
  const { description, id } = table.exposed;
  const fields = (): Fields => ({
    ...columnFields(types, table, table.columns),
    ...fieldsFor(table.relations.values(), (relation) => relationField(types, relation)),
  });
  return types.object(table, '', description ?? `A row of ${id}.`, fields, { key: keyFieldsOf(table) });
}

function columnFields(types: TypeRegistry, table: TypedTable, columns: TypedColumns): Fields {
  const { project, id } = table.exposed;
  return fieldsFor(columns.values(), (column) => {
    const { field, struct, style } = column;
    const description = descriptionOf(column);
    const type = struct
      ? types.object(struct, '', field.description, () => columnFields(types, table, struct.members), { merges: true })
      : types.shared.output(field, style);
    // JSON has a null of its own, DuckDB's lists can hold NULL, and a wildcard's older tables can lack a column.
    if (field.mode === 'REPEATED') {
      const holdsNull = field.type === 'JSON' || traitsOf(project).listsHoldNull;
      return { type: required(holdsNull ? new GraphQLList(type) : listOf(type)), description };
    }
    return {
      type: field.mode === 'REQUIRED' && field.type !== 'JSON' && !id.endsWith('*') ? required(type) : type,
      description,
    };
  });
}

function descriptionOf({ name, field }: TypedColumn): string | undefined {
  if (name === field.name) return field.description;
  return [field.description, `The column ${JSON.stringify(field.name)}.`].filter(Boolean).join('\n\n');
}

/** A to-one is nullable: keys are not enforced, and a row rule can hide the row. */
function relationField(types: TypeRegistry, { target, gives }: TypedRelation): Fields[string] {
  if (gives === 'row')
    return {
      type: rowType(types, target),
      description: `The related row of ${target.name}, if the caller can see one.`,
    };
  const isRows = gives === 'rows';
  return {
    type: required(listOf((isRows ? rowType : groupType)(types, target))),
    description: isRows
      ? `The related rows of ${target.name}.`
      : `Groups of the related rows of ${target.name}. Without groupBy, there is one.`,
    args: { ...(isRows ? rowArguments : groupArguments)(types, target), first: FIRST },
  };
}

export function connectionType(types: TypeRegistry, table: TypedTable, of: '' | 'Group'): GraphQLObjectType {
  const node = (of ? groupType : rowType)(types, table);
  const edge = types.object(table, `${of}Edge`, undefined, () => ({
    cursor: { type: required(GraphQLString), description: 'Pass this as `after` or `before` to go on from here.' },
    node: { type: required(node) },
  }));
  const fields = (): Fields => ({
    nodes: { type: required(listOf(node)), description: "This page's items.", resolve: NO_ITEMS },
    edges: { type: required(listOf(edge)), description: "This page's items, each with its cursor.", resolve: NO_ITEMS },
    ...types.shared.fieldsOf('Result', 'pageInfo', 'totalCount', 'downloadUrl', 'stats', 'plan'),
  });
  return types.object(table, `${of}Connection`, 'One page. Only what is selected is run or billed.', fields, {
    merges: true,
  });
}

export function liveType(types: TypeRegistry, table: TypedTable, of: '' | 'Group'): GraphQLObjectType {
  const node = (of ? groupType : rowType)(types, table);
  const fields = (): Fields => ({
    nodes: { type: required(listOf(node)), description: "This page's items.", resolve: NO_ITEMS },
    ...types.shared.fieldsOf('Result', 'totalCount'),
  });
  return types.object(table, `${of}Live`, 'One page as it is now, whole.', fields);
}

/** A role that cannot read the table is told only how many rows were affected. */
export function writeResultType(types: TypeRegistry, table: TypedTable): GraphQLObjectType {
  if (!table.permissions.includes('read')) return types.shared.builtIn('WriteResult');
  return types.object(table, 'WriteResult', 'What a change of rows did.', () => ({
    ...types.shared.fieldsOf('WriteResult', 'affectedRows', 'table'),
    returning: {
      type: listOf(rowType(types, table)),
      description: 'The stored columns of up to 1,000 affected rows, as the write left them or before it deleted them.',
    },
  }));
}

export function batchType(types: TypeRegistry, table: TypedTable): GraphQLObjectType {
  return types.object(table, 'Batch', 'One piece of a streamed result.', () => ({
    nodes: { type: required(listOf(rowType(types, table))), description: "This batch's rows.", resolve: NO_ITEMS },
    ...types.shared.fieldsOf('Batch', 'offset', 'estimatedTotal', 'last'),
  }));
}

import {
  getArgumentValues,
  getNamedType,
  isUnionType,
  type FieldNode,
  type GraphQLField,
  type GraphQLObjectType,
  type GraphQLResolveInfo,
} from 'graphql';
import { collectSubfields } from 'graphql/execution/collectFields.js';
import { GadwallError } from '../errors.ts';
import type { Member, Shape } from '../plan/shape.ts';

/** Fragments can multiply a short operation's fields. */
const MAX_FIELDS = 20_000;
const MAX_RELATIONS = 64;

/** Shared by all that is selected under one root field, which it counts. */
type RootField = {
  readonly info: GraphQLResolveInfo;
  readonly member?: GraphQLObjectType;
  fields: number;
  relations: number;
};

/** One response key of an operation, after fragments, @skip and @include. */
export class SelectedField {
  readonly key: string;
  readonly name: string;
  readonly #parent: GraphQLObjectType;
  readonly #nodes: readonly FieldNode[];
  readonly #root: RootField;

  private constructor(key: string, parent: GraphQLObjectType, nodes: readonly FieldNode[], root: RootField) {
    this.key = key;
    this.name = nodes[0]?.name.value as string;
    this.#parent = parent;
    this.#nodes = nodes;
    this.#root = root;
    if (++root.fields > MAX_FIELDS) throw tooMany(`${MAX_FIELDS} fields`);
  }

  /** Where the field's type is a union, `member` says for which of its types. */
  static root(info: GraphQLResolveInfo, member?: GraphQLObjectType): SelectedField {
    const root = { info, member, fields: 0, relations: 0 };
    return new SelectedField(info.path.key as string, info.parentType, info.fieldNodes, root);
  }

  get #definition(): GraphQLField<unknown, unknown> {
    return this.#parent.getFields()[this.name] as GraphQLField<unknown, unknown>;
  }

  args(): Readonly<Record<string, unknown>> {
    return getArgumentValues(this.#definition, this.#nodes[0] as FieldNode, this.#root.info.variableValues);
  }

  children(): SelectedField[] {
    const { schema, fragments, variableValues } = this.#root.info;
    const named = getNamedType(this.#definition.type);
    const type = (isUnionType(named) ? this.#root.member : named) as GraphQLObjectType;
    const fields = collectSubfields(schema, fragments, variableValues, type, this.#nodes);
    return [...fields].map(([key, nodes]) => new SelectedField(key, type, nodes, this.#root));
  }

  /** The name of the type that holds this field, where the field is __typename. */
  get typename(): string | undefined {
    return this.name === '__typename' ? this.#parent.name : undefined;
  }

  /** The shape of this field's object, given the member for each field but __typename. */
  shape(memberOf: (child: SelectedField) => Member): Shape {
    return this.children().map((child) =>
      child.typename ? { kind: 'text', key: child.key, text: child.typename } : memberOf(child),
    );
  }

  countAsRelation(): void {
    if (++this.#root.relations > MAX_RELATIONS) throw tooMany(`${MAX_RELATIONS} relations`);
  }
}

/** What an operation selects of a result. */
export interface ResultSelection {
  /** The names of the selected fields. */
  readonly names: ReadonlySet<string>;
  readonly wantsCursors: boolean;
}

export function resultSelection(children: readonly SelectedField[]): ResultSelection {
  const pageInfo = children.flatMap((child) => (child.name === 'pageInfo' ? child.children() : []));
  return {
    names: new Set(children.map(({ name }) => name)),
    wantsCursors: pageInfo.some(({ name }) => name === 'startCursor' || name === 'endCursor'),
  };
}

function tooMany(what: string): GadwallError {
  return new GadwallError('LIMIT_EXCEEDED', `One field selects more than ${what}.`, { hint: 'Split the operation.' });
}

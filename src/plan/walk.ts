import type { Field } from './field.ts';
import type {
  AggregateSource,
  ComputedSource,
  DerivedSource,
  Expression,
  FieldPath,
  JoinSource,
  OutputColumn,
  ProjectSource,
  SeriesSource,
  UnionSource,
  GroupKey,
  JoinColumns,
  Measure,
  Nested,
  Predicate,
  Select,
  SortKey,
  Source,
  SqlSource,
  TableSource,
} from './plan.ts';

// Authorisation finds a plan's tables and columns through this file, so whatever is missed here goes unchecked.
// A new kind of node fails the type check in a switch, and a new member of a node fails it at `UnvisitedMembers`.

/** Is shown the parts of a node, and may replace them. It goes into another Select only by visiting that itself. */
export interface Visitor {
  /** A value that the node takes from the rows that it reads. */
  readonly value?: (fieldPath: FieldPath) => void;
  /** A condition other than `and`, `or`, `not` and `fails`, after any conditions inside it. */
  readonly test?: (test: Predicate) => Predicate;
  /** An expression other than a column. */
  readonly expression?: (expression: Expression) => void;
  /** A Select that a source is made from. */
  readonly input?: (input: Select) => Select;
  /** A Select that is joined to the node's rows, as nested rows, in a filter or by a join. */
  readonly joined?: (rows: Select, on: JoinColumns) => Select;
}

export type SelectClauses = Omit<Select, 'kind' | 'from'>;
export type AggregateClauses = Omit<AggregateSource, 'kind' | 'input'>;

type MembersOf<Node> = Node extends unknown ? keyof Node : never;
type Besides<Node, Known extends MembersOf<Node>> = Exclude<MembersOf<Node>, Known | 'kind'>;
type None<Members extends never> = Members;

/** Before you list a member here, visit each column, condition and Select that it can hold. */
export type UnvisitedMembers = None<
  | Besides<Select, 'from' | 'fields' | 'nested' | 'where' | 'orderBy' | 'shape'>
  | Besides<Nested, 'name' | 'on' | 'rows' | 'many' | 'first'>
  | Besides<SortKey, 'column' | 'descending' | 'nullsFirst'>
  | Besides<TableSource | SqlSource, 'table' | 'asOf' | 'restriction' | 'key' | SqlMember>
  | Besides<ComputedSource | DerivedSource, 'input' | 'columns'>
  | Besides<AggregateSource, 'input' | 'unnest' | 'where' | 'keys' | 'measures'>
  | Besides<GroupKey, 'output' | 'column' | 'bucket' | 'timeZone' | 'exact'>
  | Besides<Measure, 'output' | 'function' | 'column' | 'quantile' | 'where' | 'weight'>
  | Besides<ProjectSource, 'input' | 'columns' | 'key' | 'links' | 'sharedAs'>
  | Besides<OutputColumn, 'output' | 'value'>
  | Besides<JoinSource, 'input' | 'name' | 'rows' | 'on' | 'to'>
  | Besides<UnionSource | SeriesSource, 'input' | 'others' | 'output' | 'count'>
  | Besides<Expression, 'fieldPath' | 'args' | 'branches' | 'otherwise' | 'list' | 'where' | 'member' | Setting>
  | Besides<Predicate, 'column' | 'parts' | 'part' | 'test' | 'on' | 'rows' | Operand>
>;
type Setting = 'type' | 'value' | 'name' | 'unit' | 'timeZone' | 'limit' | 'partitionBy' | 'orderBy' | 'preceding';
type SqlMember = 'name' | 'project' | 'sql' | 'params' | 'fields';
type Operand = 'operator' | 'value' | 'values' | 'how' | 'text' | 'ignoreCase' | 'exact';

/** Visits all of a Select but its source, which reads other rows and goes to `visitSource`. */
export function visitClauses<Node extends SelectClauses>(select: Node, visitor: Visitor): Node {
  const { fields, nested, orderBy } = select;
  if (visitor.value) {
    const stored = fields.filter(({ name }) => !nested?.some((each) => each.name === name));
    stored.flatMap(leafPaths).forEach(visitor.value);
    for (const { column } of orderBy) visitor.value(column.fieldPath);
  }
  const joins = nested && { nested: nested.map((each) => visitJoin(each, visitor)) };
  return { ...visitWhere(select, visitor), ...joins };
}

export function visitSource(source: Source, visitor: Visitor): Source {
  switch (source.kind) {
    case 'table':
    case 'sql':
      return source;
    case 'computed':
      return visitInput(source, visitor);
    case 'aggregate':
      return visitAggregate(visitInput(source, visitor), visitor);
    case 'derived':
    case 'project':
      return { ...visitInput(source, visitor), columns: source.columns.map((column) => visitValue(column, visitor)) };
    case 'join':
      return visitJoin(visitInput(source, visitor), visitor);
    case 'union':
      return { ...visitInput(source, visitor), others: source.others.map((rows) => visitor.input?.(rows) ?? rows) };
    case 'series':
      return { ...visitInput(source, visitor), count: visitExpression(source.count, visitor) };
  }
}

/** The list in `unnest` is shown only through the values that are taken from it: see `aggregatePaths`. */
export function visitAggregate<Node extends AggregateClauses>(aggregate: Node, visitor: Visitor): Node {
  const { keys, measures } = aggregate;
  for (const { weight } of measures) if (weight) visitor.value?.(weight.fieldPath);
  return {
    ...visitWhere(aggregate, visitor),
    keys: keys.map((key) => visitColumn(key, visitor)),
    measures: measures.map((measure) => visitWhere(visitColumn(measure, visitor), visitor)),
  };
}

export function visitPredicate(predicate: Predicate, visitor: Visitor): Predicate {
  const tested = (test: Predicate): Predicate => visitor.test?.(test) ?? test;
  switch (predicate.kind) {
    case 'and':
    case 'or':
      return { ...predicate, parts: predicate.parts.map((part) => visitPredicate(part, visitor)) };
    case 'not':
    case 'fails':
      return { ...predicate, part: visitPredicate(predicate.part, visitor) };
    case 'related':
      return tested(visitJoin(predicate, visitor));
    case 'computed': {
      const test = visitPredicate(predicate.test, { ...visitor, value: undefined });
      return tested({ ...visitValue(predicate, visitor), test });
    }
    case 'any':
    case 'all': {
      const inElement: FieldPath[] = [];
      const test = visitPredicate(predicate.test, { ...visitor, value: (fieldPath) => inElement.push(fieldPath) });
      // A test that names nothing still reads the list.
      if (inElement.length === 0) inElement.push([]);
      for (const fieldPath of inElement) visitor.value?.([...predicate.column.fieldPath, ...fieldPath]);
      return tested({ ...predicate, test });
    }
    case 'compare':
    case 'in':
    case 'match':
    case 'isNull':
    case 'isNaN':
      visitor.value?.(predicate.column.fieldPath);
      return tested(predicate);
  }
}

function visitExpression(expression: Expression, visitor: Visitor): Expression {
  if ('fieldPath' in expression) return (visitor.value?.(expression.fieldPath), expression);
  visitor.expression?.(expression);
  const inner = (part: Expression): Expression => visitExpression(part, visitor);
  switch (expression.kind) {
    case 'literal':
    case 'refusal':
      return expression;
    case 'call':
      return { ...expression, args: expression.args.map(inner) };
    case 'over':
      for (const { column } of expression.orderBy) inner(column);
      return { ...expression, args: expression.args.map(inner), partitionBy: expression.partitionBy.map(inner) };
    case 'case': {
      const branches = expression.branches.map(({ when, value }) => ({
        when: visitPredicate(when, visitor),
        value: inner(value),
      }));
      return { ...expression, branches, otherwise: expression.otherwise && inner(expression.otherwise) };
    }
    case 'element': {
      const value = (fieldPath: FieldPath): void => visitor.value?.([...expression.list.fieldPath, ...fieldPath]);
      value(expression.member.fieldPath);
      return visitWhere(expression, { ...visitor, value });
    }
  }
}

function visitValue<Node extends { readonly value: Expression }>(node: Node, visitor: Visitor): Node {
  return { ...node, value: visitExpression(node.value, visitor) };
}

function visitColumn<Node extends { readonly column?: Expression }>(node: Node, visitor: Visitor): Node {
  return node.column ? { ...node, column: visitExpression(node.column, visitor) } : node;
}

function visitWhere<Node extends { readonly where?: Predicate }>(node: Node, visitor: Visitor): Node {
  return node.where ? { ...node, where: visitPredicate(node.where, visitor) } : node;
}

function visitInput<Node extends { readonly input: Select }>(node: Node, visitor: Visitor): Node {
  return visitor.input ? { ...node, input: visitor.input(node.input) } : node;
}

function visitJoin<Node extends Pick<Nested, 'on' | 'rows'>>(node: Node, visitor: Visitor): Node {
  for (const { parent } of node.on) visitor.value?.(parent.fieldPath);
  return visitor.joined ? { ...node, rows: visitor.joined(node.rows, node.on) } : node;
}

function leafPaths(field: Field): FieldPath[] {
  return field.fields?.length ? field.fields.flatMap(leafPaths).map((fieldPath) => [field, ...fieldPath]) : [[field]];
}

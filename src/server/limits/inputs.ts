import {
  getNamedType,
  getNullableType,
  isEnumType,
  isInputObjectType,
  isListType,
  Kind,
  typeFromAST,
  valueFromASTUntyped,
  type GraphQLArgument,
  type GraphQLType,
  type GraphQLSchema,
  type OperationDefinitionNode,
  type ValueNode,
  type VariableDefinitionNode,
} from 'graphql';
import type { Limits } from '../../config/limits.ts';
import { formatBytes } from '../../config/units.ts';
import { badInput, quoted } from '../../errors.ts';
import { exceeded } from './exceeded.ts';

/** How often an operation uses a variable, and how deep in a filter at most. */
interface VariableUse {
  readonly times: number;
  readonly filterDepth: number;
}

/** The arguments and input fields that decide which rows count. An exposed SELECT's parameters are marked as such. */
const CONDITIONS = new Set(['where', 'having', 'rowRestriction', 'asOf', 'params']);

/** Filters of `scan` and of typed tables alike are the inputs that combine with `and`, `or` and `not`. */
function isFilter(type: GraphQLType | undefined): boolean {
  return isInputObjectType(type) && 'or' in type.getFields() && 'not' in type.getFields();
}

/** No default, or one such as `{}` that tests nothing. */
function isBlank(value: unknown): boolean {
  return value === undefined || value === null || JSON.stringify(value) === '{}';
}

/** GraphQL ignores a variable that is not declared, and drops an unset one's condition. Together they are a misspelling. */
function refuseUndeclared(variables: object, definitions: readonly VariableDefinitionNode[], unset: string): void {
  const declared = new Set(definitions.map(({ variable }) => variable.name.value));
  const stray = Object.keys(variables).find((name) => !declared.has(name));
  if (stray === undefined) return;
  throw badInput(
    `The variable ${quoted(stray)} is not declared by the operation, and $${unset}, which a condition uses, is not supplied.`,
    'Correct its spelling, or send only the variables that the operation declares.',
  );
}

/** Adds up an operation's arguments, and throws as soon as they pass a limit. A variable counts at each use. */
export class Inputs {
  readonly #limits: Limits;
  readonly #uses = new Map<string, VariableUse>();
  readonly #inConditions = new Set<string>();
  #conditions = 0;
  #items = 0;
  #values = 0;
  #characters = 0;
  /** How often what is being added counts. */
  #times = 1;

  constructor(limits: Limits) {
    this.#limits = limits;
  }

  /** Gives the number of nodes in the argument's value. */
  addArgument(node: ValueNode, argument: GraphQLArgument | undefined): number {
    const isCondition = CONDITIONS.has(argument?.name ?? '') || argument?.extensions.isCondition === true;
    return this.#addLiteral(node, argument?.type, 0, isCondition);
  }

  #addLiteral(node: ValueNode, type: GraphQLType | undefined, filterDepth: number, isCondition: boolean): number {
    const nullable = getNullableType(type);
    if (node.kind === Kind.VARIABLE) {
      const use = this.#uses.get(node.name.value) ?? { times: 0, filterDepth };
      this.#uses.set(node.name.value, { times: use.times + 1, filterDepth: Math.max(use.filterDepth, filterDepth) });
      if (isCondition) this.#inConditions.add(node.name.value);
    }
    this.#countValue(node.kind === Kind.STRING ? node.value.length : 0);
    if (node.kind === Kind.LIST) {
      const itemType = isListType(nullable) ? nullable.ofType : undefined;
      if (itemType) this.#countItems(node.values.length);
      return node.values.reduce((sum, item) => sum + this.#addLiteral(item, itemType, filterDepth, isCondition), 1);
    }
    if (node.kind !== Kind.OBJECT) return node.kind === Kind.STRING ? 1 + (node.value.length >> 6) : 1;
    const named = getNamedType(type);
    const fields = isInputObjectType(named) ? named.getFields() : undefined;
    const depth = fields ? this.#countObject(named, filterDepth) : filterDepth;
    return node.fields.reduce(
      (sum, { name, value }) =>
        sum + this.#addLiteral(value, fields?.[name.value]?.type, depth, isCondition || CONDITIONS.has(name.value)),
      1,
    );
  }

  /** Checks one request's variables on top of the literals, before GraphQL coerces them. This stays as it is. */
  check(
    schema: GraphQLSchema,
    variables: Readonly<Record<string, unknown>>,
    { variableDefinitions = [] }: OperationDefinitionNode,
  ): void {
    if (variableDefinitions.length === 0) return;
    const total = new Inputs(this.#limits);
    total.#conditions = this.#conditions;
    total.#items = this.#items;
    let unset: string | undefined;
    for (const { variable, type, defaultValue } of variableDefinitions) {
      const name = variable.name.value;
      const value = Object.hasOwn(variables, name)
        ? variables[name]
        : defaultValue && valueFromASTUntyped(defaultValue);
      if (!Object.hasOwn(variables, name) && this.#inConditions.has(name) && isBlank(value)) unset ??= name;
      if (value === undefined) continue;
      const { times = 1, filterDepth = 0 } = this.#uses.get(name) ?? {};
      total.#times = times;
      total.#addValue(name, value, typeFromAST(schema, type), filterDepth, 0);
    }
    if (unset !== undefined) refuseUndeclared(variables, variableDefinitions, unset);
  }

  #addValue(name: string, value: unknown, type: GraphQLType | undefined, filterDepth: number, depth: number): void {
    this.#countValue(typeof value === 'string' ? value.length : 0);
    if (value === null || value === undefined) return;
    const { maxNesting } = this.#limits;
    if (depth > maxNesting) throw exceeded('maxNesting', `The variable $${name} nests more than ${maxNesting} deep.`);
    if (Array.isArray(value)) {
      const nullable = getNullableType(type);
      const itemType = isListType(nullable) ? nullable.ofType : undefined;
      if (itemType) this.#countItems(value.length);
      if (itemType || !isEnumType(nullable)) {
        for (const item of value) this.#addValue(name, item, itemType, filterDepth, depth + 1);
        return;
      }
    }
    // GraphQL's own complaints at these two faults copy the whole value many times, and suggest names.
    const named = type && getNamedType(type);
    if (isEnumType(named) && !(typeof value === 'string' && named.getValue(value)))
      throw badInput(`Variable "$${name}": Value ${quoted(value)} does not exist in "${named.name}" enum.`);
    if (typeof value !== 'object') return;
    const fields = isInputObjectType(named) ? named.getFields() : undefined;
    const inner = fields ? this.#countObject(named, filterDepth) : filterDepth;
    for (const key in value) {
      const field = fields?.[key];
      if (fields && !field)
        throw badInput(`Variable "$${name}": Field ${quoted(key)} is not defined by type "${named?.name}".`);
      this.#characters += key.length * this.#times;
      this.#addValue(name, Reflect.get(value, key), field?.type, inner, depth + 1);
    }
  }

  /** Gives the filter depth inside the object; 0 outside any filter. */
  #countObject(type: GraphQLType | undefined, filterDepth: number): number {
    const { maxFilterDepth, maxFilterConditions } = this.#limits;
    const depth = filterDepth + (isFilter(type) ? 1 : 0);
    if (depth > maxFilterDepth) {
      const hint = 'Put sibling conditions in one `and` or `or` list.';
      throw exceeded('maxFilterDepth', `The filter nests more than ${maxFilterDepth} deep.`, hint);
    }
    if (depth > 0 && (this.#conditions += this.#times) > maxFilterConditions) {
      const message = `The operation's filters have more than ${maxFilterConditions} conditions.`;
      throw exceeded('maxFilterConditions', message, 'Test one column against many values with `in`.');
    }
    return depth;
  }

  #countItems(count: number): void {
    const { maxListItems } = this.#limits;
    if ((this.#items += count * this.#times) > maxListItems)
      throw exceeded('maxListItems', `The operation's lists have more than ${maxListItems} items.`);
  }

  /** By repeating a variable, an operation may not grow past what a body could have held. */
  #countValue(characters: number): void {
    const { maxJsonValues, maxBodyBytes } = this.#limits;
    if ((this.#values += this.#times) > maxJsonValues)
      throw exceeded('maxJsonValues', `The operation's arguments have more than ${maxJsonValues} values.`);
    if ((this.#characters += characters * this.#times) > maxBodyBytes)
      throw exceeded('maxBodyBytes', `The operation's arguments are larger than ${formatBytes(maxBodyBytes)}.`);
  }
}

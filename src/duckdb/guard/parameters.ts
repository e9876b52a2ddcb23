import { BIGINT, BOOLEAN, DOUBLE, VARCHAR, type DuckDBType, type DuckDBValue } from '@duckdb/node-api';
import { badInput, quoted } from '../../errors.ts';
import type { FieldType, ValueType } from '../../plan/field.ts';
import type { Param } from '../../plan/plan.ts';
import { fromText, textType } from '../../sql/duckdb-decode.ts';
import { duckDbType } from '../../sql/duckdb-types.ts';
import { cellText, type Cell } from '../../plan/values/cell.ts';
import type { Query } from '../session.ts';
import { errorAt } from './text.ts';
import { folded, type Token } from './tokens.ts';

/** A statement whose placeholders have become $1, $2 and so on. */
export interface NumberedStatement {
  readonly tokens: readonly Token[];
  /** For each of those numbers, an index into the caller's parameters. */
  readonly slots: readonly number[];
}

const NATIVE_TYPES: Partial<Record<FieldType, DuckDBType>> = {
  STRING: VARCHAR,
  INT64: BIGINT,
  FLOAT64: DOUBLE,
  BOOL: BOOLEAN,
};
/** Keeps the names of these lambdas' arguments apart from those of the encoder's. */
const LAMBDA_DEPTH = 50;

/** Matches parameters to placeholders. Each `?` of a script takes the next value, whichever statement it is in. */
export function numberParameters(
  source: string,
  statements: readonly Token[][],
  params: readonly Param[],
): NumberedStatement[] {
  const names = indexByName(params);
  const unused = new Set(params.keys());
  let style: string | undefined;
  let next = 0;
  const indexOf = ({ text, at }: Token): number => {
    const label = text.slice(1);
    const kind = label === '' ? '?' : /^\d+$/.test(label) ? '$1' : '$name';
    if ((style ??= kind) !== kind) {
      throw errorAt(source, at, 'BAD_INPUT', `The SQL mixes ${style} and ${kind} parameters.`, 'Use one kind.');
    }
    const position = kind === '?' ? next++ : Number(label) - 1;
    const index = kind === '$name' ? names.get(folded(label)) : names.size === 0 ? position : undefined;
    if (index === undefined || !params[index]) {
      const which = kind === '$name' ? quoted(label) : `number ${position + 1}`;
      const hint = kind === '$name' ? 'Add it to params, by that name.' : 'Add it to params, without a name.';
      throw errorAt(source, at, 'BAD_INPUT', `Parameter ${which} has no value.`, hint);
    }
    unused.delete(index);
    return index;
  };

  const numbered = statements.map((statement) => {
    const numbers = new Map<number, number>();
    const tokens = statement.map((token) => {
      if (token.kind !== 'parameter') return token;
      const index = indexOf(token);
      const number = numbers.get(index) ?? numbers.size + 1;
      numbers.set(index, number);
      return { ...token, replacement: placeholder(`$${number}`, params[index] as Param) };
    });
    return { tokens, slots: [...numbers.keys()] };
  });
  for (const index of unused) {
    const name = params[index]?.name;
    const hint = 'Leave it out. In DuckDB SQL a parameter is written ? or $name, not @name.';
    throw badInput(`The SQL does not use parameter ${name ? quoted(name) : `number ${index + 1}`}.`, hint);
  }
  return numbered;
}

/** All that `numberParameters` takes from the parameters. */
export function signatureOf(params: readonly Param[]): unknown[] {
  return params.map((param) => [param.name, param.type, isNative(param)]);
}

export function bindings(params: readonly Param[]): Pick<Query, 'values' | 'types'> {
  if (params.length === 0) return {};
  return {
    values: params.map(boundValue),
    types: params.map((param) => (isNative(param) && NATIVE_TYPES[param.type.type]) || VARCHAR),
  };
}

function indexByName(params: readonly Param[]): Map<string, number> {
  const names = new Map<string, number>();
  for (const [index, { name }] of params.entries()) {
    if (!name !== !params[0]?.name) throw badInput('Some parameters have names and some do not.', 'Name all or none.');
    if (!name) continue;
    if (names.has(folded(name))) throw badInput(`Parameter ${quoted(name)} is given twice.`);
    names.set(folded(name), index);
  }
  return names;
}

/** These are bound as they are, so that they adapt as literals do: a string can be compared with a date. */
function isNative({ type, value }: Param): boolean {
  return value !== null && type.mode !== 'REPEATED' && type.type in NATIVE_TYPES;
}

function isNested({ mode, type }: ValueType): boolean {
  return mode === 'REPEATED' || type === 'STRUCT' || type === 'RANGE';
}

/** Any other value is bound as text, from which DuckDB makes the stored type. */
function placeholder(name: string, param: Param): string {
  if (isNative(param)) return `(${name})`;
  const text = isNested(param.type) ? `CAST(${name} AS JSON)` : name;
  const value = fromText(`CAST(${text} AS ${duckDbType(textType(param.type))})`, param.type, LAMBDA_DEPTH);
  // Brackets would make `x IN $list` a comparison with the whole list.
  return param.type.mode === 'REPEATED' ? ` ${value} ` : `(${value})`;
}

function boundValue(param: Param): DuckDBValue {
  const { type, value } = param;
  if (value === null) return null;
  if (isNested(type))
    return JSON.stringify(value, (_, cell: Cell) => (typeof cell === 'object' ? cell : cellText(cell)));
  if (type.type === 'INT64') return BigInt(value as string);
  if (type.type === 'FLOAT64') return Number(value);
  return type.type === 'BOOL' ? (value as boolean) : cellText(value);
}

import { elementOf, type ValueType } from '../plan/field.ts';
import type { Predicate } from '../plan/plan.ts';
import { cellText, type Cell } from '../plan/values/cell.ts';
import { spelledOutList, type Bind } from './dialect.ts';
import { escapeGoogleSql, googleSql } from './googlesql.ts';
import { predicateSql } from './predicate.ts';

/** A value as a GoogleSQL constant. Only for where there are no parameters: Storage Read, defaults and DDL. */
export function googleSqlLiteral(value: Cell, valueType: ValueType): string {
  const { type, mode, fields = [], rangeOf } = valueType;
  if (value === null) return 'NULL';
  if (mode === 'REPEATED') {
    return `[${(value as readonly Cell[]).map((item) => googleSqlLiteral(item, elementOf(valueType))).join(', ')}]`;
  }
  const member = (name: string): Cell => (value as Record<string, Cell>)[name] ?? null;
  const text = cellText(value);
  const string = `'${escapeGoogleSql(text)}'`;
  switch (type) {
    case 'BOOL':
      return value === true ? 'TRUE' : 'FALSE';
    case 'INT64':
      return BigInt(text).toString();
    case 'FLOAT64':
      return typeof value === 'number' ? text.replace(/^-?\d+$/, '$&.0') : `CAST(${string} AS FLOAT64)`;
    case 'STRING':
      return string;
    case 'BYTES':
      return `b'${Buffer.from(text, 'base64').toString('hex').replace(/../g, '\\x$&')}'`;
    case 'INTERVAL':
      return `INTERVAL ${string} YEAR TO SECOND`;
    case 'GEOGRAPHY':
      return `ST_GEOGFROMTEXT(${string})`;
    case 'STRUCT':
      return googleSql.struct(fields.map((field) => [field.name, googleSqlLiteral(member(field.name), field)]));
    case 'RANGE':
      return `RANGE<${rangeOf}> '${escapeGoogleSql(`[${member('start') ?? 'UNBOUNDED'}, ${member('end') ?? 'UNBOUNDED'})`)}'`;
    case 'JSON':
    case 'NUMERIC':
    case 'BIGNUMERIC':
    case 'DATE':
    case 'TIME':
    case 'DATETIME':
    case 'TIMESTAMP':
      return `${type} ${string}`;
    default:
      throw new Error(`${type} has no literal.`);
  }
}

const withoutUnnest = { ...googleSql, inList: spelledOutList };

/** A predicate over bare column names, as a read session takes it. */
export function rowRestrictionSql(predicate: Predicate, bind: Bind = googleSqlLiteral): string {
  return predicateSql(predicate, { dialect: withoutUnnest, bind, depth: 0 });
}

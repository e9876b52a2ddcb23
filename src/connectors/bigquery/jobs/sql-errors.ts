import { GadwallError } from '../../../errors.ts';
import { tableId, type TableRef } from '../../../plan/ids.ts';
import { sourceName, tablesOf } from '../../../plan/inspect.ts';
import type { Select } from '../../../plan/plan.ts';
import { repeatedKeyIn } from '../../../plan/repeated-keys.ts';
import { hasReason, staleMetadata } from '../wire/errors.ts';

type LineAndColumn = { line: number; column: number };

const POSITION = / ?(?:at \[|\[at )(\d+):(\d+)\]/g;

/** The last one, since a message can quote text that looks like a position. */
function positionIn(message: string): LineAndColumn | undefined {
  const match = [...message.matchAll(POSITION)].at(-1);
  return match && { line: Number(match[1]), column: Number(match[2]) };
}

/** For SQL that the caller wrote. */
export function ownSqlError(error: unknown): unknown {
  if (!hasReason(error, 'invalidQuery', 'invalid')) return error;
  const position = positionIn(error.message);
  if (!position && error.reason === 'invalid') return error;
  return new GadwallError('INVALID_QUERY', error.message, { position });
}

/** For SQL compiled from a plan. The caller never saw it, so positions count only inside their row restriction. */
export function generatedSqlError(error: unknown, plan: Select, sql: string): unknown {
  const repeated = repeatedKeyIn(error, plan);
  if (repeated) return repeated;
  if (hasReason(error, 'notFound')) return staleMetadata('NOT_FOUND', error.message);
  if (!hasReason(error, 'invalidQuery')) return error;
  const reason = reasonOf(error);
  const at = positionIn(error.message);
  const tables = tablesOf(plan);
  for (const { restriction } of tables) {
    const position = at && restriction !== undefined && positionWithin(restriction, sql, at);
    if (position) return new GadwallError('INVALID_QUERY', `In the row restriction: ${reason}`, { position });
  }
  const names = tables.map(({ table }) => tableId(table.ref)).join(', ') || sourceName(plan.from);
  return staleMetadata('INVALID_QUERY', `BigQuery could not read ${names}: ${reason}`);
}

/** For DML and DDL that the gateway wrote. */
export function writeError(error: unknown, table: TableRef): unknown {
  if (hasReason(error, 'notFound')) return staleMetadata('NOT_FOUND', error.message);
  if (!hasReason(error, 'invalidQuery')) return error;
  return staleMetadata('BAD_INPUT', `BigQuery could not change ${tableId(table)}: ${reasonOf(error)}`);
}

/** A suggestion could name a column that the caller may not see. */
function reasonOf({ message }: Error): string {
  return (message.split('\n')[0] ?? '').replace(POSITION, '').replace(/;? Did you mean .*/, '');
}

function positionWithin(restriction: string, sql: string, at: LineAndColumn): LineAndColumn | undefined {
  const before = sql.slice(0, sql.indexOf(`(${restriction}\n)`) + 1).split('\n');
  const lines = restriction.split('\n');
  const line = at.line - before.length + 1;
  const column = line === 1 ? at.column - [...(before.at(-1) ?? '')].length : at.column;
  // An expression that stops short is reported at the parenthesis that follows it.
  if (line === lines.length + 1 && column === 1) return { line: lines.length, column: (lines.at(-1)?.length ?? 0) + 1 };
  return line >= 1 && line <= lines.length && column >= 1 ? { line, column } : undefined;
}

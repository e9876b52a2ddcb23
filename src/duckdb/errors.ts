import { GadwallError, badInput, type ErrorCode, type ErrorDetails } from '../errors.ts';
import { quoteText } from '../sql/duckdb-types.ts';

/** DuckDB's error text, taken apart. */
export interface EngineFault {
  /** Such as `Conversion` or `Out of Range`. */
  readonly kind: string;
  /** All that precedes the excerpt of SQL. */
  readonly text: string;
  /** `LINE 1: ...` and a line of carets. */
  readonly excerpt?: string;
}

const FAULT = /^(?:Failed to [a-z ]+: )?([A-Z][A-Za-z ]{1,30}) Error: (.*)$/s;
const EXCERPT = /\n\n(LINE \d+: [^\n]*\n *\^+)\s*$/;
const MAX_REASON_LENGTH = 500;

export function faultOf(error: unknown): EngineFault | undefined {
  if (!(error instanceof Error) || error instanceof GadwallError) return undefined;
  const [, kind, rest] = FAULT.exec(error.message) ?? [];
  if (kind === undefined || rest === undefined) return undefined;
  const excerpt = EXCERPT.exec(rest);
  return { kind, text: rest.slice(0, excerpt?.index), excerpt: excerpt?.[1] };
}

/** The fault's first line, which has no suggestions of names. */
export function reasonOf({ text }: EngineFault): string {
  const line = text.split('\n', 1)[0] ?? '';
  return line.length > MAX_REASON_LENGTH ? `${line.slice(0, MAX_REASON_LENGTH)}...` : line;
}

type ErrorParts = [code: ErrorCode, message: string, details: ErrorDetails];

const DISK_FULL = /no space left|disk quota|max_temp_directory_size|failed to offload/i;
const NO_MEMORY_TO_COMMIT = /^Failed to commit: (failed to|could not) (allocate|pin)/i;
const CONFLICT = /conflict|has been altered|another transaction/i;
const MISSING = /does not exist|not found|does not have a column|could not find key|types were altered/i;
const STALE = { hint: 'Try again.', staleMetadata: true };

/** Makes an error from the gateway's own SQL fit for clients. Any other error is given back as it is. */
export function engineError(error: unknown): unknown {
  const fault = faultOf(error);
  const explanation = fault && (explainRunning(fault) ?? explainGenerated(fault));
  return explanation ? new GadwallError(...explanation, error) : error;
}

/** Faults that are the same whoever wrote the SQL: resources, concurrency and constraints. */
export function explainRunning(fault: EngineFault): ErrorParts | undefined {
  const { kind, text } = fault;
  if (['Out of Memory', 'IO', 'TransactionContext'].includes(kind) && DISK_FULL.test(text)) {
    const hint = 'Work on fewer rows, free some disk space, or raise duckdb.maxTempBytes.';
    return ['LIMIT_EXCEEDED', 'The embedded engine ran out of disk space.', { hint }];
  }
  if (lacksMemory(fault)) {
    const hint = 'Work on fewer rows or columns, or raise duckdb.memoryLimit.';
    return ['LIMIT_EXCEEDED', 'The embedded engine ran out of memory.', { hint }];
  }
  if (kind === 'Constraint' || (kind === 'TransactionContext' && /constraint violat/i.test(text))) {
    return explainConstraint(reasonOf(fault));
  }
  if (failsSchemaCheck(fault)) return ['ABORTED', 'The columns of a table changed as it was about to be read.', STALE];
  if (kind === 'TransactionContext' && CONFLICT.test(text)) {
    return ['ABORTED', 'Another write changed the same data at the same time.', { hint: 'Try again.' }];
  }
  if (kind.toUpperCase() === 'INTERRUPT') return ['ABORTED', 'The statement was stopped.', {}];
  if (kind === 'FATAL') return ['UNAVAILABLE', 'The embedded engine has stopped.', { hint: 'Restart the gateway.' }];
  return undefined;
}

/** The statement, or the commit, changed nothing. `error` may have been explained already. */
export function isOutOfMemory(error: unknown): boolean {
  const fault = faultBehind(error);
  return fault !== undefined && lacksMemory(fault);
}

/** The statement's own `schemaCheck` stopped it. `error` may have been explained already. */
export function isSchemaChange(error: unknown): boolean {
  const fault = faultBehind(error);
  return fault !== undefined && failsSchemaCheck(fault);
}

function faultBehind(error: unknown): EngineFault | undefined {
  return error instanceof GadwallError ? faultBehind(error.cause) : faultOf(error);
}

function lacksMemory({ kind, text }: EngineFault): boolean {
  return kind === 'Out of Memory' || (kind === 'TransactionContext' && NO_MEMORY_TO_COMMIT.test(text));
}

function failsSchemaCheck({ kind, text }: EngineFault): boolean {
  if (kind === 'Invalid Input') return text.startsWith(SCHEMA_CHANGED);
  return kind === 'Binder' && text.startsWith(`Could not find key "${SCHEMA_CHANGED}"`);
}

function explainConstraint(reason: string): ErrorParts {
  const column = /NOT NULL constraint failed: [^.]*\.(.*)/.exec(reason)?.[1];
  if (column) return ['BAD_INPUT', `The required column ${column} cannot be null.`, { hint: 'Give it a value.' }];
  const key = /duplicate key "(.*)"/i.exec(reason)?.[1];
  if (key !== undefined) {
    const hint = 'Give each row its own key, or use upsertRows.';
    return ['ALREADY_EXISTS', `A row with the key (${key}) already exists.`, { hint }];
  }
  if (/duplicate/i.test(reason)) return ['BAD_INPUT', 'Two rows have the same key.', {}];
  const kind = /foreign key/i.test(reason) ? 'a foreign key' : /CHECK/.test(reason) ? 'a CHECK' : 'a';
  return ['BAD_INPUT', `A row breaks ${kind} constraint of the table.`, {}];
}

function explainGenerated(fault: EngineFault): ErrorParts | undefined {
  const reason = reasonOf(fault);
  switch (fault.kind) {
    case 'Conversion':
      return ['BAD_INPUT', `A value does not fit its type: ${withoutNames(reason)}`, {}];
    case 'Out of Range':
      return ['BAD_INPUT', `A value is out of range: ${withoutNames(reason)}`, {}];
    case 'Dependency':
      return ['BAD_INPUT', 'Other objects depend on this one.', { hint: 'Delete them first.' }];
    case 'Catalog':
    case 'Binder':
      if (/already exists/.test(reason)) return ['ALREADY_EXISTS', 'That name is already in use.', STALE];
      if (MISSING.test(reason)) return ['NOT_FOUND', 'A dataset, table or column no longer exists.', STALE];
      return undefined;
    default:
      return undefined;
  }
}

/** DuckDB ends these with the generated statement's name for the column. */
function withoutNames(reason: string): string {
  return reason.replace(/ when casting from source column .*/, '');
}

// A statement is written for columns that were described earlier, and DDL can commit in between. So the statement
// itself checks them. DuckDB works the check out while it binds, on the same catalog that it then reads.

/** Shows in DuckDB's error where the check fails. */
const SCHEMA_CHANGED = 'gadwall: schema changed';

/** A condition that is true where the constant `actual` equals `described`. Elsewhere the statement does not bind. */
export function schemaCheck(actual: string, described: string): string {
  const key = `CASE WHEN ${actual} = ${quoteText(described)} THEN 'same' ELSE '${SCHEMA_CHANGED}' END`;
  return `struct_extract({same: true}, ${key})`;
}

/** The value as the `described` type. The statement fails where that would change it, as after a column was widened. */
export function castExactly(sql: string, described: string): string {
  const cast = `TRY_CAST(${sql} AS ${described})`;
  return `CASE WHEN ${cast} IS NOT DISTINCT FROM ${sql} THEN ${cast} ELSE error('${SCHEMA_CHANGED}') END`;
}

const REFUSAL_PREFIX = 'gadwall refuses: ';
const MAX_CULPRIT_LENGTH = 100;

/** SQL that gives `value` if `holds` is true, and otherwise stops the statement with `problem` and the culprit's text. */
export function checked(value: string, holds: string, problem: string, culprit?: string): string {
  const shown =
    culprit && `, ': ', coalesce(CAST(to_json(left(${culprit}, ${MAX_CULPRIT_LENGTH})) AS VARCHAR), 'null')`;
  return `CASE WHEN ${holds} THEN ${value} ELSE error(concat(${quoteText(REFUSAL_PREFIX + problem)}${shown ?? ''}, '.')) END`;
}

/** The error of a `checked` that failed, for the client. Any other is given back as it is. */
export function explainRefusal(error: unknown): unknown {
  const fault = faultOf(error);
  return fault?.text.startsWith(REFUSAL_PREFIX) ? badInput(reasonOf(fault).slice(REFUSAL_PREFIX.length)) : error;
}

export function explainWrite(error: unknown): unknown {
  return engineError(explainRefusal(error));
}

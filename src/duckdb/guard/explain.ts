import { GadwallError, type ErrorCode } from '../../errors.ts';
import { raisedError } from '../../sql/duckdb-raise.ts';
import { explainRunning, faultOf, reasonOf, type EngineFault } from '../errors.ts';
import { positionIn, type SqlText } from './text.ts';

/** Faults of these kinds speak only of the statement and its data. Others may name files, and stay masked. */
const CALLERS_FAULT =
  /^(Parser|Syntax|Binder|Catalog|Dependency|Conversion|Out of Range|Decimal|Divide by Zero|Invalid .*|Mismatch Type|Not implemented|Parameter .*|TransactionContext)$/;
const WIDE =
  /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\p{Emoji_Presentation}\u3000-\u303f\u30fc\uff01-\uff60]/u;

/** Makes DuckDB's error fit for the author of `text`, which may have run inside a larger statement. */
export function explainError(error: unknown, text: SqlText): unknown {
  const fault = faultOf(error);
  if (!fault) return error;
  const raised = raisedError(error);
  if (raised?.code === 'LIMIT_EXCEEDED') return raised;
  const running = explainRunning(fault);
  if (running) return new GadwallError(...running, error);
  if (fault.kind === 'Permission') return new GadwallError('FORBIDDEN', 'SQL cannot use files or settings.', {}, error);
  if (!CALLERS_FAULT.test(fault.kind)) return error;

  const reason = reasonOf(fault);
  const offset = text.origin(locate(fault.excerpt, text.sql));
  const position = offset === undefined ? undefined : positionIn(text.source, offset);
  const isQuoted =
    offset !== undefined && text.source[offset] === '"' && /^Referenced column .* not found/.test(reason);
  const hints = [isQuoted && "Double quotes name a column, so put text in single quotes, as in 'paid'.", hintOf(fault)];
  const hint = hints.filter(Boolean).join(' ') || undefined;
  return new GadwallError(codeOf(fault, reason), reason, { hint, position }, error);
}

function codeOf({ kind }: EngineFault, reason: string): ErrorCode {
  if (kind !== 'Catalog') return 'INVALID_QUERY';
  if (/^(Table|View|Schema) with name .* does not exist/.test(reason)) return 'NOT_FOUND';
  return /already exists/.test(reason) ? 'ALREADY_EXISTS' : 'INVALID_QUERY';
}

/** The binder suggests columns of the statement's own tables. The catalog would suggest hidden names. */
function hintOf({ kind, text }: EngineFault): string | undefined {
  if (kind === 'Dependency') return 'Drop what depends on it first, or add CASCADE.';
  const columns = kind === 'Binder' ? /^Candidate bindings: (?:: )?(.{1,300})$/m.exec(text)?.[1] : undefined;
  return columns && `Did you mean ${columns}?`;
}

/** DuckDB gives a place only as an excerpt of one line, with carets under it. Finds that place in `sql`. */
function locate(excerpt: string | undefined, sql: string): number | undefined {
  const [, label, line, shown, indent] =
    /^(LINE (\d+): (?:\.\.\.)?)(.*?)(?:\.\.\.)?\n( *)\^/s.exec(excerpt ?? '') ?? [];
  if (!label || !shown || indent === undefined) return undefined;
  let within = 0;
  let width = label.length;
  for (const { segment } of new Intl.Segmenter().segment(shown)) {
    if (width >= indent.length) break;
    width += WIDE.test(segment) ? 2 : segment === '\t' ? 0 : 1;
    within += segment.length;
  }
  // Lines can repeat. What wraps the statement only adds lines above it, so the last match up to that line is best.
  let found: number | undefined;
  let start = 0;
  for (const text of sql.split('\n', Number(line))) {
    const index = text.indexOf(shown);
    if (index >= 0) found = start + index + within;
    start += text.length + 1;
  }
  return found;
}

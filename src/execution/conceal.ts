import type { HiddenData } from '../auth/access.ts';
import type { Position } from '../duckdb/reader/position.ts';
import type { CallContext, Explanation, Reader } from '../duckdb/reader/reader.ts';
import type { Relation } from '../duckdb/relation.ts';
import { GadwallError, type ErrorCode } from '../errors.ts';
import { isEngineWorded } from './audit.ts';
import { COST_HINTS } from './budgets/accounts.ts';

/** Said instead of an engine's words, which can name hidden columns and tables, and quote hidden rows. */
const PLAIN_WORDS: Partial<Record<ErrorCode, string>> = {
  BAD_INPUT: 'The table refused a value, or needs one that was not given.',
  NOT_FOUND: 'The table, or something that it needs, no longer exists.',
  ALREADY_EXISTS: 'A row with the same key already exists.',
  FORBIDDEN: "The gateway's own credentials were refused.",
  COST_LIMIT: 'This would bill more than is allowed.',
  LIMIT_EXCEEDED: 'This is more than the engine can do at once.',
  RATE_LIMITED: 'The engine is busy. Try again later.',
  UNAVAILABLE: 'The engine is not available. Try again later.',
  TIMEOUT: 'The engine ran out of time.',
  ABORTED: 'The work was stopped. Try again.',
};
const POSITION_BYTES = 128;

export function concealError(error: unknown, secrets: HiddenData | undefined): unknown {
  if (!secrets || !(error instanceof GadwallError)) return error;
  const { code, message, details } = error;
  if (code === 'COST_LIMIT' && secrets.rows) return withoutFigures(error);
  if (!isEngineWorded(error) && !secrets.areNamedIn(`${message} ${details.hint ?? ''}`)) return error;
  const { staleMetadata, retryAfterMs } = details;
  const hint = "The gateway's debug log has the cause.";
  const words = PLAIN_WORDS[code] ?? 'The table could not be read or written in this way.';
  return new GadwallError(code, words, { hint, staleMetadata, retryAfterMs }, error);
}

/** What a read needs is the size of all the rows that it scans, the hidden ones too. */
function withoutFigures(error: GadwallError): GadwallError {
  const limit = error.details.limit ?? 'maxBytesPerQuery';
  const [message, hint] =
    limit === 'bytesPerDay'
      ? ["This needs more than is left of today's budget.", COST_HINTS.bytesPerDay]
      : ['This needs more than one query may bill.', COST_HINTS.maxBytesPerQuery];
  return new GadwallError('COST_LIMIT', message, { hint, limit }, error);
}

/** A reader whose plans, sizes, cursors and errors tell nothing that its rows would not. */
export function concealing<P>(reader: Reader<P>, secrets: HiddenData): Reader<P> {
  const run = async <T>(context: CallContext, work: (context: CallContext) => Promise<T>): Promise<T> => {
    const usage = secrets.rows ? { servedBy: context.usage.servedBy } : context.usage;
    try {
      return await work({ ...context, usage });
    } catch (error) {
      throw concealError(error, secrets);
    } finally {
      if ('asOf' in usage) context.usage.asOf = usage.asOf;
    }
  };
  return {
    explain: (plan, context) => run(context, async (call) => plainPlan(await reader.explain(plan, call), secrets)),
    count: (plan, context) => run(context, (call) => reader.count(plan, call)),
    page: (plan, request, context) =>
      run(context, async (call) => {
        const page = await reader.page(plan, request, call);
        return { ...page, positionAfter: (row) => padded(page.positionAfter(row)) };
      }),
    read: (plan, context) =>
      run(context, async (call) => {
        const { fields, estimatedRows, parts } = await reader.read(plan, call);
        return { fields, estimatedRows: secrets.rows ? undefined : estimatedRows, parts: concealParts(parts, secrets) };
      }),
  };
}

function plainPlan(
  { statementType, fields, location, steps, ...sizes }: Explanation,
  { rows }: HiddenData,
): Explanation {
  const estimatedBytes = rows ? undefined : sizes.estimatedBytes;
  return { statementType, fields, location, estimatedBytes, steps: steps.map(({ servedBy }) => ({ servedBy })) };
}

/** A position can hold a hidden key, whose length a cursor's would tell. */
function padded(position: Position): Position & { padding: string } {
  const length = Buffer.byteLength(JSON.stringify(position));
  return { ...position, padding: ' '.repeat(POSITION_BYTES - (length % POSITION_BYTES)) };
}

async function* concealParts(parts: AsyncIterable<Relation>, secrets: HiddenData): AsyncGenerator<Relation> {
  try {
    for await (const part of parts) {
      yield { ...part, explainError: (error) => concealError(part.explainError?.(error) ?? error, secrets) };
    }
  } catch (error) {
    throw concealError(error, secrets);
  }
}

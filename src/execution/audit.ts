import type { Logger } from 'pino';
import type { Caller } from '../auth/access.ts';
import { GadwallError, hasCode, type ErrorCode } from '../errors.ts';
import type { Scope } from './scope.ts';

/** What was done, and where. It holds no parameter, row or credential. */
export interface AuditEvent {
  readonly action: string;
  readonly target?: string;
  /** The table that a copy reads. */
  readonly source?: string;
  readonly sql?: string;
  readonly operation?: string;
}

const MAX_TEXT_LENGTH = 16_384;
/** What is hidden is refused as NOT_FOUND. */
const REFUSALS: readonly ErrorCode[] = [
  'UNAUTHENTICATED',
  'FORBIDDEN',
  'NOT_FOUND',
  'READ_ONLY',
  'COST_LIMIT',
  'RATE_LIMITED',
  'LIMIT_EXCEEDED',
];

function log(logger: Logger, kind: string, caller: Partial<Caller>, event: AuditEvent, result: object): void {
  const { subject, issuer, role, via, address } = caller;
  const texts = Object.entries(event).map(([name, text]) => [
    name,
    (text as string | undefined)?.slice(0, MAX_TEXT_LENGTH),
  ]);
  logger.info({ audit: kind, subject, issuer, role, via, address, ...Object.fromEntries(texts), ...result }, 'Audit');
}

/** Runs a write or a caller's SQL, and logs how it ended. An error's message stays out, as it can quote values. */
export async function audited<T>(
  { log: output, access, operationName }: Scope,
  kind: 'write' | 'sql',
  event: AuditEvent,
  work: () => Promise<T>,
  detailsOf?: (result: T) => object,
): Promise<T> {
  const end = (result: object): void =>
    log(output.logger, kind, access.caller, { ...event, operation: operationName }, result);
  try {
    const result = await work();
    end({ outcome: 'ok', ...detailsOf?.(result) });
    return result;
  } catch (error) {
    const known = error instanceof GadwallError ? error : undefined;
    end({ outcome: known?.code ?? 'INTERNAL', job: known?.details.jobId });
    throw error;
  }
}

/** Logs an error on its way to a client, if it is a refusal. Of a caller who is not known, give the address. */
export function auditRefusal(logger: Logger, caller: Partial<Caller>, event: AuditEvent, error: unknown): void {
  if (!hasCode(error, ...REFUSALS)) return;
  // An engine's words can quote a value.
  const reason = isEngineWorded(error) ? undefined : error.message;
  log(logger, 'refusal', caller, event, { outcome: error.code, reason });
}

/** Whether the message may come from DuckDB or BigQuery, rather than from the gateway alone. */
export function isEngineWorded(error: GadwallError): boolean {
  return (
    (error.cause instanceof Error && !(error.cause instanceof GadwallError)) ||
    'reason' in error ||
    error.details.staleMetadata === true
  );
}

import { GadwallError } from '../errors.ts';
import { quoteText } from './duckdb-types.ts';

const RAISED = /^[\w :]*Error: Gadwall refuses: (.*)\t(.*)/;
const FAILED_CAST = /Could not convert string 'Gadwall (limit|refuses): ([^|]{1,200}) \| (.{1,200})' to BOOL/;

/** SQL that fails its statement, if it is reached, with words fit for a client. */
export function raise(message: string, hint: string): string {
  const [what, fix] = [message, hint].map((text) => text.replace(/\p{Cc}/gu, ' '));
  return `error(${quoteText(`Gadwall refuses: ${what}\t${fix}`)})`;
}

/** The same for a limit, as a BOOLEAN. It is a cast that fails, since `error` would keep constants from being folded. */
export function exceed(message: string, hint: string): string {
  return `CAST(${quoteText(`Gadwall limit: ${message} | ${hint}`)} AS BOOLEAN)`;
}

/** `raise` in the manner of `exceed`. */
export function reject(message: string, hint: string): string {
  return `CAST(${quoteText(`Gadwall refuses: ${message} | ${hint}`)} AS BOOLEAN)`;
}

/** The client's error, where DuckDB's came from one of these. */
export function raisedError(error: unknown): GadwallError | undefined {
  const [, kind, cause, remedy] = (error instanceof Error && FAILED_CAST.exec(error.message)) || [];
  if (cause)
    return new GadwallError(kind === 'limit' ? 'LIMIT_EXCEEDED' : 'INVALID_QUERY', cause, { hint: remedy }, error);
  const [, message, hint] = (error instanceof Error && RAISED.exec(error.message)) || [];
  return message === undefined ? undefined : new GadwallError('INVALID_QUERY', message, { hint }, error);
}

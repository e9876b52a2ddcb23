import { GadwallError, type ErrorCode, type ErrorDetails } from '../../errors.ts';

export type TextPosition = NonNullable<ErrorDetails['position']>;

/** A stretch of the caller's text, and what stands for it. */
export interface TextSegment {
  readonly text: string;
  /** Where it starts in the caller's text. Absent for the gateway's own SQL. */
  readonly at?: number;
  /** Set where `text` replaces what the caller wrote, so that offsets within it mean nothing. */
  readonly replaced?: boolean;
}

export function positionIn(source: string, offset: number): TextPosition {
  const lines = source.slice(0, offset).split(/\r\n?|\n/);
  return { line: lines.length, column: Array.from(lines.at(-1) ?? '').length + 1 };
}

export function errorAt(
  source: string,
  offset: number | undefined,
  code: ErrorCode,
  message: string,
  hint?: string,
): GadwallError {
  const position = offset === undefined ? undefined : positionIn(source, offset);
  return new GadwallError(code, message, { hint, position });
}

/** SQL put together from the caller's text and the gateway's, which knows where each part came from. */
export class SqlText {
  readonly sql: string;
  /** All that the caller sent. */
  readonly source: string;
  readonly #pieces: readonly TextSegment[];

  constructor(source: string, pieces: readonly (TextSegment | string)[]) {
    this.source = source;
    this.#pieces = pieces.map((piece) => (typeof piece === 'string' ? { text: piece } : piece));
    this.sql = this.#pieces.map(({ text }) => text).join('');
  }

  /** The caller's offset for one in `sql`. The gateway's own text counts as the end of what precedes it. */
  origin(offset: number | undefined): number | undefined {
    let start = 0;
    let last = this.#pieces.find(({ at }) => at !== undefined)?.at;
    if (offset === undefined) return last;
    for (const { text, at, replaced } of this.#pieces) {
      if (at !== undefined) last = at + (replaced ? 0 : Math.min(text.length, offset - start));
      start += text.length;
      if (offset < start) break;
    }
    return last;
  }

  /** The same for DuckDB's syntax trees, which count bytes. */
  originOfByte(byte: number | undefined): number | undefined {
    return this.origin(byte === undefined ? undefined : Buffer.from(this.sql).toString('utf8', 0, byte).length);
  }

  error(byte: number | undefined, code: ErrorCode, message: string, hint?: string): GadwallError {
    return errorAt(this.source, this.originOfByte(byte), code, message, hint);
  }
}

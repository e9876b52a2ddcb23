import { quoted, type GadwallError } from '../../errors.ts';
import { errorAt } from './text.ts';
import type { Token } from './tokens.ts';

/** Steps through a statement's tokens. What it does not recognise is UNSUPPORTED. */
export class TokenReader {
  readonly source: string;
  readonly #tokens: readonly Token[];
  #index = 0;

  constructor(source: string, tokens: readonly Token[]) {
    this.source = source;
    this.#tokens = tokens;
  }

  get next(): Token | undefined {
    return this.#tokens[this.#index];
  }

  /** Whether one of the phrases comes next. A phrase is keys with spaces between. */
  sees(...phrases: string[]): boolean {
    return phrases.some((phrase) =>
      phrase.split(' ').every((key, ahead) => this.#tokens[this.#index + ahead]?.key === key),
    );
  }

  /** Steps over the first of the phrases that comes next. */
  take(...phrases: string[]): string | undefined {
    const phrase = phrases.find((candidate) => this.sees(candidate));
    if (phrase) this.#index += phrase.split(' ').length;
    return phrase;
  }

  expect(...phrases: string[]): string {
    const phrase = this.take(...phrases);
    if (!phrase) throw this.unsupported();
    return phrase;
  }

  end(): void {
    if (this.next) throw this.unsupported();
  }

  name(): string {
    const token = this.next;
    if (token?.kind !== 'word' && token?.kind !== 'quoted') throw this.unsupported();
    this.#index++;
    return token.kind === 'word' ? token.text : token.text.slice(1, -1).replaceAll('""', '"');
  }

  path(): string[] {
    const path = [this.name()];
    while (this.take('.')) path.push(this.name());
    return path;
  }

  /** A bracketed list of names, if one comes next. */
  names(): void {
    if (!this.take('(')) return;
    do this.name();
    while (this.take(',') && !this.sees(')'));
    this.expect(')');
  }

  /** The tokens inside the brackets that come next. */
  group(): Token[] {
    const depth = this.next?.depth ?? 0;
    this.expect('(');
    const inner = this.#while((token) => token.depth > depth);
    this.expect(')');
    return inner;
  }

  /** The tokens up to one of the phrases, outside any brackets, or else up to the end. */
  until(...phrases: string[]): Token[] {
    const depth = this.next?.depth ?? 0;
    const afterDot = (): boolean => this.#tokens[this.#index - 1]?.key === '.';
    return this.#while((token) => token.depth > depth || afterDot() || !this.sees(...phrases));
  }

  unsupported(): GadwallError {
    const token = this.next ?? this.#tokens.at(-1);
    const message = `An embedded project does not support this statement, at ${quoted(token?.text)}.`;
    return errorAt(this.source, token?.at, 'UNSUPPORTED', message, 'docs/sql.md lists what execute accepts.');
  }

  #while(holds: (token: Token) => boolean): Token[] {
    const start = this.#index;
    while (this.next && holds(this.next)) this.#index++;
    return this.#tokens.slice(start, this.#index);
  }
}

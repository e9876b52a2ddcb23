import { quoted } from '../../errors.ts';
import { scalar, type FieldType, type ValueType } from '../../plan/field.ts';
import { ValueError } from '../../plan/values/cell.ts';
import { exactNumber, isNonFinite, looksLikeNumber, plainNumber, survivesAsFloat } from './numbers.ts';
import { NUMBER_TYPES, readScalar, type Spelling } from './spelling.ts';
import { DAY_ORDER, FORMAT_OPTIONS, isTimeType } from './times.ts';

/** A value that reads as two different ones. */
export class AmbiguousValueError extends ValueError {
  at = 0;
}

const SMALL_NUMBER = /^-?(?:0|[1-9]\d{0,8})(?:\.(?:\d\d?|\d{4,6}))?$/;

/**
 * What a column's values leave possible: its type, unless that is given, and whether it is written in the
 * continental way. Each value can only rule things out, so their order does not matter.
 */
export class TypeGuesser {
  readonly #given: ValueType | undefined;
  readonly #spelling: Spelling;
  readonly #isJsonNumber: boolean;
  #usual: readonly FieldType[];
  #continental: readonly FieldType[];
  #doubt: { text: string; at: number } | undefined;
  #sawComma = false;
  #sawPoint = false;
  #sawDayOrder = false;
  #sawFinite = false;
  #sawSmallWhole = false;
  #sawSmallFraction = false;

  constructor(given: ValueType | undefined, spelling: Spelling, isJsonNumber: boolean) {
    this.#given = given;
    this.#spelling = spelling;
    this.#isJsonNumber = isJsonNumber;
    const { times, kind, delimiter } = spelling;
    const instants: FieldType[] =
      times.zone || times.hasFormat('TIMESTAMP') ? ['TIMESTAMP', 'DATETIME'] : ['DATETIME', 'TIMESTAMP'];
    const temporal: FieldType[] = ['DATE', ...instants, 'TIME'];
    const others: FieldType[] = kind === 'cells' ? ['BOOL', ...NUMBER_TYPES] : [];
    this.#usual = given ? [given.type] : isJsonNumber ? NUMBER_TYPES : [...temporal, ...others];
    // Between commas, "1,5" is as likely a list.
    this.#continental = isJsonNumber ? [] : !given && delimiter === ',' ? temporal : this.#usual;
  }

  see(text: string, at: number): void {
    if (this.#usual.length + this.#continental.length === 0) return;
    if (!this.#given && SMALL_NUMBER.test(text) && this.#family === 'number') {
      // One such number rules out all that any other would.
      if (text.includes('.') ? this.#sawSmallFraction : this.#sawSmallWhole) return;
      if (text.includes('.')) this.#sawSmallFraction = true;
      else this.#sawSmallWhole = true;
    }
    const isMarked = /^[^:a-z]*[.,]/i.test(text) || DAY_ORDER.test(text) || /^[^:]*[.,]\d+e/i.test(text);
    const isSettled = this.#usual.length === 0 || this.#continental.length === 0;
    if (this.#given && (!isMarked || isSettled)) return;

    const usual = this.#readings(text, this.#usual, false);
    const continental =
      isMarked || isSettled
        ? this.#readings(text, this.#continental, true)
        : new Map([
            ...this.#readings(
              text,
              this.#continental.filter((type) => !this.#usual.includes(type)),
              true,
            ),
            ...usual,
          ]);
    // A value that fits a given type in no way is a bad record, and tells nothing.
    if (this.#given && usual.size + continental.size === 0) return;
    this.#usual = this.#usual.filter((type) => usual.has(type));
    this.#continental = this.#continental.filter((type) => continental.has(type));
    this.#sawComma ||= text.includes(',');
    this.#sawPoint ||= text.includes('.');
    this.#sawDayOrder ||= DAY_ORDER.test(text);
    this.#sawFinite ||= !isNonFinite(text);
    const last = this.#usual.at(-1);
    if (last && continental.has(last) && usual.get(last) !== continental.get(last)) this.#doubt ??= { text, at };
  }

  /** What this column proves of the file's way with numbers or dates, such as "number:true" for continental. */
  get evidence(): string | undefined {
    const isContinental = this.#continental.length > 0;
    if (isContinental === this.#usual.length > 0 || this.#isJsonNumber) return undefined;
    const proves = this.#family === 'number' ? this.#sawComma || !isContinental : this.#sawDayOrder;
    return proves ? `${this.#family}:${isContinental}` : undefined;
  }

  /** Whether a value had what, in the given way of writing, is a thousands mark. */
  sawThousands(continental: boolean): boolean {
    return continental ? this.#sawPoint : this.#sawComma;
  }

  /** Throws an Ambiguity where neither the column nor the rest of the file decides. */
  settle(evidence: ReadonlySet<string | undefined>): { type: FieldType; continental: boolean } {
    const continental = this.#isContinental(evidence);
    const [type = 'STRING'] = continental ? this.#continental : this.#usual;
    return { type: this.#sawFinite ? type : 'STRING', continental };
  }

  get #family(): 'number' | 'date' {
    return NUMBER_TYPES.includes(this.#usual[0] ?? this.#continental[0] ?? 'STRING') ? 'number' : 'date';
  }

  #isContinental(evidence: ReadonlySet<string | undefined>): boolean {
    const family = this.#family;
    const [forIt, against] = [evidence.has(`${family}:true`), evidence.has(`${family}:false`)];
    if (this.#continental.length === 0) return false;
    // Points alone do not make thousands: 1.200 is a fraction, and 192.168.100.200 an address.
    if (family === 'number' && !forIt && (!this.#sawComma || this.#spelling.delimiter === ',')) return false;
    if (this.#usual.length === 0) return true;
    const type = this.#usual[0] as FieldType;
    if (!this.#doubt || this.#spelling.times.hasFormat(type)) return false;
    if (forIt !== against) return forIt;
    const ambiguity = isTimeType(type)
      ? new AmbiguousValueError(
          `${quoted(this.#doubt.text)} may have the day or the month first`,
          `Write the year first, or set the option ${FORMAT_OPTIONS[type]}, in which a date is "DD/MM/YYYY" or "MM/DD/YYYY".`,
        )
      : new AmbiguousValueError(
          `${quoted(this.#doubt.text)} may have a decimal mark or a thousands mark`,
          'Write numbers with a decimal point and no thousands marks, or make the column a STRING in the option fields.',
        );
    ambiguity.at = this.#doubt.at;
    throw ambiguity;
  }

  #readings(text: string, types: readonly FieldType[], continental: boolean): Map<FieldType, string> {
    const readings = new Map<FieldType, string>();
    for (const type of types) {
      try {
        const value = this.#read(text, type, continental);
        if (value !== undefined) readings.set(type, value);
      } catch (error) {
        if (!(error instanceof ValueError)) throw error;
      }
    }
    return readings;
  }

  #read(text: string, type: FieldType, continental: boolean): string | undefined {
    const { times } = this.#spelling;
    if (this.#given) return readScalar(text, this.#given, continental, times);
    if (isTimeType(type)) return times.read(text, type, continental, true);
    if (type === 'BOOL') return /^(?:true|false)$/i.test(text) ? text : undefined;
    const plain = plainNumber(text, continental);
    if (!this.#isJsonNumber && !looksLikeNumber(text, plain)) return undefined;
    if (type === 'INT64' && !/^(?:0|-?[1-9]\d*)$/.test(plain)) return undefined;
    // A long whole number is an id, even one that a FLOAT64 happens to hold.
    if (type === 'FLOAT64' && (!survivesAsFloat(plain) || /^-?\d{16,}$/.test(plain))) return undefined;
    return exactNumber(plain, scalar(type));
  }
}

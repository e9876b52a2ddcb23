import { quoted } from '../../errors.ts';
import { scalar, type FieldType, type ValueType } from '../../plan/field.ts';
import type { LoadOptions } from '../../plan/load.ts';
import { ValueError } from '../../plan/values/cell.ts';
import { parseCell } from '../../plan/values/parse.ts';
import { duckDbType, quoteText } from '../../sql/duckdb-types.ts';
import { NUMBER_TYPES, numberSpellings } from './numbers.ts';
import { FatalValueError, GIVE_UP, type FileRead, type RecordSource } from './source.ts';
import { otherSpellings, type Spelling, type SpellingsOf } from './spellings.ts';
import { FORMAT_OPTIONS, isTimeType, timeSpellings } from './times.ts';

export const MISSING = ['', 'NA', 'N/A', 'n/a', '#N/A', 'NULL', 'null', '\\N'];
const PADDING = ' \t\r\n\u00a0';
/** A sample shows each column a few texts of each shape. DuckDB checks the rest as it loads them. */
const TEXTS_OF_A_SHAPE = 3;
const MAX_SHAPES = 16;

/** One meaning that a column's texts may have. */
interface Reading {
  readonly type: ValueType;
  /** For 1.234,5 and 31/01/2024, or against them. Undefined where an option or the type leaves no choice. */
  readonly continental?: boolean;
  readonly spellingsOf: SpellingsOf;
}

/** The readings that a file's columns may have. Columns of one type share them. */
export class Readings {
  readonly options: LoadOptions;
  readonly kind: RecordSource['kind'];
  /** Between commas, and outside CSV, nobody marks thousands with a point alone or takes "1,200" for a fraction. */
  readonly prefersPoint: boolean;
  readonly #known = new Map<string, Reading[]>();

  constructor(options: LoadOptions, { kind, delimiter = ',' }: RecordSource) {
    this.options = options;
    this.kind = kind;
    this.prefersPoint = delimiter === ',' && !options.csv?.decimalMark;
    // A bad format or zone is refused whether or not a column needs it.
    this.detected('text');
  }

  /** In order of preference. */
  detected(of: 'text' | 'number'): Reading[] {
    const isZoned = this.options.timeZone !== undefined || this.options.timestampFormat !== undefined;
    const instants: FieldType[] = isZoned ? ['TIMESTAMP', 'DATETIME'] : ['DATETIME', 'TIMESTAMP'];
    const others: FieldType[] = this.kind === 'cells' ? ['BOOL', ...NUMBER_TYPES] : [];
    const types = of === 'number' ? NUMBER_TYPES : (['DATE', ...instants, 'TIME', 'INTERVAL', ...others] as const);
    return types.flatMap((type) => this.of(scalar(type), false));
  }

  of(type: ValueType, isGiven: boolean): Reading[] {
    const key = [type.type, type.precision, type.scale, isGiven].join();
    if (!this.#known.has(key)) this.#known.set(key, this.#make({ ...type, mode: 'NULLABLE' }, isGiven));
    return this.#known.get(key) as Reading[];
  }

  #make(type: ValueType, isGiven: boolean): Reading[] {
    const { options, prefersPoint } = this;
    const each = (only: boolean | undefined, spellings: (continental: boolean) => SpellingsOf): Reading[] =>
      only === undefined
        ? [false, true].map((continental) => ({ type, continental, spellingsOf: spellings(continental) }))
        : [{ type, spellingsOf: spellings(only) }];
    const name = type.type;
    if (isTimeType(name)) {
      const isFixed = name === 'TIME' || options[FORMAT_OPTIONS[name]] !== undefined;
      return each(isFixed ? false : undefined, (dayFirst) => timeSpellings(name, options, dayFirst, isGiven));
    }
    if (!NUMBER_TYPES.includes(name)) return each(false, () => otherSpellings(type, isGiven));
    const mark = options.csv?.decimalMark;
    const style = { isGiven, isCertain: isGiven || this.kind !== 'cells', pointsGroup: !prefersPoint };
    // Between commas, "1,5" is as likely a list.
    const only = mark ? mark === ',' : prefersPoint && !isGiven ? false : undefined;
    return each(only, (continental) => numberSpellings(type, { ...style, continental }));
  }
}

/**
 * What the texts of one column leave possible. Each text that it is shown can only rule readings out, or add a
 * spelling to those in use. Its SQL fails at any text that would do either.
 */
export class ColumnValues {
  /** Texts that do not fit the given type. */
  readonly bad = new Map<string, ValueError>();
  readonly pending = new Set<string>();
  readonly #file: Readings;
  readonly #given: ValueType | undefined;
  readonly #missing: readonly string[];
  readonly #shapes = new Map<string, number>();
  /** The readings that every text has fitted, and by which spellings. */
  #possible: Map<Reading, Map<string, Spelling>>;
  #chosen: Reading | undefined;
  #rival: Reading | undefined;
  /** A text that has another value in each style. */
  #doubt: string | undefined;
  #ruledOutStyle = false;
  #isPadded = false;
  #hasValues = false;
  isBlank = true;

  constructor(file: Readings, given: ValueType | undefined, of: 'text' | 'number') {
    this.#file = file;
    this.#given = given;
    const marks = file.options.csv?.nullMarkers || file.kind === 'typed' ? [''] : MISSING;
    // Empty BYTES are a value, `NULL` is base64, and `null` is JSON.
    const missing = given?.type === 'BYTES' ? [] : given?.type === 'JSON' ? [''] : marks;
    this.#missing = given?.mode === 'REQUIRED' ? [] : missing;
    this.#possible = new Map((given ? file.of(given, true) : file.detected(of)).map((reading) => [reading, new Map()]));
  }

  sample(text: string): void {
    if (this.#possible.size === 0 || this.#shapes.size >= MAX_SHAPES || this.pending.has(text)) return;
    const shape = text.slice(0, 60).replace(/\d/g, '0');
    const count = this.#shapes.get(shape) ?? 0;
    this.#shapes.set(shape, count + 1);
    if (count < TEXTS_OF_A_SHAPE) this.pending.add(text);
  }

  /** What DuckDB must work out before `learn` is called. */
  *questions(): Generator<[Spelling, string]> {
    for (const text of [...this.pending].map((raw) => this.#unpadded(raw)))
      for (const { spellingsOf } of this.#possible.keys())
        for (const spelling of spellingsOf(text)) yield [spelling, text];
  }

  /** Takes in the pending texts. Gives whether they told it anything new. */
  learn(valueOf: (spelling: Spelling, text: string) => string | undefined): boolean {
    const state = (): string =>
      [
        [...this.#possible.values()].map((used) => used.size),
        this.bad.size,
        this.#doubt,
        this.#isPadded,
        this.isBlank,
      ].join(';');
    const before = state();
    for (const raw of this.pending) {
      const text = this.#unpadded(raw);
      this.#isPadded ||= text !== raw;
      this.isBlank &&= text === '';
      if (this.#missing.includes(text)) continue;
      const fits = [...this.#possible].flatMap(([reading, used]) => {
        const spelling = reading.spellingsOf(text).find((each) => valueOf(each, text) !== undefined);
        return spelling ? [{ reading, used, spelling, value: valueOf(spelling, text) }] : [];
      });
      if (this.#given && fits.length === 0) {
        this.bad.set(raw, this.#whyBad(text, this.#given));
        continue;
      }
      const [usual, other] = [false, true].map((style) =>
        fits.findLast(({ reading }) => reading.continental === style),
      );
      this.#ruledOutStyle ||= !usual !== !other;
      if (usual && other && usual.value !== other.value) this.#doubt ??= raw;
      this.#hasValues ||= fits.some(({ spelling }) => !spelling.isWeak);
      this.#possible = new Map(fits.map(({ reading, used, spelling }) => [reading, used.set(spelling.id, spelling)]));
    }
    this.pending.clear();
    return state() !== before;
  }

  /** What this column proves of the file's style of numbers or dates, such as "number:true" for continental. */
  get evidence(): string | undefined {
    const [first] = this.#possible.keys();
    return first && this.#ruledOutStyle ? `${familyOf(first)}:${first.continental}` : undefined;
  }

  /** Chooses a reading by its own texts, else by the other columns. Gives its type, unless the column is text. */
  settle(evidence: ReadonlySet<string | undefined>): FieldType | undefined {
    const readings = [...this.#possible.keys()];
    const [usual, other] = [false, true].map((style) => readings.find(({ continental }) => continental === style));
    [this.#chosen, this.#rival] = [readings[0], undefined];
    if (usual && other && this.#chosen?.continental !== undefined) {
      const [forIt, against] = [true, false].map((style) => evidence.has(`${familyOf(usual)}:${style}`));
      const [ids, otherIds] = [usual, other].map((reading) => [...(this.#possible.get(reading)?.keys() ?? [])].join());
      const isOpen = forIt === against && !(familyOf(usual) === 'number' && this.#file.prefersPoint);
      this.#chosen = forIt && !against ? other : usual;
      if (isOpen && ids !== otherIds) this.#rival = other;
    }
    return this.#given || this.#hasValues ? this.#chosen?.type.type : undefined;
  }

  /** The stored value of a text. It fails at a misfit. */
  value(cell: string): string {
    if (!this.#chosen) return cell;
    if (!this.#given && !this.#hasValues) return `CASE WHEN ${this.misfit(cell)} THEN ${GIVE_UP} ELSE ${cell} END`;
    const value = `CASE ${this.#branches(cell, this.#chosen)} WHEN ${this.#isMissing(cell)} THEN NULL ELSE ${GIVE_UP} END`;
    return `CAST(${value} AS ${duckDbType(this.#chosen.type)})`;
  }

  misfit(cell: string): string | undefined {
    if (!this.#chosen) return undefined;
    if (this.isBlank && !this.#given) return `coalesce(trim(${cell}, ${quoteText(PADDING)}) <> '', false)`;
    return `CASE WHEN ${this.#isMissing(cell)} THEN false ELSE ${this.#tried(cell, this.#chosen)} IS NULL END`;
  }

  /** Where two readings are left, whether a text would tell them apart. */
  decides(cell: string): string | undefined {
    if (!this.#chosen || !this.#rival) return undefined;
    const [one, other] = [this.#chosen, this.#rival].map((reading) => this.#tried(cell, reading));
    return this.#doubt === undefined ? `${one} IS DISTINCT FROM ${other}` : `(${one} IS NULL) <> (${other} IS NULL)`;
  }

  get isAmbiguous(): boolean {
    return this.#rival !== undefined && this.#doubt !== undefined;
  }

  /** Makes the text with two readings a fault, which is then reported with its line. */
  refuseAmbiguity(): ValueError {
    const { type } = (this.#chosen as Reading).type;
    const [doubt, hint] = isTimeType(type)
      ? [
          'the day or the month first',
          `Set the option ${FORMAT_OPTIONS[type]}, in which a date is "DD/MM/YYYY" or "MM/DD/YYYY".`,
        ]
      : ['a decimal mark or a thousands mark', 'Set the option csv.decimalMark to "." or ",".'];
    const fault = new FatalValueError(`${quoted(this.#doubt)} may have ${doubt}`, hint);
    this.bad.set(this.#doubt as string, fault);
    return fault;
  }

  #branches(cell: string, reading: Reading): string {
    const text = this.#trimmed(cell);
    const used = [...(this.#possible.get(reading)?.values() ?? [])];
    const ordered = [...used.filter(({ isCommon }) => isCommon), ...used.filter(({ isCommon }) => !isCommon)];
    return ordered
      .flatMap(({ quick, test, value }) =>
        (quick ? [quick, test] : [test]).map((passes) => `WHEN ${passes(text)} THEN ${value(text)}`),
      )
      .join(' ');
  }

  #tried(cell: string, reading: Reading): string {
    return `TRY(CASE ${this.#branches(cell, reading) || 'WHEN false THEN NULL'} END)`;
  }

  #isMissing(cell: string): string {
    return [`${cell} IS NULL`, ...this.#missing.map((mark) => `${this.#trimmed(cell)} = ${quoteText(mark)}`)].join(
      ' OR ',
    );
  }

  #trimmed(cell: string): string {
    return this.#isPadded ? `trim(${cell}, ${quoteText(PADDING)})` : cell;
  }

  #unpadded(text: string): string {
    let [start, end] = [0, text.length];
    while (start < end && PADDING.includes(text.charAt(start))) start++;
    while (end > start && PADDING.includes(text.charAt(end - 1))) end--;
    return text.slice(start, end);
  }

  #whyBad(text: string, type: ValueType): ValueError {
    const option = isTimeType(type.type) ? FORMAT_OPTIONS[type.type] : undefined;
    const format = option && this.#file.options[option];
    if (format) return new ValueError(`${quoted(text)} does not match the ${option} ${quoted(format)}`);
    try {
      // The checks of a client's values have the words for most faults.
      parseCell(text, { ...type, mode: 'NULLABLE' });
    } catch (error) {
      if (!(error instanceof ValueError)) throw error;
      return new ValueError(
        error.message,
        [error.hint, option && `For another spelling, set the option ${option}.`].join(' ').trim(),
      );
    }
    if (type.type === 'JSON') return new ValueError(`${quoted(text)} is not valid JSON`);
    return type.type === 'FLOAT64' && /[\d.]{16}|e/i.test(text)
      ? new ValueError(`${quoted(text)} has more digits than FLOAT64 holds`, 'Use BIGNUMERIC, or round it first.')
      : new ValueError(`${quoted(text)} is not spelled as the column's other values are`);
  }
}

function familyOf({ type }: Reading): string {
  return NUMBER_TYPES.includes(type.type) ? 'number' : 'date';
}

/** Has DuckDB try the spellings on every column's pending texts, in one statement. Gives whether any learned anything. */
export async function learn({ database, signal }: FileRead, columns: readonly ColumnValues[]): Promise<boolean> {
  const asked = new Map<string, { spelling: Spelling; values: Map<string, string | undefined> }>();
  for (const [spelling, text] of columns.flatMap((column) => [...column.questions()])) {
    if (!asked.has(spelling.id)) asked.set(spelling.id, { spelling, values: new Map() });
    asked.get(spelling.id)?.values.set(text, undefined);
  }
  const groups = [...asked.values()];
  const pairs = groups.flatMap(({ values }, index) => [...values.keys()].map((text) => [index, text] as const));
  if (pairs.length > 0) {
    const branches = groups.map(
      ({ spelling: { quick, test, value } }, index) =>
        `WHEN '${index}' THEN left(CAST(TRY(CASE WHEN (${quick?.('t') ?? 'false'}) OR ${test('t')} THEN ${value('t')} END) AS VARCHAR), 200)`,
    );
    const sql = `SELECT CASE s ${branches.join(' ')} END AS value
      FROM (SELECT pair[1] AS s, pair[2] AS t FROM (SELECT unnest(from_json($1, '[["VARCHAR"]]')) AS pair))`;
    const values = [JSON.stringify(pairs.map(([index, text]) => [index, text.toWellFormed()]))];
    const rows = await database.all<{ value: string | null }>({ sql, values }, signal);
    pairs.forEach(([index, text], at) => groups[index]?.values.set(text, rows[at]?.value ?? undefined));
  }
  return columns.map((column) => column.learn(({ id }, text) => asked.get(id)?.values.get(text))).includes(true);
}

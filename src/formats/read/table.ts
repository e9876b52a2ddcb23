import { createWriteStream } from 'node:fs';
import { pipeline } from 'node:stream/promises';
import { GadwallError, quoted } from '../../errors.ts';
import { findField, scalar, type Field } from '../../plan/field.ts';
import { ValueError } from '../../plan/values/cell.ts';
import type { FieldDefinition } from '../../plan/write.ts';
import { textType } from '../../sql/duckdb-decode.ts';
import { duckDbType, memberOf, quoteName, quoteText } from '../../sql/duckdb-types.ts';
import { FileColumn, unnamedKey } from './column.ts';
import { FatalValueError, fileArguments, fileError, GIVE_UP, isAboutData, MAX_COLUMNS, recordError } from './source.ts';
import type { FileRead, FileRecord, FileRows, RecordSource } from './source.ts';
import { learn, Readings, type ColumnValues } from './values.ts';

/** A file's rows as DuckDB selects them, with text at the leaves. */
export interface UncheckedRows {
  readonly from: string;
  /** The SQL of a column. Undefined where the file lacks it. */
  cell(column: FileColumn): string | undefined;
  /** Whether DuckDB has split a row just as the source's records would. */
  readonly isSound?: string;
  /** Looks into rows that are not sound. Gives whether another try may get past them. */
  recover?(): Promise<boolean>;
  /** Whether a misfit hints at a row that is no data, which only the records can judge. */
  isStray?(text: string): boolean;
  readonly warnings: readonly string[];
  readonly badRecords?: number;
}

export interface FileSource extends RecordSource {
  /** Lets DuckDB split the file itself, where its columns allow that. It is many times faster than the records. */
  direct?(table: FileTable): Promise<UncheckedRows | undefined>;
  /** For a typed file whose values need no more than a cast: the SQL of the finished rows. */
  cast?(table: FileTable): string | undefined;
}

export type Consume<T> = (rows: FileRows) => Promise<T>;

const WARNINGS_KEPT = 10;
const MIN_OBJECT_BYTES = 2 ** 24;
const WITNESS_ROWS = 200;

/** Matches a file's columns to the schema, finds the types of those that it does not give, and reads their values. */
export class FileTable {
  readonly root: FileColumn;
  readonly #reading: FileRead;
  readonly #source: RecordSource;
  /** Unnamed columns that are left out for as long as they are empty. */
  #margins: FileColumn[] = [];
  #hasSeenAll = false;

  constructor(reading: FileRead, source: RecordSource) {
    this.#reading = reading;
    this.#source = source;
    const { schema = [], options } = reading;
    const isOpen = !reading.schema || (!options.fields && reading.allowNewFields === true);
    const own: readonly Field[] = source.geoJson
      ? [{ name: 'geometry', ...scalar('GEOGRAPHY') }]
      : (source.fields ?? []);
    const fields = isOpen ? [...schema, ...own.filter(({ name }) => !findField(schema, name))] : schema;
    this.root = new FileColumn({ name: '', ...scalar('STRUCT'), fields }, new Readings(options, source), []);
    this.root.isOpen = isOpen;
    this.see([{ at: 0, keys: source.keys ?? [], values: [] }]);
  }

  /** The columns of the result, once settled. */
  get fields(): Field[] {
    return this.root.columns.map(({ field }) => field);
  }

  see(records: readonly FileRecord[]): void {
    for (const { keys, values } of records) keys.forEach((key, index) => this.root.member(key)?.see(values[index]));
    if (this.root.members.size <= MAX_COLUMNS) return;
    throw new GadwallError('LIMIT_EXCEEDED', `${quoted(this.#reading.name)} has more than ${MAX_COLUMNS} columns.`);
  }

  /** Decides on the columns from what has been seen. Gives whether their texts told anything new. */
  async settle(): Promise<boolean> {
    const { root } = this;
    const hasLearned = await learn(this.#reading, root.allValues);
    root.settle('', new Set(root.allValues.map(({ evidence }) => evidence)));
    const inFile = new Set(root.members.values());
    // A spreadsheet saves empty columns beside its table.
    const unnamed = new Set(this.#source.keys?.map((key, index) => key === unnamedKey(index) && root.member(key)));
    const margins = new Set(
      root.columns.filter((column) => unnamed.has(column) && !column.given && column.values?.isBlank),
    );
    this.#margins = [...margins];
    root.columns = root.columns.filter((column) => {
      if (inFile.has(column)) return !margins.has(column);
      // A column that the file lacks is left to its default, where it has one.
      const { mode, defaultValue, defaultCell }: FieldDefinition = column.field;
      const hasDefault = defaultValue !== undefined || defaultCell !== undefined;
      return !hasDefault && (this.#reading.options.fields !== undefined || mode === 'REQUIRED');
    });
    return hasLearned;
  }

  /** Refuses a settled file whose columns cannot fit the schema. */
  checkColumns(): void {
    const { columns, members } = this.root;
    const [firstKey] = members.keys();
    if (firstKey === undefined && columns.length === 0) throw fileError(this.#reading, 'is empty');
    const inFile = new Set(members.values());
    const missing =
      this.#source.keys && columns.find((column) => column.field.mode === 'REQUIRED' && !inFile.has(column));
    if (missing) throw fileError(this.#reading, `lacks the required column ${quoted(missing.field.name)}`);
    if (firstKey !== undefined && !columns.some((column) => inFile.has(column)))
      throw fileError(this.#reading, `has none of the schema's columns: its first is ${quoted(firstKey)}`);
  }

  get badTexts(): number {
    return this.root.allValues.reduce((sum, { bad }) => sum + bad.size, 0);
  }

  /**
   * Tries the rows with what is known of their columns. Where that fails, DuckDB finds the texts that are to blame,
   * and the next try knows of them. Gives up at a bad value, which only the records can place on its line.
   */
  async read<T>(
    rowsOf: () => Promise<UncheckedRows | undefined>,
    consume: Consume<T>,
  ): Promise<{ result: T } | undefined> {
    const { badTexts } = this;
    let hasStray = false;
    for (;;) {
      const rows = this.badTexts === badTexts && !hasStray && this.fields.length > 0 ? await rowsOf() : undefined;
      if (!rows) return undefined;
      const learnFrom = async (test: 'misfit' | 'decides'): Promise<boolean> => {
        const witnesses = await this.#witnesses(rows, test);
        if ((hasStray = witnesses.some(([, text]) => rows.isStray?.(text)))) return true;
        for (const [values, text] of witnesses) values.pending.add(text);
        return witnesses.length > 0 && this.settle();
      };
      if (await learnFrom('decides')) continue;
      const ambiguous = this.root.allValues.find(({ isAmbiguous }) => isAmbiguous);
      if (ambiguous) {
        // Another column may yet show the file's style.
        if (await learnFrom('misfit')) continue;
        const fault = ambiguous.refuseAmbiguity();
        // The records were told of it before, but its own was left out for another fault.
        if (this.badTexts === badTexts) throw recordError(this.#reading, 'a bad record', fault);
        return undefined;
      }
      try {
        const { warnings, badRecords = 0 } = rows;
        return { result: await consume({ sql: this.#select(rows), fields: this.fields, badRecords, warnings }) };
      } catch (error) {
        if (!isAboutData(error) || !((await learnFrom('misfit')) || (await rows.recover?.()))) throw error;
      }
    }
  }

  #select(rows: UncheckedRows): string {
    const values = this.root.columns.map((column) => {
      const cell = rows.cell(column);
      return `${cell ? column.value(cell) : `CAST(NULL AS ${duckDbType(column.field)})`} AS ${quoteName(column.field.name)}`;
    });
    const blanks = this.#margins.map((column) => `NOT ${column.values?.misfit(rows.cell(column) as string)}`);
    const checks = [rows.isSound ?? [], blanks].flat();
    const where = checks.length > 0 ? ` WHERE CASE WHEN ${checks.join(' AND ')} THEN true ELSE ${GIVE_UP} END` : '';
    return `SELECT ${values.join(', ')} FROM ${rows.from}${where}`;
  }

  /** Texts that pass a test: those of the first such rows, or for types still to be found, a few of every column. */
  async #witnesses(rows: UncheckedRows, test: 'misfit' | 'decides'): Promise<[ColumnValues, string][]> {
    const { database, signal, schema, options } = this.#reading;
    const leaves = [...this.root.columns, ...this.#margins].flatMap((column) => {
      const cell = rows.cell(column);
      const asked = cell ? column.leaves().filter(({ values }) => values[test]('x')) : [];
      return asked.map(({ values, pick }) => ({
        values,
        sql: pick(cell as string, (text) => values[test](text) as string),
      }));
    });
    if (leaves.length === 0) return [];
    const names = leaves.map((_, index) => `w${index}`);
    const picks = `SELECT ${leaves.map(({ sql }, index) => `${sql} AS ${names[index]}`).join(', ')}
      FROM ${rows.from} WHERE ${rows.isSound ?? 'true'}`;
    const ends = ['min', 'max'].map((end) => `[${names.map((name) => `${end}(${name})`).join(', ')}]`);
    const query =
      test === 'misfit' && !schema && !this.#source.fields
        ? `SELECT unnest([${ends.join(', ')}]) AS texts FROM (${picks})`
        : `SELECT texts FROM (SELECT [${names.join(', ')}] AS texts FROM (${picks})) WHERE list_count(texts) > 0
          LIMIT ${WITNESS_ROWS + (options.maxBadRecords ?? 0)}`;
    const found = await database.all<{ texts: (string | null)[] }>(query, signal);
    return found.flatMap(({ texts }) =>
      leaves.flatMap(({ values }, index): [ColumnValues, string][] =>
        typeof texts[index] === 'string' ? [[values, texts[index]]] : [],
      ),
    );
  }

  /** Copies the records to a file that DuckDB can split. Here bad ones are refused by their line, or counted and left out. */
  async stage(): Promise<UncheckedRows> {
    const [reading, source] = [this.#reading, this.#source];
    const { maxBadRecords = 0 } = reading.options;
    const errorAt = (at: number, fault: ValueError): GadwallError =>
      recordError(reading, `${source.kind === 'typed' ? 'row' : 'line'} ${at}`, fault);
    let firstFault: GadwallError | undefined;
    // Only JSON can bring a new column, or a new shape of one, in any record.
    for await (const records of source.kind === 'json' && !this.#hasSeenAll ? source.records(() => {}) : []) {
      this.see(records);
      for (const { at, fault } of records) firstFault ??= fault && errorAt(at, fault);
      if (firstFault && maxBadRecords === 0) throw firstFault;
    }
    if (firstFault && this.root.members.size === 0) throw firstFault;
    this.#hasSeenAll = true;
    await this.settle();

    const columns = [...this.root.columns, ...this.#margins];
    const warnings: string[] = [];
    let [badRecords, longest] = [0, 0];
    const lineOf = ({ at, keys, values, fault }: FileRecord): string => {
      try {
        if (fault) throw fault;
        const line = `${JSON.stringify(this.root.shapeMembers(keys, values, source.kind !== 'json', columns))}\n`;
        longest = Math.max(longest, line.length);
        return line;
      } catch (error) {
        if (!(error instanceof ValueError)) throw error;
        if (error instanceof FatalValueError) throw errorAt(at, error);
        if (++badRecords > maxBadRecords) {
          if (maxBadRecords > 0) error.message += `, and maxBadRecords allows only ${maxBadRecords} such`;
          throw errorAt(at, error);
        }
        if (badRecords <= WARNINGS_KEPT) warnings.push(errorAt(at, error).message);
        return '';
      }
    };
    this.checkColumns();
    const path = reading.tempPath();
    await pipeline(async function* () {
      for await (const records of source.records((warning) => warnings.push(warning)))
        yield records.map(lineOf).join('');
    }, createWriteStream(path));

    const row = duckDbType(textType({ ...scalar('STRUCT'), fields: columns.map(({ field }) => field) }));
    const from = `read_json(${fileArguments(path)}, format = 'newline_delimited', records = false,
      columns = {texts: ${quoteText(row)}}, maximum_object_size = ${Math.max(MIN_OBJECT_BYTES, longest * 3)})`;
    const names = new Map(columns.map((column) => [column, memberOf('texts', column.field.name)]));
    return { from, cell: (column) => names.get(column), warnings, badRecords };
  }
}

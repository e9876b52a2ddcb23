import { GadwallError, quoted } from '../../errors.ts';
import { findField, scalar, type Field } from '../../plan/field.ts';
import type { FieldDefinition } from '../../plan/write.ts';
import { FileColumn, unnamedKey } from './column.ts';
import {
  fileError,
  MAX_COLUMNS,
  type DirectRead,
  type FileRecord,
  type FileRead,
  type RecordSource,
} from './source.ts';
import { Times } from './times.ts';

/** Its records say what a file means. `direct` is a faster way to the same rows, where its columns allow one. */
export interface FastSource extends RecordSource {
  readonly direct?: (survey: SchemaDetector) => DirectRead | undefined;
  /** Records from anywhere in the file that decide what those `seen` leave open, and `direct` would not notice. */
  readonly witnesses?: (survey: SchemaDetector, seen: readonly FileRecord[]) => Promise<FileRecord[]>;
}

/** Matches a file's columns to the schema, and finds the types of those that it does not give. */
export class SchemaDetector {
  readonly root: FileColumn;
  readonly #reading: FileRead;
  readonly #source: RecordSource;

  constructor(reading: FileRead, source: RecordSource) {
    this.#reading = reading;
    this.#source = source;
    const { schema = [], options } = reading;
    const isOpen = !reading.schema || (!options.fields && reading.allowNewFields === true);
    const own: readonly Field[] = source.geoJson
      ? [{ name: 'geometry', ...scalar('GEOGRAPHY') }]
      : (source.fields ?? []);
    const fields = isOpen ? [...schema, ...own.filter(({ name }) => !findField(schema, name))] : schema;
    const spelling = { ...source, times: new Times(options), ignoreUnknown: options.ignoreUnknownValues ?? false };
    this.root = new FileColumn({ name: '', ...scalar('STRUCT'), fields }, spelling, 0);
    this.root.isOpen = isOpen;
    for (const key of source.keys ?? []) this.root.member(key);
    this.#checkWidth();
  }

  /** The columns of the result, once settled. */
  get columns(): readonly FileColumn[] {
    return this.root.columns;
  }

  get fields(): Field[] {
    return this.columns.map(({ field }) => field);
  }

  see(records: readonly FileRecord[]): void {
    for (const { keys, values, at } of records)
      keys.forEach((key, index) => this.root.member(key)?.see(values[index], at));
    this.#checkWidth();
  }

  /** Decides on the columns from what has been seen. Throws an Ambiguity. */
  settle(): void {
    const { root } = this;
    const { options } = this.#reading;
    root.settle('', new Set(root.evidence));
    const inFile = new Set(root.members.values());
    // A spreadsheet saves empty columns beside its table.
    const isMargin = new Set(this.#source.keys?.map((key, index) => key === unnamedKey(index) && root.member(key)));
    root.columns = root.columns.filter((column) => {
      if (inFile.has(column)) return !(column.isBlank && isMargin.has(column));
      // A column that the file lacks is left to its default, where it has one.
      const { mode, defaultValue, defaultCell }: FieldDefinition = column.field;
      const hasDefault = defaultValue !== undefined || defaultCell !== undefined;
      return !hasDefault && (options.fields !== undefined || mode === 'REQUIRED');
    });
  }

  /** Refuses a settled file whose columns cannot fit the schema. */
  checkColumns(): void {
    const { keys } = this.#source;
    const [firstKey] = this.root.members.keys();
    if (firstKey === undefined && this.columns.length === 0) throw fileError(this.#reading, 'is empty');
    const inFile = new Set(this.root.members.values());
    const missing = keys && this.columns.find((column) => column.field.mode === 'REQUIRED' && !inFile.has(column));
    if (missing) throw fileError(this.#reading, `lacks the required column ${quoted(missing.field.name)}`);
    if (firstKey !== undefined && !this.columns.some((column) => inFile.has(column))) {
      throw fileError(this.#reading, `has none of the schema's columns: its first is ${quoted(firstKey)}`);
    }
  }

  #checkWidth(): void {
    if (this.root.members.size <= MAX_COLUMNS) return;
    throw new GadwallError('LIMIT_EXCEEDED', `${quoted(this.#reading.name)} has more than ${MAX_COLUMNS} columns.`);
  }
}

import { gzipSync } from 'node:zlib';
import { stringify } from 'lossless-json';
import type { Job } from '../jobs.ts';
import type { Service } from '../service.ts';
import type { Cell } from '../values/cells.ts';
import { elementOf, isRepeated, membersOf, visible, type Field } from '../values/fields.ts';
import { listRows, sizeOfRows } from '../values/rows.ts';
import { scalarOf } from '../values/scalars.ts';
import { checkChoice, ensure } from '../write/schema-rules.ts';
import { writeAvro } from './avro.ts';
import { checkUris } from './load.ts';
import { writeParquet } from './parquet.ts';

const COMPRESSIONS: Record<string, string[]> = {
  CSV: ['GZIP'],
  NEWLINE_DELIMITED_JSON: ['GZIP'],
  AVRO: ['DEFLATE', 'SNAPPY'],
  PARQUET: ['SNAPPY', 'GZIP', 'ZSTD'],
};
const urisOf = (extract: any): string[] => extract.destinationUris ?? [extract.destinationUri ?? ''];

export function checkExtract(extract: any): void {
  const { destinationFormat: format = 'CSV', compression, sourceTable, fieldDelimiter, useAvroLogicalTypes } = extract;
  ensure(sourceTable, 'Required parameter is missing: sourceTable');
  checkChoice('destinationFormat', format, Object.keys(COMPRESSIONS));
  checkChoice(`the compression of ${format}`, compression, ['NONE', ...COMPRESSIONS[format]!]);
  checkUris(urisOf(extract));
  ensure(format === 'CSV' || (fieldDelimiter ?? extract.printHeader) == null, 'Only CSV has a delimiter or header');
  ensure(format === 'AVRO' || useAvroLogicalTypes == null, 'useAvroLogicalTypes applies only to Avro');
}

function exported(field: Field, cell: Cell, format: string): any {
  if (cell === null) return null;
  if (isRepeated(field)) return cell.map((item: Cell) => exported(elementOf(field), item, format));
  const members = membersOf(field);
  if (members) return Object.fromEntries(members.map((member, i) => [member.name, exported(member, cell[i], format)]));
  if (field.type === 'JSON' && format !== 'NEWLINE_DELIMITED_JSON') return cell;
  if (field.type === 'BYTES' && format === 'PARQUET') return cell.toString('hex').replace(/../g, '\\x$&');
  const value: any = scalarOf(field.type).print(cell);
  return field.type === 'TIMESTAMP' ? value.replace('T', ' ').replace(/(\.0+)?Z/, ' UTC') : value;
}

async function encode(fields: Field[], rows: Cell[][], extract: any): Promise<Buffer> {
  const { destinationFormat: format = 'CSV', compression = 'NONE', fieldDelimiter = ',', printHeader = true } = extract;
  if (format === 'AVRO') return writeAvro(fields, rows, extract);
  const records = rows.map((row) => exported({ name: '', type: 'RECORD', fields }, row, format));
  const quoted = (text: string) =>
    /^$|["\r\n]/.test(text) || text.includes(fieldDelimiter) ? `"${text.replaceAll('"', '""')}"` : text;
  const csv = (values: unknown[]) =>
    values.map((value) => (value === null ? '' : quoted(String(value)))).join(fieldDelimiter);
  const names = fields.map(({ name }) => name);
  const lines =
    format === 'CSV'
      ? [...(printHeader ? [names] : []), ...records.map((record) => names.map((name) => record[name]))].map(csv)
      : records.map((record) => stringify(record));
  const text = lines.map((line) => `${line}\n`).join('');
  if (format === 'PARQUET') return writeParquet(fields, text, compression);
  return compression === 'GZIP' ? gzipSync(text) : Buffer.from(text);
}

export async function runExtract({ store, bucket, settings }: Service, job: Job, ended: AbortSignal) {
  const { extract } = job.configuration;
  const table = store.table(extract.sourceTable);
  const fields = visible(table.current.fields);
  ensure(
    !table.viewQuery && table.type !== 'EXTERNAL',
    `${table.id} is not allowed for this operation because it is currently a ${table.type}.`,
  );
  ensure(
    (extract.destinationFormat ?? 'CSV') !== 'CSV' || !fields.some((field) => field.fields || isRepeated(field)),
    'Operation cannot be performed on a nested schema.',
  );
  const inputBytes = Math.round(sizeOfRows(table.copyable) * table.sizeFactor);
  const uris = urisOf(extract);
  ensure(
    uris.every((uri) => uri.includes('*')) || (inputBytes <= 2 ** 30 && uris.length === 1),
    'Table too large to be exported to a single file. Specify a uri including a * to shard export.',
  );
  const size = uris[0]!.includes('*') ? settings.extractFileRows : table.copyable.count || 1;
  const counts = uris.map(() => 0);
  const files = new Map<string, Buffer>();
  for (let file = 0; file < uris.length || file * size < table.copyable.count; file++) {
    const name = uris[file % uris.length]!.replace('*', String(counts[file % uris.length]!++).padStart(12, '0'));
    files.set(name, await encode(fields, listRows(table.copyable, file * size, (file + 1) * size), extract));
  }
  ended.throwIfAborted();
  files.forEach((bytes, name) => bucket.set(name, bytes));
  job.statistics.extract = { destinationUriFileCounts: counts.map(String), inputBytes: String(inputBytes) };
}

import { once } from 'node:events';
import { createRequire } from 'node:module';
import { Worker } from 'node:worker_threads';
import { GadwallError, quoted } from '../../errors.ts';
import { fileError, unreadable, type FileRead } from './source.ts';

/** The library holds a workbook's XML, and then one sheet's rows, in memory. */
const MAX_UNPACKED_BYTES = 500 * 2 ** 20;
const MAX_HEAP_MB = 2048;

interface Task {
  readonly path: string;
  readonly csvPath: string;
  readonly sheet: string | undefined;
  readonly maxBytes: number;
  readonly libraries: { readonly excel: string; readonly zip: string };
}

interface WorkbookResult {
  readonly isTooLarge?: boolean;
  readonly sheetCount?: number;
  /** The workbook's sheets, where the one asked for is not among them. */
  readonly sheets?: readonly string[];
}

/** Runs in a worker, from its own source text, so it may use nothing from outside itself. */
async function convert(
  { path, csvPath, sheet, maxBytes, libraries }: Task,
  load: NodeJS.Require,
): Promise<WorkbookResult> {
  const fs = load('node:fs') as typeof import('node:fs');
  const { Unzip, UnzipInflate } = load(libraries.zip) as typeof import('fflate');
  const { readSheet } = load(libraries.excel) as typeof import('read-excel-file/node');

  // A zip may lie about its sizes either way, so both what it claims and what it holds are counted.
  let [claimed, unpacked, sheetCount] = [0, 0, 0];
  const unzip = new Unzip((entry) => {
    if (/worksheets\/[^/]+\.xml$/.test(entry.name)) sheetCount++;
    claimed += entry.originalSize ?? 0;
    entry.ondata = (error, bytes) => {
      if (error) throw error;
      unpacked += bytes.length;
    };
    entry.start();
  });
  unzip.register(UnzipInflate);
  for await (const bytes of fs.createReadStream(path, { highWaterMark: 2 ** 14 })) {
    unzip.push(bytes as Buffer);
    if (Math.max(claimed, unpacked) > maxBytes) return { isTooLarge: true };
  }

  let rows: unknown[][];
  try {
    rows = await readSheet(path, sheet ?? 1, { trim: false });
  } catch (error) {
    const { sheets } = error as WorkbookResult;
    if (sheets) return { sheets };
    throw error;
  }
  // Excel counts days from this one, for times of day and durations too. Its dates are wrong before March 1900.
  const [epoch, day] = [Date.UTC(1899, 11, 30), 86_400_000];
  const spans: { least: number; most: number; hasClock: boolean }[] = [];
  for (const row of rows) {
    row.forEach((cell, index) => {
      if (!(cell instanceof Date)) return;
      // The library rounds down, and a fraction of a day is seldom exact.
      const time = (cell.getTime() + 1) % 1000 === 0 ? cell.setTime(cell.getTime() + 1) : cell.getTime();
      const { least = time, most = time, hasClock = false } = spans[index] ?? {};
      spans[index] = {
        least: Math.min(least, time),
        most: Math.max(most, time),
        hasClock: hasClock || time % day !== 0,
      };
    });
  }
  const textOf = (cell: unknown, index: number): string => {
    if (typeof cell === 'string') return `"${cell.replaceAll('"', '""')}"`;
    const span = spans[index];
    if (!(cell instanceof Date) || !span) return String(cell ?? '');
    const iso = cell.toISOString();
    if (span.least >= epoch && span.most < epoch + day) return iso.slice(11, -1);
    if (span.least < epoch + 61 * day && span.most < epoch + 3650 * day) return `PT${(cell.getTime() - epoch) / 1000}S`;
    return iso.slice(0, span.hasClock ? -1 : 10);
  };
  const file = fs.openSync(csvPath, 'w');
  for (let at = 0; at < rows.length; at += 1000)
    fs.writeFileSync(
      file,
      rows
        .slice(at, at + 1000)
        .map((row) => `${row.map(textOf).join(',')}\n`)
        .join(''),
    );
  fs.closeSync(file);
  return { sheetCount };
}

/** The same reading, of a sheet saved as CSV with ISO dates. A worker keeps the process free, and bounds the memory. */
export async function sheetAsCsv(reading: FileRead): Promise<FileRead> {
  const { path, options, signal } = reading;
  const { resolve } = createRequire(import.meta.url);
  const libraries = { excel: resolve('read-excel-file/node'), zip: resolve('fflate') };
  const task: Task = {
    path,
    csvPath: reading.tempPath(),
    sheet: options.sheet,
    maxBytes: MAX_UNPACKED_BYTES,
    libraries,
  };
  const script = `const { parentPort, workerData } = require('node:worker_threads');
    (${String(convert)})(workerData, require).then((outcome) => parentPort.postMessage(outcome));`;
  const worker = new Worker(script, {
    eval: true,
    workerData: task,
    resourceLimits: { maxOldGenerationSizeMb: MAX_HEAP_MB },
  });
  let outcome: WorkbookResult;
  try {
    [outcome] = (await once(worker, 'message', { signal })) as [WorkbookResult];
  } catch (error) {
    signal?.throwIfAborted();
    if ((error as NodeJS.ErrnoException).code !== 'ERR_WORKER_OUT_OF_MEMORY')
      throw unreadable(reading, 'an Excel workbook', error);
    outcome = { isTooLarge: true };
  } finally {
    await worker.terminate();
  }
  if (outcome.isTooLarge) {
    const message = `${quoted(reading.name)} is too large a workbook: it may unpack to 500 MiB, and a sheet may take 2 GiB of memory.`;
    throw new GadwallError('LIMIT_EXCEEDED', message, { hint: 'Save the sheet as CSV.' });
  }
  if (outcome.sheets)
    throw fileError(
      reading,
      `has no sheet ${quoted(options.sheet)}`,
      `Set the option sheet to one of ${quoted(outcome.sheets)}.`,
    );
  const { sheetCount = 1 } = outcome;
  const warning = `${quoted(reading.name)}: read the first of its ${sheetCount} sheets. To read another, set the option sheet.`;
  const warnings = sheetCount > 1 && options.sheet === undefined ? [warning] : [];
  return {
    ...reading,
    warnings,
    path: task.csvPath,
    options: { ...options, csv: { ...options.csv, delimiter: ',', quote: '"' } },
  };
}

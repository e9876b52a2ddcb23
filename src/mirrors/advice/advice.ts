import { stringify } from 'yaml';
import type { Config } from '../../config.ts';
import { ADMIN_ROLE } from '../../config/auth.ts';
import type { MirrorConfig } from '../../config/mirrors.ts';
import { formatBytes } from '../../config/units.ts';
import { GadwallError } from '../../errors.ts';
import type { Scope } from '../../execution/scope.ts';
import { projectFields, resolvePath } from '../../plan/field.ts';
import { parseTableId } from '../../plan/ids.ts';
import { projectOf, sourceFields } from '../../plan/inspect.ts';
import type { Select } from '../../plan/plan.ts';
import { selectRows, type RowSource } from '../../plan/rows.ts';
import { divisionOf } from '../parts.ts';
import { DAY } from '../rollups/buckets.ts';
import { rollupPlan } from '../rollups/definition.ts';
import { costOf, type CopyCost } from './costs.ts';
import type { ReadHistory, ShapeTotals } from './history.ts';
import { answers, proposeRollups } from './proposals.ts';
import { sortedSet, type ReadShape } from './shapes.ts';

/** One entry for `mirrors` or `rollups`. */
export interface Suggestion extends Omit<CopyCost, 'maxStaleness' | 'maxBytesPerCopyNeeded'> {
  readonly kind: 'MIRROR' | 'ROLLUP';
  /** A table's id, or the name of an exposed SELECT. */
  readonly table: string;
  readonly entry: Readonly<Record<string, unknown>>;
  readonly reads: number;
  readonly bytesSaved: number;
  readonly notes: readonly string[];
}

export interface Advice {
  /** The start of the first day whose reads count, in epoch milliseconds. */
  readonly since?: number;
  /** Those that would have saved the most come first. */
  readonly suggestions: readonly Suggestion[];
  /** The same, as settings with comments. */
  readonly yaml: string;
}

/** Each costs a few dry runs. */
const MAX_ORIGINS = 10;

/** The mirrors and rollups that would have saved the most. It asks BigQuery only for metadata and dry runs. */
export async function advise(scope: Scope, history: ReadHistory): Promise<Advice> {
  if (scope.access.caller.role !== ADMIN_ROLE)
    throw new GadwallError('FORBIDDEN', "Only admin can ask for advice, since it tells of every caller's reads.");
  const { config } = scope.services;
  const reads = history.totals().filter(({ shape }) => !isCovered(shape, config));
  const origins = [...new Set(reads.map(({ shape }) => shape.origin))]
    .map((origin) => ({ origin, own: reads.filter(({ shape }) => shape.origin === origin) }))
    .sort((a, b) => sum(b.own, 'bytes') - sum(a.own, 'bytes'))
    .slice(0, MAX_ORIGINS);
  const suggestions: Suggestion[] = [];
  const problems: string[] = [];
  for (const { origin, own } of origins) {
    try {
      suggestions.push(...(await suggestFor(scope, origin, own)));
    } catch (error) {
      // The table may have gone or changed since it was read.
      if (!(error instanceof GadwallError) || scope.signal.aborted) throw error;
      problems.push(`There is no advice for ${origin}: ${error.message}`);
    }
  }
  suggestions.sort((a, b) => b.bytesSaved - a.bytesSaved);
  const since = reads.length > 0 ? Math.min(...reads.map((read) => read.since)) : undefined;
  return { since, suggestions, yaml: asYaml(since, suggestions, problems) };
}

function sum(reads: readonly ShapeTotals[], part: 'reads' | 'bytes'): number {
  return reads.reduce((total, read) => total + read[part], 0);
}

function mirrorOf(origin: string, { mirrors }: Config): MirrorConfig | undefined {
  return mirrors.find(({ table, select }) => (table ?? select) === origin);
}

/** Such a read went to BigQuery before the entry was added, or while its copy was loading or stale. */
function isCovered({ origin, columns, keepDays = Infinity, rollup }: ReadShape, config: Config): boolean {
  const reaches = ({ keep = Infinity }: { keep?: number }): boolean => keep >= keepDays * DAY;
  const mirror = mirrorOf(origin, config);
  const isHeld = (path: string): boolean =>
    mirror?.columns?.some((held) => `${path}.`.toLowerCase().startsWith(`${held}.`.toLowerCase())) ?? true;
  if (mirror && !mirror.where && reaches(mirror) && columns.every(isHeld)) return true;
  return config.rollups.some((held) => held.table === origin && reaches(held) && rollup && answers(held, rollup));
}

/** A mirror answers more reads, so rollups are for a table that is too large for one. */
async function suggestFor(scope: Scope, origin: string, reads: readonly ShapeTotals[]): Promise<Suggestion[]> {
  const { config } = scope.services;
  const rows = await rowsOf(scope, origin);
  const mirror = await suggestMirror(scope, origin, rows, reads);
  const room = config.mirrorStore.maxBytes / 2;
  if (mirror.firstBuildBytes <= room) return [mirror];

  const names = new Set(config.rollups.map(({ name }) => name));
  const { source } = rows;
  const suggestions: Suggestion[] = [];
  for (const { rollup, answered } of source.kind === 'table' ? proposeRollups(reads) : []) {
    const { table, ref } = { table: origin, ref: parseTableId(origin) };
    const stem = `${ref.table.replaceAll(/^[^A-Za-z]+|[^\w-]|_*\*$/g, '').slice(0, 100) || 'table'}_rollup`;
    let name = stem;
    for (let n = 2; names.has(name); n++) name = `${stem}_${n}`;
    names.add(name);
    const { select } = rollupPlan(rollup, rows, source.kind === 'table' ? divisionOf(source.table) : undefined);
    const note = 'It has one row for each combination of its keys, so leave out any key that is nearly unique.';
    suggestions.push(await suggestion(scope, 'ROLLUP', { name, table, ...rollup }, select, answered, [note]));
  }
  if (suggestions.length > 0) return suggestions;
  throw new GadwallError(
    'LIMIT_EXCEEDED',
    `Its reads need ${formatBytes(mirror.firstBuildBytes)} of it, which is more than half of mirrorStore.maxBytes, and no rollup could answer them.`,
  );
}

async function rowsOf({ services, catalog }: Scope, origin: string): Promise<RowSource> {
  const exposed = (await services.exposed.current()).find(({ id }) => id === origin);
  if (exposed?.source.kind === 'sql') return exposed;
  const table = await catalog.requireTable(parseTableId(origin));
  return { source: { kind: 'table', table }, computed: exposed?.computed };
}

function suggestMirror(
  scope: Scope,
  origin: string,
  rows: RowSource,
  reads: readonly ShapeTotals[],
): Promise<Suggestion> {
  const { source } = rows;
  const existing = mirrorOf(origin, scope.services.config);
  const notes = existing ? ['It takes the place of the mirror that is configured.'] : [];
  if (source.kind === 'sql')
    return suggestion(scope, 'MIRROR', { select: origin }, selectRows(rows, source), reads, notes);
  const named = sortedSet([...reads.flatMap(({ shape }) => shape.columns), ...(existing?.columns ?? [])]);
  // A count of rows names no column, and a mirror needs one.
  const columns = named.length > 0 ? named : source.table.fields.slice(0, 1).map(({ name }) => name);
  const isWhole = existing !== undefined && !existing.columns;
  const chosen = projectFields(columns.map((path) => resolvePath(sourceFields(source), path, origin)));
  const fields = [...(isWhole ? source.table.fields : chosen), ...(rows.computed ?? []).map(({ field }) => field)];
  const entry = { table: origin, ...(!isWhole && { columns }) };
  const keepDays = existing && Math.ceil((existing.keep ?? Infinity) / DAY);
  return suggestion(scope, 'MIRROR', entry, selectRows(rows, { fields }), reads, notes, keepDays);
}

async function suggestion(
  scope: Scope,
  kind: Suggestion['kind'],
  entry: Suggestion['entry'],
  plan: Select,
  reads: readonly ShapeTotals[],
  notes: readonly string[],
  leastDays: number = 0,
): Promise<Suggestion> {
  const days = Math.max(leastDays, ...reads.map(({ shape }) => shape.keepDays ?? Infinity));
  const { maxStaleness, maxBytesPerCopyNeeded, ...cost } = await costOf(scope, plan, days * DAY);
  const joined = sortedSet(reads.flatMap(({ shape }) => shape.joined));
  const project = projectOf(plan);
  const { bytesPerDay } = scope.services.config.projects[project] as { bytesPerDay: number };
  const bytesSaved = sum(reads, 'bytes');
  const daysSeen = Math.ceil((Date.now() - Math.min(...reads.map(({ since }) => since))) / DAY);
  const more = [
    cost.bytesPerDayNeeded > bytesPerDay &&
      `projects.${project}.bytesPerDay is ${formatBytes(bytesPerDay)}, so raise it. With less, only a table with partitions or shards can be built, over several days.`,
    maxBytesPerCopyNeeded > scope.services.config.mirrorStore.maxBytesPerCopy &&
      `Raise mirrorStore.maxBytesPerCopy to at least ${formatBytes(maxBytesPerCopyNeeded)}, which one refresh needs.`,
    cost.upkeepBytesPerDay * daysSeen > bytesSaved && 'At this rate of reads, its upkeep costs more than it saves.',
    joined.length > 0 && `Some of those reads also need a copy of ${joined.join(' and ')}.`,
  ];
  return {
    kind,
    table: (entry.table ?? entry.select) as string,
    entry: { ...entry, ...(days < Infinity && { keep: `${days}d` }), maxStaleness },
    reads: sum(reads, 'reads'),
    bytesSaved,
    ...cost,
    notes: [...more.filter((note) => note !== false), ...notes],
  };
}

function asYaml(since: number | undefined, suggestions: readonly Suggestion[], problems: readonly string[]): string {
  // Names come from tables, and a line break in one must not end the comment.
  const comment = (text: string): string => `# ${text.replaceAll(/[\p{Cc}\u2028\u2029]/gu, ' ')}`;
  const lines = [
    since === undefined
      ? 'No read of the last week went to BigQuery that a new mirror or rollup could have answered.'
      : `From the reads that went to BigQuery since ${new Date(since).toISOString().slice(0, 10)}.`,
    ...problems,
  ].map(comment);
  for (const [section, kind] of [
    ['mirrors', 'MIRROR'],
    ['rollups', 'ROLLUP'],
  ]) {
    const own = suggestions.filter((each) => each.kind === kind);
    if (own.length > 0) lines.push(`${section}:`);
    for (const each of own) {
      const facts = [
        `It would have answered ${each.reads} ${each.reads === 1 ? 'read' : 'reads'} and saved ${formatBytes(each.bytesSaved)}.`,
        `Its first build bills about ${formatBytes(each.firstBuildBytes)}, and its upkeep about ${formatBytes(each.upkeepBytesPerDay)} a day.`,
        `To be built in one day, it needs a bytesPerDay of ${formatBytes(each.bytesPerDayNeeded)}.`,
        ...each.notes,
      ];
      lines.push(...[...facts.map(comment), ...entryLines(each.entry)].map((line) => `  ${line}`));
    }
  }
  return `${lines.join('\n')}\n`;
}

function entryLines(entry: Suggestion['entry']): string[] {
  const inOneLine = (value: unknown): string => stringify(value, { collectionStyle: 'flow', lineWidth: 0 }).trim();
  return Object.entries(entry)
    .flatMap(([key, value]) =>
      Array.isArray(value) && typeof value[0] === 'object'
        ? [`${key}:`, ...value.map((item) => `  - ${inOneLine(item)}`)]
        : [`${key}: ${inOneLine(value)}`],
    )
    .map((line, index) => `${index === 0 ? '- ' : '  '}${line}`);
}

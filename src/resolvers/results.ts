import type { GraphQLResolveInfo } from 'graphql';
import { batchesOf, type RowBatch } from '../execution/response/batches.ts';
import { createLink, type DownloadFormat } from '../execution/response/downloads.ts';
import { RawJson } from '../execution/response/raw-json.ts';
import {
  pageWindow,
  type Explanation,
  type PageArguments,
  type Read,
  type SealedPage,
} from '../execution/reads/read.ts';
import type { Field } from '../plan/field.ts';
import { pageInfoOf, type PageInfo } from './connection.ts';
import type { Context } from './context.ts';
import { queryRead, type StatementArguments } from './plans.ts';
import { resultSelection, SelectedField, type ResultSelection } from './selection.ts';

export { batchesOf, type RowBatch, type DownloadFormat, type Explanation };
export type Stats = Omit<Read['usage'], 'asOf'> & {
  readonly project?: string;
  readonly asOf: number;
  readonly elapsedMs: number;
};

const PAGE_FIELDS = ['rows', 'nodes', 'edges', 'pageInfo'];

/** Holds what the operation selected, and nothing else. */
export interface Result {
  readonly read: Read;
  readonly stats: Stats;
  readonly fields?: readonly Field[];
  readonly rows?: RawJson;
  readonly pageInfo?: PageInfo;
  readonly totalCount?: number;
  readonly plan?: Explanation;
}

export async function resultOf(read: Read, args: PageArguments, info: GraphQLResolveInfo): Promise<Result> {
  return runRead(read, args, resultSelection(SelectedField.root(info).children()), (page) =>
    RawJson.arrayOf(page.rows),
  );
}

/** Runs what the selected fields need, once for all of them, so that a failure belongs to the root field. */
export async function runRead(
  read: Read,
  args: PageArguments,
  { names, wantsCursors }: ResultSelection,
  rowsOf: (page: SealedPage) => RawJson | void,
): Promise<Result> {
  const startedAt = Date.now();
  pageWindow(args, read.scope.access.limits);
  const total = names.has('totalCount');
  const needsPage = PAGE_FIELDS.some((name) => names.has(name)) || (names.has('stats') && !total);

  // With nothing else to run, explaining still shows whether the read is valid and allowed.
  const needsPlan = names.has('plan') || (!needsPage && (names.has('fields') || !total));
  const plan = needsPlan ? await read.explain() : undefined;
  const page = needsPage ? await read.page(args, { total, cursors: wantsCursors }) : undefined;
  const totalCount = total && !page ? await read.count() : page?.total;
  return {
    read,
    plan,
    totalCount,
    fields: page?.fields ?? plan?.fields,
    rows: (page && rowsOf(page)) ?? undefined,
    pageInfo: page && pageInfoOf(page, page.rows.count),
    stats: {
      ...read.usage,
      project: read.project,
      asOf: read.usage.asOf ?? startedAt,
      elapsedMs: Math.max(0, Date.now() - startedAt),
    },
  };
}

export function dryRun(
  args: StatementArguments & { readonly location?: string | null },
  context: Context,
): Promise<Explanation> {
  return queryRead({ ...args, options: { location: args.location } }, context).dryRun();
}

export async function downloadUrl(read: Read, format: DownloadFormat, context: Context): Promise<string> {
  return context.linkUrl(await createLink(read, format));
}

export function batchRows(batch: RowBatch): RawJson {
  return RawJson.arrayOf(batch.rows);
}

import { afterRow, totalOrder } from '../../plan/keyset.ts';
import { distinctOutputs, isPanel, outputKey, unionOf, type PanelPlan } from '../../plan/panels.ts';
import { allOf, type Measure, type Select } from '../../plan/plan.ts';
import type { Compiled } from '../../sql/compile.ts';
import type { Dialect } from '../../sql/dialect.ts';
import { compileGroupingSets, MAX_GROUPING_KEYS, type PanelWindow } from '../../sql/panels.ts';
import { jsonPages, type JsonPage } from '../json-rows.ts';
import type { Relation } from '../relation.ts';
import type { Panel, PanelEngine } from './panels.ts';
import type { Page, PageRequest } from './reader.ts';

/** Makes a relation of a statement, for one plan's tables. */
export type Compiler = (compile: (dialect: Dialect) => Compiled) => Relation;

/** Reading and filtering the rows again costs about as much as this many plain measures. */
const SCAN_COST = 2;

/** Pages of an order that can differ between runs come from a snapshot, which is one panel's own. */
export function isLocalPanel(plan: Select, { after, wantsCursors }: PageRequest): plan is PanelPlan {
  if (!isPanel(plan) || plan.fields.length === 0) return false;
  return totalOrder(plan) ? !after || after.kind === 'key' : !after && !wantsCursors;
}

/** Such a measure keeps every value, or is slow for each. */
function isCostly({ function: name, column }: Measure): boolean {
  return name === 'COUNT_DISTINCT' || name === 'APPROX_QUANTILE' || column?.type.type === 'BIGNUMERIC';
}

/** GROUPING SETS works out every measure for every set of keys, which must not cost more than the scans that it saves. */
function fits(panels: readonly Panel[]): boolean {
  const sources = panels.map(({ plan }) => plan.from);
  const { keys, measures } = unionOf(panels.map(({ plan }) => plan)).from;
  const sets = measuresBySet(sources);
  const isWantedByAll = (measure: Measure): boolean =>
    sets.every((own) => own.some((each) => outputKey(each) === outputKey(measure)));
  const apart = sources.reduce((cost, source) => cost + SCAN_COST + source.measures.length, 0);
  return (
    keys.length <= MAX_GROUPING_KEYS &&
    measures.filter(isCostly).every(isWantedByAll) &&
    SCAN_COST + sets.length * measures.length <= apart
  );
}

/** For each set of keys, the measures that its panels ask for. */
function measuresBySet(sources: readonly PanelPlan['from'][]): Measure[][] {
  const sets = new Map<string, Measure[]>();
  for (const { keys, measures } of sources) {
    const set = distinctOutputs(keys).map(outputKey).toSorted().join();
    sets.set(set, [...(sets.get(set) ?? []), ...measures]);
  }
  return [...sets.values()];
}

function windowOf({ plan, request: { first, offset, after, wantsCursors } }: Panel): PanelWindow {
  const where = allOf(plan.where, after?.kind === 'key' ? afterRow(plan.orderBy, after.keys) : undefined);
  return { plan: { ...plan, where }, limit: first + 1, offset, withSortKeys: wantsCursors };
}

function pageOf({ plan, request }: Panel, { rows, sortKeysAt }: JsonPage): Page {
  return {
    fields: plan.fields,
    rows: rows.slice(0, request.first),
    hasNext: rows.count > request.first,
    positionAfter: (row) => ({ kind: 'key', keys: plan.orderBy.length > 0 ? sortKeysAt(row) : [] }),
  };
}

/** Runs panels on tables that DuckDB holds. If their statement fails, each runs alone, and so gets only its own error. */
export function localPanels(compilerFor: (plan: Select, signal: AbortSignal) => Promise<Compiler>): PanelEngine {
  async function read(panels: readonly Panel[], signal: AbortSignal): Promise<JsonPage[]> {
    const windows = panels.map(windowOf);
    const compiler = await compilerFor(unionOf(panels.map(({ plan }) => plan)), signal);
    let selects: Compiled[] = [];
    const head = compiler((dialect) => {
      const compiled = compileGroupingSets(windows, dialect);
      selects = compiled.selects;
      return { ...(selects[0] as Compiled), sql: compiled.head };
    });
    const parts = windows.map(({ plan, limit, withSortKeys }, index) => ({
      ...(selects[index] as Compiled),
      shape: plan.shape,
      sortKeys: withSortKeys ? plan.orderBy.length : 0,
      atMost: limit,
      maxBytes: (panels[index] as Panel).request.maxBytes,
    }));
    return jsonPages(head, parts, signal);
  }

  return {
    alwaysWaits: false,
    fits,
    async together(panels, signal) {
      const pages = await read(panels, signal).catch(() => undefined);
      return pages?.map((page, index) => async () => pageOf(panels[index] as Panel, page));
    },
  };
}

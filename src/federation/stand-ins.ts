import { folded, type Token } from '../duckdb/guard/tokens.ts';
import { GadwallError } from '../errors.ts';
import type { TableInfo } from '../plan/catalog.ts';
import type { Field } from '../plan/field.ts';
import { datasetId, tableId } from '../plan/ids.ts';
import { quoteName } from '../sql/duckdb-types.ts';
import { chainAt, replaceTokens } from './names.ts';
import type { ResolvedQuery } from './resolve.ts';

/** The local view that a query reads in place of a table. */
export interface StandIn {
  readonly table: TableInfo;
  readonly schema: string;
  /** With its schema, and quoted. It ends in the table's own name, by which the query can qualify columns. */
  readonly name: string;
  /** The table of fetched rows that lies behind it. */
  readonly rows: string;
  readonly fields: readonly Field[];
  /** The indexes of the tokens that name it in FROM clauses. */
  readonly places: number[];
}

/** One stand-in for each table, and the query with their names in place of the tables'. */
export function withStandIns({ analysis, mentions }: ResolvedQuery): { standIns: StandIn[]; tokens: Token[] } {
  const tokens = [...analysis.tokens];
  const words = new Set(tokens.flatMap((_, index) => chainAt(tokens.slice(index, index + 1), 0).map(folded)));
  const standIns = new Map<string, StandIn>();
  const taken = new Set<string>();
  for (const { table, start, length } of mentions) {
    const id = tableId(table.ref);
    if (table.fields.length === 0) {
      throw new GadwallError('INVALID_QUERY', `${id} has no schema, so it has no rows to read.`, {
        staleMetadata: true,
      });
    }
    let standIn = standIns.get(id);
    if (!standIn) {
      // BigQuery tells apart names that differ in case alone.
      const schema = quoteName(datasetId(table.ref) + (taken.has(folded(id)) ? ` ${standIns.size}` : ''));
      const pseudoFields = table.pseudoFields?.filter(({ name }) => words.has(folded(name))) ?? [];
      const name = `${schema}.${quoteName(table.ref.table)}`;
      const fields = [...table.fields, ...pseudoFields];
      standIn = { table, schema, name, rows: `rows${standIns.size}`, fields, places: [] };
      standIns.set(id, standIn);
      taken.add(folded(id));
    }
    standIn.places.push(start);
    replaceTokens(tokens, start, length, standIn.name);
  }
  requalifyColumns(tokens, [...standIns.values()]);
  return { standIns: [...standIns.values()], tokens };
}

/** Follows the renaming in columns such as project.dataset.table.column. */
function requalifyColumns(tokens: Token[], standIns: readonly StandIn[]): void {
  for (let start = 0; start < tokens.length; start++) {
    const chain = tokens[start - 1]?.key === '.' ? [] : chainAt(tokens, start);
    for (const count of [3, 2]) {
      if (chain.length < count || tokens[start + count * 2 - 1]?.key !== '.') continue;
      const matching = (spell: (name: string) => string): StandIn[] =>
        standIns.filter(({ table: { ref } }) =>
          [ref.project, ref.dataset, ref.table]
            .slice(-count)
            .every((part, at) => spell(part) === spell(chain[at] ?? '')),
        );
      const [standIn] = [matching(String), matching(folded)].find(({ length }) => length === 1) ?? [];
      if (!standIn) continue;
      replaceTokens(tokens, start, count * 2 - 1, standIn.name);
      break;
    }
  }
}

import type { Config } from '../../config.ts';
import { candidateResources, containsResource, nameOf, type Resource } from '../../config/grant-scope.ts';
import type { TableInfo } from '../../plan/catalog.ts';
import { findField, type Field } from '../../plan/field.ts';
import type { Filter } from '../../plan/filter.ts';
import { parseTableId, tableId } from '../../plan/ids.ts';
import { cellOrderOf } from '../../plan/values/order.ts';
import { quoteText } from '../../sql/duckdb-types.ts';

/**
 * DuckDB skips rows a group at a time, and decodes a group's dictionaries of text to read any row of it. At this size a
 * short page costs half what it does at 32,768, and a full scan costs no more. Smaller groups gain nothing.
 */
export const ROW_GROUP_SIZE = 8192;

/** DuckDB does not store the size in the file. */
export function attachSql(path: string, catalog: string): string {
  return `ATTACH ${quoteText(path)} AS ${catalog} (ROW_GROUP_SIZE ${ROW_GROUP_SIZE})`;
}

/** What the configuration says of how a table will be read. */
export interface ConfiguredUse {
  /** The columns that row rules tie to a claim. */
  readonly pinned: readonly string[];
  /** From `expose`, and so only a promise. */
  readonly key?: readonly string[];
  /** The columns by which relations find its rows. */
  readonly linked: readonly string[];
  readonly isExposed: boolean;
  /** A mirror's own, which takes the place of both the pinned columns and the table's clustering. */
  readonly clustering?: readonly string[];
}

/** How a table's rows should lie in DuckDB. Each name is that of a column whose cells `cellOrderOf` can compare. */
export interface Layout {
  /** Ascending, with NULL last. Two rows seldom tie in it. Empty where rows stay in order of arrival. */
  readonly order: readonly string[];
  readonly indexed: readonly string[];
  /** A key that DuckDB enforces. */
  readonly primaryKey?: readonly string[];
  /** A key that nothing enforces. */
  readonly promisedKey?: readonly string[];
}

/** How many further columns tell rows apart where neither a key nor a time of day does. */
const TIE_BREAKERS = 2;

export type DeclaredTable = Pick<TableInfo, 'fields' | 'primaryKey' | 'clustering' | 'partitioning' | 'foreignKeys'>;

export function tableUse(config: Pick<Config, 'projects' | 'roles' | 'expose'>, ref: Resource): ConfiguredUse {
  const rules = Object.values(config.roles)
    .flatMap(({ grants }) => grants)
    .filter(({ on }) => candidateResources(on, config).some((scope) => containsResource(scope, ref)))
    .map(({ where }) => pinnedBy(where));
  // Rows have one order. It serves the column that most rules pin, and any that those rules all pin beside it.
  const rulesWith = (name: string): string[][] => rules.filter((rule) => rule.includes(name));
  const [first] = rules.flat().toSorted((a, b) => rulesWith(b).length - rulesWith(a).length);
  const sharing = first === undefined ? [] : rulesWith(first);
  const isThis = (id: string | undefined): boolean =>
    id !== undefined && (/^\w+$/.test(id) ? id : tableId(parseTableId(id))) === nameOf(ref);
  const relations = config.expose.flatMap((entry) => Object.values(entry.relations ?? {}));
  return {
    pinned: sharing[0]?.filter((name) => sharing.every((rule) => rule.includes(name))) ?? [],
    key: config.expose.find(({ sql, name, table }) => isThis(sql ? name : table))?.key,
    linked: relations.filter(({ table }) => isThis(table)).flatMap(({ on }) => Object.values(on)),
    isExposed: config.expose.some(({ sql, table, dataset, project }) =>
      table
        ? isThis(table)
        : !sql && candidateResources(dataset ?? project ?? '', config).some((scope) => containsResource(scope, ref)),
    ),
  };
}

function pinnedBy(rule: Filter | undefined): string[] {
  if (!rule) return [];
  const hasClaim = [rule.eq, rule.in].flat().some((operand) => typeof operand === 'object' && operand !== null);
  return [...(hasClaim && rule.column ? [rule.column.toLowerCase()] : []), ...(rule.and ?? []).flatMap(pinnedBy)];
}

/** A copy from BigQuery has no order of arrival worth keeping, and nothing enforces its primary key. */
export function layoutOf(table: DeclaredTable, use: ConfiguredUse, isCopy: boolean = false): Layout {
  const fields = table.fields.filter(cellOrderOf);
  const known = (names: readonly string[]): string[] => [
    ...new Set(names.flatMap((name) => findField(fields, name)?.name ?? [])),
  ];
  const whole = (names: readonly string[] | undefined): string[] | undefined =>
    names?.length && known(names).length === names.length ? known(names) : undefined;
  const primaryKey = isCopy ? undefined : whole(table.primaryKey);
  const key = whole(use.key ?? table.primaryKey);
  const promisedKey = key?.join() === primaryKey?.join() ? undefined : key;

  const grouping = known(use.clustering ?? [...use.pinned, ...(table.clustering ?? [])]);
  const declared = known([table.partitioning?.column ?? '']);
  const time = declared.length > 0 || grouping.length === 0 ? declared : timeOf(fields, whole(table.primaryKey));
  const leading = [...grouping, ...time];
  const isFine = time.some((name) => ['TIMESTAMP', 'DATETIME'].includes(findField(fields, name)?.type ?? ''));
  const others = fields.map(({ name }) => name).filter((name) => !leading.includes(name));
  const last = key ?? (isFine ? [] : others.slice(0, TIE_BREAKERS));
  const order = leading.length > 0 || isCopy ? known([...leading, ...last]) : [];

  const foreign = use.isExposed
    ? (table.foreignKeys ?? []).flatMap(({ columns }) => columns.map(({ from }) => from))
    : [];
  const lookedUp = known([promisedKey?.findLast((name) => !grouping.includes(name)) ?? '', ...use.linked, ...foreign]);
  // The order finds its first column's values, and DuckDB has its own index of a primary key.
  const indexed = lookedUp.filter((name) => name !== order[0] && name !== primaryKey?.join());
  return { order, indexed, primaryKey, promisedKey };
}

/** A primary key of one integer is taken for a counter, which follows time and is the order of the table's pages. */
function timeOf(fields: readonly Field[], key: readonly string[] | undefined): string[] {
  if (key?.length === 1 && findField(fields, key[0] as string)?.type === 'INT64') return [];
  return ['TIMESTAMP', 'DATETIME', 'DATE']
    .flatMap((wanted) => fields.filter(({ type }) => type === wanted).map(({ name }) => name))
    .slice(0, 1);
}

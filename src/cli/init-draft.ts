import { stringify } from 'yaml';
import { ADMIN } from '../auth/policy.ts';
import type { ExposedTable } from '../catalog/exposed/definition.ts';
import { Read } from '../execution/reads/read.ts';
import { openScope, type ScopeServices } from '../execution/scope.ts';
import { selectGroups } from '../plan/aggregate.ts';
import type { TableInfo } from '../plan/catalog.ts';
import { findField, type Field } from '../plan/field.ts';
import { tableId } from '../plan/ids.ts';

// What `gadwall init` makes of the tables that it sees. It turns on only what it knows, and comments out its guesses.

interface DraftTable {
  readonly id: string;
  readonly table: TableInfo;
  readonly key?: readonly string[];
  readonly keyFrom?: keyof typeof KEY_REMARKS;
}

const KEY_REMARKS = {
  declared: 'its primary key',
  counted: 'no two rows have the same value',
  guessed: 'a guess from the name: use it if no two rows have the same value',
};
const TENANT_COLUMN = /^(?:tenant|org|organi[sz]ation|workspace|account|company|team)(?:_?id)?$/i;

/** `withTenants` adds a commented-out role. */
export async function draftSettings(
  exposed: readonly ExposedTable[],
  services: ScopeServices,
  withTenants: boolean,
): Promise<{ text: string; tableCount: number }> {
  const tables: DraftTable[] = [];
  for (const { id, source } of exposed)
    if (source.kind === 'table') tables.push({ id, table: source.table, ...(await keyOf(source.table, services)) });
  const lines = [
    '# Each entry gets typed fields. To follow a whole dataset as it changes, write "- dataset: project.dataset".',
    tables.length > 0 ? 'expose:' : 'expose: []',
    ...tables.flatMap((each) => entryLines(each, tables)),
    ...(withTenants ? tenantLines(tables) : []),
  ];
  return { text: `${lines.join('\n')}\n`, tableCount: tables.length };
}

/** On one line, so that it can be commented out. */
function inline(value: unknown): string {
  const style = { collectionStyle: 'flow', flowCollectionPadding: false, blockQuote: false, lineWidth: 0 } as const;
  const text = stringify(value, style).trim();
  return text.includes('\n') ? JSON.stringify(value) : text;
}

/** For `customers`: `customer_id`, `customerId` and the like. */
function refersTo({ name }: Field, { ref }: TableInfo): boolean {
  const stem = /^(.+?)_?id$/i.exec(name)?.[1]?.toLowerCase();
  const forms = stem === undefined ? [] : [stem, `${stem}s`, `${stem}es`, stem.replace(/y$/, 'ies')];
  return forms.includes(ref.table.toLowerCase().replace(/_?\*$/, ''));
}

async function keyOf(table: TableInfo, services: ScopeServices): Promise<Pick<DraftTable, 'key' | 'keyFrom'>> {
  if (table.primaryKey) return { key: table.primaryKey, keyFrom: 'declared' };
  const candidates = table.fields.filter(({ type, mode }) => mode !== 'REPEATED' && /^(?:INT64|STRING)$/.test(type));
  const name = (findField(candidates, 'id') ?? candidates.find((field) => refersTo(field, table)))?.name;
  if (name === undefined) return {};
  if (services.connectors.get(table.ref.project)?.capabilities.billed) return { key: [name], keyFrom: 'guessed' };
  const repeats = selectGroups(
    { source: { kind: 'table', table } },
    {
      groupBy: [{ column: name, as: 'key' }],
      measures: [{ as: 'n', function: 'COUNT' }],
      having: { column: 'n', gt: 1 },
    },
  );
  const isUnique = (await new Read(openScope(services, ADMIN, services.stopping), () => repeats, {}).count()) === 0;
  return isUnique ? { key: [name], keyFrom: 'counted' } : {};
}

interface Link {
  readonly from: DraftTable;
  readonly to: DraftTable;
  readonly column: Field;
}

/** Columns that are named after another table of the dataset, and have the type of its key. */
function linksFrom(from: DraftTable, tables: readonly DraftTable[]): Link[] {
  const { ref, fields, foreignKeys = [] } = from.table;
  const declared = foreignKeys.flatMap(({ columns }) => columns.map((pair) => pair.from));
  const targets = tables.filter(
    ({ table, key }) =>
      table !== from.table &&
      key?.length === 1 &&
      table.ref.project === ref.project &&
      table.ref.dataset === ref.dataset,
  );
  return fields.flatMap((column) => {
    const to = targets.find(({ table }) => refersTo(column, table));
    const key = to && findField(to.table.fields, to.key?.[0] ?? '');
    return to && key?.type === column.type && column.mode !== 'REPEATED' && !declared.includes(column.name)
      ? [{ from, to, column }]
      : [];
  });
}

function entryLines(draft: DraftTable, tables: readonly DraftTable[]): string[] {
  const { id, table, key, keyFrom } = draft;
  const lines = [`  - table: ${inline(id)}${id.endsWith('*') ? ' # all of its date shards' : ''}`];
  if (keyFrom) lines.push(`    ${keyFrom === 'guessed' ? '# ' : ''}key: ${inline(key)} # ${KEY_REMARKS[keyFrom]}`);
  for (const { table: target } of table.foreignKeys ?? [])
    lines.push(`    # Its foreign key to ${inline(tableId(target))} is a relation already.`);

  const relations = linksFrom(draft, tables).flatMap(({ to, column }) => {
    const name = column.name.replace(/_?id$/i, '');
    if (!/^[A-Za-z]\w*$/.test(name) || findField(table.fields, name)) return [];
    return [{ name, relation: { table: to.id, on: { [column.name]: to.key?.[0] } }, isSure: to.keyFrom !== 'guessed' }];
  });
  const comment = (isSure: boolean): string => (isSure ? '' : '# ');
  if (relations.length > 0)
    lines.push(`    ${comment(relations.some(({ isSure }) => isSure))}relations: # from the names of columns`);
  return [
    ...lines,
    ...relations.map(({ name, relation, isSure }) => `    ${comment(isSure)}  ${name}: ${inline(relation)}`),
  ];
}

function tenantLines(tables: readonly DraftTable[]): string[] {
  const having = (name: string): DraftTable[] => tables.filter(({ table }) => findField(table.fields, name));
  const names = new Set(tables.flatMap(({ table }) => table.fields.map(({ name }) => name)));
  const [column] = [...names]
    .filter((name) => TENANT_COLUMN.test(name))
    .sort((a, b) => having(b).length - having(a).length);
  const intro = ['', '# Without auth, the gateway serves this machine alone, and every caller is admin.'];
  if (!column) return [...intro, '# To give each tenant their own rows, see docs/security.md.'];
  const where = { column, eq: { claim: 'tenant' } };
  return [
    ...intro,
    `# To give each tenant their own rows, run "gadwall key", put its sha256 below, and uncomment the rest.`,
    '# For the tokens of an identity provider, see docs/sign-in.md.',
    '# auth:',
    '#   apiKeys:',
    "#     - { sha256: '<sha256>', subject: dashboard, role: tenant, claims: { tenant: '<tenant>' } }",
    '# roles:',
    '#   tenant:',
    '#     grants:',
    ...having(column).map(({ id }) => `#       - ${inline({ on: id, allow: ['read'], where })}`),
  ];
}

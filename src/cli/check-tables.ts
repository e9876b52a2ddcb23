import { hasPath } from '../auth/columns.ts';
import { Role } from '../auth/role.ts';
import type { ExposedTable } from '../catalog/exposed/definition.ts';
import type { Config } from '../config.ts';
import { containsResource, nameOf, type Grant, type Resource } from '../config/grant-scope.ts';
import type { CheckResult, Connector } from '../connectors/connector.ts';
import { badInput, GadwallError, quoted } from '../errors.ts';
import { kindsOf } from '../mirrors/index.ts';
import { nameableFields } from '../plan/catalog.ts';
import type { TableRef } from '../plan/ids.ts';
import { columnsOf, type RowSource } from '../plan/rows.ts';
import { checkRuleColumns } from '../auth/row-rules.ts';
import type { Services } from '../services.ts';

// Checks what the configuration says of one project's tables against the tables themselves. Nothing here bills.

interface CheckedProject {
  readonly connector: Connector;
  readonly exposed: readonly ExposedTable[];
}

export async function checkTables(config: Config, services: Services, connector: Connector): Promise<CheckResult[]> {
  const { id } = connector.project;
  const project = { connector, exposed: await services.exposed.complete() };
  const { problems, notes } = services.exposed.findings;
  const results: CheckResult[] = [
    ...problems.map((detail) => ({ name: 'expose', status: 'failed' as const, detail })),
    ...notes.map((detail) => ({ name: 'expose', status: 'warning' as const, detail })),
  ];
  if (problems.length === 0 && services.config.expose.length > 0)
    results.push({ name: 'expose', status: 'ok', detail: `${project.exposed.length} tables` });
  for (const kind of kindsOf(config).filter(({ origin }) => origin.project === id))
    results.push(await attempt(kind.title, async () => void kind.plan(await rowsOf(kind.origin, project), undefined)));
  for (const name of Object.keys(config.roles)) {
    const role = new Role(name, config);
    for (const grant of role.isAdmin ? [] : role.grants.filter(({ scope }) => scope.project === id))
      results.push(await attempt(`the grant of ${name} on ${grant.on}`, () => checkGrant(role, grant, project)));
  }
  return results;
}

/** `work` throws a fault, and gives a warning. */
async function attempt(name: string, work: () => Promise<string | undefined>): Promise<CheckResult> {
  try {
    const detail = await work();
    return { name, status: detail ? 'warning' : 'ok', detail };
  } catch (error) {
    if (!(error instanceof GadwallError)) throw error;
    return { name, status: 'failed', detail: error.message };
  }
}

async function rowsOf(resource: Resource, { connector, exposed }: CheckedProject): Promise<RowSource> {
  const known = exposed.find(({ id }) => id === nameOf(resource));
  const table = !known && resource.table !== undefined && (await connector.getTable(resource as TableRef));
  if (known) return known;
  if (table) return { source: { kind: 'table', table } };
  throw badInput(`There is no table ${quoted(nameOf(resource))}.`);
}

async function checkGrant(role: Role, grant: Grant, project: CheckedProject): Promise<string | undefined> {
  const { scope, allow, where } = grant;
  const columns = [...(grant.columns ?? []), ...(grant.writeColumns ?? [])];
  const isRuled = where !== undefined || columns.length > 0;
  // What is missing may be for this role to create.
  if (allow.includes('ddl')) return undefined;
  if (scope.table !== undefined || scope.select !== undefined) {
    const rows = await rowsOf(scope, project);
    const unknown = columns.find((path) => !hasPath(columnsOf(rows).fields, path));
    if (unknown) throw badInput(`${nameOf(scope)} has no column ${quoted(unknown)}.`);
    if (where) checkRuleColumns(where, columnsOf({ source: rows.source }));
    return undefined;
  }
  if (!isRuled && scope.dataset === undefined) return undefined;
  const refs = (await tablesIn(scope, project)).filter((ref) => role.ruleOn(ref)?.on === grant.on);
  const tables = await Promise.all(refs.map((ref) => project.connector.getTable(ref)));
  const sources = tables.flatMap((table) =>
    table ? [{ owner: nameOf(table.ref), fields: nameableFields(table) }] : [],
  );
  const shown = project.exposed.filter(
    ({ source }) => source.kind === 'table' && containsResource(scope, source.table.ref),
  );
  const all = [...sources, ...shown.map(columnsOf)];
  const unknown = columns.find((path) => all.length > 0 && !all.some(({ fields }) => hasPath(fields, path)));
  if (unknown) throw badInput(`No table in ${grant.on} has the column ${quoted(unknown)}.`);
  const faults = await Promise.all(
    sources.map((each) => attempt('', async () => void (where && checkRuleColumns(where, each)))),
  );
  const [first, ...others] = faults.flatMap(({ detail }) => detail ?? []);
  if (first && others.length + 1 === sources.length) throw badInput(first);
  return first && `The rule does not fit ${others.length + 1} of its tables, so they cannot be used. ${first}`;
}

async function tablesIn({ dataset }: Resource, { connector }: CheckedProject): Promise<TableRef[]> {
  const datasets = dataset === undefined ? (await connector.listDatasets()).map(({ ref }) => ref.dataset) : [dataset];
  const listings = await Promise.all(datasets.map((name) => connector.listTables(name)));
  if (dataset !== undefined && !listings[0]) throw badInput(`There is no dataset ${quoted(dataset)}.`);
  return listings.flatMap((tables = []) => tables.map(({ ref }) => ref));
}

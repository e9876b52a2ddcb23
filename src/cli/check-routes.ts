import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import type { CheckResult } from '../connectors/connector.ts';
import { GadwallError, quoted, type ErrorCode } from '../errors.ts';
import type { Gateway } from '../index.ts';

type RouteOutcome = Omit<CheckResult, 'name'>;
type Row = { readonly id: string; readonly [column: string]: unknown };

export interface LogLine {
  readonly level: string;
  readonly msg: string;
  readonly why?: string;
  readonly how?: string;
  readonly err?: { readonly message?: string };
}

/** What the live check works with. */
export interface Trial {
  readonly project: string;
  readonly tables: { readonly rows: string; readonly mirrored: string };
  readonly filesDir: string;
  readonly hasGrpc: boolean;
  readonly gateway: Gateway;
  /** A second gateway, to which the first one's writes are changes from outside. */
  openMirror(): Promise<Gateway>;
  /** What the gateways have logged during the current route. They fall back by themselves, and only the log says so. */
  readonly log: LogLine[];
  readonly signal: AbortSignal;
}

export interface LiveRoute {
  readonly name: string;
  /** The roles to name where BigQuery's refusal names no permission. */
  readonly roles: readonly IamRole[];
  run(): Promise<RouteOutcome | void>;
}

const ROLES = {
  jobUser: { on: 'the billing project', permission: /bigquery\.jobs\./ },
  readSessionUser: { on: 'the billing project', permission: /bigquery\.readsessions\./ },
  dataEditor: { on: 'the dataset', permission: /bigquery\.(?:tables|datasets)\./ },
};
type IamRole = keyof typeof ROLES;

export function roleAdvice(refusal: string, likely: readonly IamRole[]): string {
  const named = (Object.keys(ROLES) as IamRole[]).filter((role) => ROLES[role].permission.test(refusal));
  const grants = (named.length > 0 ? named : likely).map((role) => `roles/bigquery.${role} on ${ROLES[role].on}`);
  return `It needs ${grants.join(' and ')}.`;
}

/** The value of an operation's one field. Throws its first error. */
export async function ask<T>(gateway: Gateway, query: string, variables: Record<string, unknown>): Promise<T> {
  const { data, errors: [error] = [] } = await gateway.execute({ query, variables });
  if (error) throw new GadwallError((error.extensions?.code ?? 'INTERNAL') as ErrorCode, error.message);
  return Object.values(data ?? {})[0] as T;
}

const TYPES = { id: 'INT64', day: 'DATE', amount: 'NUMERIC', note: 'STRING' };
const DAY_MS = 86_400_000;
/** A mirror copies a table of up to 20 MB whole. Nothing reads this padding, so it is never billed. */
const PADDING = { rows: 24, text: 'x'.repeat(2 ** 20) };
const POLL_MS = 100;

/** The tables expire by themselves, in case the command is killed. */
export function createTable(gateway: Gateway, id: string, expiresAt: Date): Promise<unknown> {
  const fields = Object.entries({ ...TYPES, padding: 'STRING' }).map(([name, type]) => ({ name, type }));
  const options = { partitioning: { column: 'day', unit: 'DAY' }, expiresAt: expiresAt.toISOString() };
  const query = `mutation($id: ID!, $fields: [FieldInput!]!, $options: TableOptions) {
    createTable(id: $id, fields: $fields, options: $options) { id }
  }`;
  return ask(gateway, query, { id, fields, options });
}

/** A row whose values would not survive rounding or a wrong encoding. */
function sampleRow(index: number): Row {
  return {
    id: String(2n ** 62n + BigInt(index)),
    day: new Date(Date.now() - (index % 3) * DAY_MS).toISOString().slice(0, 10),
    amount: '12345678901234567890.123456789',
    note: `"é" ${index}`,
  };
}

function requireRows(found: readonly Row[], expected: readonly Row[]): void {
  const [got, wanted] = [found, expected].map((rows) => rows.toSorted((a, b) => a.id.localeCompare(b.id))) as [
    Row[],
    Row[],
  ];
  if (isDeepStrictEqual(got, wanted)) return;
  const at = [...got, undefined].findIndex((row, index) => !isDeepStrictEqual(row, wanted[index]));
  throw new GadwallError('INTERNAL', `The row ${quoted(wanted[at])} came back as ${quoted(got[at])}.`);
}

/** Scans a table, compares its rows, and says what served them. */
async function readBack(
  gateway: Gateway,
  table: string,
  expected: readonly Row[],
  options?: object,
): Promise<string[]> {
  const { rows, stats } = await ask<{ rows: Row[]; stats: { servedBy: string[] } }>(
    gateway,
    `query($table: ID!, $columns: [String!], $options: ReadOptions) {
      scan(table: $table, columns: $columns, options: $options) { rows stats { servedBy } }
    }`,
    { table, columns: Object.keys(TYPES), options },
  );
  requireRows(rows, expected);
  return stats.servedBy;
}

async function load({ gateway, filesDir }: Trial, table: string, rows: readonly Row[]): Promise<void> {
  await writeFile(
    join(filesDir, 'rows.ndjson'),
    rows.map((row) => `${JSON.stringify(row)}\n`),
  );
  // A job that outlived the command must not make the table again.
  const destination = { table, writeDisposition: 'WRITE_APPEND', createDisposition: 'CREATE_NEVER' };
  const query =
    'mutation($destination: Destination!) { load(source: { path: "rows.ndjson" }, destination: $destination) { id } }';
  await ask(gateway, query, { destination });
}

function insert({ gateway }: Trial, table: string, row: Row): Promise<unknown> {
  const query = 'mutation($table: ID!, $rows: Rows!) { insertRows(table: $table, rows: $rows) { affectedRows } }';
  return ask(gateway, query, { table, rows: [row] });
}

function warningIn(log: readonly LogLine[]): string | undefined {
  const line = log.find(({ level }) => level === 'warn');
  return line && `${line.msg}: ${line.why ?? line.err?.message ?? 'no reason was given.'}`;
}

/** Each route checks the rows that it leaves or reads, and can run even though an earlier one failed. */
export function routesOf(trial: Trial): LiveRoute[] {
  const { gateway, project, log } = trial;
  const table = trial.tables.rows;
  let held: Row[] = [];
  const nowHolds = (rows: Row[]): Promise<string[]> => readBack(gateway, table, (held = rows), { maxStalenessMs: 0 });
  const fallback = (consequence: string, advice?: string): RouteOutcome => ({
    status: 'warning',
    detail: [consequence, warningIn(log), advice].filter(Boolean).join(' '),
  });
  // An obstacle is logged once, during whichever route first meets it.
  let grpcObstacle = trial.hasGrpc ? undefined : 'apiEndpoint is set and grpcEndpoint is not.';
  return [
    {
      name: 'Storage Write',
      roles: ['dataEditor'],
      async run() {
        const row = sampleRow(0);
        await insert(trial, table, row);
        held = [row];
        grpcObstacle ??= warningIn(log);
        if (grpcObstacle) return { status: 'warning', detail: `Inserts will run as SQL. ${grpcObstacle}` };
        return undefined;
      },
    },
    {
      name: 'Storage Read',
      roles: ['readSessionUser', 'jobUser'],
      async run() {
        const servedBy = await nowHolds(held);
        if (isDeepStrictEqual(servedBy, ['BIGQUERY_STORAGE'])) return undefined;
        const advice = warningIn(log) ? roleAdvice('', ['readSessionUser']) : 'See the settings under read.';
        return fallback('Scans will run as queries.', grpcObstacle ?? advice);
      },
    },
    {
      name: 'load',
      roles: ['jobUser', 'dataEditor'],
      async run() {
        const rows = [1, 2].map(sampleRow);
        await load(trial, table, rows);
        await nowHolds([...held, ...rows]);
      },
    },
    {
      name: 'query',
      roles: ['jobUser'],
      async run() {
        const query = `query($project: ID!, $sql: String!) {
          query(project: $project, sql: $sql, options: { transport: REST }) { rows }
        }`;
        const sql = `SELECT ${Object.keys(TYPES).join(', ')} FROM \`${table}\``;
        requireRows((await ask<{ rows: Row[] }>(gateway, query, { project, sql })).rows, held);
      },
    },
    {
      name: 'DML',
      roles: ['jobUser', 'dataEditor'],
      async run() {
        const [updated, deleted] = [sampleRow(3), sampleRow(4)];
        const query = `mutation($table: ID!, $rows: Rows!, $set: JSON!, $updated: Filter!, $deleted: Filter!) {
          upsertRows(table: $table, key: ["id"], rows: $rows) { affectedRows }
          updateRows(table: $table, set: $set, where: $updated) { affectedRows }
          deleteRows(table: $table, where: $deleted) { affectedRows }
        }`;
        const [set, rows] = [{ note: 'changed' }, [updated, deleted]];
        const only = ({ id }: Row): object => ({ column: 'id', eq: id });
        await ask(gateway, query, { table, rows, set, updated: only(updated), deleted: only(deleted) });
        await nowHolds([...held, { ...updated, ...set }]);
      },
    },
    { name: 'incremental mirror', roles: ['jobUser', 'dataEditor'], run: () => tryMirror(trial) },
  ];
}

export const MIRRORED_COLUMNS = Object.keys(TYPES);

async function tryMirror(trial: Trial): Promise<RouteOutcome | undefined> {
  const { log, signal } = trial;
  const table = trial.tables.mirrored;
  const rows = Array.from({ length: PADDING.rows }, (_, index) => sampleRow(index));
  await load(
    trial,
    table,
    rows.map((row) => ({ ...row, padding: PADDING.text })),
  );
  const mirror = await trial.openMirror();
  for (;;) {
    const query = 'query($table: ID!) { table(id: $table) { mirror { state error } } }';
    const found = await ask<{ mirror: { state: string; error: string | null } }>(mirror, query, { table });
    if (found.mirror.error) throw new GadwallError('UNAVAILABLE', found.mirror.error);
    if (found.mirror.state === 'FRESH') break;
    await sleep(POLL_MS, undefined, { signal });
  }
  const added = sampleRow(PADDING.rows);
  await insert(trial, table, added);
  await ask(mirror, 'mutation($table: ID!) { refreshMirror(table: $table, changesOnly: true) { id } }', { table });
  const servedBy = await readBack(mirror, table, [...rows, added]);
  if (!servedBy.includes('MIRROR')) throw new GadwallError('UNAVAILABLE', 'The mirror did not answer a scan.');
  const ofMirror = log.filter((line) => 'table' in line);
  const why = warningIn(ofMirror);
  if (!why && ofMirror.findLast(({ how }) => how)?.how === 'parts') return undefined;
  return { status: 'warning', detail: `Each refresh will copy the whole table. ${why ?? ''}`.trim() };
}

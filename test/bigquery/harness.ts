import { pino } from 'pino';
import { afterAll, afterEach, beforeAll } from 'vitest';
import { bigQueryProject } from '../../src/config/bigquery.ts';
import { createBigQueryConnector } from '../../src/connectors/bigquery/index.ts';
import { GadwallError } from '../../src/errors.ts';
import { nameableFields } from '../../src/plan/catalog.ts';
import { projectFields, resolvePath } from '../../src/plan/field.ts';
import { bindFilter, bindOrder } from '../../src/plan/filter.ts';
import { parseTableId } from '../../src/plan/ids.ts';
import { startDouble } from '../support/double/index.ts';
import { rowsOf, startEngine } from '../support/engine.ts';

export const MB = 2 ** 20;
export const GB = 2 ** 30;

export const field = (name, type, more = {}) => ({ name, type, mode: 'NULLABLE', ...more });
export const range = (count, from = 1) => Array.from({ length: count }, (_, index) => from + index);
export const idsOf = (rows) => rows.map(({ id }) => Number(id));
export const failureOf = (promise) =>
  promise.then(
    () => Promise.reject(new Error('It did not fail.')),
    (error) => error,
  );

/** Rows with ids from 1, and a `kind` that has ties and NULLs. */
export function numbered(count, more = {}) {
  return {
    fields: [field('id', 'INT64'), field('kind', 'STRING')],
    rows: range(count).map((id) => ({ id: String(id), kind: id % 4 === 0 ? null : `k${id % 3}` })),
    ...more,
  };
}

export function generated(count, more = {}) {
  const { fields } = numbered(0);
  return { fields, generated: { count, idColumn: 'id', row: (i) => ({ kind: `kind number ${i}` }) }, ...more };
}

/** Fields as BigQuery's REST API spells them. */
export function apiFields(fields) {
  return fields.map(({ rangeOf, ...rest }) => ({ ...rest, ...(rangeOf && { rangeElementType: { type: rangeOf } }) }));
}

/** A call's context, with a meter that records what it is asked. */
export function callContext({ cap = 10 * GB, ...more } = {}) {
  const checkCap = (bytes) => {
    if (bytes > cap) throw new GadwallError('COST_LIMIT', `${bytes} bytes are past the cap.`);
  };
  const meter = {
    cap,
    reservations: [],
    spent: 0,
    async reserve(asked) {
      checkCap(asked ?? cap);
      const entry = { asked, settled: undefined };
      meter.reservations.push(entry);
      return { bytes: asked ?? cap, settle: async (billed) => void (entry.settled = billed) };
    },
    spend: async (bytes) => checkCap((meter.spent += bytes)),
  };
  const { signal } = new AbortController();
  return { signal, timeoutMs: 0, transport: 'AUTO', labels: {}, meter, usage: { servedBy: new Set() }, ...more };
}

/** The locks and notes that one file's connectors share, as replicas do. */
function keysInMemory() {
  const [records, holders] = [new Map(), new Map()];
  return {
    hold(id, signal, work) {
      const run = () => (
        signal.throwIfAborted(),
        work(records.get(id), async (record) => void records.set(id, record))
      );
      return holders.set(id, (holders.get(id) ?? Promise.resolve()).then(run, run)).get(id);
    },
  };
}

/** A double and an engine for one test file. Faults, settings, the log and connectors last for one test. */
export function useBigQuery(options = {}) {
  const connectors = [];
  let started;
  let settings;
  const keys = keysInMemory();
  const harness = {
    double: undefined,
    dataDir: '',
    engine: undefined,
    async connect(config = {}, id = harness.double.project) {
      const { apiEndpoint, grpcEndpoint, accessToken } = harness.double;
      const base = { engine: 'bigquery', apiEndpoint, grpcEndpoint, credentials: { accessToken } };
      const logs = [];
      const connector = await createBigQueryConnector({
        id,
        config: bigQueryProject.parse({ ...base, retries: { minDelay: 1, maxDelay: 5 }, ...config }),
        engine: started.engine,
        keys,
        logger: pino({ level: 'debug' }, { write: (line) => logs.push(line) }),
      });
      connectors.push(connector);
      return { ...connector, ...readers(connector), logs };
    },
  };
  beforeAll(async () => {
    [harness.double, started] = await Promise.all([startDouble(options), startEngine()]);
    Object.assign(harness, { dataDir: started.dataDir, engine: started.engine });
    settings = { ...harness.double.settings };
  });
  afterEach(async () => {
    harness.double.faults.clear();
    await Promise.all(connectors.splice(0).map((connector) => connector.close()));
    Object.assign(harness.double.settings, settings);
    harness.double.log.clear();
  });
  afterAll(() => Promise.all([harness.double.close(), started.stop()]));
  return harness;
}

function readers(connector) {
  const project = connector.project.id;
  async function pageOf(plan, request = {}, context = callContext()) {
    const defaults = { first: 100, offset: 0, wantsTotal: false, wantsCursors: false, maxBytes: GB };
    const page = await connector.page(await plan, { ...defaults, ...request }, context);
    const rows = JSON.parse(`[${page.rows.bytes.toString().slice(0, -1)}]`);
    // Positions travel as JSON.
    const cursorAt = (row) => JSON.parse(JSON.stringify(page.positionAfter(row)));
    const end = request.wantsCursors && rows.length > 0 ? cursorAt(rows.length - 1) : undefined;
    return { ...page, rows, cursorAt, end, servedBy: [...context.usage.servedBy] };
  }
  return {
    pageOf,
    table: (name) => connector.getTable(parseTableId(`${project}.${name}`)),
    sql: (sql, params = [], more = {}) => ({ kind: 'statement', project, sql, params, ...more }),
    async scan(name, { columns, where, orderBy = [], shape, ...source } = {}) {
      const table = await connector.getTable(parseTableId(`${project}.${name}`));
      const nameable = { owner: name, fields: nameableFields(table) };
      return {
        kind: 'select',
        from: { kind: 'table', table, ...source },
        fields: columns ? projectFields(columns.map((path) => resolvePath(nameable.fields, path, name))) : table.fields,
        where: where && bindFilter(where, nameable),
        orderBy: bindOrder(orderBy, nameable),
        shape,
      };
    },
    allOf: async (plan, context = callContext()) => rowsOf((await connector.read(await plan, context)).parts),
    async walk(plan, first, settings = {}) {
      const rows = [];
      for (let page; page?.hasNext ?? true; rows.push(...page.rows)) {
        page = await pageOf(plan, { first, wantsCursors: true, after: page?.end }, callContext(settings));
      }
      return rows;
    },
  };
}

import { rmSync } from 'node:fs';
import { pino } from 'pino';
import { describe } from 'vitest';
import { ADMIN } from '../../src/auth/policy.ts';
import { parseConfig } from '../../src/config.ts';
import { batchesOf } from '../../src/execution/response/batches.ts';
import { Read } from '../../src/execution/reads/read.ts';
import { openScope } from '../../src/execution/scope.ts';
import { projectFields, resolvePath } from '../../src/plan/field.ts';
import { bindFilter, bindOrder } from '../../src/plan/filter.ts';
import { columnsOf, selectRows } from '../../src/plan/rows.ts';
import { startServices } from '../../src/services.ts';
import { startDouble } from '../support/double/index.ts';
import { storeTable, withStore } from '../support/embedded-store.ts';
import { projectOn, temporaryDirectory } from '../support/gateway.ts';
import { restField, useTarget } from '../support/targets.ts';

// Runs hand-built plans along the road that every read takes, below GraphQL.

export const parsed = (rows) => Array.from({ length: rows.count }, (_, row) => JSON.parse(rows.text(row)));

/** `selectRows`, from names and a Filter. */
export function select(origin, paths, { where, orderBy = [], on, ...rest } = {}) {
  const columns = columnsOf(origin);
  const fields = projectFields(paths.map((path) => resolvePath(columns.fields, path, columns.owner)));
  return selectRows(
    origin,
    { fields, where: where && bindFilter(where, columns), orderBy: bindOrder(orderBy, columns), ...rest },
    on,
  );
}

async function planTarget(tables, double) {
  const dataDir = temporaryDirectory();
  const project = double?.project ?? 'local';
  for (const [name, { fields, primaryKey, view, ...spec }] of Object.entries(double ? tables : {})) {
    const keys = primaryKey && { tableConstraints: { primaryKey: { columns: primaryKey } } };
    double.addTable(
      `data.${name}`,
      view ? { view: { query: view } } : { ...spec, ...keys, fields: fields.map(restField) },
    );
  }
  await withStore(dataDir, async (database) => {
    for (const [name, table] of Object.entries(double ? {} : tables)) await storeTable(database, 'data', name, table);
  });
  const projects = double && { [project]: projectOn(double, { read: { windowRows: 4 } }) };
  const services = await startServices(parseConfig({ dataDir, projects }), pino({ level: 'silent' }));
  const scope = () => openScope(services, ADMIN, new AbortController().signal);
  const read = (plan, options) => new Read(scope(), () => plan, options);
  const origins = {};
  for (const table of Object.keys(tables)) {
    origins[table] = {
      source: { kind: 'table', table: await scope().catalog.requireTable({ project, dataset: 'data', table }) },
    };
  }
  return {
    double,
    origins,
    read,
    project: services.connectors.get(project).project,
    parameter: (name) => `${double ? '@' : '$'}${name}`,
    rows: async (plan, first, options) =>
      parsed((await read(plan, options).page({ first }, { total: false, cursors: false })).rows),
    async walk(plan, first) {
      const rows = [];
      for (let after; ;) {
        const page = await read(plan).page({ first, after }, { total: false, cursors: true });
        rows.push(...parsed(page.rows));
        if (!page.hasNext) return rows;
        after = page.cursorAt(page.rows.count - 1);
      }
    },
    async streamed(plan, options) {
      const rows = [];
      for await (const batch of await batchesOf(read(plan, options), 3)) rows.push(...parsed(batch.rows));
      return rows;
    },
    async stop() {
      await services.close();
      await double?.close();
      rmSync(dataDir, { recursive: true });
    },
  };
}

export function describePlans(name, tables, suite) {
  describe(`${name}, on the embedded engine`, () =>
    suite(
      useTarget(() => planTarget(tables)),
      false,
    ));
  describe(`${name}, on the BigQuery double`, () =>
    suite(
      useTarget(async () => planTarget(tables, await startDouble())),
      true,
    ));
}

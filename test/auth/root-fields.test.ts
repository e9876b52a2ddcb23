import { setTimeout as sleep } from 'node:timers/promises';
import { buildClientSchema, getIntrospectionQuery } from 'graphql';
import { expect, test } from 'vitest';
import { column } from '../support/targets.ts';
import { describeSecured, secured, writesOf } from './support.ts';

const REFUSED = Symbol('refused');
const tables = { things: { fields: [column('id', 'INT64')], rows: [{ id: '1' }], primaryKey: ['id'] } };

/** For each root field: a use of it that admin may make, and what a role without grants gets. Run in this order. */
function usesOf(project, job) {
  const [table, made, dataset] = ['data.things', 'data.made', 'more'].map((name) => `"${project}.${name}"`);
  const sql = `project: "${project}", sql: "SELECT 1 AS id"`;
  const federated = `sql: "SELECT id + 10 AS id FROM \`${project}.data.things\`"`;
  const interval = '(intervalMs: 60000)';
  const typedWhere = 'where: { id: { eq: 4 } }';
  const where = 'where: { column: "id", eq: 2 }';
  const file = project === 'local' ? 'things.csv' : 'gs://bucket/things.csv';
  return {
    query: {
      viewer: ['{ role }', { role: 'nobody' }],
      projects: ['{ id }', []],
      project: [`(id: "${project}") { id }`, null],
      dataset: [`(id: "${project}.data") { id }`, null],
      table: [`(id: ${table}) { id }`, null],
      job: [`(id: "${job}") { id }`, null],
      scan: [`(table: ${table}) { rows }`],
      aggregate: [`(table: ${table}, measures: [{ as: "n", function: COUNT }]) { rows }`],
      query: [`(${sql}) { rows }`],
      dryRun: [`(${sql}) { statementType }`],
      federatedQuery: [`(${federated}) { rows }`],
      advice: ['{ yaml }'],
      usage: ['{ reads }'],
      things: ['{ nodes { id } }'],
      things_by_key: ['(id: 1) { id }'],
      things_aggregate: ['{ nodes { count } }'],
      picked: ['{ nodes { id } }'],
      picked_aggregate: ['{ nodes { count } }'],
    },
    subscription: {
      scan: [`(table: ${table}) { rows }`],
      query: [`(${sql}) { rows }`],
      job: [`(id: "${job}") { id }`],
      federatedQuery: [`(${federated}) { rows }`],
      tableChanged: [`(id: ${table}) { id }`],
      things_stream: ['{ nodes { id } }'],
      picked_stream: ['{ nodes { id } }'],
      things_live: [`${interval} { nodes { id } }`],
      things_aggregate_live: [`${interval} { nodes { count } }`],
      picked_live: [`${interval} { nodes { id } }`],
      picked_aggregate_live: [`${interval} { nodes { count } }`],
    },
    mutation: {
      createDataset: [`(id: ${dataset}) { id }`],
      alterDataset: [`(id: ${dataset}, description: "x") { id }`],
      deleteDataset: [`(id: ${dataset})`],
      createTable: [`(id: ${made}, fields: [{ name: "id", type: INT64 }]) { id }`],
      alterTable: [`(id: ${made}, change: { addColumn: { name: "x", type: BOOL } }) { id }`],
      deleteTable: [`(id: ${made})`],
      createView: [`(id: "${project}.data.view", sql: "SELECT 1 AS id") { id }`],
      insertRows: [`(table: ${table}, rows: [{ id: 2 }]) { affectedRows }`],
      upsertRows: [`(table: ${table}, rows: [{ id: 3 }], key: ["id"]) { affectedRows }`],
      updateRows: [`(table: ${table}, ${where}, set: { id: 2 }) { affectedRows }`],
      deleteRows: [`(table: ${table}, ${where}) { affectedRows }`],
      execute: [`(${sql}) { id }`],
      extract: [`(table: ${table}, uris: ["${file}"]) { id }`],
      load: [
        `(source: { ${project === 'local' ? `path: "${file}"` : `uris: ["${file}"]`} }, destination: { table: ${made} }, options: { autodetect: true }) { id }`,
      ],
      copyTable: [`(source: ${table}, destination: { table: "${project}.data.copy" }) { id }`],
      cancelJob: [`(id: "${job}") { id }`],
      clearCache: [''],
      insertFrom: [`(table: ${table}, ${federated}) { affectedRows }`],
      refreshMirror: [`(table: ${table}) { id }`],
      insert_things: ['(rows: [{ id: 4 }]) { affectedRows }'],
      upsert_things: ['(rows: [{ id: 5 }]) { affectedRows }'],
      update_things: [`(${typedWhere}, set: { id: 4 }) { affectedRows }`],
      delete_things: [`(${typedWhere}) { affectedRows }`],
    },
  };
}

const config = (project) => ({
  ...secured({ nobody: {}, reader: { grants: [{ on: project, allow: ['read'] }] } }),
  expose: [
    { table: `${project}.data.things`, name: 'things' },
    { name: 'picked', project, sql: 'SELECT id FROM data.things' },
  ],
  mirrors: project === 'local' ? [] : [{ table: `${project}.data.things`, maxStaleness: '5m' }],
});

async function firstOf(results) {
  for await (const result of results) return result;
}

/** A typed field that a role may not use is not in its schema. */
function outcomeOf({ data, errors }) {
  const [error] = errors ?? [];
  const isRefusal =
    ['FORBIDDEN', 'NOT_FOUND'].includes(error?.extensions.code) || error?.message.startsWith('Cannot query field');
  return isRefusal && !data?.result ? REFUSED : (errors ?? data.result);
}

describeSecured('every root field', tables, config, (target) => {
  /** Writes until the subscription has heard of it. */
  async function whileChanging(waiting) {
    const things = writesOf(target.admin, target.id('things'));
    for (let id = 100; ; id++) {
      await things.insert([{ id }]);
      if (await Promise.race([waiting, sleep(500)])) return waiting;
    }
  }

  test('has a use in this file', async () => {
    const schema = buildClientSchema(await target.admin.data(getIntrospectionQuery()));
    for (const [type, uses] of Object.entries(usesOf(target.project))) {
      expect(Object.keys(schema.getRootType(type).getFields()).sort()).toEqual(Object.keys(uses).sort());
    }
  });

  test('serves admin, gives a role without grants nothing, and lets a reader change nothing and send no SQL', async () => {
    const { execute } = await target.admin.data(
      `mutation { execute(project: "${target.project}", sql: "SELECT 1") { id } }`,
    );
    for (const [type, uses] of Object.entries(usesOf(target.project, execute.id))) {
      for (const [name, [rest, expected = REFUSED]] of Object.entries(uses)) {
        const operation = `${type} { result: ${name}${rest} }`;
        const ask = (client) => firstOf(client.sse(operation));
        expect((await target.post({ query: operation })).status, operation).toBe(401);
        expect(outcomeOf(await ask(target.as('nobody'))), operation).toEqual(expected);
        if (type === 'mutation' || rest.includes('sql:'))
          expect(outcomeOf(await ask(target.as('reader'))), operation).toBe(REFUSED);
        const served = await (name === 'tableChanged' ? whileChanging(ask(target.admin)) : ask(target.admin));
        if (name === 'refreshMirror' && target.project === 'local')
          expect(served.errors[0].message).toMatch('no mirror');
        else expect(served, operation).toEqual({ data: { result: expect.anything() } });
      }
    }
  });
});

import { describe, expect, test } from 'vitest';
import { collect } from '../support/client.ts';
import { failure, field, useProject } from './support.ts';

const db = useProject();
const ROUNDS = 12;

/** Each distinct outcome of `reads`, which run over and over while `change` does. */
async function outcomesDuring(change, reads) {
  const outcomes = Object.fromEntries(Object.keys(reads).map((name) => [name, new Set()]));
  let isChanging = true;
  const readers = Object.entries(reads).map(async ([name, read]) => {
    while (isChanging) outcomes[name].add(await read().catch((error) => error.code ?? error.message));
  });
  try {
    for (let round = 0; round < ROUNDS; round++) await change(round);
  } finally {
    isChanging = false;
    await Promise.all(readers);
  }
  return outcomes;
}

function expectOnly(outcomes, right, errors) {
  const wrong = Object.entries(outcomes).flatMap(([name, seen]) =>
    [...seen].filter((each) => ![...right, ...errors].includes(each)).map((each) => `${name}: ${each}`),
  );
  expect(wrong).toEqual([]);
  expect(Object.keys(outcomes).filter((name) => !right.some((each) => outcomes[name].has(each)))).toEqual([]);
}

const textOf = ([row]) => JSON.stringify(row, Object.keys(row).sort());
const dataOf = ({ data, errors }) => (errors ? Promise.reject(errors[0].extensions) : Object.values(data)[0]);
const linkTo = async (table) => (await db.read({ table }, 'downloadUrl(format: NDJSON)')).downloadUrl;

async function download(url) {
  const response = await fetch(new URL(url, db.url));
  const body = JSON.parse(await response.text());
  return response.ok ? [body] : dataOf(body);
}

function readsOf(name) {
  const sql = `SELECT * FROM d.${name}`;
  const table = `local.d.${name}`;
  const streamed = async (call) => (await dataOf((await collect(db.sse(`subscription { ${call} { rows } }`)))[0])).rows;
  const reads = {
    sql: () => db.select(sql),
    scan: () => db.scan(name),
    view: () => db.scan(`${name}_view`),
    federated: async () => (await db.one(`{ federatedQuery(sql: "SELECT * FROM ${table}") { rows } }`)).rows,
    sqlStream: () => streamed(`query(project: "local", sql: "${sql}")`),
    scanStream: () => streamed(`scan(table: "${table}")`),
    download: async () => download(await linkTo(table)),
    job: async () =>
      (await db.one(`mutation { execute(project: "local", sql: "${sql}") { result { rows } } }`)).result.rows,
    copy: () =>
      db.copy(name, `${name}_copy`, { writeDisposition: 'WRITE_TRUNCATE' }).then(() => db.scan(`${name}_copy`)),
  };
  return Object.fromEntries(Object.entries(reads).map(([key, read]) => [key, () => read().then(textOf)]));
}

async function whileReplaced(name, selects) {
  const replace = (round) => db.execute(`CREATE OR REPLACE TABLE d.${name} AS SELECT ${selects[round % 2]}`);
  await replace(1);
  await db.view(`${name}_view`, `SELECT * FROM d.${name}`);
  return outcomesDuring(replace, readsOf(name));
}

describe('a read sees one schema', { timeout: 60_000 }, () => {
  test('while the columns change places', async () => {
    const outcomes = await whileReplaced('moved', ['100 AS price, 2 AS qty', '2 AS qty, 100 AS price']);
    expectOnly(outcomes, ['{"price":"100","qty":"2"}'], ['ABORTED']);
  });

  test('while the columns change their types', async () => {
    const outcomes = await whileReplaced('retyped', [
      `1 AS n, 2::BIGINT AS note`,
      `1.5::DOUBLE AS n, 'say "hi"' AS note`,
    ]);
    expectOnly(outcomes, ['{"n":"1","note":"2"}', String.raw`{"n":1.5,"note":"say \"hi\""}`], ['ABORTED']);
  });

  test('while tables and datasets come and go', async () => {
    const change = async () => {
      await db.execute('CREATE SCHEMA e; CREATE TABLE e.t AS SELECT 1 AS n; CREATE VIEW e.v AS FROM e.t');
      await db.execute('DROP TABLE e.t; DROP SCHEMA e CASCADE');
    };
    const reads = {
      listing: () =>
        db.data('{ project(id: "local") { datasets { nodes { tables { nodes { rowCount fields { name } } } } } } }'),
      table: () => db.table('e.t'),
      scan: () => db.scan('e.t'),
      // For a while the view has no table, and so no columns.
      view: () => db.scan('e.v').catch((error) => error.code === 'INVALID_QUERY' || Promise.reject(error)),
      count: () => db.read({ table: 'local.e.t' }, 'totalCount'),
      sql: () => db.select('FROM e.t'),
      federated: () => db.one('{ federatedQuery(sql: "FROM local.e.t") { rows } }'),
    };
    const outcomes = await outcomesDuring(
      change,
      Object.fromEntries(Object.entries(reads).map(([name, read]) => [name, () => read().then(() => 'read')])),
    );
    const unexpected = Object.entries(outcomes).flatMap(([name, seen]) =>
      [...seen].filter((each) => !['read', 'NOT_FOUND', 'ABORTED'].includes(each)).map((each) => `${name}: ${each}`),
    );
    expect(unexpected).toEqual([]);
    expect([...outcomes.listing, ...outcomes.table]).toEqual(['read', 'read']);
  });

  test('a link that is older than a change of type is refused', async () => {
    await db.create('linked', [field('note', 'INT64')]);
    const url = await linkTo('local.d.linked');
    await db.execute(`CREATE OR REPLACE TABLE d.linked AS SELECT '1","admin":"yes' AS note`);
    expect(await failure(download(url))).toMatchObject({ code: 'ABORTED' });
  });
});

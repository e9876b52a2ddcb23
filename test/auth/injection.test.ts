import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { RECEIPTS_TABLE } from '../../src/connectors/embedded/store.ts';
import { startGateway } from '../support/gateway.ts';
import { column } from '../support/targets.ts';
import { describeSecured, failureOf, secured, sign, withCallers, writesOf } from './support.ts';

const PIECES = [
  "'",
  '"',
  '`',
  '\\',
  "''",
  '--',
  '/*',
  '*/',
  '#',
  ';',
  '\n',
  '%',
  '_',
  '?',
  '$1',
  '@p1',
  ')',
  ' OR TRUE',
  '\\x27',
  '😀',
  '{{projectId}}',
];
const texts = fc.array(fc.constantFrom(...PIECES), { minLength: 1, maxLength: 5 }).map((pieces) => pieces.join(''));
const AWKWARD = [...new Set(["' OR '1'='1", "\\' OR TRUE --", ...fc.sample(texts, { seed: 4, numRuns: 8 })])];
const [TABLE, TENANT, NOTE] = ['select from-table', "tenant' OR 'a'='a", 'note -- #%'];

const tables = {
  [TABLE]: {
    fields: [column(TENANT, 'STRING'), column(NOTE, 'STRING')],
    rows: [{ [TENANT]: 'other', [NOTE]: 'foreign' }],
  },
};
const config = (project) => {
  const where = { column: TENANT, eq: { claim: 'tenant' } };
  return secured({
    tenant: { grants: [{ on: `${project}.data.${TABLE}`, allow: ['read', 'insert', 'update', 'delete'], where }] },
  });
};

describeSecured('under awkward names', tables, config, (target) => {
  test.each(AWKWARD)('%j stays a value as a claim, a filter and a cell', async (text) => {
    const client = target.as(await sign({ role: 'tenant', tenant: text }));
    const table = target.id(TABLE);
    const writes = writesOf(client, table);
    const own = (note) => [{ [TENANT]: text, [NOTE]: note }];
    const is = (value) => ({ column: NOTE, eq: value });

    expect(await writes.insert([{ [NOTE]: text }])).toBe(1);
    // Unordered, BigQuery is given a row restriction; ordered, a query with parameters.
    for (const orderBy of [undefined, [{ column: NOTE }]]) {
      expect(await client.rows({ table, orderBy })).toEqual(own(text));
      expect(
        await client.rows({ table, orderBy, where: { column: NOTE, in: [text, 'foreign'], contains: text } }),
      ).toEqual(own(text));
      expect(await client.rows({ table, orderBy, where: is(`x${text}`) })).toEqual([]);
    }
    expect(await writes.update(is(text), { [NOTE]: text + text })).toBe(1);
    expect(await writes.upsert(own(text), [TENANT])).toBe(1);
    expect((await failureOf(client.rows({ table, columns: [text] }))).code).toBe('BAD_INPUT');
    expect(await writes.remove(is(text))).toBe(1);
    expect(await target.admin.rows({ table })).toEqual(tables[TABLE].rows);
  });
});

test("embedded SQL reaches no file, no other project and none of the gateway's own tables", async () => {
  const grants = [{ on: 'local', allow: ['read', 'sql', 'insert', 'update', 'delete', 'ddl'] }];
  const projects = { local: { engine: 'duckdb' }, other: { engine: 'duckdb' } };
  const gateway = withCallers(await startGateway({ projects, ...secured({ engineer: { grants } }) }));
  onTestFinished(gateway.stop);
  const run = (client, project, sql) =>
    client.data('mutation($project: ID!, $sql: String!) { execute(project: $project, sql: $sql) { id } }', {
      project,
      sql,
    });
  for (const project of ['local', 'other'])
    await run(
      gateway.admin,
      project,
      `CREATE SCHEMA ${project}_data; CREATE TABLE ${project}_data.t AS SELECT '${project} words' AS a`,
    );
  // DuckDB itself may use this directory, so only the gateway's guard keeps SQL out of it.
  const [file, copy] = ['file.csv', 'copy.csv'].map((name) => join(gateway.dataDir, 'gadwall-temp', name));
  writeFileSync(file, 'a\nfile words\n');
  const engineer = gateway.as('engineer');
  expect(await engineer.rows({ project: 'local', sql: 'FROM local_data.t' })).toEqual([{ a: 'local words' }]);

  const sources = [
    `'${file}'`,
    `read_csv('${file}')`,
    `read_text('${file}')`,
    `glob('${file}')`,
    `query('FROM ''${file}''')`,
    'other.other_data.t',
    'other_data.t',
    RECEIPTS_TABLE,
    'duckdb_tables()',
    'duckdb_databases()',
    'duckdb_settings()',
    "(SELECT current_setting('temp_directory'))",
  ];
  const ways = sources.flatMap((source) => [
    () => engineer.rows({ project: 'local', sql: `SELECT * FROM ${source}` }),
    () => engineer.rows({ table: 'local.local_data.t', rowRestriction: `EXISTS (SELECT 1 FROM ${source})` }),
    () => run(engineer, 'local', `CREATE TABLE local_data.copy AS SELECT * FROM ${source}`),
    () =>
      engineer.data('mutation($sql: String!) { createView(id: "local.local_data.v", sql: $sql) { id } }', {
        sql: `SELECT * FROM ${source}`,
      }),
  ]);
  const statements = [
    `COPY local_data.t TO '${copy}'`,
    `ATTACH '${copy}'`,
    `DELETE FROM ${RECEIPTS_TABLE}`,
    'SET threads = 1',
  ];
  for (const [index, way] of [...ways, ...statements.map((sql) => () => run(engineer, 'local', sql))].entries()) {
    const error = await failureOf(way());
    expect(error?.code, String(sources[index >> 2] ?? index)).toMatch(
      /INVALID_QUERY|FORBIDDEN|NOT_FOUND|UNSUPPORTED|READ_ONLY/,
    );
    expect(error.message).not.toContain('words');
  }
  expect(existsSync(copy)).toBe(false);
});

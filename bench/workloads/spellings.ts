import assert from 'node:assert/strict';
import { rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { DuckDBInstance } from '@duckdb/node-api';
import { clientOf } from '../../test/support/client.ts';
import { figure } from '../support/measure.ts';
import { startGadwall } from '../support/processes.ts';

const ROWS = Number(process.env.BENCH_SPELLING_ROWS ?? 200_000);
const AT = `TIMESTAMP '2024-01-01' + to_seconds(i * 701)`;
const AMOUNT = 'hash(i + 1) % 10000000 / 100';
const PLAIN = {
  id: 'i',
  customer: 'hash(i) % 100000',
  status: `['paid', 'shipped', 'pending'][1 + i % 3]`,
  amount: AMOUNT,
  paid: 'i % 2 = 0',
  day: `CAST(${AT} AS DATE)`,
  at: AT,
  note: `'Order ' || hash(i + 2) % 100000000`,
};
const TYPES = {
  id: 'INT64',
  customer: 'INT64',
  status: 'STRING',
  amount: 'FLOAT64',
  paid: 'BOOL',
  day: 'DATE',
  at: 'DATETIME',
  note: 'STRING',
};
const JSON_LINES = { copy: 'FORMAT json', extension: 'jsonl' };

/** Each changes the plain orders in one way. `fields` gives the schema, where a type is never detected. */
const SPELLINGS = {
  'plain CSV': {},
  '17-digit floats': { columns: { amount: `printf('%.17g', ${AMOUNT})` } },
  'AM/PM times': { columns: { at: `strftime(${AT}, '%-m/%-d/%Y %-I:%M:%S %p')` } },
  'fractions and offsets': {
    columns: { at: `strftime(${AT}, '%d %b %Y %H:%M:%S.%g +0100')` },
    types: { at: 'TIMESTAMP' },
  },
  'semicolons, 1.234,56 and 31.01.2024': {
    columns: { amount: `translate(format('{:,.2f}', ${AMOUNT}), ',.', '.,')`, day: `strftime(${AT}, '%d.%m.%Y')` },
    copy: `DELIMITER ';'`,
  },
  'accountants’ brackets': {
    columns: { amount: `format(CASE WHEN i % 2 = 0 THEN '({:,.2f})' ELSE '{:,.2f}' END, ${AMOUNT})` },
  },
  'NA in numbers': { columns: { amount: `CASE WHEN i % 9 = 0 THEN 'NA' ELSE CAST(${AMOUNT} AS VARCHAR) END` } },
  'every cell quoted': { copy: 'FORCE_QUOTE *' },
  'padded cells': { columns: { status: `${PLAIN.status} || '  '`, customer: `' ' || ${PLAIN.customer}` } },
  'a JSON column': {
    columns: { note: `json_object('n', i, 'tags', ['a', 'b'])` },
    types: { note: 'JSON' },
    fields: true,
  },
  'JSON lines': JSON_LINES,
  'JSON lines with 17-digit floats': { ...JSON_LINES, columns: { amount: `${AMOUNT} / 7` } },
  'JSON lines with a column of mixed kinds': {
    ...JSON_LINES,
    columns: { note: `CASE WHEN i % 2 = 0 THEN json_object('n', i) ELSE to_json('none') END` },
    types: { note: 'JSON' },
  },
};
const LOAD = `mutation($path: String!, $table: ID!, $fields: [FieldInput!]) {
  load(source: { path: $path }, destination: { table: $table }, options: { fields: $fields }) {
    outputRows destination { fields { name type } } }
  deleteTable(id: $table) }`;

/** The rate at which an embedded project loads ordinary spellings, beside that of a plain file. Best of two. */
export default async function spellings({ directory, report, running }) {
  const filesDir = directory;
  const gadwall = await running(startGadwall(directory, { projects: { local: { engine: 'duckdb', filesDir } } }));
  const client = clientOf(gadwall.url);
  await client.data('mutation { createDataset(id: "local.bench") { id } }');
  const writer = await (await DuckDBInstance.create(':memory:', { autoinstall_known_extensions: 'false' })).connect();
  let plainRate;
  for (const [name, { columns, types, fields, copy = 'FORMAT csv', extension = 'csv' }] of Object.entries(SPELLINGS)) {
    const path = `orders.${extension}`;
    const values = Object.entries({ ...PLAIN, ...columns }).map(([column, sql]) => `${sql} AS "${column}"`);
    await writer.run(`COPY (SELECT ${values} FROM range(${ROWS}) AS _(i)) TO '${join(filesDir, path)}' (${copy})`);
    const expected = Object.entries({ ...TYPES, ...types }).map(([column, type]) => ({ name: column, type }));
    let rate = 0;
    for (let round = 0; round < (plainRate ? 2 : 4); round++) {
      const startedAt = performance.now();
      const { load } = await client.data(LOAD, { path, table: 'local.bench.orders', fields: fields && expected });
      rate = Math.max(rate, statSync(join(filesDir, path)).size / 1000 / (performance.now() - startedAt));
      assert.deepEqual(load, { outputRows: ROWS, destination: { fields: expected } });
    }
    rmSync(join(filesDir, path));
    plainRate ??= rate;
    report({
      workload: `Load of ${name}`,
      gadwall: `${figure(rate)} MB/s`,
      peer: `plain CSV: ${figure(plainRate)} MB/s`,
      result: `${figure(rate / plainRate)}x its rate`,
      goal: 'at least 0.33x',
    });
  }
  writer.closeSync();
}

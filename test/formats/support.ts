import { readdirSync, writeFileSync } from 'node:fs';
import { afterAll, beforeAll, expect } from 'vitest';
import { readFile } from '../../src/formats/read/index.ts';
import { jsonRows } from '../../src/duckdb/json-rows.ts';
import { startEngine } from '../support/engine.ts';

export const field = (name, type, more = {}) => ({ name, type, mode: 'NULLABLE', ...more });

/** An engine for one test file, and ways to load a file's content into it and read the table back. */
export function useLoader() {
  const loader = { load, refusal };
  let stop;
  beforeAll(async () => {
    ({ engine: loader.engine, stop } = await startEngine());
    loader.database = await loader.engine.scratch();
  });
  afterAll(() => stop());

  async function load(name, content, options = {}, { path = loader.engine.tempFiles().newPath(), ...context } = {}) {
    const { engine, database } = loader;
    writeFileSync(path, content);
    const before = readdirSync(engine.tempDir);
    let tries = 0;
    const file = await readFile({ path, name }, options, { engine, database, ...context }, async (rows) => {
      tries++;
      await database.transaction((session) => session.run(`CREATE OR REPLACE TABLE loaded AS ${rows.sql}`));
      return rows;
    }).finally(() => expect(readdirSync(engine.tempDir)).toEqual(before));
    let json = '';
    const relation = { database, query: { sql: 'FROM loaded' }, fields: file.fields };
    for await (const rows of jsonRows([relation], ',', {})) json += rows.bytes.toString();
    const rows = JSON.parse(`[${json.slice(0, -1)}]`);
    const types = Object.fromEntries(file.fields.map(({ name, type }) => [name, type]));
    const column = (key) => rows.map((row) => row[key]);
    return { ...file, json, rows, types, column, tries, isDirect: file.sql.includes(path) };
  }

  /** The code, message and hint with which a file is refused. */
  async function refusal(...file) {
    const error = await load(...file).then(
      ({ json }) => expect.unreachable(`The file was loaded as ${json.slice(0, 200)}`),
      (thrown) => thrown,
    );
    if (error.name !== 'GadwallError') throw error;
    const text = `${error.code}: ${error.message} ${error.details.hint ?? ''}`;
    expect(text).not.toContain(loader.engine.tempDir);
    return text;
  }

  return loader;
}

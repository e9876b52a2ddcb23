import { expect, test } from 'vitest';
import { column } from '../support/targets.ts';
import { codeOf, describeSecured, secured, sign, writesOf } from './support.ts';

const table = { fields: [column('id', 'INT64')], rows: [{ id: '1' }] };
const tables = { open: table, ruled: table, inbox: table, hidden: table, tmp_a: table };
const rootOf = (project) => (project === 'local' ? '' : 'gs://bucket/');

function config(project) {
  const on = (name, allow, more) => ({ on: `${project}.data.${name}`, allow, ...more });
  const prefixes = [`${rootOf(project)}shared/`];
  const roles = {
    analyst: { grants: [{ on: project, allow: ['read', 'sql', 'insert'] }] },
    engineer: { grants: [{ on: project, allow: ['sql', 'insert', 'update', 'delete', 'ddl'] }] },
    watcher: { grants: [{ on: project, allow: ['jobs'] }] },
    mover: {
      grants: [
        on('open', ['read', 'extract'], { prefixes }),
        on('ruled', ['read', 'insert'], { where: { column: 'id', eq: 2 } }),
        on('inbox*', ['load'], { prefixes }),
      ],
    },
    builder: { grants: [on('tmp_*', ['ddl']), on('own_*', ['ddl', 'read'])] },
  };
  return secured(roles, { anonymous: 'analyst' });
}

describeSecured('permissions', tables, config, (target) => {
  const id = (name) => `"${target.id(name)}"`;
  const mutate = (who, field) => (who ? target.as(who) : target).data(`mutation { result: ${field} }`);
  const execute = (who, sql, rest = '') =>
    mutate(who, `execute(project: "${target.project}", sql: "${sql}" ${rest}) { id }`);
  const extract = (name, file) =>
    mutate('mover', `extract(table: ${id(name)}, uris: ["${rootOf(target.project)}${file}"]) { id }`);
  const load = (file, destination, options = '') => {
    const source = target.double ? `uris: ["gs://bucket/${file}"]` : `path: "${file}"`;
    return mutate('mover', `load(source: { ${source} }, destination: { ${destination} } ${options}) { id }`);
  };
  const append = (name) => `table: ${id(name)}, writeDisposition: WRITE_APPEND`;

  test('sql alone runs no statement that writes', async () => {
    const writes = [
      'DELETE FROM data.hidden WHERE TRUE',
      'SELECT 1; DROP TABLE data.hidden',
      'WITH d AS (DELETE FROM data.hidden RETURNING id) SELECT * FROM d',
    ];
    for (const sql of writes)
      expect(await codeOf(execute('analyst', sql)), sql).toMatch(/FORBIDDEN|INVALID_QUERY|READ_ONLY/);
    const replacing = `destination: { table: ${id('hidden')}, writeDisposition: WRITE_TRUNCATE }`;
    expect(await codeOf(execute('analyst', 'SELECT 2 AS id', replacing))).toBe('FORBIDDEN');
    expect(await target.admin.rows({ table: target.id('hidden') })).toEqual(table.rows);
    await execute('engineer', 'UPDATE data.hidden SET id = 1 WHERE TRUE');
  });

  test('a filter in a write needs read, since the count of matches would tell the values', async () => {
    const { update, remove, upsert } = writesOf(target.as('engineer'), target.id('open'));
    const probe = { column: 'id', gt: 100 };
    expect([await codeOf(update(probe, { id: 1 })), await codeOf(remove(probe))]).toEqual(['FORBIDDEN', 'FORBIDDEN']);
    expect(await codeOf(upsert([{ id: 1 }], ['id']))).toBeUndefined();
  });

  test('a job is seen, read and cancelled by its owner, and seen with jobs', async () => {
    const { result } = await execute('analyst', 'SELECT 7 AS n');
    const query = `{ job(id: "${result.id}") { result { rows } } }`;
    expect(await target.as('analyst').data(query)).toEqual({ job: { result: { rows: [{ n: '7' }] } } });
    for (const other of ['engineer', await sign({ sub: 'analyst', role: 'analyst' })]) {
      expect(await target.as(other).data(query)).toEqual({ job: null });
      expect(await codeOf(mutate(other, `cancelJob(id: "${result.id}") { id }`))).toBe('NOT_FOUND');
    }
    expect((await mutate('watcher', `cancelJob(id: "${result.id}") { id }`)).result).toEqual(result);
    expect(await codeOf(target.as('watcher').data(query))).toBe('FORBIDDEN');
  });

  test('anonymous callers share no job and no idempotency key', async () => {
    const { result } = await execute(undefined, 'SELECT 7 AS n');
    expect(await target.data(`{ job(id: "${result.id}") { sql } }`)).toEqual({ job: null });
    expect(await codeOf(writesOf(target, target.id('inbox')).insert([{ id: 2 }], 'key'))).toBe('FORBIDDEN');
  });

  test('a key and a token with one subject do not share idempotency keys', async () => {
    const token = await sign({ sub: 'analyst', role: 'analyst' });
    expect(await writesOf(target.as('analyst'), target.id('inbox')).insert([{ id: 2 }], 'key')).toBe(1);
    expect(await writesOf(target.as(token), target.id('inbox')).insert([{ id: 3 }, { id: 4 }], 'key')).toBe(2);
  });

  test('files are extracted and loaded only under the prefixes', async () => {
    await extract('open', 'shared/open.csv');
    await load('shared/open.csv', append('inbox'), 'options: { csv: { skipLeadingRows: 1 } }');
    for (const file of ['open.csv', 'shared2/open.csv', 'shared/../open.csv', 'share*.csv', '/shared/open.csv']) {
      expect(await codeOf(extract('open', file)), file).toBe('FORBIDDEN');
      expect(await codeOf(load(file, append('inbox'))), file).toBe('FORBIDDEN');
    }
    const reference = 'options: { referenceFileSchemaUri: "gs://other/a.parquet" }';
    expect(await codeOf(load('shared/a.parquet', append('inbox'), reference))).toBe('FORBIDDEN');
    expect(await codeOf(extract('ruled', 'shared/ruled.csv'))).toBe('FORBIDDEN');
  });

  test('load alone neither creates, empties nor redefines a table', async () => {
    const into = (destination) => codeOf(load('shared/open.csv', destination));
    expect(await into(append('inbox_new'))).toBe('NOT_FOUND');
    expect(await into(append('hidden'))).toBe('NOT_FOUND');
    expect(await into(`table: ${id('inbox')}, writeDisposition: WRITE_TRUNCATE_DATA`)).toBe('FORBIDDEN');
    expect(await into(`${append('inbox')}, schemaUpdates: [ALLOW_FIELD_ADDITION]`)).toBe('FORBIDDEN');
  });

  test('a copy neither starts nor ends in a ruled or hidden table', async () => {
    const copy = (from, to) =>
      codeOf(mutate('mover', `copyTable(source: ${id(from)}, destination: { ${append(to)} }) { id }`));
    expect(await copy('open', 'inbox')).toBeUndefined();
    expect(await copy('ruled', 'inbox')).toBe('FORBIDDEN');
    expect(await copy('open', 'ruled')).toBe('FORBIDDEN');
    expect(await copy('hidden', 'inbox')).toBe('NOT_FOUND');
  });

  test('ddl holds only where it is granted, and a rename gains nothing', async () => {
    const rename = (to) =>
      codeOf(mutate('builder', `alterTable(id: ${id('tmp_a')}, change: { renameTo: "${to}" }) { id }`));
    const create = (name) =>
      codeOf(
        mutate('builder', `createTable(id: ${id(name)}, fields: [{ name: "a", type: BOOL }], replace: true) { id }`),
      );
    expect([await rename('own_a'), await rename('hidden'), await rename('tmp_b')]).toEqual([
      'FORBIDDEN',
      'FORBIDDEN',
      undefined,
    ]);
    expect([await create('hidden'), await create('absent'), await create('own_b')]).toEqual([
      'FORBIDDEN',
      'FORBIDDEN',
      undefined,
    ]);
    expect(
      await codeOf(mutate('builder', `createView(id: ${id('own_v')}, sql: "SELECT * FROM data.hidden") { id }`)),
    ).toBe('FORBIDDEN');
    expect(await codeOf(mutate('builder', `deleteDataset(id: "${target.project}.data", cascade: true)`))).toBe(
      'FORBIDDEN',
    );
    expect(await mutate('builder', `deleteTable(id: ${id('hidden')}, ifExists: true)`)).toEqual({ result: false });
    expect(await target.admin.rows({ table: target.id('hidden') })).toEqual(table.rows);
  });
});

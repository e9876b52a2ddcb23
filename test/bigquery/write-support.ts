import { randomBytes } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { parseFields } from '../../src/plan/field-input.ts';
import { bindFilter } from '../../src/plan/filter.ts';
import { parseTableId } from '../../src/plan/ids.ts';
import { checkLoadOptions } from '../../src/plan/load.ts';
import { parseAssignments, parseKey, parseRows } from '../../src/plan/row-set.ts';
import { callContext, useBigQuery } from './harness.ts';

/** One idempotency key. Each `context()` is another try. */
export function idempotencyKey() {
  const key = {
    id: randomBytes(32).toString('hex'),
    note: undefined,
    context: (more = {}) =>
      callContext({
        attempt: { id: key.id, note: key.note, saveNote: async (note) => void (key.note = note) },
        ...more,
      }),
  };
  return key;
}

/** `useBigQuery`, with writable connectors and short ways to write through them. */
export function useWrites() {
  const harness = useBigQuery();
  const ref = (name) => parseTableId(`${harness.double.project}.${name}`);
  const destination = (name, more = {}) => ({
    ref: ref(name),
    writeDisposition: 'WRITE_EMPTY',
    createDisposition: 'CREATE_IF_NEEDED',
    schemaUpdates: [],
    options: {},
    ...more,
  });

  async function writer(config = {}, id = undefined) {
    const bq = await harness.connect({ writable: true, ...config }, id);
    const ddl = (change, context = callContext()) => bq.writer.ddl(change, context);
    const write = async (name, context, partsOf) => {
      const table = await bq.table(name);
      return bq.writer.rows({ ref: table.ref, table, ...partsOf(table) }, context ?? callContext());
    };
    const filter = (where, { fields }) => bindFilter(where, { owner: 'table', fields });
    async function finish(job) {
      let last;
      for await (last of bq.jobs.watch((await job).ref, callContext().signal));
      return last;
    }
    const start = (spec, context = callContext(), deadlineMs = 0) => bq.jobs.start(spec, deadlineMs, context);
    const query = (sql, more = {}) => ({ kind: 'execute', statement: bq.sql(sql), priority: 'INTERACTIVE', ...more });
    const load = (source, name, options = {}, to = {}) => {
      const format = checkLoadOptions(source.name ?? source.uris?.[0] ?? source.path, options);
      return finish(
        start({ kind: 'load', source, destination: destination(name, to), options: { ...options, format } }),
      );
    };
    return {
      ...bq,
      ddl,
      finish,
      start,
      query,
      load,
      create: (name, fields, { options = {}, ifNotExists = false, replace = false } = {}) =>
        ddl({ kind: 'createTable', ref: ref(name), fields: parseFields(fields), options, ifNotExists, replace }),
      alter: async (name, changeOf) => {
        const table = await bq.table(name);
        const column = (wanted) => table.fields.find((field) => field.name === wanted);
        await ddl({ kind: 'alterTable', ref: table.ref, table, change: changeOf(column) });
      },
      insert: (name, rows, context) =>
        write(name, context, (table) => ({ kind: 'insert', rows: parseRows(rows, table) })),
      upsert: (name, input, key, context) =>
        write(name, context, (table) => {
          const rows = parseRows(input, table);
          return { kind: 'upsert', rows, key: parseKey(key, rows, table) };
        }),
      update: (name, where, set, context) =>
        write(name, context, (table) => ({
          kind: 'update',
          where: filter(where, table),
          set: parseAssignments(set, table),
        })),
      remove: (name, where, context) =>
        write(name, context, (table) => ({ kind: 'delete', where: filter(where, table) })),
      rows: async (name) => (await bq.allOf(bq.scan(name))).sort((a, b) => a.id - b.id),
    };
  }

  async function upload(name, content) {
    const path = harness.engine.tempFiles().newPath();
    await writeFile(path, content);
    return { kind: 'upload', path, name, size: Buffer.byteLength(content) };
  }
  return Object.assign(harness, { ref, destination, writer, upload });
}

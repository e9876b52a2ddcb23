import { expect, onTestFinished, test, vi } from 'vitest';
import { Cursors } from '../../src/execution/reads/cursors.ts';
import { federating } from '../federation/setup.ts';
import { gatewayWith, projectsOn, times } from '../limits/support.ts';
import { startDouble } from '../support/double/index.ts';

const PAGE = 'rows pageInfo { endCursor }';
/** What version 0.1 sealed in its cursors. None of these has a `kind`. */
const OLD_POSITIONS = [
  { key: ['1'] },
  { key: ['1'], epoch: 'e' },
  { firstPage: 'p', row: 2, epoch: 'e' },
  { snapshot: 's', row: 2 },
  { federated: true, snapshot: 's', row: 2 },
  { mirror: 'v', at: { key: ['1'] } },
  { row: 2 },
  { project: 'test-project', jobId: 'j', row: 2, at: 0 },
  { scan: 's', row: 2, bytes: 10, progress: 0.5, at: 0 },
];

test('a cursor from an older version has expired, whichever reader it reaches', async () => {
  const double = await startDouble();
  onTestFinished(() => double.close());
  double.addTable('d.t', { fields: [{ name: 'id', type: 'INT64' }], rows: times(5, (id) => ({ id: `${id}` })) });
  const gateway = await gatewayWith({ projects: { ...projectsOn(double), local: { engine: 'duckdb' } } });
  const execute = (sql) =>
    gateway.data('mutation($sql: String!) { execute(project: "local", sql: $sql) { id } }', { sql });
  await execute(`CREATE SCHEMA d; CREATE TABLE d.keyed (id BIGINT PRIMARY KEY); INSERT INTO d.keyed FROM range(5);
    CREATE TABLE d.unkeyed AS FROM d.keyed`);
  const { id } = (await execute('FROM d.keyed')).execute;
  const readJob = async (after) => {
    const query = `query($id: ID!, $after: String) { job(id: $id) { result(first: 2, after: $after) { ${PAGE} } } }`;
    return (await gateway.data(query, { id, after })).job.result;
  };
  const join = 'SELECT id FROM local.d.keyed JOIN "test-project".d.t USING (id)';
  const readFederated = (after) => federating(gateway).ask(join, PAGE, { first: 2, after });
  const reads = [
    { table: 'local.d.keyed' },
    { table: 'local.d.unkeyed' },
    { project: 'local', sql: 'FROM range(5)' },
    { table: 'test-project.d.t' },
    { project: 'test-project', sql: 'SELECT id FROM d.t' },
  ].map((args) => (after) => gateway.read({ ...args, first: 2, after }, PAGE));

  const sealing = vi.spyOn(Cursors.prototype, 'seal');
  onTestFinished(() => sealing.mockRestore());
  for (const read of [...reads, readJob, readFederated]) {
    await read();
    const [cursors, [, binding]] = [sealing.mock.contexts.at(-1), sealing.mock.lastCall];
    for (const position of OLD_POSITIONS) {
      await expect(read(cursors.seal(position, binding, 'key' in position))).rejects.toMatchObject({
        code: 'CURSOR_EXPIRED',
      });
    }
  }
});

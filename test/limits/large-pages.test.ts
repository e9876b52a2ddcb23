import { expect, onTestFinished, test } from 'vitest';
import { startDouble } from '../support/double/index.ts';
import { gatewayWith, projectsOn, times } from './support.ts';

const TABLE = 'test-project.d.wide';
const sql = `sql: "SELECT * FROM \\"test-project\\".d.wide"`;

test.each([
  ['a query', 'query(project: "test-project", sql: "SELECT * FROM d.wide", first: 600) { rows }'],
  ['a scan', `scan(table: "${TABLE}", first: 600, options: { transport: STORAGE }) { rows }`],
  ['a federated query', `federatedQuery(${sql}, first: 600) { rows }`],
  ['a federated query with cursors', `federatedQuery(${sql}, first: 600) { rows pageInfo { endCursor } }`],
])(
  'a page that passes its share of the response asks no more of BigQuery than it does alone: %s',
  async (_, field) => {
    const double = await startDouble();
    onTestFinished(() => double.close());
    const rows = times(500, (n) => ({ text: String(n).padEnd(6000, 'x') }));
    double.addTable('d.wide', { fields: [{ name: 'text', type: 'STRING' }], rows });
    const gateway = await gatewayWith({
      projects: { local: { engine: 'duckdb' }, ...projectsOn(double) },
      limits: { maxResponseBytes: '8MiB' },
      cache: { results: false },
    });
    // These are still running when the large page is given its share.
    double.addTable('d.small', { fields: [{ name: 'id', type: 'INT64' }], rows: [{ id: '1' }] });
    const small = times(
      4,
      (n) =>
        `a${n}: query(project: "test-project", sql: "SELECT ${n} FROM d.small", options: { timeoutMs: 1000 }) { rows }`,
    );
    double.faults.hang('jobs.query', { match: /d\.small/, times: Infinity });
    const billed = () =>
      double.log.of('ReadRows').length +
      double.log.queries.filter((query) => /wide/.test(JSON.stringify(query))).length;
    await gateway.data(`{ ${field} }`);
    const alone = billed();
    const { data } = await gateway.request(`{ ${small.join(' ')} large: ${field} }`);
    expect(data.large.rows).toEqual(rows);
    expect(alone).toBeGreaterThan(0);
    expect(billed() - alone).toBe(alone);
  },
  30_000,
);

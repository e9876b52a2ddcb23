import assert from 'node:assert/strict';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { startDouble } from '../../test/support/double/index.ts';
import { projectOn } from '../../test/support/gateway.ts';
import { figure, post } from '../support/measure.ts';
import { startGadwall } from '../support/processes.ts';

const ROWS_A_DAY = 125_000;
const types = { id: 'INT64', at: 'TIMESTAMP', tenant: 'STRING', amount: 'NUMERIC' };

export const rows = { '5m': 40, '50m': 400 };

/** Builds a mirror with DuckDB held to 1 GB, and then refreshes it after a change to one old partition. */
export default async function mirrorLarge({ directory, report, eachRow }) {
  await eachRow(async (days) => {
    const double = await startDouble();
    const day = (index) => new Date(Date.UTC(2024, 0, 1 + index)).toISOString();
    const count = days * ROWS_A_DAY;
    const row = (n) => ({ tenant: `tenant-${n % 400}`, amount: String(((n * 104_729) % 100_000) / 100) });
    const events = double.addTable('app.events', {
      fields: Object.entries(types).map(([name, type]) => ({ name, type })),
      timePartitioning: { type: 'DAY', field: 'at' },
      generated: { count, idColumn: 'id', row, partitions: Array.from({ length: days }, (_, n) => day(n)) },
    });
    const table = `${double.project}.app.events`;
    const gadwall = await startGadwall(directory, {
      dataDir: `${directory}/${days}`,
      duckdb: { memoryLimit: '1GB' },
      projects: { [double.project]: projectOn(double) },
      mirrors: [{ table, maxStaleness: '24h' }],
    });
    const ask = async (query) => Object.values((await json(await post(gadwall.url, { query }))).data)[0].mirror;
    try {
      const startedAt = performance.now();
      for (let state; state !== 'FRESH'; await sleep(250)) {
        const mirror = await ask(`{ table(id: "${table}") { mirror { state error } } }`);
        assert.equal(mirror.error, null);
        ({ state } = mirror);
      }
      const buildSeconds = (performance.now() - startedAt) / 1000;
      const times = [];
      for (let n = 1; n <= 5; n++) {
        events.append([{ id: -n, at: day(n * 7) }]);
        const before = performance.now();
        const mirror = await ask(
          `mutation { refreshMirror(table: "${table}", changesOnly: true) { mirror { rowCount } } }`,
        );
        times.push(performance.now() - before);
        assert.equal(mirror.rowCount, count + n);
      }
      report({
        workload: `A mirror of ${figure(count)} rows, with DuckDB held to 1 GB (simulated)`,
        gadwall: `built in ${figure(buildSeconds)} s; peak memory ${figure(gadwall.peak() / 2 ** 20)} MiB`,
        result: `one partition refreshed in ${figure(times.sort((a, b) => a - b)[2])} ms`,
        goal: 'the same time at any size',
      });
    } finally {
      await gadwall.stop();
      await double.close();
    }
  });
}

import assert from 'node:assert/strict';
import { json } from 'node:stream/consumers';
import { startDouble } from '../../test/support/double/index.ts';
import { projectOn } from '../../test/support/gateway.ts';
import { figure, post } from '../support/measure.ts';
import { startGadwall } from '../support/processes.ts';

const [DAYS, REFRESHES, BYTES, DAY_MS] = [365, 288, 50e9, 86_400_000];

export const rows = {
  exact: { appendOnly: false, goal: 'under 1/100' },
  'append-only': { appendOnly: true, goal: 'under 1/1,000' },
};

/**
 * What a day of refreshes bills, beside a whole copy each time. The day's rows are streamed in evenly, a late row goes
 * to an old partition every two hours, and the streaming buffer is emptied every 90 minutes. The first copy is left out.
 */
export default async function mirrorDay({ directory, report, eachRow }) {
  await eachRow(async ({ appendOnly, goal }) => {
    const double = await startDouble();
    const day = (index) => new Date(Date.UTC(2024, 0, 1 + index)).toISOString();
    const count = DAYS * REFRESHES;
    const events = double.addTable('app.events', {
      fields: Object.entries({ id: 'INT64', at: 'TIMESTAMP' }).map(([name, type]) => ({ name, type })),
      timePartitioning: { type: 'DAY', field: 'at' },
      generated: { count, idColumn: 'id', row: () => ({}), partitions: Array.from({ length: DAYS }, (_, n) => day(n)) },
      numBytes: BYTES,
    });
    const table = `${double.project}.app.events`;
    const gadwall = await startGadwall(directory, {
      dataDir: `${directory}/${appendOnly}`,
      projects: { [double.project]: projectOn(double) },
      mirrors: [{ table, appendOnly, maxStaleness: '24h' }],
    });
    try {
      const query = `mutation { refreshMirror(table: "${table}", changesOnly: true) { mirror { rowCount } } }`;
      const refresh = async () =>
        assert.deepEqual(await json(await post(gadwall.url, { query })), {
          data: { refreshMirror: { mirror: { rowCount: events.current.count } } },
        });
      await refresh();
      double.log.clear();
      for (let n = 1; n <= REFRESHES; n++) {
        double.advanceClock(DAY_MS / REFRESHES);
        events.stream([{ id: count + n, at: day(DAYS) }, ...(n % 24 === 0 ? [{ id: -n, at: day(n) }] : [])]);
        if (n % 18 === 0) events.flush();
        await refresh();
      }
      const billed = double.log.billedBytes + double.log.storageBytes;
      report({
        workload: `${REFRESHES} refreshes of a 50 GB table${appendOnly ? ', with appendOnly' : ''} (simulated)`,
        gadwall: `${figure(billed / 1e9)} GB billed`,
        peer: `Whole copies: ${figure((REFRESHES * BYTES) / 1e9)} GB`,
        result: `1/${figure((REFRESHES * BYTES) / billed)}`,
        goal,
      });
    } finally {
      await gadwall.stop();
      await double.close();
    }
  });
}

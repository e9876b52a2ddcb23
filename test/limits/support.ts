import { createHash } from 'node:crypto';
import { onTestFinished } from 'vitest';
import { startDouble } from '../support/double/index.ts';
import { projectOn, startGateway } from '../support/gateway.ts';

export const MB = 2 ** 20;
export const sha256 = (text) => createHash('sha256').update(text).digest('hex');
export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

/** 'ok', or the code that the work failed with. */
export const outcome = (work) =>
  work.then(
    () => 'ok',
    (error) => error.code ?? Promise.reject(error),
  );

/** How many of each outcome. */
export async function tally(works) {
  const counts = {};
  for (const name of await Promise.all(works.map(outcome))) counts[name] = (counts[name] ?? 0) + 1;
  return counts;
}

/** A double whose `d.small` bills 10 MiB a query, as does `d.external`, which has no reliable estimate. */
export async function billingDouble() {
  const double = await startDouble();
  const table = { fields: [{ name: 'id', type: 'INT64' }], rows: [{ id: '1' }] };
  double.addTable('d.small', table);
  double.addTable('d.external', { ...table, externalDataConfiguration: { sourceUris: ['gs://b/f'] } });
  double.addTable('d.guarded', { ...table, rowAccessPolicies: true });
  double.addTable('d.guardedLarge', { ...table, rowAccessPolicies: true, numBytes: 300 * MB });
  const generated = { count: 200_000, row: () => ({}), idColumn: 'id' };
  double.addTable('d.long', { fields: table.fields, generated, numBytes: 400 * MB });
  return double;
}

let serial = 0;
/** Each has its own text, so that no two share an execution. */
export const billed = (client, table = 'small') =>
  client.rows({ project: 'test-project', sql: `SELECT id, ${serial++} AS n FROM d.${table}` });

export const bytesLeft = async (client) => (await client.data('{ viewer { bytesLeftToday } }')).viewer.bytesLeftToday;

export const projectsOn = (double, settings) => ({ [double.project]: projectOn(double, settings) });

/** A gateway for one test. */
export async function gatewayWith(config) {
  const gateway = await startGateway(config);
  onTestFinished(gateway.stop);
  return gateway;
}

/** API keys that are their subjects' names, from `{ subject: { role, claims } }`. */
export const keysOf = (callers) =>
  Object.entries(callers).map(([subject, rest]) => ({ sha256: sha256(subject), subject, ...rest }));

export const as = (gateway, subject) => gateway.withHeaders({ authorization: `Bearer ${subject}` });

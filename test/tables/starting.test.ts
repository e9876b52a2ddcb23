import { expect, onTestFinished, test } from 'vitest';
import { parseConfig } from '../../src/config.ts';
import { withServices } from '../../src/cli/offline.ts';
import { collect } from '../support/client.ts';
import { startDouble } from '../support/double/index.ts';
import { projectOn, startGateway } from '../support/gateway.ts';
import { BIGQUERY } from './shop.ts';

const table = { fields: [{ name: 'id', type: 'INT64' }], rows: [{ id: '1' }] };
const COUNT = '{ data_seed { totalCount } }';
const UNAVAILABLE = {
  errors: [{ message: expect.stringContaining('exposed tables'), extensions: { code: 'UNAVAILABLE' } }],
};
const statusOf = async (t, probe) => (await fetch(`${t.url}/${probe}`)).status;

async function outageOf(method) {
  const double = await startDouble();
  onTestFinished(() => double.close());
  double.addTable('data.seed', table);
  double.faults.fail(method, { reason: 'backendError', times: Infinity });
  const projects = { [BIGQUERY]: projectOn(double) };
  return { double, config: { projects, expose: [{ project: BIGQUERY }], cache: { metadataTtl: 50 } } };
}

test.each(['datasets.list', 'tables.get'])(
  'a gateway that starts while %s fails waits for its schema',
  async (method) => {
    const { double, config } = await outageOf(method);
    const t = await startGateway(config);
    onTestFinished(t.stop);
    expect([await statusOf(t, 'readyz'), await statusOf(t, 'healthz')]).toEqual([503, 200]);
    const response = await t.post({ query: COUNT });
    expect([response.status, await response.json()]).toMatchObject([503, UNAVAILABLE]);
    expect(await t.request('{ __schema { queryType { name } } }')).toMatchObject(UNAVAILABLE);
    expect(await collect(t.ws('subscription { data_seed_stream { last } }'))).toMatchObject([UNAVAILABLE]);
    expect(await t.data('{ projects { id } }')).toEqual({ projects: [{ id: BIGQUERY }] });

    // Nothing but the probe asks, as behind a load balancer.
    double.faults.clear();
    await expect.poll(() => statusOf(t, 'readyz'), { timeout: 30_000 }).toBe(200);
    expect(await t.data(COUNT)).toEqual({ data_seed: { totalCount: 1 } });
    await expect(t.data('{ data_later { totalCount } }')).rejects.toMatchObject({ code: 'BAD_INPUT' });

    double.faults.fail('tables.get', { reason: 'backendError', times: Infinity });
    double.addTable('data.later', table);
    await expect.poll(() => t.request('{ data_later { totalCount } }'), { timeout: 30_000 }).toMatchObject(UNAVAILABLE);
    expect(await statusOf(t, 'readyz')).toBe(200);
  },
);

test('no partial schema is printed during an outage', async () => {
  const { config } = await outageOf('tables.list');
  const printing = withServices(parseConfig(config), (services) => services.exposed.complete());
  await expect(printing).rejects.toMatchObject({ code: 'UNAVAILABLE' });
});

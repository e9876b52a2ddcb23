import { useMemo, type ReactNode } from 'react';
import { Provider } from 'urql';
import { useAddress } from '../choices.ts';
import { clientOf } from '../client.ts';
import { Connection } from '../components/Connection.tsx';
import { ActiveUsers } from './ActiveUsers.tsx';
import { Changes } from './Changes.tsx';
import { Heatmap } from './Heatmap.tsx';
import { Histogram } from './Histogram.tsx';
import { LiveEvents } from './LiveEvents.tsx';
import { RevenueByTier, TopCountries } from './Shares.tsx';
import { Viewer } from './Viewer.tsx';

const TENANTS: Record<string, string> = { alder: 'Alder Books', kestrel: 'Kestrel Cycles', tern: 'Tern Coffee' };
const PERIODS = ['90', '28', '7'];
/** Where the demo's events end. With current data, filter by `within: { last: 28, unit: DAY }` instead. */
const END = '2026-01-01';
const DAY_MS = 86_400_000;

function choicesIn(params: URLSearchParams): Record<'tenant' | 'days', string> {
  const oneOf = (name: string, values: string[]): string =>
    values.find((value) => value === params.get(name)) ?? values[0]!;
  return { tenant: oneOf('tenant', Object.keys(TENANTS)), days: oneOf('days', PERIODS) };
}

export function Analytics(): ReactNode {
  const [{ tenant, days }, choose] = useAddress(choicesIn);
  // No query names the tenant. The gateway takes it from the credential, and applies the row rule.
  const client = useMemo(() => clientOf(tenant), [tenant]);
  const where = { occurred_at: { gte: new Date(Date.parse(END) - Number(days) * DAY_MS).toISOString(), lt: END } };
  return (
    <>
      <header>
        <div>
          <h1>{TENANTS[tenant]}</h1>
          <p className="quiet">Gadwall's demo data, up to December 31, 2025. Times are in UTC.</p>
        </div>
        <search>
          <label>
            Tenant
            <select value={tenant} onChange={({ target }) => choose({ tenant: target.value, days })}>
              {Object.entries(TENANTS).map(([id, name]) => (
                <option key={id} value={id}>
                  {name}
                </option>
              ))}
            </select>
          </label>
          <label>
            Period
            <select value={days} onChange={({ target }) => choose({ tenant, days: target.value })}>
              {PERIODS.map((period) => (
                <option key={period} value={period}>
                  {period} days
                </option>
              ))}
            </select>
          </label>
        </search>
      </header>
      <Connection />
      {/* Without the key, one tenant's figures would stay until the next tenant's arrive. */}
      <Provider key={tenant} value={client}>
        <Viewer />
        <div className="headlines">
          <Changes where={where} days={Number(days)} />
          <LiveEvents tenant={tenant} />
        </div>
        <div className="columns">
          <ActiveUsers where={where} />
          <TopCountries where={where} />
        </div>
        <div className="columns three">
          <Heatmap where={where} />
          <Histogram where={where} />
          <RevenueByTier where={where} />
        </div>
      </Provider>
    </>
  );
}

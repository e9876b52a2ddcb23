import type { ReactNode } from 'react';
import { Provider } from 'urql';
import { choicesIn, filterOf, useAddress } from '../choices.ts';
import { clientOf } from '../client.ts';
import { Connection } from './Connection.tsx';
import { Export } from './Export.tsx';
import { Filters } from './Filters.tsx';
import { Headlines } from './Headlines.tsx';
import { Orders } from './Orders.tsx';
import { SalesChart } from './SalesChart.tsx';
import { Upload } from './Upload.tsx';

const client = clientOf('staff');

export function Shop(): ReactNode {
  const [choices, setChoices] = useAddress(choicesIn);
  const where = filterOf(choices);
  // A cursor or an export belongs to one filter, so a new filter starts those components afresh.
  const filterKey = JSON.stringify(where);
  return (
    <Provider value={client}>
      <header>
        <div>
          <h1>Shop orders</h1>
          <p className="quiet">Gadwall's demo data. Times are in UTC.</p>
        </div>
        <Filters choices={choices} onChange={setChoices} />
      </header>
      <Connection />
      <Headlines where={where} />
      <SalesChart where={where} />
      <div className="columns">
        <Orders key={filterKey} where={where} />
        <aside>
          <Export key={filterKey} where={where} />
          <Upload />
        </aside>
      </div>
    </Provider>
  );
}

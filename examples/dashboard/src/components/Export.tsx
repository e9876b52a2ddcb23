import type { MouseEvent, ReactNode } from 'react';
import { useQuery } from 'urql';
import type { ExportState } from '../export-orders.ts';
import { whole } from '../format.ts';
import type { ShopOrdersFilter } from '../gql/graphql.ts';
import { graphql } from '../gql/index.ts';
import { useExport } from '../use-export.ts';
import { Card } from './Card.tsx';
import { Problem } from './Problem.tsx';

const ORDER_COUNT = graphql(`
  query OrderCount($where: ShopOrdersFilter!) {
    shop_orders(where: $where) {
      totalCount
    }
  }
`);

/** From 0 to 1, or undefined while the total is unknown. Rows may come after the count, so it never fills the bar. */
function progressOf(state: ExportState, total: number | null | undefined): number | undefined {
  if (state.phase === 'running') return total ? Math.min(state.rows / total, 0.99) : undefined;
  return state.phase === 'complete' ? 1 : 0;
}

export function Export({ where }: { where: ShopOrdersFilter }): ReactNode {
  const { state, start, cancel } = useExport(where);
  const [{ data }] = useQuery({ query: ORDER_COUNT, variables: { where } });
  const isRunning = state.phase === 'running';
  function toggle({ detail: clicks }: MouseEvent): void {
    // The second click of a double click would undo the first.
    if (clicks <= 1) (isRunning ? cancel : start)();
  }
  return (
    <Card title="Export">
      <progress aria-label="Progress" value={progressOf(state, data?.shop_orders?.totalCount)} />
      {state.phase === 'failed' && <Problem error={state.error} />}
      <footer>
        <output className="quiet">
          {state.phase === 'idle' && 'All the orders that match, as NDJSON'}
          {state.phase === 'running' && `${whole(state.rows)} rows so far`}
          {state.phase === 'complete' && (
            <a href={state.url} download="orders.ndjson">
              Save {whole(state.rows)} rows
            </a>
          )}
        </output>
        <button className={isRunning ? undefined : 'primary'} onClick={toggle}>
          {isRunning ? 'Cancel' : 'Export'}
        </button>
      </footer>
    </Card>
  );
}

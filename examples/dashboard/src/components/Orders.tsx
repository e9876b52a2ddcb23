import { useState, type ReactNode } from 'react';
import { useQuery } from 'urql';
import { minute, money, whole } from '../format.ts';
import type { ShopOrdersFilter } from '../gql/graphql.ts';
import { graphql } from '../gql/index.ts';
import { colorOf } from '../statuses.ts';
import { Card } from './Card.tsx';
import { Problem } from './Problem.tsx';

const PAGE_SIZE = 8;

const ORDER_PAGE = graphql(`
  query OrderPage($where: ShopOrdersFilter!, $first: Int!, $after: String) {
    page: shop_orders(where: $where, orderBy: [{ created_at: DESC }], first: $first, after: $after) {
      nodes {
        id
        created_at
        customer {
          name
        }
        country
        status
        quantity
        amount
      }
      totalCount
      pageInfo {
        hasNextPage
        endCursor
      }
    }
  }
`);

export function Orders({ where }: { where: ShopOrdersFilter }): ReactNode {
  // Cursors lead forward only, so going back drops the latest one.
  const [cursors, setCursors] = useState<string[]>([]);
  const [{ data, error, fetching }] = useQuery({
    query: ORDER_PAGE,
    variables: { where, first: PAGE_SIZE, after: cursors.at(-1) },
  });
  const page = data?.page;
  const next = !fetching && page?.pageInfo.hasNextPage && page.pageInfo.endCursor;
  const skipped = cursors.length * PAGE_SIZE;
  return (
    <Card title="Latest orders" busy={fetching}>
      <Problem error={error} />
      <div className="scrolls">
        <table>
          <thead>
            <tr>
              <th>Order</th>
              <th>Placed</th>
              <th>Customer</th>
              <th>Country</th>
              <th>Status</th>
              <th className="number">Units</th>
              <th className="number">Amount</th>
            </tr>
          </thead>
          <tbody>
            {page?.nodes.map((order) => (
              <tr key={order.id}>
                <td>{order.id}</td>
                <td>{minute(order.created_at)}</td>
                <td>{order.customer?.name}</td>
                <td>{order.country}</td>
                <td>
                  <span className="dot" style={{ background: colorOf(order.status) }} />
                  {order.status}
                </td>
                <td className="number">{whole(order.quantity)}</td>
                <td className="number">{money(order.amount)}</td>
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      <footer>
        <output className="quiet">
          {page &&
            (page.totalCount
              ? `${whole(skipped + 1)}–${whole(skipped + page.nodes.length)} of ${whole(page.totalCount)}`
              : 'No orders match.')}
        </output>
        {/* A button that is `disabled` loses the keyboard's focus. */}
        <button aria-disabled={cursors.length === 0} onClick={() => setCursors(cursors.slice(0, -1))}>
          Previous
        </button>
        <button aria-disabled={!next} onClick={() => next && setCursors([...cursors, next])}>
          Next
        </button>
      </footer>
    </Card>
  );
}

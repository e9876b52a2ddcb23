import { print, type GraphQLFormattedError } from 'graphql';
import { createClient } from 'graphql-ws';
import { CombinedError } from 'urql';
import { credentialOf, SOCKET_URL } from './client.ts';
import type { OrderStreamSubscription, ShopOrdersFilter } from './gql/graphql.ts';
import { graphql } from './gql/index.ts';

const ORDER_STREAM = graphql(`
  subscription OrderStream($where: ShopOrdersFilter!) {
    batch: shop_orders_stream(where: $where, orderBy: [{ id: ASC }], batchSize: 2000) {
      nodes {
        id
        created_at
        customer_id
        country
        status
        quantity
        amount
        discount
        note
      }
      offset
      last
    }
  }
`);

// A retry would start again from the first row.
const streams = createClient({
  url: SOCKET_URL,
  connectionParams: credentialOf('staff'),
  retryAttempts: 0,
  connectionAckWaitTimeout: 10_000,
});

export type ExportState =
  | { phase: 'idle' }
  | { phase: 'running'; rows: number }
  | { phase: 'complete'; rows: number; url: string }
  | { phase: 'failed'; error: CombinedError };

/** Streams the orders into an NDJSON file, and gives a function that hangs up. */
export function exportOrders(where: ShopOrdersFilter, report: (state: ExportState) => void): () => void {
  const parts: string[] = [];
  let settled = false;
  const settle = (outcome: ExportState): void => {
    if (!settled) report(outcome);
    settled = true;
  };
  const fail = (errors: readonly GraphQLFormattedError[]): void =>
    settle({
      phase: 'failed',
      error: new CombinedError({ graphQLErrors: errors.map(({ message, extensions }) => ({ message, extensions })) }),
    });
  const cutShort = (): void => fail([{ message: 'The stream ended early, so there is no file.' }]);

  const hangUp = streams.subscribe<OrderStreamSubscription>(
    { query: print(ORDER_STREAM), variables: { where } },
    {
      next({ data, errors }) {
        if (settled || errors || !data) return fail(errors ?? []);
        const { nodes, offset, last } = data.batch;
        const rows = offset + nodes.length;
        parts.push(nodes.map((order) => `${JSON.stringify(order)}\n`).join(''));
        if (last) settle({ phase: 'complete', rows, url: URL.createObjectURL(new Blob(parts)) });
        else report({ phase: 'running', rows });
      },
      // A list is the gateway's refusal. Anything else is about the connection.
      error: (cause) => (Array.isArray(cause) ? fail(cause) : cutShort()),
      complete: cutShort,
    },
  );
  return () => {
    settled = true;
    hangUp();
  };
}

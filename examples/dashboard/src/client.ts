import { createClient } from 'graphql-ws';
import { cacheExchange, Client, fetchExchange, subscriptionExchange } from 'urql';
import { patientFetch, watchSocket } from './connection.ts';

export const SOCKET_URL = `${location.origin.replace('http', 'ws')}/graphql`;

/** The demo's API keys are in gadwall.yaml. A real app sends its signed-in user's token. */
export function credentialOf(caller: string): Record<string, string> {
  return { authorization: `Bearer demo-${caller}` };
}

/** Each caller needs a client of their own, because a cache does not know whose rows it holds. */
export function clientOf(caller: string): Client {
  // A live result starts again with the current figures, so it is always safe to reconnect.
  const socket = createClient({
    url: SOCKET_URL,
    connectionParams: credentialOf(caller),
    on: watchSocket(),
    retryAttempts: Infinity,
    shouldRetry: () => true,
    retryWait: () => new Promise((resolve) => setTimeout(resolve, 2000)),
  });
  return new Client({
    url: '/graphql',
    exchanges: [
      cacheExchange,
      subscriptionExchange({
        forwardSubscription: ({ query = '', variables }) => ({
          subscribe: (sink) => ({ unsubscribe: socket.subscribe({ query, variables }, sink) }),
        }),
      }),
      fetchExchange,
    ],
    fetch: patientFetch,
    requestPolicy: 'cache-and-network',
    // The gateway refuses an upload without the second header.
    fetchOptions: { headers: { ...credentialOf(caller), 'x-graphql-yoga-csrf': '1' } },
  });
}

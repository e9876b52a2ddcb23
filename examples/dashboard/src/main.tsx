import { StrictMode } from 'react';
import { createRoot } from 'react-dom/client';
import { cacheExchange, Client, fetchExchange, Provider } from 'urql';
import { App } from './components/App.tsx';
import { patientFetch } from './connection.ts';
import './style.css';

const client = new Client({
  url: '/graphql',
  exchanges: [cacheExchange, fetchExchange],
  fetch: patientFetch,
  requestPolicy: 'cache-and-network',
  // The gateway refuses an upload without this header.
  fetchOptions: { headers: { 'x-graphql-yoga-csrf': '1' } },
});

createRoot(document.getElementById('root')!).render(
  <StrictMode>
    <Provider value={client}>
      <App />
    </Provider>
  </StrictMode>,
);

import type { ReactNode } from 'react';
import { Analytics } from '../analytics/Analytics.tsx';
import { Shop } from './Shop.tsx';

export function App(): ReactNode {
  const isShop = new URLSearchParams(location.search).get('page') === 'orders';
  return (
    <main>
      <nav>
        <a href="?" aria-current={!isShop}>
          Store analytics
        </a>
        <a href="?page=orders" aria-current={isShop}>
          Shop orders
        </a>
      </nav>
      {isShop ? <Shop /> : <Analytics />}
    </main>
  );
}

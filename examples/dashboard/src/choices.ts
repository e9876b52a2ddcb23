import { useState } from 'react';
import type { ShopOrdersFilter } from './gql/graphql.ts';

/** What the filter bar holds. An empty string is no condition. */
export type Choices = Record<'status' | 'country' | 'from' | 'to', string>;

/** Keeps choices in the page's address, so that they outlast a reload and can be shared. */
export function useAddress<T extends Record<string, string>>(
  read: (params: URLSearchParams) => T,
): [T, (choices: T) => void] {
  const [choices, setChoices] = useState(() => read(new URLSearchParams(location.search)));
  function choose(next: T): void {
    const url = new URL(location.href);
    for (const [name, value] of Object.entries(next)) {
      if (value) url.searchParams.set(name, value);
      else url.searchParams.delete(name);
    }
    history.replaceState(null, '', url);
    setChoices(next);
  }
  return [choices, choose];
}

export function choicesIn(params: URLSearchParams): Choices {
  const text = (name: keyof Choices): string => params.get(name) ?? '';
  // A date field shows nothing for text that is no date, so such text must not filter either.
  const date = (name: keyof Choices): string =>
    Object.assign(document.createElement('input'), { type: 'date', value: text(name) }).value;
  return { status: text('status'), country: text('country'), from: date('from'), to: date('to') };
}

export function filterOf({ status, country, from, to }: Choices): ShopOrdersFilter {
  const conditions: (ShopOrdersFilter | '')[] = [
    status && { status: { eq: status } },
    country && { country: { eq: country } },
    from && { created_at: { gte: from } },
    to && { created_at: { lte: `${to}T23:59:59.999999Z` } },
  ];
  return { and: conditions.filter((condition) => condition !== '') };
}

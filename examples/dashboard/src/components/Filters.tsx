import type { ChangeEvent, ReactNode } from 'react';
import { useQuery } from 'urql';
import type { Choices } from '../choices.ts';
import { graphql } from '../gql/index.ts';
import { Problem } from './Problem.tsx';

const MENUS = graphql(`
  query Menus {
    statuses: shop_orders_aggregate(groupBy: [{ column: status }]) {
      nodes {
        key {
          value: status
        }
      }
    }
    countries: shop_orders_aggregate(groupBy: [{ column: country }]) {
      nodes {
        key {
          value: country
        }
      }
    }
  }
`);

export function Filters({ choices, onChange }: { choices: Choices; onChange(choices: Choices): void }): ReactNode {
  const [{ data, error }] = useQuery({ query: MENUS });
  const bind = (name: keyof Choices) => ({
    value: choices[name],
    onChange: ({ target }: ChangeEvent<HTMLInputElement | HTMLSelectElement>) =>
      onChange({ ...choices, [name]: target.value }),
  });
  return (
    <search>
      <label>
        Status
        <select {...bind('status')}>
          <Options chosen={choices.status} groups={data?.statuses?.nodes} />
        </select>
      </label>
      <label>
        Country
        <select {...bind('country')}>
          <Options chosen={choices.country} groups={data?.countries?.nodes} />
        </select>
      </label>
      <label>
        From
        <input type="date" max="9999-12-31" {...bind('from')} />
      </label>
      <label>
        To
        <input type="date" max="9999-12-31" {...bind('to')} />
      </label>
      <Problem error={error} />
    </search>
  );
}

function Options({
  chosen,
  groups = [],
}: {
  chosen: string;
  groups?: { key: { value?: string | null } }[];
}): ReactNode {
  // A choice from the address must show before the menu has loaded, and even if no order has it.
  const values = new Set([...groups.map(({ key }) => key.value), chosen].filter(Boolean));
  return (
    <>
      <option value="">All</option>
      {[...values].map((value) => (
        <option key={value}>{value}</option>
      ))}
    </>
  );
}

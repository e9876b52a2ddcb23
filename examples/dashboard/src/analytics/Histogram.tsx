import type { ReactNode } from 'react';
import { Bar, BarChart, CartesianGrid, Tooltip, XAxis, YAxis } from 'recharts';
import { useQuery } from 'urql';
import { Card } from '../components/Card.tsx';
import { Problem } from '../components/Problem.tsx';
import { roughMoney } from '../format.ts';
import type { WebEventsFilter } from '../gql/graphql.ts';
import { graphql } from '../gql/index.ts';

const HISTOGRAM = graphql(`
  query Histogram($where: WebEventsFilter!) {
    bins: web_events_aggregate(
      where: { and: [$where, { name: { eq: "purchase" } }] }
      groupBy: [{ column: amount, bin: 10, fill: true }]
    ) {
      nodes {
        key {
          amount
        }
        count
      }
    }
  }
`);

export function Histogram({ where }: { where: WebEventsFilter }): ReactNode {
  const [{ data, error, fetching }] = useQuery({ query: HISTOGRAM, variables: { where } });
  const bins = data?.bins?.nodes.map(({ key, count }) => ({ name: roughMoney(key.amount ?? 0), count }));
  return (
    <Card title="Purchases by amount" busy={fetching}>
      <Problem error={error} />
      <BarChart responsive width="100%" height={190} data={bins ?? []} barCategoryGap={1}>
        <CartesianGrid vertical={false} stroke="#e6ebed" />
        <XAxis dataKey="name" tickLine={false} axisLine={false} minTickGap={16} interval="equidistantPreserveStart" />
        <YAxis width={36} tickLine={false} axisLine={false} allowDecimals={false} />
        <Tooltip
          cursor={{ fill: '#eef3f4' }}
          itemStyle={{ color: 'inherit' }}
          labelFormatter={(name) => `From ${name}`}
        />
        <Bar name="Purchases" dataKey="count" fill="#6bbfb0" isAnimationActive={false} />
      </BarChart>
    </Card>
  );
}

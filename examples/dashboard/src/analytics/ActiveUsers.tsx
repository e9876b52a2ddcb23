import type { ReactNode } from 'react';
import { Bar, CartesianGrid, ComposedChart, Legend, Line, Tooltip, XAxis, YAxis } from 'recharts';
import { useQuery } from 'urql';
import { Card } from '../components/Card.tsx';
import { Problem } from '../components/Problem.tsx';
import { day } from '../format.ts';
import type { WebEventsFilter } from '../gql/graphql.ts';
import { graphql } from '../gql/index.ts';

const ACTIVE_USERS = graphql(`
  query ActiveUsers($where: WebEventsFilter!) {
    days: web_events_aggregate(where: $where, groupBy: [{ column: occurred_at, bucket: DAY, fill: true }], first: 366) {
      nodes {
        key {
          occurred_at
        }
        daily: countDistinct {
          user_id
        }
        weekly: countDistinct(window: { last: 7 }) {
          user_id
        }
      }
    }
  }
`);

export function ActiveUsers({ where }: { where: WebEventsFilter }): ReactNode {
  const [{ data, error, fetching }] = useQuery({ query: ACTIVE_USERS, variables: { where } });
  const days = data?.days?.nodes.map(({ key, daily, weekly }) => ({
    name: day(key.occurred_at!),
    daily: daily.user_id,
    weekly: weekly.user_id,
  }));
  return (
    <Card title="Active users" busy={fetching}>
      <Problem error={error} />
      <ComposedChart responsive width="100%" height={250} data={days ?? []} maxBarSize={40}>
        <CartesianGrid vertical={false} stroke="#e6ebed" />
        <XAxis dataKey="name" tickLine={false} axisLine={false} minTickGap={36} />
        <YAxis width={40} tickLine={false} axisLine={false} />
        <Tooltip itemStyle={{ color: 'inherit' }} />
        <Legend iconSize={10} labelStyle={{ color: 'inherit' }} />
        <Bar name="That day" dataKey="daily" fill="#6bbfb0" isAnimationActive={false} />
        <Line
          name="Over seven days"
          dataKey="weekly"
          stroke="#14756b"
          strokeWidth={2}
          dot={false}
          legendType="plainline"
          isAnimationActive={false}
        />
      </ComposedChart>
    </Card>
  );
}

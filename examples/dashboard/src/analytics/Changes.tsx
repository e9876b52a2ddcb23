import type { ReactNode } from 'react';
import { useQuery } from 'urql';
import { Card } from '../components/Card.tsx';
import { Problem } from '../components/Problem.tsx';
import { cents, change, whole } from '../format.ts';
import type { WebEventsFilter } from '../gql/graphql.ts';
import { graphql } from '../gql/index.ts';

const CHANGES = graphql(`
  query Changes($where: WebEventsFilter!, $before: MeasureShift!) {
    web_events_aggregate(
      where: $where
      measures: [
        { as: "users", function: COUNT_DISTINCT, column: user_id }
        { as: "purchases", function: COUNT, column: amount }
        { as: "revenue", function: SUM, column: amount }
        { as: "basket", formula: "revenue / purchases" }
        { as: "users_before", formula: "users", shift: $before }
        { as: "purchases_before", formula: "purchases", shift: $before }
        { as: "revenue_before", formula: "revenue", shift: $before }
        { as: "basket_before", formula: "basket", shift: $before }
        { as: "users_change", formula: "users / users_before - 1" }
        { as: "purchases_change", formula: "purchases / purchases_before - 1" }
        { as: "revenue_change", formula: "revenue / revenue_before - 1" }
        { as: "basket_change", formula: "basket / basket_before - 1" }
      ]
    ) {
      nodes {
        users: value(of: "users") {
          int64
        }
        purchases: value(of: "purchases") {
          int64
        }
        revenue: value(of: "revenue") {
          numeric
        }
        basket: value(of: "basket") {
          numeric
        }
        usersChange: value(of: "users_change") {
          float
        }
        purchasesChange: value(of: "purchases_change") {
          float
        }
        revenueChange: value(of: "revenue_change") {
          float
        }
        basketChange: value(of: "basket_change") {
          float
        }
      }
    }
  }
`);

export function Changes({ where, days }: { where: WebEventsFilter; days: number }): ReactNode {
  const [{ data, error, fetching }] = useQuery({
    query: CHANGES,
    variables: { where, before: { by: days, unit: 'DAY' } },
  });
  if (error) return <Problem error={error} />;
  const row = data?.web_events_aggregate?.nodes[0];
  const figures = [
    { title: 'Users', figure: row && whole(row.users.int64 ?? 0), growth: row?.usersChange.float },
    { title: 'Purchases', figure: row && whole(row.purchases.int64 ?? 0), growth: row?.purchasesChange.float },
    { title: 'Revenue', figure: row && cents(row.revenue.numeric ?? 0), growth: row?.revenueChange.float },
    { title: 'Average purchase', figure: row && cents(row.basket.numeric ?? 0), growth: row?.basketChange.float },
  ];
  return figures.map(({ title, figure, growth }) => (
    <Card key={title} title={title} busy={fetching}>
      <p className="figure">{figure ?? '…'}</p>
      {typeof growth === 'number' && (
        <p className="quiet">
          <b className={growth < 0 ? 'down' : 'up'}>{change(growth)}</b> on the {days} days before
        </p>
      )}
    </Card>
  ));
}

import { Fragment, type ReactNode } from 'react';
import { useQuery } from 'urql';
import { Card } from '../components/Card.tsx';
import { Problem } from '../components/Problem.tsx';
import { whole } from '../format.ts';
import type { WebEventsFilter } from '../gql/graphql.ts';
import { graphql } from '../gql/index.ts';

const HEATMAP = graphql(`
  query Heatmap($where: WebEventsFilter!) {
    cells: web_events_aggregate(
      where: { and: [$where, { name: { eq: "visit" } }] }
      groupBy: [
        { column: occurred_at, part: DAYOFWEEK, fill: true, as: "weekday" }
        { column: occurred_at, part: HOUR, fill: true, as: "hour" }
      ]
      first: 168
    ) {
      nodes {
        weekday: value(of: "weekday") {
          int
        }
        hour: value(of: "hour") {
          int
        }
        count
      }
    }
  }
`);

const WEEKDAYS = ['Sun', 'Mon', 'Tue', 'Wed', 'Thu', 'Fri', 'Sat'];

export function Heatmap({ where }: { where: WebEventsFilter }): ReactNode {
  const [{ data, error, fetching }] = useQuery({ query: HEATMAP, variables: { where } });
  // `fill` gives all 168 cells, in order, so they can flow straight into the grid.
  const cells = data?.cells?.nodes ?? [];
  const most = Math.max(1, ...cells.map(({ count }) => count));
  return (
    <Card title="Visits by weekday and hour" busy={fetching}>
      <Problem error={error} />
      <div className="heatmap quiet">
        {cells.map(({ weekday, hour, count }, i) => {
          const name = WEEKDAYS[weekday.int! - 1];
          return (
            <Fragment key={i}>
              {hour.int === 0 && <span>{name}</span>}
              <div
                role="img"
                title={`${name} ${hour.int}:00, visits: ${whole(count)}`}
                style={{ opacity: 0.06 + (0.94 * count) / most }}
              />
            </Fragment>
          );
        })}
        <span />
        {[0, 6, 12, 18].map((hour) => (
          <span key={hour} className="hour">
            {hour}:00
          </span>
        ))}
      </div>
    </Card>
  );
}

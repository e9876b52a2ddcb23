import { useEffect, type ReactNode } from 'react';
import { useMutation, useSubscription } from 'urql';
import { Card } from '../components/Card.tsx';
import { Problem } from '../components/Problem.tsx';
import { useTrouble } from '../connection.ts';
import { whole } from '../format.ts';
import { graphql } from '../gql/index.ts';

const RETRY_MS = 2000;

const LIVE_EVENTS = graphql(`
  subscription LiveEvents {
    live: web_events_aggregate_live {
      nodes {
        count
      }
    }
  }
`);

// The row rule refuses a row of any other tenant.
const ADD_VISIT = graphql(`
  mutation AddVisit($tenant: String!, $now: Timestamp!) {
    insert_web_events(rows: [{ tenant: $tenant, user_id: 0, name: "visit", country: "US", occurred_at: $now }]) {
      affectedRows
    }
  }
`);

export function LiveEvents({ tenant }: { tenant: string }): ReactNode {
  const [{ data, error }, subscribe] = useSubscription({ query: LIVE_EVENTS });
  // An error ends a subscription, and a gateway that is stopping sends one.
  useEffect(() => {
    const timer = error && setTimeout(() => subscribe(), RETRY_MS);
    return () => clearTimeout(timer);
  }, [error, subscribe]);
  const [added, addVisit] = useMutation(ADD_VISIT);
  const trouble = useTrouble();
  const count = data?.live?.nodes[0]?.count;
  return (
    <Card title="All events, live" busy={trouble !== undefined}>
      <p className="figure">{count === undefined ? '…' : whole(count)}</p>
      <button className="link" onClick={() => void addVisit({ tenant, now: new Date().toISOString() })}>
        Add a visit
      </button>
      <Problem error={error ?? added.error} />
    </Card>
  );
}

import type { ReactNode } from 'react';
import { useQuery } from 'urql';
import { Card } from '../components/Card.tsx';
import { Problem } from '../components/Problem.tsx';
import { cents, percent, whole } from '../format.ts';
import type { WebEventsFilter } from '../gql/graphql.ts';
import { graphql } from '../gql/index.ts';

const TOP_COUNTRIES = graphql(`
  query TopCountries($where: WebEventsFilter!) {
    countries: web_events_aggregate(
      where: $where
      groupBy: [{ column: country, top: { first: 5, by: { function: COUNT_DISTINCT, column: user_id } } }]
      measures: [
        { as: "users", function: COUNT_DISTINCT, column: user_id }
        { as: "everyone", formula: "users", across: [country] }
        { as: "share", formula: "users / everyone" }
      ]
      orderBy: [{ countDistinct: { user_id: DESC } }]
    ) {
      nodes {
        key {
          country
        }
        restOf
        countDistinct {
          user_id
        }
        share: value(of: "share") {
          float
        }
      }
    }
  }
`);

const REVENUE_BY_TIER = graphql(`
  query RevenueByTier($where: WebEventsFilter!) {
    tiers: web_events_aggregate(
      where: { and: [$where, { name: { eq: "purchase" } }] }
      groupBy: [{ column: user_tier }]
      measures: [
        { as: "revenue", function: SUM, column: amount }
        { as: "total", formula: "revenue", across: [user_tier] }
        { as: "share", formula: "revenue / total" }
      ]
      totals: true
      orderBy: [{ sum: { amount: DESC } }]
    ) {
      nodes {
        key {
          user_tier
        }
        totalOf
        sum {
          amount
        }
        share: value(of: "share") {
          float
        }
      }
    }
  }
`);

const COUNTRIES = new Intl.DisplayNames('en-US', { type: 'region' });

function countryName(code: string | null | undefined): string {
  // DisplayNames throws on text that is no country code.
  return (code && /^[A-Z]{2}$/.test(code) ? COUNTRIES.of(code) : code) ?? 'Unknown';
}

export function TopCountries({ where }: { where: WebEventsFilter }): ReactNode {
  const [{ data, error, fetching }] = useQuery({ query: TOP_COUNTRIES, variables: { where } });
  return (
    <Card title="Users by country" busy={fetching}>
      <Problem error={error} />
      <ul className="shares">
        {data?.countries?.nodes.map(({ key, restOf, countDistinct, share }, i) => (
          <Share
            key={i}
            name={restOf?.length ? 'All the rest' : countryName(key.country)}
            figure={whole(countDistinct.user_id)}
            share={share.float}
          />
        ))}
      </ul>
    </Card>
  );
}

export function RevenueByTier({ where }: { where: WebEventsFilter }): ReactNode {
  const [{ data, error, fetching }] = useQuery({ query: REVENUE_BY_TIER, variables: { where } });
  return (
    <Card title="Revenue by tier" busy={fetching}>
      <Problem error={error} />
      <ul className="shares">
        {data?.tiers?.nodes.map(({ key, totalOf, sum, share }, i) => (
          <Share
            key={i}
            name={totalOf?.length ? 'Total' : (key.user_tier ?? 'Unknown')}
            figure={cents(sum.amount ?? 0)}
            share={totalOf?.length ? null : share.float}
          />
        ))}
      </ul>
    </Card>
  );
}

function Share({ name, figure, share }: { name: string; figure: string; share?: number | null }): ReactNode {
  return (
    <li>
      <span>{name}</span>
      <b>{figure}</b>
      {typeof share === 'number' && (
        <>
          <span className="quiet">{percent(share)}</span>
          <div className="track">
            <div style={{ width: `${share * 100}%` }} />
          </div>
        </>
      )}
    </li>
  );
}

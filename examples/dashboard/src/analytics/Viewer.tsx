import type { ReactNode } from 'react';
import { useQuery } from 'urql';
import { graphql } from '../gql/index.ts';

const VIEWER = graphql(`
  query Viewer {
    viewer {
      role
    }
  }
`);

/** A gateway without `auth` takes everyone for an administrator, to whom no row rule applies. */
export function Viewer(): ReactNode {
  const [{ data }] = useQuery({ query: VIEWER });
  if (data?.viewer?.role !== 'admin') return null;
  return (
    <p className="problem" role="alert">
      This gateway has no tenants, so these figures cover all three stores. Start it with <code>npm run gateway</code>{' '}
      in examples/dashboard.
    </p>
  );
}

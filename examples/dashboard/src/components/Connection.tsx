import type { ReactNode } from 'react';
import { useTrouble, type Trouble } from '../connection.ts';

const MESSAGES: Record<Trouble, string> = {
  unreachable: 'The gateway cannot be reached. Trying again…',
  slow: 'The gateway is not answering. Still waiting…',
};

export function Connection(): ReactNode {
  const trouble = useTrouble();
  if (!trouble) return null;
  return (
    <p className="problem connection" role="alert">
      {MESSAGES[trouble]} The faded figures are out of date.
    </p>
  );
}

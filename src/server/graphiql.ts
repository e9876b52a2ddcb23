import type { Caller } from '../auth/access.ts';
import { ADMIN, NOBODY } from '../auth/policy.ts';
import { openScope } from '../execution/scope.ts';
import type { Services } from '../execution/services.ts';
import { exampleTabs } from './example-tabs.ts';
import type { ResponseWriter } from './reply.ts';

/** The page may reach nothing but this gateway. */
const CONTENT_POLICY = [
  "default-src 'self' data: blob:",
  "script-src 'unsafe-inline' 'unsafe-eval' blob:",
  "style-src 'unsafe-inline'",
  "frame-ancestors 'none'",
].join('; ');

/** One page that holds all its scripts, styles and fonts. */
export async function sendGraphiQL(reply: ResponseWriter, services: Services, signal: AbortSignal): Promise<void> {
  // Nine megabytes, so it is loaded on first use.
  const { renderGraphiQL } = await import('@graphql-yoga/render-graphiql');
  const defaultTabs = await exampleTabs(openScope(services, readerOfPage(services), signal));
  const page = renderGraphiQL({ title: 'Gadwall', defaultTabs, subscriptionsProtocol: 'SSE' });
  reply.send(200, 'text/html; charset=utf-8', [Buffer.from(page)], { 'content-security-policy': CONTENT_POLICY });
}

/** A browser sends no credential for a page, so its examples name only what anyone could look up. */
function readerOfPage({ config: { auth }, policy }: Services): Caller {
  if (!auth) return ADMIN;
  if (auth.anonymous === undefined) return NOBODY;
  const visitor = { ...NOBODY, role: auth.anonymous };
  const { introspection, trustedDocuments } = policy.accessOf(visitor).limits;
  return introspection && !trustedDocuments ? visitor : NOBODY;
}

import type { Caller } from '../auth/access.ts';
import { ADMIN, NOBODY } from '../auth/policy.ts';
import { openScope } from '../execution/scope.ts';
import type { Api } from '../schema/tables/index.ts';
import type { Services } from '../services.ts';
import { exampleTabs } from './example-tabs.ts';
import type { ResponseWriter } from './reply.ts';

/** The page may reach nothing but this gateway. */
const CONTENT_POLICY = [
  "default-src 'self' data: blob:",
  "script-src 'unsafe-inline' 'unsafe-eval' blob:",
  "style-src 'unsafe-inline'",
  "frame-ancestors 'none'",
].join('; ');

const RENDER_CALL = 'YogaGraphiQL.renderYogaGraphiQL(';

/** Runs in the browser, in the place of RENDER_CALL. */
const START = `((root, options) => {
  // GraphiQL prints the stack of a syntax error, which says nothing of the operation.
  Error.captureStackTrace = (error) => void (error.stack = undefined);
  // A tab keeps an offset from its opening animation, and jumps away from the first click when it takes the focus.
  document.head.insertAdjacentHTML('beforeend', '<style>.graphiql-tab { transform: none !important }</style>');
  // Saved tabs belong to the address, which another gateway may have had. Replace its examples, and keep the user's own.
  try {
    const examples = JSON.stringify(options.defaultTabs.map(({ query }) => query));
    const earlier = localStorage.getItem('gadwall:examples') ?? '[]';
    if (earlier !== examples) {
      const isOwn = (query) => query && !JSON.parse(earlier).includes(query);
      const { tabs = [] } = JSON.parse(localStorage.getItem('graphiql:tabState') ?? '{}');
      options.defaultTabs.push(...tabs.filter(({ query }) => isOwn(query)));
      for (const name of ['tabState', 'query', 'variables']) localStorage.removeItem('graphiql:' + name);
      if (!isOwn(new URLSearchParams(location.search).get('query'))) history.replaceState({}, '', location.pathname);
      localStorage.setItem('gadwall:examples', examples);
    }
  } catch {
    // The browser allows no storage, so nothing was saved.
  }
  ${RENDER_CALL}root, options);
})(`;

/** One page that holds all its scripts, styles and fonts. */
export async function sendGraphiQL(
  reply: ResponseWriter,
  services: Services,
  api: Api,
  signal: AbortSignal,
): Promise<void> {
  // Nine megabytes, so it is loaded on first use.
  const { renderGraphiQL } = await import('@graphql-yoga/render-graphiql');
  const defaultTabs = await exampleTabs(openScope(services, readerOfPage(services), signal), api);
  const rendered = renderGraphiQL({ title: 'Gadwall', defaultTabs, subscriptionsProtocol: 'SSE' });
  const page = rendered.replace(RENDER_CALL, () => START);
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

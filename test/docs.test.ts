import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { parseConfig } from '../src/config.ts';
import { blocksOf, examplesOf, having, pages, textOf } from './docs-pages.ts';
import { CHECKOUT } from './support/command.ts';
import { startGateway } from './support/gateway.ts';

/** What a shown reply must equal. A string that ends in an ellipsis, such as a cursor, is matched by its start. */
function expected(reply, url) {
  return JSON.parse(reply.replaceAll('127.0.0.1:4000', new URL(url).host), (_, value) =>
    typeof value === 'string' && value.endsWith('…')
      ? expect.toSatisfy((real) => typeof real === 'string' && real.startsWith(value.slice(0, -1)))
      : value,
  );
}

/** The recipes go on to query and grant the SELECTs that they expose. */
const selectsOf = (page) =>
  page === 'docs/recipes.md' ? blocksOf(page, 'yaml').flatMap((text) => parse(text).expose ?? []) : [];

test.each(having('graphql'))('the operations of %s give the replies shown, in order', async (page) => {
  const gateway = await startGateway({
    projects: { local: { engine: 'duckdb', demo: true } },
    expose: [{ project: 'local' }, ...selectsOf(page)],
  });
  onTestFinished(gateway.stop);
  for (const { query, reply } of examplesOf(page)) {
    const results = [];
    for await (const result of gateway.sse(query)) {
      results.push(result);
      // A live result never completes.
      if (/_live\b/.test(query)) break;
    }
    expect({ query, errors: results.flatMap(({ errors }) => errors ?? []) }).toEqual({ query, errors: [] });
    expect(results).not.toEqual([]);
    if (reply) expect(results[0], query).toEqual(expected(reply, gateway.url));
  }
});

test.each(having('yaml'))('the settings of %s are valid', (page) => {
  // A page shows a part of the file, which may refer to these.
  const projects = { local: { engine: 'duckdb' }, 'my-gcp-project': { engine: 'bigquery' } };
  for (const text of blocksOf(page, 'yaml')) {
    const settings = parse(
      text.replaceAll(/\$\{\w*(?:URL)\}/g, 'redis://127.0.0.1').replaceAll(/\$\{\w+\}|<hex>/g, 'a'.repeat(64)),
    );
    expect(
      () => parseConfig({ projects, roles: { tenant: {} }, expose: selectsOf(page), ...settings }),
      text,
    ).not.toThrow();
  }
});

test.each(pages)('the links of %s lead to files', (page) => {
  const targets = [...textOf(page).matchAll(/\]\((?!https?:|#)([^)#]+)/g)].map(([, target]) => target);
  expect(targets.filter((target) => !existsSync(join(CHECKOUT, dirname(page), target)))).toEqual([]);
});

import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { CHECKOUT } from './support/command.ts';

export const pages = [
  'README.md',
  ...readdirSync(join(CHECKOUT, 'docs'))
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`),
];
export const textOf = (page) => readFileSync(join(CHECKOUT, page), 'utf8');
export const blocksOf = (page, language) =>
  [...textOf(page).matchAll(new RegExp(`^\`\`\`${language}\\n(.*?)^\`\`\``, 'gms'))].map(([, text]) => text);
export const having = (language) => pages.filter((page) => blocksOf(page, language).length > 0);

/** A page's GraphQL operations. A JSON block straight after one is its reply, or a subscription's first event. */
export const examplesOf = (page) =>
  [...textOf(page).matchAll(/^```graphql\n(.*?)^```\n(?:\n```json\n(.*?)^```)?/gms)].map(([, query, reply]) => ({
    query,
    reply,
  }));

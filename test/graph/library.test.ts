import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { GraphQLError, parse } from 'graphql';
import { pino } from 'pino';
import { describe, expect, onTestFinished, test } from 'vitest';
import { createGateway } from '../../src/index.ts';
import { catalogSchema } from '../../src/schema/index.ts';
import { clientDeclarations, clientModule, CLIENTS } from '../../src/schema/tables/clients.ts';
import { blocksOf } from '../docs-pages.ts';
import { clientOf, collect } from '../support/client.ts';
import { CHECKOUT } from '../support/command.ts';
import { temporaryDirectory } from '../support/gateway.ts';
import { useTarget } from '../support/targets.ts';
import { as, fieldNames, keysFor } from '../tables/shop.ts';

async function start(options, config = {}) {
  const dataDir = temporaryDirectory();
  const remove = () => rmSync(dataDir, { recursive: true });
  const gateway = await createGateway(
    { dataDir, server: { port: 0 }, ...config },
    { logger: pino({ level: 'silent' }), ...options },
  ).catch((error) => {
    remove();
    throw error;
  });
  return { ...clientOf(await gateway.listen()), gateway, stop: () => gateway.close().then(remove) };
}

describe("an application's fields and plugins", () => {
  const seen = [];
  const [, recipe] = blocksOf('docs/library.md', 'js');
  const documented = new Function(`${recipe.slice(0, recipe.indexOf('const gateway'))}; return extend`)();
  const extend = {
    typeDefs: [
      documented.typeDefs,
      `type Query { secret: String, run(query: String!): String, broken: String }
       type Mutation { note(text: String!): String }
       type Subscription { whoami: String }`,
    ],
    resolvers: [
      documented.resolvers,
      {
        Query: {
          secret: () => 'kept',
          run: async (_, { query }, { execute }) => JSON.stringify(await execute({ query: parse(query) })),
          broken: () => Promise.reject(new Error('password')),
        },
        Mutation: { note: (_, { text }) => text },
        Subscription: {
          whoami: {
            async *subscribe(_, __, { caller }) {
              yield { whoami: caller.subject };
            },
          },
        },
      },
    ],
    roles: { secret: [] },
  };
  const noViewer = (context) => ({
    Field: ({ name }) => void (name.value === 'viewer' && context.reportError(new GraphQLError('No viewer today.'))),
  });
  const plugin = {
    onValidate({ context, addValidationRule }) {
      if (context.request.headers.get('x-strict')) addValidationRule(noViewer);
    },
    onExecute: ({ args }) => void seen.push(args.contextValue.caller.subject),
  };
  const grants = [{ on: 'local.shop.orders', allow: ['read'], where: { column: 'id', lte: 3 } }];
  const t = useTarget(() =>
    start(
      { extend, plugins: [plugin] },
      {
        projects: { local: { engine: 'duckdb', demo: true } },
        expose: [{ project: 'local' }],
        auth: keysFor({ root: { role: 'admin' }, ann: { role: 'tenant' } }),
        roles: { tenant: { grants } },
      },
    ),
  );

  test("the manual's field reads as its caller, beside typed fields that share its scalar", async () => {
    const query = '{ summary { orders revenue } all: shop_orders_aggregate { nodes { count sum { amount } } } }';
    const [own, whole] = [await as(t, 'ann').data(query), await as(t, 'root').data(query)];
    expect(own.summary).toEqual({ orders: 3, revenue: own.all.nodes[0].sum.amount });
    expect(whole.summary).toEqual({ orders: whole.all.nodes[0].count, revenue: whole.all.nodes[0].sum.amount });
    expect(whole.summary.orders).toBeGreaterThan(3);
  });

  test('execute in a resolver has no more rights than the caller, and runs no subscription', async () => {
    const run = async (query) =>
      JSON.parse((await as(t, 'ann').data('query($query: String!) { run(query: $query) }', { query })).run).errors[0];
    expect((await run('mutation { deleteTable(id: "local.shop.orders") }')).extensions.code).toBe('FORBIDDEN');
    expect((await run('subscription { whoami }')).message).toContain('queries and mutations only');
  });

  test('a field for other roles is not shown, and is FORBIDDEN', async () => {
    expect(await fieldNames(as(t, 'ann'), 'Query')).not.toContain('secret');
    expect(await fieldNames(as(t, 'ann'), 'Mutation')).toEqual(['note']);
    await expect(as(t, 'ann').data('{ secret }')).rejects.toMatchObject({ code: 'FORBIDDEN' });
    expect(await as(t, 'root').data('{ secret }')).toEqual({ secret: 'kept' });
  });

  test('mutations keep their order, subscriptions run, and unexpected errors are masked', async () => {
    const root = as(t, 'root');
    const { data, errors } = await root.request(
      'mutation { a: note(text: "a") clearCache deleteTable(id: "local.shop.none") b: note(text: "b") }',
    );
    expect([data.a, data.clearCache, data.b, errors[1].extensions.code]).toEqual(['a', true, null, 'ABORTED']);
    expect(await collect(root.ws('subscription { whoami }'))).toEqual([{ data: { whoami: 'root' } }]);
    await expect(root.data('{ broken }')).rejects.toThrow('Something went wrong');
  });

  test('a plugin sees the caller and the headers, and its rules hold for a document that has passed before', async () => {
    const query = '{ viewer { role } }';
    await as(t, 'ann').data(query);
    expect(seen.at(-1)).toBe('ann');
    await expect(as(t, 'ann').withHeaders({ 'x-strict': '1' }).data(query)).rejects.toThrow('No viewer today.');
  });

  test('execute takes a parsed document', async () => {
    const query = parse('query($id: Int64!) { shop_orders_by_key(id: $id) { id } }');
    expect(await t.gateway.execute({ query, variables: { id: 2 } })).toEqual({
      data: { shop_orders_by_key: { id: '2' } },
    });
  });
});

const PROJECT = { typeDefs: 'type Project { id: ID } type Query { mine: Project }' };

test.each([
  [{ extend: PROJECT }, 'the type Project, which is built in'],
  [{ extend: { typeDefs: 'type Query { scan: ID }' } }, 'the field scan, which is built in'],
  [{ extend: { typeDefs: 'type Query { a: Nope }' } }, 'Unknown type "Nope"'],
  [{ extend: { typeDefs: 'type Query { a: ID }', roles: { b: [] } } }, 'extend.roles names b'],
  [{ extend: { typeDefs: 'type Query { a: ID }', roles: { a: ['x'] } } }, 'there is no role x'],
  [{ plugins: [{ onRequest() {} }] }, 'the hook onRequest, which would never run'],
])('a mistake is refused at the start: %j', (options, message) => expect(start(options)).rejects.toThrow(message));

test.each([{ typePrefix: 'Bq' }, { builtins: false }])('%j makes room for a type called Project', async (schema) => {
  const resolvers = { Query: { mine: () => ({ id: 'a' }) } };
  const t = await start({ extend: { ...PROJECT, resolvers } }, { schema });
  onTestFinished(t.stop);
  expect(await t.data('{ mine { __typename id } }')).toEqual({ mine: { __typename: 'Project', id: 'a' } });
});

test("TypeScript takes a document's types for execute, and each client module fits its declarations", async () => {
  const folder = mkdtempSync(join(import.meta.dirname, 'types-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const write = (name, text) => writeFileSync(join(folder, name), text);
  for (const client of CLIENTS) {
    write(`${client}.js`, clientModule(catalogSchema(), client));
    write(`${client}-declared.d.ts`, clientDeclarations(client));
    write(
      `${client}-check.ts`,
      `import * as real from './${client}.js';
       import * as declared from './${client}-declared.js';
       export const fits: typeof declared = real;
       export const isWhole: keyof typeof declared = '' as keyof typeof real;`,
    );
  }
  write(
    'main.ts',
    `import type { TypedDocumentNode } from '@graphql-typed-document-node/core';
     import { createGateway } from '../../../src/index.ts';
     declare const query: TypedDocumentNode<{ name: string }, { id: number }>;
     const gateway = await createGateway({}, { extend: { typeDefs: '', resolvers: {
       Query: { name: async (_, __, { execute }) => (await execute({ query, variables: { id: 1 } })).data?.name },
     } } });
     export const name: string | undefined = (await gateway.execute({ query, variables: { id: 1 } })).data?.name;
     // @ts-expect-error
     (await gateway.execute({ query, variables: { id: 1 } })).data?.other;
     // @ts-expect-error
     await gateway.execute({ query, variables: { id: 'one' } });`,
  );
  const compilerOptions = { allowJs: true };
  write('tsconfig.json', JSON.stringify({ extends: join(CHECKOUT, 'tsconfig.json'), compilerOptions, include: ['.'] }));
  const { status, stdout } = spawnSync(join(CHECKOUT, 'node_modules/.bin/tsc'), ['-p', folder], { encoding: 'utf8' });
  expect({ status, stdout }).toEqual({ status: 0, stdout: '' });
});

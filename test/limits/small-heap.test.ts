import { rmSync } from 'node:fs';
import { getIntrospectionQuery } from 'graphql';
import { expect, test } from 'vitest';
import { collect } from '../support/client.ts';
import { serveCommand } from '../support/command.ts';
import { temporaryDirectory } from '../support/gateway.ts';
import { useTarget } from '../support/targets.ts';
import { OVERSIZED } from './oversized.ts';
import { MB, tally, times } from './support.ts';

const t = useTarget(async () => {
  const cwd = temporaryDirectory();
  const server = await serveCommand(['--demo'], { cwd, nodeArgs: ['--max-old-space-size=512'] });
  return { ...server, stop: () => server.stop().then(() => rmSync(cwd, { recursive: true })) };
});
const firstOrder = () => t.rows({ table: 'local.shop.orders', columns: ['id'], first: 1 });
const errorOf = async (body) => (await (await t.post(body)).json()).errors[0];
const SCAN = 'query($o: [Order!]) { scan(table: "local.shop.orders", orderBy: $o) { rows } }';

test.each(OVERSIZED)('%s is refused by %s, while another request is served', async (_, limit, body) => {
  const [error, rows] = await Promise.all([errorOf(body()), firstOrder()]);
  expect(error.extensions).toMatchObject({ code: 'LIMIT_EXCEEDED', limit });
  expect(rows).toHaveLength(1);
});

test('a body past 64 MiB is refused', async () => {
  expect((await errorOf(' '.repeat(65 * MB))).extensions.code).toBe('LIMIT_EXCEEDED');
});

test.each([
  ['an enum value', () => ({ column: 'id', direction: 'x'.repeat(60 * MB) })],
  ['unknown fields', () => ({ column: 'x'.repeat(60 * MB), ...Object.fromEntries(times(60, (n) => [`f${n}`, 1])) })],
])('a huge variable with a fault in %s gets a short error', async (_, order) => {
  const { message, extensions } = await errorOf({ query: SCAN, variables: { o: [order()] } });
  expect([extensions.code, message.length < 300]).toEqual(['BAD_INPUT', true]);
});

test('a long number keeps its digits beside a huge string', async () => {
  const query = 'query($v: Value) { query(project: "local", sql: "SELECT ? AS v", params: [{ value: $v }]) { rows } }';
  const body = `{"query":${JSON.stringify(query)},"variables":{"v":9007199254740993,"unused":"${'x'.repeat(60 * MB)}"}}`;
  expect((await errorOf(body)).message).toContain('9007199254740993 has more digits');
});

test('an error that names thousands of nodes among a million lines is answered', async () => {
  const error = await errorOf({ query: `${'\n'.repeat(1e6)}{ project(${'id: 1 '.repeat(5000)}) { id } }` });
  expect(error.message).toContain('only one argument named "id"');
});

test('hundreds of different large documents do not fill the heap', async () => {
  for (let n = 0; n < 300; n++) await t.data(`{ a${n}: __typename }${'#\n'.repeat(40_000)}`);
  expect(await firstOrder()).toHaveLength(1);
});

const codeIn = ({ errors }) => errors[0].extensions.code;
const TRY_AGAIN_LATER = 1013;

test.each([
  ['JSON', (query, variables) => t.request(query, variables).then(codeIn), 'RATE_LIMITED'],
  ['multipart', (query, variables) => t.upload(query, new File([], 'a.csv'), variables).then(codeIn), 'RATE_LIMITED'],
  [
    'WebSocket',
    (query, variables) =>
      collect(t.ws(query, variables)).then(
        ([result]) => codeIn(result),
        ({ code }) => code,
      ),
    TRY_AGAIN_LATER,
  ],
])('large %s requests that are each allowed cannot fill the heap together', async (_, send, refusal) => {
  const sql = 'SELECT sum(hash(n)) AS total FROM range(1000000000000) AS _(n)';
  const query = `{ query(project: "local", sql: "${sql}", options: { timeoutMs: 4000 }) { rows } }`;
  const variables = { unused: times(990_000, () => ({})) };
  const codes = await Promise.all(times(8, () => send(query, variables)));
  expect(new Set(codes)).toEqual(new Set(['TIMEOUT', refusal]));
  expect(await firstOrder()).toHaveLength(1);
});

test('real use passes the defaults', async () => {
  const everything = { specifiedByUrl: true, directiveIsRepeatable: true, inputValueDeprecation: true };
  expect((await t.data(getIntrospectionQuery(everything))).__schema.types.length).toBeGreaterThan(20);
  expect(await tally(times(300, firstOrder))).toEqual({ ok: 300 });
  const panels = times(12, (n) => `p${n}: scan(table: "local.shop.orders", first: 5) { rows }`);
  expect(Object.keys(await t.data(`{ ${panels.join(' ')} }`))).toHaveLength(12);
  const where = { column: 'id', in: times(10_000, (n) => n + 1) };
  expect(await t.rows({ table: 'local.shop.orders', where, first: 3 })).toHaveLength(3);
});

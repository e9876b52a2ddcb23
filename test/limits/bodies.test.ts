import { once } from 'node:events';
import { request } from 'node:http';
import { json } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { gatewayWith, MB } from './support.ts';

test('a body that passes a limit late is refused before its end', async () => {
  const { url } = await gatewayWith();
  const sending = request(url, { method: 'POST', headers: { 'content-type': 'application/json' } });
  sending.write(`{"variables":{"text":"${'x'.repeat(9 * MB)}","list":[${'1,'.repeat(4 * MB)}`);
  const [response] = await once(sending, 'response');
  const { errors } = await json(response);
  sending.destroy();
  expect(errors[0].extensions).toMatchObject({ code: 'LIMIT_EXCEEDED', limit: 'maxJsonValues' });
}, 15_000);

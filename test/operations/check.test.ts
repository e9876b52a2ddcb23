import { expect, onTestFinished, test, vi } from 'vitest';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { check } from '../../src/cli/check.ts';
import { temporaryDirectory } from '../support/gateway.ts';
import { describeWithRedis, startRedis } from '../support/redis.ts';

async function checked(url) {
  const directory = temporaryDirectory();
  const config = join(directory, 'gadwall.yaml');
  const settings = { server: { secret: 's'.repeat(16) }, log: { level: 'silent' }, redis: { url } };
  writeFileSync(config, JSON.stringify(settings));
  const log = vi.spyOn(console, 'log').mockImplementation(() => {});
  try {
    await check({ config });
    return { code: process.exitCode ?? 0, line: log.mock.calls.flat().find((line) => line.includes('redis')) };
  } finally {
    log.mockRestore();
    process.exitCode = undefined;
    rmSync(directory, { recursive: true });
  }
}

describeWithRedis('gadwall check', () => {
  test('fails where Redis refuses the password or is down', async () => {
    const redis = await startRedis();
    onTestFinished(redis.stop);
    expect(await checked(redis.url)).toEqual({ code: 0, line: 'ok      redis' });
    const wrong = redis.url.replace(redis.password, 'wrong');
    expect(await checked(wrong)).toEqual({ code: 1, line: 'failed  redis (WRONGPASS)' });
    await redis.kill();
    expect(await checked(redis.url)).toEqual({ code: 1, line: 'failed  redis (ECONNREFUSED)' });
  });
});

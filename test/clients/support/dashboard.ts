import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { vi } from 'vitest';
import { parse } from 'yaml';
import { apiKey } from '../../auth/support.ts';
import { CHECKOUT, serveCommand } from '../../support/command.ts';
import { temporaryDirectory } from '../../support/gateway.ts';
import { install, run } from './npm.ts';

const root = join(CHECKOUT, 'examples/dashboard');

/** Builds the example, and serves it through its own Vite proxy in front of a gateway with its own settings. */
export async function startDashboard() {
  await install(root);
  await run('npm run build', root, { NODE_ENV: 'production' });
  const { preview } = await import(join(root, 'node_modules/vite/dist/node/index.js'));
  const cwd = temporaryDirectory();
  const settings = parse(readFileSync(join(root, 'gadwall.yaml'), 'utf8'));
  // The tests check the app's figures with SQL, which none of its roles may use.
  settings.auth.apiKeys.push(apiKey('root', 'admin'));
  writeFileSync(join(cwd, 'gadwall.yaml'), JSON.stringify(settings));
  const serve = async (...args) => {
    const served = await serveCommand(args, { cwd });
    return { ...served, ...served.withHeaders({ authorization: 'Bearer root' }) };
  };
  let gateway = await serve();
  vi.stubEnv('GADWALL_URL', gateway.url);
  const server = await preview({ root, logLevel: 'silent', preview: { host: '127.0.0.1', port: 0 } });
  const stop = async () => {
    await server.close();
    await gateway.stop();
    rmSync(cwd, { recursive: true });
  };
  /** Starts the gateway again, where the proxy expects it, after a test has stopped it. */
  const restart = async () => {
    gateway = await serve('--port', new URL(gateway.url).port);
  };
  return {
    url: server.resolvedUrls.local[0],
    get gateway() {
      return gateway;
    },
    restart,
    stop,
  };
}

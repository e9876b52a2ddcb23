import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseConfig } from '../../src/config.ts';
import { Engine } from '../../src/duckdb/engine.ts';
import { jsonRows } from '../../src/duckdb/json-rows.ts';

/** An engine on a temporary data directory, which `stop` removes. */
export async function startEngine() {
  const dataDir = mkdtempSync(join(tmpdir(), 'gadwall-'));
  const engine = new Engine(dataDir, parseConfig({}).duckdb, 2);
  await engine.resetTempDir();
  const stop = async () => {
    await engine.close();
    rmSync(dataDir, { recursive: true, force: true });
  };
  return { engine, dataDir, stop };
}

/** The rows of some relations, as a client would parse them. */
export async function rowsOf(parts) {
  let text = '';
  for await (const rows of jsonRows(parts, ',', {})) text += rows.bytes.toString();
  return JSON.parse(`[${text.slice(0, -1)}]`);
}

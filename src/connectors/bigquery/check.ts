import { GadwallError } from '../../errors.ts';
import type { DatasetSummary } from '../../plan/catalog.ts';
import type { CheckResult } from '../connector.ts';
import type { BigQueryClients } from './services.ts';
import { hasReason } from './wire/errors.ts';

type CheckOutcome = Omit<CheckResult, 'name'>;

const STEP_TIMEOUT_MS = 60_000;
const DATASETS_SEARCHED = 10;

/** Tries each thing that reading needs. Dry runs and unread sessions are free. */
export async function checkProject(services: BigQueryClients): Promise<CheckResult[]> {
  const { project, tokens, rest, catalog, jobs } = services;
  const credentials = await step('credentials', 'failed', async (signal) => {
    if (tokens.areSentTo(rest.endpoint))
      return tokens.use(rest.endpoint, signal, async () => ({
        status: 'ok',
        detail: 'They give a token, which the next checks try.',
      }));
    return { status: 'warning', detail: 'Default credentials are not sent to an http:// endpoint on another host.' };
  });
  if (credentials.status === 'failed') return [credentials];

  let datasets: DatasetSummary[] = [];
  const listing = await step('datasets', 'failed', async () => {
    datasets = await catalog.listDatasets();
    const missing = project.config.datasets?.filter((name) => !datasets.some(({ ref }) => ref.dataset === name));
    if (missing?.length) return { status: 'warning', detail: `Not found: ${missing.join(', ')}.` };
    return { status: datasets.length > 0 ? 'ok' : 'warning', detail: `${datasets.length} visible.` };
  });
  const queries = await step('queries', 'failed', async (signal) => {
    await jobs.dryRun({ query: { query: 'SELECT 1', useLegacySql: false } }, project.config.location, signal);
    return { status: 'ok', detail: `Billed to ${project.billingProject}.` };
  });
  const sessions = await step('read sessions', 'warning', (signal) => tryReadSession(services, datasets, signal));
  return [credentials, listing, queries, sessions];
}

async function step(
  name: string,
  onFailure: CheckResult['status'],
  attempt: (signal: AbortSignal) => Promise<CheckOutcome>,
): Promise<CheckResult> {
  const signal = AbortSignal.timeout(STEP_TIMEOUT_MS);
  try {
    return { name, ...(await attempt(signal)) };
  } catch (error) {
    if (signal.aborted) return { name, status: onFailure, detail: 'No answer came in time.' };
    if (!(error instanceof GadwallError)) throw error;
    return { name, status: onFailure, detail: error.message };
  }
}

async function tryReadSession(
  { catalog, storage }: BigQueryClients,
  datasets: readonly DatasetSummary[],
  signal: AbortSignal,
): Promise<CheckOutcome> {
  if (storage.obstacle) return { status: 'warning', detail: `Scans will run as queries: ${storage.obstacle}` };
  for (const { ref } of datasets.slice(0, DATASETS_SEARCHED)) {
    const table = (await catalog.listTables(ref.dataset))?.find(({ kind }) => kind === 'TABLE');
    if (!table) continue;
    await storage.createSession({ table: table.ref, streams: 1 }, signal).catch((error: unknown) => {
      // Permission comes first, so a table that wants a partition filter has shown it too.
      if (!hasReason(error, 'invalid')) throw error;
    });
    return { status: 'ok' };
  }
  return { status: 'warning', detail: 'There is no table to try one on.' };
}

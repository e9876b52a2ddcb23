import type { Caller } from '../auth/access.ts';
import { ADMIN_ROLE } from '../config/auth.ts';
import { GadwallError } from '../errors.ts';
import type { Services } from '../services.ts';
import type { ResponseWriter } from './reply.ts';
import { sendJson } from './responses.ts';
import type { Traffic } from './traffic.ts';

export const LIVENESS_PATH = '/healthz';
export const READINESS_PATH = '/readyz';
export const METRICS_PATH = '/metrics';

export function sendHealth(reply: ResponseWriter, status: 'ok' | 'starting' | 'draining'): void {
  sendJson(reply, status === 'ok' ? 200 : 503, { status });
}

/** Once it has been ready, this asks nothing of BigQuery or Redis: all replicas share those, and would all be taken out together. */
export async function sendReadiness(reply: ResponseWriter, services: Services, traffic: Traffic): Promise<void> {
  if (!traffic.isReady) return sendHealth(reply, 'draining');
  sendHealth(reply, (await services.exposed.isReady()) ? 'ok' : 'starting');
}

export async function sendMetrics(reply: ResponseWriter, services: Services, { role }: Caller): Promise<void> {
  const { config, metrics } = services;
  if (role !== ADMIN_ROLE && !config.metrics.roles.includes(role))
    throw new GadwallError('FORBIDDEN', 'Your role may not read metrics.', { hint: 'List it in metrics.roles.' });
  reply.send(200, metrics.contentType, [Buffer.from(await metrics.text(services))]);
}

// Dashboards on a table of many tenants' events, beside ClickHouse and PostGraphile.
import { EVENTS } from '../support/tenant-tables.ts';
import { workloadOn } from '../support/tenant-workloads.ts';

const { rows, run } = workloadOn(EVENTS);

export { rows, run as default };

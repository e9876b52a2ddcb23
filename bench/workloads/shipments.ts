// The workloads of events.ts on a table with integer keys, wider rows and nested columns.
import { SHIPMENTS } from '../support/tenant-tables.ts';
import { workloadOn } from '../support/tenant-workloads.ts';

const { rows, run } = workloadOn(SHIPMENTS);

export { rows, run as default };

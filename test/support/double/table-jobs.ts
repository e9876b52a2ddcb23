import { notFound } from './errors.ts';
import { checkExtract, runExtract } from './files/extract.ts';
import { checkLoad, runLoad } from './files/load.ts';
import { awaitTurn, type Wanted } from './job-steps.ts';
import { checkLabels, type Job } from './jobs.ts';
import type { Service } from './service.ts';
import type { Table } from './table.ts';
import { visible } from './values/fields.ts';
import { listRows, reshapeRows, sizeOfRows, storedRows } from './values/rows.ts';
import { checkDestination, writeDestination } from './write/destination.ts';
import { ensure } from './write/schema-rules.ts';

async function runCopy({ store }: Service, job: Job, ended: AbortSignal) {
  const { copy } = job.configuration;
  const { location } = job.reference;
  const sources: Table[] = (copy.sourceTables ?? [copy.sourceTable]).map((source: any) => store.table(source));
  for (const { id, type, dataset } of sources) {
    ensure(
      type === 'TABLE' || type === 'SNAPSHOT',
      `${id} is not allowed for this operation because it is currently a ${type}.`,
    );
    if (dataset.location.toLowerCase() !== location.toLowerCase()) throw notFound(`Dataset ${dataset.id}`);
  }
  const fields = visible(sources[0]!.current.fields);
  const rows = storedRows(
    fields,
    sources.flatMap(({ copyable }) => listRows(reshapeRows(copyable, fields))),
  );
  const { timePartitioning, rangePartitioning, clustering, tableConstraints, resourceTags } = sources[0]!.options;
  const inherited = { timePartitioning, rangePartitioning, clustering, tableConstraints, resourceTags };
  await writeDestination(store, copy, rows, {
    defaultDisposition: 'WRITE_EMPTY',
    location,
    ended,
    inherited,
    checksModes: true,
  });
  job.statistics.copy = { copiedRows: String(rows.count), copiedLogicalBytes: String(sizeOfRows(rows)) };
}

function checkCopy(copy: any): void {
  ensure(copy.sourceTable ?? copy.sourceTables?.length, 'Required parameter is missing: sourceTable');
  checkDestination(copy, 'WRITE_EMPTY');
}

const starter =
  (kind: string, check: typeof checkLoad, run: typeof runLoad) =>
  async (service: Service, wanted: Wanted, configuration: any, upload?: Buffer): Promise<Job> => {
    const { store, jobs } = service;
    check(configuration[kind], upload !== undefined);
    checkLabels(configuration.labels);
    const table = configuration[kind].destinationTable ?? configuration[kind].sourceTable;
    const dataset = store.dataset(table);
    const { location = dataset.location } = wanted;
    if (location.toLowerCase() !== dataset.location.toLowerCase()) throw notFound(`Dataset ${dataset.id}`);
    const job = jobs.create({ ...wanted, location }, { ...configuration, jobType: kind.toUpperCase() });
    job.start(async (ended) => {
      await awaitTurn(service, job, `${table.projectId}.${table.datasetId}.${table.tableId}`, ended);
      await store.exclusive(() => run(service, job, ended, upload));
    });
    return job;
  };

export const TABLE_JOB_STARTERS = {
  load: starter('load', checkLoad, runLoad),
  extract: starter('extract', checkExtract, runExtract),
  copy: starter('copy', checkCopy, runCopy),
};

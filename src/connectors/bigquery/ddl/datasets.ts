import { badInput, GadwallError } from '../../../errors.ts';
import { datasetId } from '../../../plan/ids.ts';
import type { DatasetOptions, Ddl } from '../../../plan/write.ts';
import { datasetNotFound } from '../catalog/catalog.ts';
import type { BigQueryClients } from '../services.ts';
import type { ApiDataset } from '../wire/api.ts';
import { hasReason } from '../wire/errors.ts';
import { findResource, insertResource, labelsPatch, patchResource, removeResource, textOf } from './resources.ts';

type DatasetDdl = Extract<Ddl, { kind: `${string}Dataset` }>;

export async function changeDataset(services: BigQueryClients, change: DatasetDdl, signal: AbortSignal): Promise<void> {
  const { ref } = change;
  const path = [ref.project, 'datasets', ref.dataset];
  const exists = (await findResource(services, path, signal)) !== undefined;
  if (change.kind === 'createDataset') {
    if (exists && change.ifNotExists) return;
    if (exists) throw new GadwallError('ALREADY_EXISTS', `The dataset ${datasetId(ref)} already exists.`);
    const body = {
      datasetReference: { projectId: ref.project, datasetId: ref.dataset },
      location: change.location ?? services.project.config.location,
      ...optionsPatch(change.options, {}),
    };
    await insertResource(services, path, body).catch((error: unknown) => {
      if (!change.ifNotExists || !hasReason(error, 'duplicate')) throw error;
    });
    return;
  }
  if (!exists) throw datasetNotFound(ref);
  if (change.kind === 'alterDataset') {
    return patchResource<ApiDataset>(services, path, (current) => optionsPatch(change.options, current));
  }
  await removeResource(services, path, change.cascade).catch((error: unknown) => {
    if (!hasReason(error, 'resourceInUse')) throw error;
    throw badInput(`The dataset ${datasetId(ref)} still holds tables.`, 'Set cascade to delete its tables with it.');
  });
}

function optionsPatch({ description, labels, defaultTableExpirationMs }: DatasetOptions, current: ApiDataset): object {
  return {
    description,
    labels: labelsPatch(labels, current.labels),
    defaultTableExpirationMs: textOf(defaultTableExpirationMs),
  };
}

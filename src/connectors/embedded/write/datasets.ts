import type { Session } from '../../../duckdb/session.ts';
import { badInput } from '../../../errors.ts';
import { datasetId, type DatasetRef } from '../../../plan/ids.ts';
import { quoteName } from '../../../sql/duckdb-types.ts';
import type { Ddl } from '../../../plan/write.ts';
import type { EmbeddedCatalog } from '../catalog.ts';
import { readDetails, removeDetails, saveDetails, withOptions, type DatasetDetails } from '../details.ts';
import { alreadyExists, checkNewDatasetName, refuseOtherCase, refuseServed, tablesIn } from './names.ts';

export type DdlOf<Kind extends Ddl['kind']> = Extract<Ddl, { kind: Kind }>;

function schemaName({ project, dataset }: DatasetRef): string {
  return `${quoteName(project)}.${quoteName(dataset)}`;
}

export async function createDataset(
  session: Session,
  catalog: EmbeddedCatalog,
  change: DdlOf<'createDataset'>,
): Promise<void> {
  const { ref, location, options, ifNotExists } = change;
  checkNewDatasetName(ref);
  const names = (await catalog.listDatasets()).map((dataset) => dataset.ref.dataset);
  refuseOtherCase(ref.dataset, names);
  if (names.includes(ref.dataset)) {
    if (ifNotExists) return;
    throw alreadyExists(datasetId(ref), 'Set ifNotExists to accept that.');
  }
  await session.run(`CREATE SCHEMA ${schemaName(ref)}`);
  await saveDetails(session, ref, withOptions<DatasetDetails>({ createdAt: Date.now(), location }, options));
}

export async function alterDataset(
  session: Session,
  catalog: EmbeddedCatalog,
  { ref, options }: DdlOf<'alterDataset'>,
): Promise<void> {
  await tablesIn(catalog, ref);
  // A dataset that was made for served files becomes the user's own.
  await saveDetails(
    session,
    ref,
    withOptions<DatasetDetails>(await readDetails(session, ref), { ...options, kind: null }),
  );
}

export async function deleteDataset(
  session: Session,
  catalog: EmbeddedCatalog,
  { ref, cascade }: DdlOf<'deleteDataset'>,
): Promise<void> {
  const tables = await tablesIn(catalog, ref);
  for (const [table, kind] of tables) refuseServed({ ...ref, table }, kind);
  if (tables.size > 0 && !cascade)
    throw badInput(`${datasetId(ref)} still holds tables.`, 'Set cascade to delete them too.');
  await session.run(`DROP SCHEMA ${schemaName(ref)} CASCADE`);
  await removeDetails(session, { dataset: ref.dataset });
}

import { findField, projectionPaths, type Field } from '../../../plan/field.ts';
import { tableId } from '../../../plan/ids.ts';
import { plainTable, predicatePaths, testsOf } from '../../../plan/inspect.ts';
import type { Plan, Select, TableSource } from '../../../plan/plan.ts';
import type { Bind } from '../../../sql/dialect.ts';
import { rowRestrictionSql } from '../../../sql/googlesql-literal.ts';
import type { CallContext } from '../../../duckdb/reader/reader.ts';
import { needsRest } from '../catalog/fields.ts';
import { isStored } from '../catalog/table-info.ts';
import { storageUnsupported } from '../results/result-rows.ts';
import type { BigQueryClients } from '../services.ts';
import { loadArrow } from '../storage/load-arrow.ts';
import type { ReadSession, SessionRequest } from '../storage/read-api.ts';
import { hasReason, staleMetadata } from '../wire/errors.ts';
import { untilAborted } from '../../../until-aborted.ts';

/** A plan that is read straight from its table, with no query job. */
export interface StorageScan {
  readonly plan: Select;
  readonly request: SessionRequest;
  readonly session: ReadSession;
}

const MAX_RESTRICTION_BYTES = 2 ** 20;

/** Opens a read session for the plan, which is free. Undefined where the plan needs a query. */
export async function openScan(
  { project, catalog, storage }: BigQueryClients,
  plan: Plan,
  streams: number,
  { transport, signal, meter }: CallContext,
): Promise<StorageScan | undefined> {
  if (transport === 'STORAGE' && storage.obstacle) throw storageUnsupported(storage.obstacle);
  const source = plainTable(plan);
  if (plan.kind !== 'select' || !source || !canPushDown(plan, source)) return undefined;
  if (transport === 'REST' || needsRest(plan.fields, transport)) return undefined;
  if (storage.obstacle || !project.config.read.pushdown) return undefined;

  const { ref, fields } = source.table;
  const columns = projectionPaths(plan.fields, fields).map((path) => path.join('.'));
  const rowRestriction = restrictionOf(plan, source);
  if (Buffer.byteLength(rowRestriction ?? '') > MAX_RESTRICTION_BYTES) return undefined;
  const [policies, { checkSchema }] = await untilAborted(Promise.all([catalog.rowPolicies(ref), loadArrow()]), signal);
  if (policies === 'some') return undefined;

  const request = { table: ref, columns, rowRestriction, asOf: source.asOf, streams };
  const filter = restrictionOf(plan, source, () => '?');
  project.logger.debug({ table: tableId(ref), columns, filter }, 'BigQuery read session');
  let session: ReadSession;
  try {
    session = await storage.createSession(request, signal);
  } catch (error) {
    if (hasReason(error, 'notFound')) throw staleMetadata('NOT_FOUND', `${tableId(ref)} was not found.`);
    if (transport === 'STORAGE' && storage.obstacle) throw storageUnsupported(storage.obstacle);
    // A query either manages, or says more exactly what is wrong.
    if (hasReason(error, 'invalid', 'expired', 'accessDenied', 'notImplemented')) return undefined;
    throw error;
  }
  if (session.schema) checkSchema(session.schema, plan.fields);
  // While a filter matches nothing, a stream reports no progress to stop it by. Only a query has a hard limit.
  if (rowRestriction !== undefined && session.estimatedBytes > meter.cap) return undefined;
  return { plan, request, session };
}

function canPushDown(plan: Select, { table }: TableSource): boolean {
  // To a read session, no columns means all of them.
  if (!isStored(table) || plan.orderBy.length > 0 || plan.fields.length === 0) return false;
  const isPseudo = (field: Field | undefined): boolean => !findField(table.fields, field?.name ?? '');
  const filtered = predicatePaths(plan.where);
  return !(
    plan.fields.some(isPseudo) ||
    filtered.some((fieldPath) => isPseudo(fieldPath[0]) || fieldPath.some((field) => field.collation)) ||
    // A test of a list needs a subquery.
    (plan.where && testsOf(plan.where).some(({ kind }) => kind === 'any' || kind === 'all'))
  );
}

function restrictionOf({ where }: Select, { restriction }: TableSource, bind?: Bind): string | undefined {
  // The line break ends any comment that the restriction closes with.
  const parts = [restriction && `(${restriction}\n)`, where && rowRestrictionSql(where, bind)];
  return parts.filter(Boolean).join(' AND ') || undefined;
}

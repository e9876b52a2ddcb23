import { nameOf } from '../config/grant-scope.ts';
import { badInput, quoted } from '../errors.ts';
import { columnsRead } from '../plan/coverage.ts';
import { baseOf, mapBaseReads, selectsOf, sourceFields } from '../plan/inspect.ts';
import { allOf, type BaseSource, type Plan, type Select } from '../plan/plan.ts';
import type { Caller, Resource, HiddenData } from './access.ts';
import { isVisible, namesHidden, visibleFields } from './columns.ts';
import { notFound, type Role } from './role.ts';
import { bindRowRule } from './row-rules.ts';

const RAW_SQL = "Raw SQL can reach all that the project's credentials can, so it needs sql on the whole project.";
const PAST_ROWS = 'Under a rule, asOf could show what has since been erased or given to someone else.';

export function requireSql(role: Role, project: string): void {
  role.require('sql', { project }, RAW_SQL);
}

export function resourceOf(source: BaseSource): Resource {
  return source.kind === 'table' ? source.table.ref : { project: source.project, select: source.name };
}

/** Ruled sources come back whole, since only then does the compiler know that a struct has members to leave out. */
export function authoriseRead(role: Role, caller: Caller, plan: Plan, whole: (source: BaseSource) => BaseSource): Plan {
  if (plan.kind === 'statement') {
    requireSql(role, plan.project);
    return plan;
  }
  const restored = mapBaseReads(plan, (read, source) => {
    const resource = resourceOf(source);
    if (!role.sees(resource, caller.claims)) throw notFound(resource);
    role.require('read', resource);
    if (source.kind === 'table' && source.restriction !== undefined) requireSql(role, resource.project);
    if (!role.ruleOn(resource)) return read;
    if (source.kind === 'table' && source.asOf !== undefined) role.require('timeTravel', resource, PAST_ROWS);
    return { ...read, from: whole(source) };
  });
  checkColumns(role, restored);
  return mapBaseReads(restored, (read, source) => {
    const rule = bindRowRule(role, caller, resourceOf(source), source);
    return rule ? { ...read, where: allOf(rule, read.where) } : read;
  });
}

/** Plans are bound to described tables, so this refuses only one that was made in another way or at another time. */
function checkColumns(role: Role, plan: Select): void {
  for (const { source, fieldPaths, computed } of columnsRead(plan)) {
    const resource = resourceOf(source);
    const columns = role.ruleOn(resource)?.columns;
    if (!columns) continue;
    const visible = visibleFields(sourceFields(source), columns);
    const hidden = fieldPaths.find((fieldPath) => !isVisible(visible, fieldPath));
    const name =
      hidden?.map((field) => field.name).join('.') ??
      computed.find((used) => !columns.some((path) => path.toLowerCase() === used.toLowerCase()));
    if (name !== undefined) throw badInput(`${nameOf(resource)} has no column ${quoted(name)}.`);
  }
}

/** Rules are secret, and so is the SQL behind views and computed columns from those who cannot write their own. */
export function hiddenDataOf(role: Role, plan: Select): HiddenData | undefined {
  const reads = selectsOf(plan).map(({ from }) => {
    const source = baseOf(from);
    const resource = resourceOf(source);
    const hasOwnSql = from.kind === 'computed' || source.kind === 'sql' || source.table.kind !== 'TABLE';
    return { source, rule: role.ruleOn(resource), isOpaque: hasOwnSql && !role.may('sql', resource) };
  });
  if (!reads.some(({ rule, isOpaque }) => rule || isOpaque)) return undefined;
  return {
    rows: reads.some(
      ({ rule, source }) => rule?.where || (source.kind === 'sql' && !role.may('sql', resourceOf(source))),
    ),
    areNamedIn: (text) =>
      reads.some(({ source, rule }) => {
        const fields = sourceFields(source);
        return rule?.columns !== undefined && namesHidden(text, fields, visibleFields(fields, rule.columns));
      }),
  };
}

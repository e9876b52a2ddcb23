import { badInput, quoted } from '../errors.ts';
import type { Labels } from '../plan/catalog.ts';
import { OWNER_LABEL } from '../plan/job.ts';
import type { Scope } from './scope.ts';

const OWN_PREFIX = 'gadwall';
const MAX_LABELS = 56;
const KEY = /^[\p{Ll}\p{Lo}][\p{Ll}\p{Lo}\p{N}_-]{0,62}$/u;
const VALUE = /^[\p{Ll}\p{Lo}\p{N}_-]{0,63}$/u;
const RULE = 'Label keys and values have at most 63 lower-case letters, digits, _ and -, and keys start with a letter.';

/** Checks a client's labels by BigQuery's rules. */
export function parseLabels(input: unknown): Labels {
  if (input === undefined || input === null) return {};
  if (typeof input !== 'object' || Array.isArray(input)) throw badInput('Labels must be an object of strings.', RULE);
  const entries = Object.entries(input);
  if (entries.length > MAX_LABELS) throw badInput(`There are more than ${MAX_LABELS} labels.`);
  for (const [key, value] of entries) {
    if (!KEY.test(key)) throw badInput(`${quoted(key)} cannot be a label key.`, RULE);
    if (typeof value !== 'string' || !VALUE.test(value))
      throw badInput(`${quoted(value)} cannot be the value of the label ${key}.`, RULE);
  }
  return Object.fromEntries(entries) as Labels;
}

/** A client's labels, and the gateway's own, which say who ran a job and why. */
export function jobLabels({ access, operationName }: Scope, input: unknown): Labels {
  const given = parseLabels(input);
  const reserved = Object.keys(given).find((key) => key.startsWith(OWN_PREFIX));
  if (reserved)
    throw badInput(`The label ${reserved} is reserved.`, `Keys that start with ${OWN_PREFIX} are the gateway's own.`);
  return {
    ...given,
    [OWNER_LABEL]: access.ownerLabel,
    gadwall_role: labelValue(access.caller.role),
    gadwall_caller: labelValue(access.caller.subject ?? 'anonymous'),
    gadwall_operation: labelValue(operationName ?? 'unnamed'),
  };
}

function labelValue(text: string): string {
  return text
    .slice(0, 63)
    .toLowerCase()
    .replaceAll(/[^a-z0-9_-]/g, '_')
    .slice(0, 63);
}

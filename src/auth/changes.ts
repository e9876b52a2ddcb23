import { posix } from 'node:path';
import { nameOf } from '../config/grant-scope.ts';
import { GadwallError, quoted } from '../errors.ts';
import type { InsertFrom } from '../plan/federated.ts';
import { tableId, type TableRef } from '../plan/ids.ts';
import type { Destination, JobSpec } from '../plan/job.ts';
import type { Ddl } from '../plan/write.ts';
import { requireSql } from './reads.ts';
import { notFound, type Role } from './role.ts';

export function authoriseDdl(role: Role, change: Ddl): Ddl {
  const { ref } = change;
  if (!change.kind.startsWith('create') && !role.sees(ref)) throw notFound(ref);
  role.require('ddl', ref);
  if (change.kind === 'createView') requireSql(role, ref.project);
  if (change.kind === 'alterTable' && change.change.kind === 'renameTo') {
    const renamed = { ...change.ref, table: change.change.name };
    role.require('ddl', renamed);
    for (const gained of role.permissions(renamed)) role.require(gained, ref, 'A rename cannot widen what you may do.');
  }
  return change;
}

export function authoriseInsertFrom(role: Role, insert: InsertFrom): InsertFrom {
  const { ref, create } = insert;
  if (create) role.require('ddl', ref);
  role.require('insert', ref);
  if (!role.ruleOn(ref)) return insert;
  const message = `A row or column rule applies to ${tableId(ref)}, so insertFrom cannot write to it.`;
  throw new GadwallError('FORBIDDEN', message, { hint: 'Use insertRows.' });
}

export function authoriseJob(role: Role, spec: JobSpec): JobSpec {
  switch (spec.kind) {
    case 'execute':
      requireSql(role, spec.statement.project);
      return spec.destination ? { ...spec, destination: allowedDestination(role, spec.destination, 'insert') } : spec;
    case 'copy':
      requireWhole(role, 'read', spec.source);
      return { ...spec, destination: allowedDestination(role, spec.destination, 'insert') };
    case 'extract':
      requireWhole(role, 'extract', spec.source);
      requirePrefixes(role, 'extract', spec.source, spec.uris);
      return spec;
    case 'load': {
      const { source, options } = spec;
      const destination = allowedDestination(role, spec.destination, 'load');
      const files = source.kind === 'upload' ? [] : source.kind === 'path' ? [source.path] : source.uris;
      const hive = options.hivePartitioning?.sourceUriPrefix.replace(/\/?$/, '/');
      const others = [options.referenceFileSchemaUri, hive].filter((uri) => uri !== undefined);
      requirePrefixes(role, 'load', destination.ref, [...files, ...others]);
      return { ...spec, destination };
    }
  }
}

/** A job moves whole tables, so no rule could hold in it. */
function requireWhole(role: Role, permission: 'read' | 'insert' | 'load' | 'extract', ref: TableRef): void {
  if (!role.sees(ref)) throw notFound(ref);
  role.require(permission, ref);
  if (role.ruleOn(ref)) throw role.refusal(`may not use ${quoted(nameOf(ref))} in a job`, 'Use scan and insertRows.');
}

function allowedDestination(role: Role, destination: Destination, permission: 'insert' | 'load'): Destination {
  const { ref, writeDisposition, partition, schemaUpdates, options } = destination;
  requireWhole(role, role.may('load', ref) ? 'load' : permission, ref);
  if (writeDisposition.startsWith('WRITE_TRUNCATE')) role.require('delete', ref, `${writeDisposition} deletes rows.`);
  const redefines =
    (writeDisposition === 'WRITE_TRUNCATE' && partition === undefined) ||
    schemaUpdates.length > 0 ||
    Object.values(options).some((option) => option !== undefined);
  if (redefines) role.require('ddl', ref, 'WRITE_TRUNCATE, schemaUpdates and options redefine the table.');
  return role.may('ddl', ref) ? destination : { ...destination, createDisposition: 'CREATE_NEVER' };
}

function requirePrefixes(role: Role, permission: 'load' | 'extract', ref: TableRef, files: readonly string[]): void {
  const prefixes = role.grantsOf(permission, ref).flatMap((grant) => grant.prefixes);
  const refused = files.find((file) => !prefixes.some((prefix) => liesUnder(file, prefix)));
  if (refused === undefined) return;
  throw role.refusal(`may not ${permission} ${quoted(refused)}`, `Its prefixes are ${prefixes.join(', ') || 'none'}.`);
}

function liesUnder(file: string, prefix: string): boolean {
  if (file.split('/').includes('..') || /[\\\p{Cc}]/u.test(file)) return false;
  if (file.includes(':') || prefix.includes(':')) return file.startsWith(prefix) && file.lastIndexOf('://') === 2;
  return !posix.isAbsolute(file) && posix.join('/', file).startsWith(posix.join('/', prefix));
}

import { existsSync } from 'node:fs';
import { readFile, rename, writeFile } from 'node:fs/promises';
import { dirname, relative, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { isMap, parseDocument, type Document } from 'yaml';
import { parseConfig } from '../config.ts';
import { badInput } from '../errors.ts';
import { DEFAULT_FILE } from './config-file.ts';
import { draftSettings } from './init-draft.ts';
import { withServices } from './offline.ts';
import { settingsOf, type ServeFlags } from './serve.ts';

const SCHEMA_PATH = fileURLToPath(new URL('../gadwall.schema.json', import.meta.url));

/** Writes a configuration file for the projects and files that are named. One that has no `expose` yet is added to. */
export async function init(files: readonly string[], flags: ServeFlags): Promise<void> {
  const path = flags.config ?? DEFAULT_FILE;
  const exists = existsSync(path);
  const settings = await settingsOf(files, { ...flags, config: exists ? path : undefined });
  const document = parseDocument(exists ? await readFile(path, 'utf8') : '');
  if (document.has('expose'))
    throw badInput(`${path} already has expose, so nothing was written.`, 'Name another file with --config.');

  const hasLocalData = files.length > 0 || flags.demo;
  if (!exists && !hasLocalData && !flags.project)
    throw badInput('There is nothing to write a configuration for.', 'Give files, --demo or --project.');
  const config = parseConfig(settings);
  const wanted = ([id]: [string, unknown]): boolean =>
    exists || (id === 'local' ? Boolean(hasLocalData) : Boolean(flags.project?.includes(id)));
  const projects = Object.fromEntries(Object.entries(config.projects).filter(wanted));
  const expose = Object.keys(projects).map((project) => ({ project }));
  const draft = await withServices({ ...config, projects, expose, roles: {} }, async (services) =>
    draftSettings(await services.exposed.complete(), services, !document.has('auth') && !document.has('roles')),
  );

  const directory = dirname(resolve(path));
  for (const [id, { engine }] of Object.entries(projects)) document.setIn(['projects', id, 'engine'], engine);
  for (const id of flags.project ?? [])
    if (flags.billingProject) document.setIn(['projects', id, 'billingProject'], flags.billingProject);
  addLocalData(
    document,
    files.map((file) => relative(directory, file)),
    flags,
  );
  if (isMap(document.contents)) document.contents.flow = false;
  const head = `# yaml-language-server: $schema=${relative(directory, SCHEMA_PATH)}`;
  const text = [head, '# Run "gadwall check" after each change, and then "gadwall serve".', '', document, draft.text];
  // The file may have held credentials, so it is replaced whole or not at all.
  await writeFile(`${path}.new`, text.join('\n'), { mode: 0o600 });
  await rename(`${path}.new`, path);
  console.log(`Wrote ${path}, with ${draft.tableCount} tables. Read its comments, and then run gadwall check.`);
}

function addLocalData(document: Document, files: readonly string[], { demo, dataDir }: ServeFlags): void {
  const known: unknown[] = (document.toJS() as { projects?: { local?: { files?: [] } } }).projects?.local?.files ?? [];
  if (files.length > 0) document.setIn(['projects', 'local', 'files'], [...known, ...files]);
  if (demo) document.setIn(['projects', 'local', 'demo'], true);
  if (dataDir) document.set('dataDir', resolve(dataDir));
}

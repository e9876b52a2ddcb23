import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { parse } from 'yaml';
import { badInput, messageOf } from '../errors.ts';

export const DEFAULT_FILE = 'gadwall.yaml';
const PATH_KEY = /(?:Path|Dir)$|^files$/;

export type RawSettings = Record<string, unknown>;

/** The settings in `file`, or in ./gadwall.yaml where that exists; undefined where there is no file. */
export async function readConfigFile(file: string | undefined): Promise<RawSettings | undefined> {
  if (file === undefined && !existsSync(DEFAULT_FILE)) return undefined;
  const path = file ?? DEFAULT_FILE;
  const text = await readFile(path, 'utf8').catch((error: NodeJS.ErrnoException) => {
    throw badInput(
      error.code === 'ENOENT' ? `There is no configuration file ${path}.` : `Cannot read ${path}: ${error.message}.`,
    );
  });
  let settings: unknown;
  try {
    settings = parse(text, { logLevel: 'error' }) ?? {};
  } catch (error) {
    // The rest of the message quotes the file, which may hold secrets.
    throw badInput(`${path} is not valid YAML: ${messageOf(error).split('\n')[0]?.replace(/:$/, '')}.`);
  }
  if (typeof settings !== 'object' || Array.isArray(settings))
    throw badInput(`${path} must hold settings, as key: value.`);
  return expand({ dataDir: '.gadwall', ...settings }, [], dirname(resolve(path))) as RawSettings;
}

/** Fills in ${NAME} after parsing, so that a variable's text is never read as YAML. Paths start from the file. */
function expand(value: unknown, keys: readonly string[], directory: string): unknown {
  if (Array.isArray(value)) return value.map((item) => expand(item, keys, directory));
  if (typeof value === 'object' && value !== null) {
    return Object.fromEntries(
      Object.entries(value).map(([key, item]) => [key, expand(item, [...keys, key], directory)]),
    );
  }
  if (typeof value !== 'string') return value;
  const text = value.replaceAll(/\$\{(\w+)(?::-([^}]*))?\}/g, (_, name: string, fallback?: string) => {
    // As in a shell, a default also stands in for an empty variable.
    const variable = fallback === undefined ? process.env[name] : process.env[name] || fallback;
    if (variable === undefined)
      throw badInput(`${keys.join('.')} needs the environment variable ${name}, which is not set.`);
    return variable;
  });
  return text !== '' && isPathSetting(keys) ? resolve(directory, text) : text;
}

function isPathSetting(keys: readonly string[]): boolean {
  if (keys[0] === 'projects' && keys[2] === 'files' && keys.length > 3) return keys[3] === 'path';
  return (keys.length === 1 || keys[0] === 'projects' || keys[0] === 'roles') && PATH_KEY.test(keys.at(-1) ?? '');
}

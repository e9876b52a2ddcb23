import { readFileSync, statSync } from 'node:fs';
import { basename } from 'node:path';
import { badInput } from './errors.ts';

const PROBLEMS: Readonly<Record<string, string>> = {
  ENOENT: 'does not exist',
  EACCES: 'may not be read',
  EISDIR: 'is a folder',
};

/**
 * Reads a file now, and again whenever it has changed; the value is the same object until then.
 * Messages can reach clients, so they name the setting and the file, not its path.
 */
export function watchedFile<T>(path: string, setting: string, parse: (text: string, subject: string) => T): () => T {
  // A key pasted where its path belongs must not be echoed.
  const subject = /[{\n]/.test(path) ? `The file in ${setting}` : `The file ${basename(path)} in ${setting}`;
  let last: { version: string; value: T } | undefined;
  const read = (): T => {
    let version: string;
    let text: string;
    try {
      const { mtimeMs, size, ino } = statSync(path);
      version = `${mtimeMs} ${size} ${ino}`;
      if (last?.version === version) return last.value;
      text = new TextDecoder().decode(readFileSync(path));
    } catch (error) {
      const { code = '' } = error as NodeJS.ErrnoException;
      throw badInput(`${subject} ${PROBLEMS[code] ?? `cannot be read (${code})`}.`);
    }
    last = { version, value: parse(text, subject) };
    return last.value;
  };
  read();
  return read;
}

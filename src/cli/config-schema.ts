// The build runs this, to write the JSON Schema of gadwall.yaml for editors.
import { writeFileSync } from 'node:fs';
import { z } from 'zod';
import { settings } from '../config.ts';

const schema = z.toJSONSchema(settings, {
  target: 'draft-7',
  io: 'input',
  unrepresentable: 'any',
  override({ jsonSchema, path }) {
    // A value can come from an environment variable, whose text an editor does not know.
    const checks = ['enum', 'pattern', 'format', 'minLength'].filter((name) => name in jsonSchema);
    if (jsonSchema.type !== 'string' || checks.length === 0 || path.at(-1) === 'propertyNames') return;
    jsonSchema.anyOf = [Object.fromEntries(checks.map((name) => [name, jsonSchema[name]])), { pattern: '\\$\\{' }];
    for (const name of checks) delete jsonSchema[name];
  },
});

writeFileSync(new URL('../gadwall.schema.json', import.meta.url), JSON.stringify({ title: 'gadwall.yaml', ...schema }));

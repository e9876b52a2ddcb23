import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { parseConfig } from '../../src/config.ts';

const projects = { remote: { engine: 'bigquery' } };
const places = {
  'a row rule': (where) => ({
    auth: { anonymous: 'tenant' },
    roles: { tenant: { grants: [{ on: 'remote.sales.orders', allow: ['read'], where }] } },
  }),
  'a mirror': (where) => ({ mirrors: [{ table: 'remote.sales.orders', where }] }),
};

test.each(Object.keys(places))('an integer that YAML has rounded stops the start, in %s', (place) => {
  const start = (where) => () => parseConfig({ projects, ...places[place](parse(where)) });
  expect(start('{ column: id, eq: 9007199254740993 }')).toThrow('put a number this long in quotes');
  expect(start('{ not: { column: id, in: [1, 9007199254740993] } }')).toThrow('put a number this long in quotes');
  expect(start('{ column: id, eq: "9007199254740993" }')).not.toThrow();
});

import assert from 'node:assert/strict';
import { clientOf } from '../../test/support/client.ts';
import { compareRates } from './measure.ts';

const SAMPLES = 3;

/** The sides spell numbers and times differently. */
export function comparable(value) {
  if (Array.isArray(value)) return value.map(comparable);
  if (typeof value === 'object' && value !== null)
    return Object.fromEntries(Object.entries(value).map(([key, member]) => [key, comparable(member)]));
  if (typeof value !== 'string') return value;
  if (/^-?\d+(\.\d+)?$/.test(value)) return Number(value);
  if (!/^\d{4}-\d\d-\d\d[T ]/.test(value)) return value;
  // Date.parse stops at milliseconds.
  return Date.parse(value) * 1000 + Number((/\.(\d+)/.exec(value)?.[1] ?? '').padEnd(6, '0').slice(3, 6));
}

/**
 * Checks that the sides give the same `count` rows, or at least some, for the same random `variables`, and then compares
 * their rates. A side is a server with a `query`, and with `rowsOf`, which finds the rows in its data. Its `requestOf`
 * may turn the variables into `{ variables, headers }` of its own.
 */
export async function agreedRates(sides, { variables, count, clients }) {
  const bodyOf = ({ query, requestOf }, given) => ({ query, variables: given, ...requestOf?.(given) });
  for (let sample = 0; sample < SAMPLES; sample++) {
    const given = variables();
    const [ours, ...others] = await Promise.all(
      sides.map(async (side) => {
        const body = bodyOf(side, given);
        return comparable(side.rowsOf(await clientOf(side.url, body.headers).data(body.query, body.variables)));
      }),
    );
    assert.ok(ours.length > 0, 'No rows came back.');
    if (count) assert.equal(ours.length, count);
    for (const theirs of others) assert.deepEqual(ours, theirs);
  }
  return compareRates(
    sides.map((side) => ({ ...side, body: () => bodyOf(side, variables()) })),
    clients,
  );
}

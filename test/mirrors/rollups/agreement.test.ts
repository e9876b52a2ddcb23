import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { bigQueryTarget, embeddedTarget, useTarget } from '../../support/targets.ts';
import { SOURCE } from '../mirrored.ts';
import { filtersOn, SEED } from '../samples.ts';
import { as, eventFields, events, hourly, hours, KEYS, LARGE, MEASURED, tenancy, timestamp } from './events.ts';

const maybe = (arbitrary, freq = 2) => fc.option(arbitrary, { nil: undefined, freq });
const numbered = (prefix) => (list) => list.map((each, index) => ({ ...each, as: prefix + index }));
const keyName = fc.constantFrom('tenant', 'device.os', 'string', 'float64', 'date');

const onTime = fc.oneof(
  fc.tuple(fc.constantFrom('gte', 'lt'), hours).map(([operator, at]) => ({ [operator]: timestamp(at) })),
  fc.tuple(fc.constantFrom('gt', 'lte'), hours).map(([operator, at]) => ({ [operator]: timestamp(at - 1, '999') })),
  fc.record({ isNull: fc.boolean() }),
  // Most of these cut a bucket, and must be left to the table.
  fc
    .tuple(fc.constantFrom('gt', 'gte', 'lt', 'lte', 'eq'), hours, fc.constantFrom(0, 1800_000))
    .map(([operator, at, ms]) => ({ [operator]: timestamp(at + ms) })),
);
const onAt = onTime.map((test) => ({ column: 'at', ...test }));
const onKeys = fc.oneof(filtersOn(KEYS), onAt, fc.record({ or: fc.tuple(filtersOn(KEYS), fc.record({ not: onAt })) }));
const groupKey = fc.oneof(
  fc.record({ column: keyName }),
  fc.record({ column: fc.constant('date'), bucket: fc.constantFrom('DAY', 'WEEK', 'MONTH') }),
  fc.record({
    column: fc.constant('at'),
    bucket: fc.constantFrom('HOUR', 'DAY', 'DAY', 'WEEK', 'ISOWEEK', 'MONTH', 'QUARTER', 'YEAR'),
    timeZone: fc.constantFrom(undefined, 'Europe/Berlin', 'America/New_York', '-08:00', 'Australia/Lord_Howe'),
  }),
);
const where = maybe(onKeys);
const measure = fc.oneof(
  fc.record({ function: fc.constant('COUNT'), column: fc.constantFrom(undefined, 'at', ...MEASURED), where }),
  fc.record({ function: fc.constantFrom('COUNT', 'COUNT_DISTINCT', 'MIN', 'MAX'), column: keyName, where }),
  fc.record({ function: fc.constantFrom('SUM', 'MIN', 'MAX'), column: fc.constantFrom(...MEASURED), where }),
  fc.record({ function: fc.constant('AVG'), column: fc.constantFrom('int64', 'numeric'), where }),
  fc.record({
    function: fc.constantFrom('SUM', 'AVG', 'COUNT'),
    column: fc.constant('numeric'),
    where: where.map((more) => (more ? { and: [more, LARGE] } : LARGE)),
  }),
);
const aggregate = fc.record({
  where: maybe(onKeys, 4),
  groupBy: fc.array(groupKey, { maxLength: 2 }).map(numbered('k')),
  measures: fc.array(measure, { minLength: 1, maxLength: 2 }).map(numbered('m')),
});

const tables = { events: { fields: eventFields, rows: events(240) } };

describe.each([
  ['an embedded table', embeddedTarget, 'local.data.events', 240],
  ['the BigQuery double', bigQueryTarget, 'test-project.data.events', 60],
])('a rollup of %s', (_, start, table, numRuns) => {
  const berlin = hourly(table, { name: 'berlin' });
  berlin.groupBy[0] = { column: 'at', bucket: 'DAY', timeZone: 'Europe/Berlin' };
  const target = useTarget(() =>
    start(tables, { ...tenancy([table]), cache: { results: false }, rollups: [berlin, hourly(table)] }),
  );

  test('gives the answers of its table to seeded random aggregates, under a row rule too', async () => {
    const callers = [as(target, 'admin'), as(target, 'acme')];
    await callers[0].built(table);
    let answered = 0;
    for (const [index, args] of fc.sample(aggregate, { seed: SEED, numRuns, unbiased: true }).entries()) {
      const ask = (more) => callers[index % 2].ask({ table, first: 1000, ...args, ...more }, 'totalCount');
      const on = await ask();
      if (on.stats.servedBy.join() !== 'ROLLUP') continue;
      answered++;
      const off = await ask({ options: SOURCE });
      expect(off.stats.servedBy).not.toContain('ROLLUP');
      expect([on.rows, on.totalCount], JSON.stringify(args)).toEqual([off.rows, off.totalCount]);
    }
    expect(answered).toBeGreaterThan(numRuns * 0.6);
  }, 120_000);
});

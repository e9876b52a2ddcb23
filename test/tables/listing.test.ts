import { expect, onTestFinished, test } from 'vitest';
import { bigQueryTarget, column, embeddedTarget } from '../support/targets.ts';

const table = { fields: [column('id', 'INT64')], rows: [{ id: '1' }] };

async function exposing(start, names, expose) {
  const target = await start(Object.fromEntries(names.map((name) => [name, table])), { expose });
  onTestFinished(target.stop);
  const { __type } = await target.data('{ __type(name: "Query") { fields { name } } }');
  const roots = __type.fields.flatMap(({ name }) => /^data_(.*)_aggregate$/.exec(name)?.[1] ?? []);
  return { ...target, roots };
}

test('date shards are one wildcard table, unless that would read another table too', async () => {
  const shards = ['events_20250101', 'events_20250102', 'events_intraday_20250103', 'logs_20250101', 'old_20250101'];
  const others = ['logs_backup', 'build_12345678', 'old_20250102'];
  const expose = [{ dataset: 'test-project.data', exclude: ['old_20250102'] }];
  const { roots, data, logs } = await exposing(bigQueryTarget, [...shards, ...others], expose);
  expect(roots.toSorted()).toEqual([
    'build_12345678',
    'events',
    'events_intraday',
    'logs_20250101',
    'logs_backup',
    'old_20250101',
  ]);
  expect(await data('{ data_events { totalCount } }')).toEqual({ data_events: { totalCount: 3 } });
  expect(logs.map(({ msg }) => msg)).toContainEqual(expect.stringMatching(/logs_\* stay separate.*logs_backup/));
});

test.each([
  [{ dataset: 'local.data', exclude: ['tmp_*', 'a.b'] }, ['axb', 'events_20250101', 'not_tmp_1']],
  [{ project: 'local', exclude: ['data.*_1', 'local.data.axb'] }, ['events_20250101']],
])('%j leaves tables out', async (entry, shown) => {
  const { roots } = await exposing(embeddedTarget, ['tmp_1', 'not_tmp_1', 'axb', 'events_20250101'], [entry]);
  expect(roots.toSorted()).toEqual(shown);
});

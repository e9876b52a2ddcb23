import type { TableSummary } from '../plan/catalog.ts';
import {
  followTable,
  mirrorOf,
  refreshMirror,
  rollupsOf,
  type MirrorStatus,
  type RollupStatus,
} from '../resolvers/mirrors.ts';
import { builder, idArg, tableArg } from './builder.ts';
import { TableType } from './catalog.ts';
import { nonNull, properties, type Properties } from './properties.ts';

const MirrorState = builder.enumType('MirrorState', {
  description: 'How a mirror or rollup stands. In any state but FRESH, some or all reads go to BigQuery.',
  values: {
    LOADING: { description: 'Its first copy is not whole yet. It answers reads of the partitions that it has.' },
    FRESH: { description: 'Its copy is within maxStaleness, and holds every write made through the gateway.' },
    STALE: { description: 'Its copy is too old, or the table was written to since.' },
    FAILED: { description: 'It has no fresh copy, and the latest refresh failed.' },
  },
});

const STATUS: Properties<MirrorStatus> = {
  state: [nonNull(MirrorState), 'Whether it answers reads now.'],
  asOf: ['Timestamp', 'When the copy was last known to match the table.'],
  rowCount: ['Count', 'The rows in the copy. Null for a caller with a row or column rule.'],
  byteCount: ['Count', 'The size of the copy on disk. Null for a caller with a row or column rule.'],
  coveredFrom: [
    'String',
    'The lowest value of the partition column or shard suffix that it holds. Null where it holds all, and for a caller with a row or column rule.',
  ],
  bytesBilled: ['Count', 'What its refreshes have billed since the gateway started. Only admin is told.'],
  error: ['String', 'Set where the latest refresh failed. Only admin is told why.'],
};

const MirrorType = builder.objectRef<MirrorStatus>('Mirror').implement({
  description: 'A local copy of a BigQuery table, which answers reads with no job and no bill.',
  fields: (t) => properties(t, STATUS),
});

const RollupType = builder.objectRef<RollupStatus>('Rollup').implement({
  description: "A table's groups by some keys, kept locally, which answer aggregates with no job and no bill.",
  fields: (t) => properties(t, { name: [nonNull('String'), 'Its name in the configuration.'], ...STATUS }),
});

builder.objectField(TableType, 'rollups', (t) =>
  t.field({
    type: [RollupType],
    nullable: false,
    description: 'Its rollups, in the order in which they are tried.',
    resolve: (table, _, context) => rollupsOf(table, context),
  }),
);

builder.objectField(TableType, 'mirror', (t) =>
  t.field({
    type: MirrorType,
    description: 'Null where the table is not mirrored.',
    resolve: (table, _, context) => mirrorOf(table, context),
  }),
);

builder.mutationField('refreshMirror', (t) =>
  t.field({
    type: TableType,
    description:
      "Makes a table's mirror and rollups afresh, changed or not, and waits for them. It bills, and is for admin.",
    args: {
      ...tableArg,
      changesOnly: t.arg.boolean({ description: 'Fetch only what has changed, as a scheduled refresh does.' }),
    },
    resolve: (_, { table, changesOnly }, context) => refreshMirror(table, changesOnly ?? false, context),
  }),
);

builder.subscriptionField('tableChanged', (t) =>
  t.field({
    type: TableType,
    nullable: false,
    description: 'The table, each time that its rows or schema may have changed, through the gateway or outside it.',
    args: idArg,
    subscribe: (_, { id }, context) => followTable(id, context),
    resolve: (table: TableSummary) => table,
  }),
);

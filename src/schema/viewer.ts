import { bytesLeftToday, bytesPerDay, clearCache } from '../resolvers/catalog.ts';
import type { Context } from '../resolvers/context.ts';
import { builder } from './builder.ts';
import { nonNull, properties } from './properties.ts';

type CallerAccess = Context['scope']['access'];

const ViewerType = builder.objectRef<CallerAccess['caller'] & CallerAccess['limits']>('Viewer').implement({
  description: 'The caller, and their limits.',
  fields: (t) => ({
    ...properties(t, {
      subject: ['String', 'Who the caller is; null without credentials.'],
      role: [nonNull('String'), 'The role whose permissions apply.'],
      maxPageSize: [nonNull('Int'), 'The largest `first` allowed.'],
      maxBytesPerQuery: ['Count', 'The most that one query may bill.'],
    }),
    bytesPerDay: t.field({
      type: 'Count',
      description: "The caller's own daily budget; null where only the projects' apply.",
      resolve: (_, __, { scope }) => bytesPerDay(scope),
    }),
    limits: t.field({
      type: 'JSON',
      nullable: false,
      description: 'Every limit, by the name of its setting. Sizes are bytes and durations are milliseconds.',
      resolve: (_, __, { scope }) => {
        const { trustedDocuments, budgetBy: _budgetBy, ...limits } = scope.access.limits;
        return { ...limits, trustedDocumentsOnly: trustedDocuments !== undefined };
      },
    }),
    bytesLeftToday: t.field({
      type: 'Count',
      description:
        "What is left of the caller's own daily budget, or for `admin` of the tightest project's; null where there is none.",
      resolve: (_, __, { scope }) => bytesLeftToday(scope),
    }),
  }),
});

builder.queryField('viewer', (t) =>
  t.field({
    type: ViewerType,
    nullable: false,
    description: 'The caller.',
    resolve: (_, __, { scope }) => ({ ...scope.access.caller, ...scope.access.limits }),
  }),
);

builder.mutationField('clearCache', (t) =>
  t.boolean({
    description: 'Forgets cached metadata and results.',
    args: { scope: t.arg.id({ description: 'A project, dataset or table id. Without it, everything.' }) },
    resolve: (_, { scope }, context) => clearCache(scope, context),
  }),
);

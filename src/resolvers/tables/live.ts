import type { GraphQLFieldConfig } from 'graphql';
import { liveResults, type LiveResult } from '../../execution/reads/live.ts';
import type { Maybe } from '../../plan/filter.ts';
import type { Context } from '../context.ts';
import { mirrorOf } from '../mirrors.ts';
import { GroupSelection } from './group-selection.ts';
import type { ResponseLayout } from './layout.ts';
import type { InputValue, TypedTable } from './model.ts';
import { lowered, placeLists, windowOf, withoutParameters, type TypedReads } from './reads.ts';
import { RowSelection } from './row-selection.ts';

type LiveEvent = LiveResult & { readonly layout: ResponseLayout };

/** A subscription to a page of a table's rows, or of its groups. */
export function liveResolvers(
  table: TypedTable,
  reads: TypedReads,
  of: '' | 'Group',
): Omit<GraphQLFieldConfig<unknown, Context, InputValue>, 'type'> {
  return {
    async subscribe(_, args, context, info) {
      const { limits } = context.scope.access;
      // Nothing of a plan is kept, since a filter at any depth can hold a relative time.
      const lower = (): ReturnType<typeof lowered> =>
        lowered(of ? new GroupSelection(table, args) : new RowSelection(table, limits), info);
      const { layout } = lower();
      const results = await liveResults(context.scope, {
        read(scope) {
          const now = lower();
          return reads.of(table, now.selection.plan(args, now.layout.shape), args, scope);
        },
        window: layout.lists.length > 0 ? windowOf(table, args) : { first: 0 },
        wantsTotal: layout.names.has('totalCount'),
        intervalMs: (withoutParameters(table, args).intervalMs as Maybe<number>) ?? undefined,
        onMirrorChange: (listener) => context.mirrors.onChange(listener),
        copiesFor: (plan) => context.mirrors.keysFor(plan),
        mirrorState: async (source) => (await mirrorOf(source, context))?.state,
      });
      return (async function* (): AsyncGenerator<LiveEvent> {
        for await (const result of results) yield { ...result, layout };
      })();
    },
    resolve(event, _, context, info) {
      placeLists(event as LiveEvent, (event as LiveEvent).layout, context, info);
      return event;
    },
  };
}

import { queryOf } from '../../../duckdb/relation.ts';
import { throughFiles } from '../../../formats/through-files.ts';
import { scalar, type Field, type ValueType } from '../../../plan/field.ts';
import { tableId } from '../../../plan/ids.ts';
import type { Destination } from '../../../plan/job.ts';
import { cellJson, type Cell } from '../../../plan/values/cell.ts';
import type { RowSet, RowWrite } from '../../../plan/write.ts';
import {
  compileInsert,
  compileMerge,
  compileUpdateOrDelete,
  type CompiledWrite,
  type MergeSource,
} from '../../../sql/compile-write.ts';
import { fromText, textType } from '../../../sql/duckdb-decode.ts';
import { duckDbType } from '../../../sql/duckdb-types.ts';
import { duckDb } from '../../../sql/duckdb.ts';
import type { ExpressionScope } from '../../../sql/predicate.ts';
import type { StreamWrite, WriteContext } from '../../writes.ts';
import { openDestination, targetOf } from '../destination/index.ts';
import { followingRowIds, saveDetails } from '../details.ts';
import type { TableDefinition } from '../structure.ts';
import { alreadyExists, currentColumn, occupantOf, requireWritable } from './checks.ts';
import { storageOf } from './native.ts';
import { runReturning } from './returning.ts';
import type { WritableProject } from './workspace.ts';

/** Gives the number of rows affected. */
export function writeRows(workspace: WritableProject, write: RowWrite, context: WriteContext): Promise<number> {
  const { catalog, receipts } = workspace;
  const { signal, attempt } = context;
  return workspace.writeOnce(
    { ...write.ref, reach: write.kind === 'insert' ? 'append' : 'change' },
    context,
    async () => {
      const table = requireWritable(await catalog.stored(write.ref));
      const query = queryOf(compile(write, table));
      const isUpdate = write.kind === 'update' || write.kind === 'upsert';
      const { affected, modifiedAt, hasMoved } = await workspace.transaction('rows', signal, async (session) => {
        const { result: changed, hasMoved: moved } = await followingRowIds(session, isUpdate ? table : undefined, () =>
          context.returning ? runReturning(session, query, table, context.returning) : session.run(query),
        );
        if (attempt) await receipts.save(session, attempt.id, changed);
        return {
          affected: changed,
          hasMoved: moved,
          modifiedAt: changed > 0 ? await saveDetails(session, write.ref) : undefined,
        };
      });
      if (hasMoved) catalog.forget();
      if (modifiedAt) catalog.touch(write.ref, modifiedAt);
      return affected;
    },
  );
}

function compile(write: RowWrite, table: TableDefinition): CompiledWrite {
  for (const field of 'rows' in write ? write.rows.fields : write.table.fields) currentColumn(table, field);
  const dialect = duckDb(() => table.name);
  const storage = storageOf(table);
  switch (write.kind) {
    case 'insert':
      return compileInsert(write, table.name, dialect, (scope) => sourceOf(write.rows, scope), storage);
    case 'upsert':
      return compileMerge(write, table.name, dialect, (scope) => sourceOf(write.rows, scope), storage);
    default:
      return compileUpdateOrDelete(write, table.name, dialect, storage);
  }
}

/** Each column is bound as one JSON array, which DuckDB takes apart far faster than cells could be handed to it. */
function sourceOf({ fields, columns }: RowSet, scope: ExpressionScope): MergeSource {
  const bound: string[] = [];
  const unnested: string[] = [];
  const stage = (json: string, type: ValueType): string => {
    const name = `c${bound.length}`;
    bound.push(`${scope.bind(json, scalar('STRING'))} AS ${name}`);
    unnested.push(`unnest(CAST(CAST(${name} AS JSON) AS ${duckDbType(type)}[])) AS ${name}`);
    return `_s.${name}`;
  };
  const values = new Map<string, string>();
  const flags = new Map<string, string>();
  for (const [index, field] of fields.entries()) {
    const cells = columns[index] ?? [];
    values.set(field.name, fromText(stage(jsonOf(cells, field), textType(field)), field));
    if (!cells.includes(undefined)) continue;
    flags.set(field.name, stage(JSON.stringify(cells.map((cell) => cell !== undefined)), scalar('BOOL')));
  }
  return {
    // In one SELECT, the planner would work out each list as a constant, value by value.
    from: `(SELECT ${unnested.join(', ')} FROM (SELECT ${bound.join(', ')})) AS _s`,
    value: ({ name }) => values.get(name) as string,
    isGiven: ({ name }) => flags.get(name),
  };
}

function jsonOf(cells: readonly (Cell | undefined)[], { type, mode }: Field): string {
  // Plain JSON is much faster to write, but drops the sign of a negative zero.
  const isPlain =
    mode !== 'REPEATED' && type !== 'STRUCT' && !(type === 'FLOAT64' && cells.some((cell) => Object.is(cell, -0)));
  return isPlain ? JSON.stringify(cells) : cellJson(cells as readonly Cell[]);
}

/** One transaction makes the table and takes the rows, a part at a time. Gives their number. */
export function writeStream(workspace: WritableProject, write: StreamWrite, context: WriteContext): Promise<number> {
  const { ref, rows, create, engine } = write;
  const { catalog, receipts } = workspace;
  const { signal, attempt } = context;
  const { fields } = rows;
  const destination: Destination = {
    ref,
    writeDisposition: 'WRITE_APPEND',
    createDisposition: create ? 'CREATE_IF_NEEDED' : 'CREATE_NEVER',
    schemaUpdates: [],
    options: create ?? {},
  };

  return workspace.writeOnce(targetOf(destination), context, async () => {
    if (create && (await occupantOf(catalog, ref)))
      throw alreadyExists(tableId(ref), 'Leave out create, to add to it.');
    return workspace.transaction('structure', signal, async (session) => {
      const append = await openDestination(session, catalog, destination, { fields });
      let count = 0;
      // A transaction holds on to every table that it has read, but not to a file.
      for await (const query of throughFiles(rows, engine, signal)) count += await append({ query, fields });
      if (attempt) await receipts.save(session, attempt.id, count);
      return count;
    });
  });
}

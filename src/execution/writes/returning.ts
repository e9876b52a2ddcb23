import { isGenerated } from '../../auth/columns.ts';
import { MAX_RETURNED_ROWS, tooManyReturned, type Returning } from '../../connectors/writes.ts';
import { givenRowsJson } from '../../duckdb/given-rows.ts';
import { TextRows } from '../../duckdb/text-rows.ts';
import { badInput, quoted } from '../../errors.ts';
import type { Field } from '../../plan/field.ts';
import type { Select } from '../../plan/plan.ts';
import type { RowWrite } from '../../plan/write.ts';
import { authorise } from '../reads/route.ts';
import type { Scope } from '../scope.ts';

/** Asks a write for the rows that it affects, and then holds them. */
export class ReturnedRows {
  /** An error where the write took effect, but its rows could not be had. */
  rows: TextRows | Error = TextRows.EMPTY;
  readonly #selection: Select;

  /** `selection` gives the columns and the shape, from the table that is written. */
  constructor(selection: Select) {
    this.#selection = selection;
  }

  /**
   * Refuses, before anything is written, what could not be returned exactly. Gives what to ask of the connector, or
   * undefined where the rows are known already. The caller's row rule holds, since the write is confined to it.
   */
  async prepare(scope: Scope, write: RowWrite, isRepeatable: boolean): Promise<Returning | undefined> {
    const plan = (await authorise(scope, this.#selection)) as Select;
    const { maxResponseBytes: maxBytes } = scope.access.limits;
    const { engine } = scope.services;
    if ('rows' in write && write.rows.count > MAX_RETURNED_ROWS) throw tooManyReturned();
    if (write.kind === 'upsert' && write.rows.fields.length === write.key.length)
      throw badInput('returning needs an upsert that gives some column besides its key.');
    const unknown = write.kind === 'insert' ? plan.fields.find((field) => isLeftToEngine(write, field)) : undefined;
    if (write.kind === 'insert' && !unknown) {
      this.rows = await givenRowsJson(engine, write.rows, plan, { maxBytes, signal: scope.signal });
      return undefined;
    }
    if (isRepeatable) {
      throw badInput(
        `With an idempotencyKey, a retry could not return ${unknown ? quoted(unknown.name) : 'the same rows'} again.`,
        unknown ? 'The engine decides its value, so do not select it.' : 'Leave out returning, or the key.',
      );
    }
    return { plan, maxBytes, deliver: (rows) => void (this.rows = rows) };
  }
}

/** Whether the engine decides what an insert stores in a column: by a default, an expression or its own spelling. */
function isLeftToEngine({ table, rows }: Extract<RowWrite, { kind: 'insert' }>, field: Field): boolean {
  const cells = rows.columns[rows.fields.findIndex(({ name }) => name === field.name)] ?? [undefined];
  const isDefaulted = field.defaultValue !== undefined && cells.includes(undefined);
  return isDefaulted || isGenerated(table, field) || (isRespelled(field) && cells.some((cell) => cell != null));
}

function isRespelled({ type, fields = [] }: Field): boolean {
  return type === 'JSON' || type === 'GEOGRAPHY' || fields.some(isRespelled);
}

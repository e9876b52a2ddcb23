import type { Database } from '../database.ts';
import { engineError, faultOf, reasonOf } from '../errors.ts';
import { checkPageSize, jsonPage } from '../json-rows.ts';
import { relationOf, totalOf, type Relation } from '../relation.ts';
import { cursorExpired, GadwallError } from '../../errors.ts';
import { findField, type Field } from '../../plan/field.ts';
import { tableId, type TableRef } from '../../plan/ids.ts';
import { baseOf, columnPath, isGrouped, plainTable, tablesOf } from '../../plan/inspect.ts';
import {
  afterRow,
  hasSteadyRows,
  keysetPositions,
  mayTie,
  thenBy,
  thenByDigest,
  totalOrder,
  WHOLE_DIGEST,
  type SortedRows,
} from '../../plan/keyset.ts';
import { allOf, columnOf, type Column, type ComputedColumn, type Select, type SortKey } from '../../plan/plan.ts';
import { holdsPrimaryKey, repeatedKeyIn } from '../../plan/repeated-keys.ts';
import { passedLimitIn } from '../../plan/run-time-limits.ts';
import { compileCount, compileSelect } from '../../sql/compile.ts';
import { raisedError } from '../../sql/duckdb-raise.ts';
import { duckDb, type OperatorSelects } from '../../sql/duckdb.ts';
import type { Cell } from '../../plan/values/cell.ts';
import { expectPosition, type Position } from './position.ts';
import type { CallContext, Page, PageRequest } from './reader.ts';
import { pageAfter } from './keyset-pages.ts';
import type { Upkeep } from '../layout/upkeep.ts';
import type { PageRunner } from './look-ups.ts';
import { StoredPages } from './stored-pages.ts';
import { isLocalPanel, localPanels, type Compiler } from './local-panels.ts';
import { Panels } from './panels.ts';
import type { Query } from '../session.ts';
import type { Snapshots } from './snapshots.ts';
import { ROW_ID, storedTableSql, usedColumns, type StoredTable } from './stored-table.ts';
import { unkeyedPage } from './unkeyed-pages.ts';

/** The parts of a plan that an operator wrote, once they have passed the guard, with their columns in stored types. */
export interface OperatorSql extends OperatorSelects {
  /** The FROM item of the table that has these computed columns. */
  tableWith(computed: readonly ComputedColumn[]): string;
  /** Puts the operator's parameters before those of the statement. */
  complete(query: Query): Query;
  readonly isRepeatable: boolean;
}

/** The tables that a reader can reach. */
export interface LocalTables {
  readonly database: Database;
  /** Changes with every write. */
  epoch(): string;
  stored(ref: TableRef): Promise<StoredTable>;
  /** For a table that has a layout. */
  upkeepOf?(ref: TableRef): Upkeep;
  /** The table's `numbering` as last committed, which the catalog learns a moment later. */
  numbering?(ref: TableRef): Promise<string>;
  /** Whether the plan's sources give the same rows each time while nothing is written. */
  isRepeatable(plan: Select, signal: AbortSignal): Promise<boolean>;
  /** Absent where no plan holds an operator's SELECT or a computed column. */
  operatorSql?(plan: Select, signal: AbortSignal): Promise<OperatorSql | undefined>;
}

/** Runs Select plans on tables that DuckDB holds. */
export class LocalReader {
  readonly #tables: LocalTables;
  readonly #snapshots: Snapshots;
  readonly #panels: Panels;
  readonly #storedPages: StoredPages;

  constructor(tables: LocalTables, snapshots: Snapshots) {
    this.#tables = tables;
    this.#snapshots = snapshots;
    this.#panels = new Panels(localPanels(this.#compiler.bind(this)), tables.database.queue);
    this.#storedPages = new StoredPages(tables.database.queue);
  }

  async relation(plan: Select, signal: AbortSignal): Promise<Relation> {
    return (await this.#compiler(plan, signal))((dialect) => compileSelect(plan, dialect));
  }

  async count(plan: Select, signal: AbortSignal): Promise<number> {
    const compiler = await this.#compiler({ ...plan, fields: [], nested: undefined }, signal);
    return totalOf(
      compiler((dialect) => compileCount(plan, dialect)),
      signal,
    );
  }

  async page(plan: Select, request: PageRequest, context: CallContext): Promise<Page> {
    const alone = (): Promise<Page> => this.#page(plan, request, context);
    return isLocalPanel(plan, request) ? this.#panels.page({ plan, request, context, alone }) : alone();
  }

  async #page(plan: Select, request: PageRequest, context: CallContext): Promise<Page> {
    const keyed = totalOrder(plan);
    if (keyed) {
      const paths = keyed.map(({ column }) => columnPath(column));
      const isUnique = isGrouped(plan.from) || holdsPrimaryKey(plan.from, paths);
      if (isUnique) return this.#keysetPage(plan, keyed, expectPosition(request.after, 'key')?.keys, request, context);
      return (
        (await this.#provenKeyPage(plan, keyed, request, context)) ??
        this.#unenforcedKeyPage(plan, keyed, request, context)
      );
    }

    const epoch = this.#tables.epoch();
    const base = isGrouped(plan.from) ? undefined : baseOf(plan.from);
    const table = base?.kind === 'table' ? await this.#tables.stored(base.table.ref) : undefined;
    if (base?.kind !== 'table' || !table?.hasRowId) return this.#unkeyedPage(plan, request, context, epoch);
    if (table.layout?.order.length) return this.#sortedTablePage(plan, table, request, context);

    const after = expectPosition(request.after, 'rowId');
    const page = await this.#keysetPage(plan, thenBy(plan.orderBy, [columnOf(ROW_ID)]), after?.keys, request, context);
    // Checked afterwards, which also catches a write that was committed during the read.
    if (after && after.epoch !== (await this.#tables.numbering?.(base.table.ref)))
      throw cursorExpired('rows of this table have been moved, and it has no key to go on from');
    const numbering = after?.epoch ?? table.numbering ?? '';
    return {
      ...page,
      positionAfter: (row) => ({ kind: 'rowId', keys: page.sorted.sortKeysAt(row), epoch: numbering }),
    };
  }

  /** Sorting changes row ids, so a row of a table with no key is known by its place in the storage order, and its values. */
  async #sortedTablePage(
    plan: Select,
    { layout, columns }: StoredTable,
    request: PageRequest,
    context: CallContext,
  ): Promise<Page> {
    const names = layout?.order ?? [];
    const order = thenBy(
      plan.orderBy,
      names.map((name): Column => columnOf(columns.find(({ field }) => field.name === name)?.field as Field)),
    );
    const after = expectPosition(request.after, 'storageOrder');
    if (after && after.columns !== names.join()) throw cursorExpired('the table is now kept in another order');
    const page =
      after || request.wantsCursors
        ? await this.#unenforcedKeyPage(plan, order, { ...request, after: after?.inner }, context)
        : await this.#keysetPage(plan, thenBy(order, [columnOf(ROW_ID)]), undefined, request, context);
    return {
      ...page,
      positionAfter: (row) => ({ kind: 'storageOrder', columns: names.join(), inner: page.positionAfter(row) }),
    };
  }

  /** Where a scan has shown that the table's promised key holds, and nothing has been written since. */
  async #provenKeyPage(
    plan: Select,
    orderBy: SortKey[],
    request: PageRequest,
    context: CallContext,
  ): Promise<Page | undefined> {
    const [{ from }, { after }] = [plan, request];
    if (from.kind !== 'table' || !request.wantsCursors) return undefined;
    if (after && (after.kind !== 'key' || after.keys.length !== orderBy.length)) return undefined;
    const key = (await this.#tables.stored(from.table.ref)).layout?.promisedKey;
    if (!key?.every((name) => orderBy.some(({ column }) => columnPath(column) === name))) return undefined;
    const upkeep = this.#tables.upkeepOf?.(from.table.ref);
    if (upkeep?.keyState(key) !== 'unique') return undefined;
    const { version } = upkeep;
    const page = await this.#keysetPage(plan, orderBy, after?.keys, request, context);
    return upkeep.version === version ? page : undefined;
  }

  async #unkeyedPage(plan: Select, request: PageRequest, context: CallContext, epoch: string): Promise<Page> {
    const compiler = await this.#compiler(plan, context.signal);
    const slice = (limit?: number, offset?: number): Relation =>
      compiler((dialect) => compileSelect(plan, dialect, { limit, offset }));
    const isRepeatable = async (): Promise<boolean> =>
      hasSteadyRows(plan) && this.#tables.isRepeatable(plan, context.signal);
    const result = { relation: slice(), slice, shape: plan.shape, epoch, isRepeatable };
    return { ...(await unkeyedPage(result, request, context, this.#snapshots)), fields: plan.fields };
  }

  /**
   * A key that nothing enforces is trusted until a page shows it twice. That page is read again with its ties broken by
   * a digest of each row or, where a second run could give other digests, from a snapshot of all that is left.
   */
  async #unenforcedKeyPage(
    plan: Select,
    orderBy: SortKey[],
    request: PageRequest,
    context: CallContext,
  ): Promise<Page> {
    const after = expectPosition(request.after, 'key', 'repeatedKey');
    const keys = after?.keys;
    const fromSnapshot = async (inner?: Position): Promise<Page> => {
      const rest = { ...plan, orderBy, where: allOf(plan.where, keys && afterRow(orderBy, keys)) };
      const page = await this.#unkeyedPage(rest, { ...request, after: inner }, context, this.#tables.epoch());
      return { ...page, positionAfter: (row) => ({ kind: 'repeatedKey', keys, inner: page.positionAfter(row) }) };
    };
    if (after?.kind === 'repeatedKey') return fromSnapshot(after.inner);

    if (!keys || keys.length === orderBy.length) {
      const page = await this.#keysetPage(plan, orderBy, keys, request, context);
      if (!request.wantsCursors || !hasTies(orderBy, page.sorted)) return page;
      if (request.offset > 0 || !(await this.#tables.isRepeatable(plan, context.signal))) return fromSnapshot();
    }
    const order = thenByDigest(orderBy, WHOLE_DIGEST);
    const read = async (rest: Select, part: PageRequest, copies: number | undefined): Promise<Page> => {
      const page = await this.#keysetPage(rest, order, undefined, part, context);
      const keysetAfter = keysetPositions(order, { ...page.sorted, copies });
      const positionAfter = (row: number): Position => {
        const keyset = keysetAfter(row);
        return keyset ? { kind: 'key', ...keyset } : { kind: 'none' };
      };
      return { ...page, positionAfter };
    };
    return after ? pageAfter({ ...plan, orderBy: order }, after, request, read) : read(plan, request, 0);
  }

  /** The page after the row whose sort keys are `afterKeys`. */
  async #keysetPage(
    plan: Select,
    orderBy: SortKey[],
    afterKeys: readonly Cell[] | undefined,
    { first, offset, wantsCursors, maxBytes }: PageRequest,
    { signal }: CallContext,
  ): Promise<Page & { sorted: SortedRows }> {
    const where = allOf(plan.where, afterKeys && afterRow(orderBy, afterKeys));
    const window = { limit: first + 1, offset, withSortKeys: wantsCursors };
    // Of the reads that share a statement, only one needs a compiler.
    let compiling: Promise<Compiler> | undefined;
    const run: PageRunner = async (variant, cut, atMost, own) => {
      const compiler = await (compiling ??= this.#compiler({ ...plan, orderBy }, own));
      const sortKeys = cut.withSortKeys ? variant.orderBy.length : 0;
      const relation = compiler((dialect) => compileSelect(variant, dialect, cut));
      return jsonPage(relation, { shape: variant.shape, sortKeys, atMost, maxBytes, signal: own });
    };
    const ref = plan.from.kind === 'table' && plan.from.restriction === undefined && plan.from.table.ref;
    const table = ref && (await this.#tables.stored(ref));
    const upkeep = table && table.layout ? this.#tables.upkeepOf?.(ref) : undefined;
    const read =
      (table &&
        (await this.#storedPages.read(
          { plan: { ...plan, orderBy }, table, run, signal },
          afterKeys,
          window,
          upkeep,
        ))) ||
      (await run({ ...plan, where, orderBy }, window, window.limit, signal));
    // A shared statement was held to another caller's limit.
    checkPageSize(read.rows.bytes.length, maxBytes);
    return {
      fields: plan.fields,
      rows: read.rows.slice(0, first),
      hasNext: read.rows.count > first,
      sorted: { count: read.rows.count, sortKeysAt: (row) => read.sortKeysAt(row) },
      positionAfter: (row) => ({ kind: 'key', keys: orderBy.length > 0 ? read.sortKeysAt(row) : [] }),
    };
  }

  async #compiler(plan: Select, signal: AbortSignal): Promise<Compiler> {
    const stored = new Map<string, StoredTable>();
    for (const { ref } of tablesOf(plan).map(({ table }) => table)) {
      const table = await this.#tables.stored(ref);
      stored.set(tableId(ref), table);
      if (table.layout) this.#tables.upkeepOf?.(ref).noteRead();
    }
    const used = usedColumns(plan, stored);
    const operator = await this.#tables.operatorSql?.(plan, signal);
    const dialect = duckDb(({ table, restriction }, computed) => {
      const id = tableId(table.ref);
      if (computed.length === 0) return storedTableSql(stored.get(id) as StoredTable, restriction, used.get(id));
      if (!operator) throw new Error('These tables cannot have computed columns.');
      return operator.tableWith(computed);
    }, operator);
    return (compile) => {
      const relation = relationOf(this.#tables.database, compile(dialect));
      const query = operator?.complete(relation.query) ?? relation.query;
      const neverNull = neverNullOf(plan, stored);
      const explain = operator ? explainOperatorError : explainError;
      return {
        ...relation,
        query,
        neverNull,
        explainError: (error) => repeatedKeyIn(error, plan) ?? passedLimitIn(error) ?? explain(error),
      };
    };
  }
}

function hasTies(order: readonly SortKey[], { count, sortKeysAt }: SortedRows): boolean {
  const keys = Array.from({ length: count }, (_, row) => sortKeysAt(row));
  return keys.some((cells, row) => row > 0 && mayTie(order, keys[row - 1] as Cell[], cells));
}

/** Goes by the table as it is now, since a plan can be older than a change of its columns. */
function neverNullOf(plan: Select, stored: ReadonlyMap<string, StoredTable>): Set<Field> {
  const source = plainTable(plan);
  const current = (source && stored.get(tableId(source.table.ref))?.fields) ?? [];
  return new Set(plan.fields.filter((field) => findField(current, field.name)?.mode === 'REQUIRED'));
}

function explainError(error: unknown): unknown {
  if (/^Overflow in (?:SUM of DECIMAL|HUGEINT addition)/.test(faultOf(error)?.text ?? '')) {
    return new GadwallError('INVALID_QUERY', 'A sum overflows NUMERIC.', {
      hint: 'Group or filter the rows more finely.',
    });
  }
  return raisedError(error) ?? engineError(error);
}

/** An operator's SQL can fail in more ways than the gateway's own. */
function explainOperatorError(error: unknown): unknown {
  const explained = explainError(error);
  const fault = faultOf(explained);
  if (fault?.kind !== 'Invalid Input') return explained;
  return new GadwallError('INVALID_QUERY', `The table's own SQL failed: ${reasonOf(fault)}`, {}, error);
}

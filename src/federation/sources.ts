import { castExactly } from '../duckdb/errors.ts';
import type { CallContext, Explanation, Meter, Usage } from '../duckdb/reader/reader.ts';
import { columnAt, selectFrom, type Relation } from '../duckdb/relation.ts';
import { GadwallError, hasCode } from '../errors.ts';
import { checkCap } from '../execution/budgets/meter.ts';
import { beginCall, newUsage } from '../execution/call.ts';
import { route, type Route } from '../execution/reads/route.ts';
import type { CallOptions, Scope } from '../execution/scope.ts';
import { scalar, type Field } from '../plan/field.ts';
import type { Plan, Select } from '../plan/plan.ts';
import { fromBoundText } from '../sql/duckdb-decode.ts';
import { duckDbType, memberOf } from '../sql/duckdb-types.ts';
import type { StandIn } from './workspace.ts';

const MAX_PREVIEW_ROWS = 10_000;
const MAX_PREVIEW_BYTES = 64 * 2 ** 20;

/**
 * Reads the inputs of one query. Each is routed and metered as any read is, but all of them share the query's
 * slot, deadline and byte cap.
 */
export class Sources {
  readonly #scope: Scope;
  readonly #options: CallOptions;
  readonly #context: CallContext;
  readonly #capped: (own: Meter) => Meter;

  constructor(scope: Scope, options: CallOptions, context: CallContext, billedInputs: number) {
    this.#scope = { ...scope, signal: context.signal };
    this.#options = options;
    this.#context = context;
    this.#capped = sharedCap(context.meter.cap, billedInputs);
  }

  async explain(asked: Plan): Promise<Explanation> {
    const { plan, reader, call, end } = await this.#begin(asked);
    return reader.explain(plan, call).finally(end);
  }

  /** The rows of `select`, or of the stand-in's statement. With a small `limit`, they are read as one page where possible, which bills less. */
  async *parts({ statement }: StandIn, select: Select, limit: number = Infinity): AsyncGenerator<Relation> {
    const { plan, reader, call, end } = await this.#begin(statement ?? select);
    try {
      if (limit <= MAX_PREVIEW_ROWS && select.fields.length > 0 && !select.fields.some(holdsJson)) {
        const request = { first: limit, offset: 0, wantsTotal: false, wantsCursors: false };
        const page = await reader
          .page(plan, { ...request, maxBytes: MAX_PREVIEW_BYTES }, call)
          .catch((error: unknown) => (hasCode(error, 'LIMIT_EXCEEDED') ? undefined : Promise.reject(error)));
        if (page) {
          const json = `[${page.rows.bytes.subarray(0, -1)}]`;
          return yield asPlanned(await this.#relationOf(select.fields.map(widest), json), select.fields);
        }
      }
      for await (const part of (await reader.read(plan, call)).parts) {
        if (statement) checkSameColumns(part.fields, select.fields);
        yield asPlanned(part, select.fields);
      }
    } finally {
      end();
    }
  }

  async #relationOf(fields: readonly Field[], json: string): Promise<Relation> {
    const rows = fromBoundText('$1', { ...scalar('STRUCT'), mode: 'REPEATED', fields });
    const values = fields.map(({ name }) => memberOf(columnAt(0), name));
    const sql = `SELECT ${values.join(', ')} FROM (SELECT unnest(${rows}) AS c0) AS _r`;
    return { database: await this.#scope.services.engine.scratch(), fields, query: { sql, values: [json] } };
  }

  async #begin(asked: Plan): Promise<Route & { call: CallContext; end: () => void }> {
    const found = await route(this.#scope, asked, this.#options);
    const call = beginCall(this.#scope, found.project, this.#options, this.#context.timeoutMs, newUsage());
    const end = (): void => {
      call.cancel();
      addUsage(this.#context.usage, call.usage);
    };
    return { ...found, call: { ...call, meter: this.#capped(call.meter) }, end };
  }
}

/** A statement's rows are matched to its dry run's columns by position, and a table under its `*` can have changed. */
function checkSameColumns(found: readonly Field[], planned: readonly Field[]): void {
  const layoutOf = (fields: readonly Field[]): string => duckDbType(widest({ name: '', ...scalar('STRUCT'), fields }));
  if (layoutOf(found) === layoutOf(planned)) return;
  throw new GadwallError('UNAVAILABLE', 'The columns of bigquery_query changed while it ran.', {
    hint: 'Run it again.',
  });
}

function widest(field: Field): Field {
  if (field.type === 'NUMERIC') return { ...field, precision: undefined, scale: undefined };
  return field.fields ? { ...field, fields: field.fields.map(widest) } : field;
}

/** A query's result does not say that a NUMERIC column has been widened since it was described. Only its values do. */
function asPlanned(part: Relation, planned: readonly Field[]): Relation {
  const isWider = planned.map((field, index) => {
    const found = duckDbType(part.fields[index] ?? field);
    return found !== duckDbType(field) && found === duckDbType(widest(field));
  });
  if (!isWider.includes(true)) return part;
  const values = planned.map((field, index) =>
    isWider[index] ? castExactly(columnAt(index), duckDbType(field)) : columnAt(index),
  );
  return { ...part, fields: planned, query: selectFrom(part, values) };
}

/** A page spells JSON's null and SQL's NULL alike. */
function holdsJson({ type, fields = [] }: Field): boolean {
  return type === 'JSON' || fields.some(holdsJson);
}

function addUsage(total: Usage, part: Usage): void {
  for (const server of part.servedBy) total.servedBy.add(server);
  if (part.asOf !== undefined) total.asOf = Math.min(total.asOf ?? Infinity, part.asOf);
  for (const name of ['bytesProcessed', 'bytesBilled'] as const) {
    if (part[name] !== undefined) total[name] = (total[name] ?? 0) + part[name];
  }
}

/**
 * Holds the inputs of one query, which run side by side, to one byte cap. The result wraps each input's own meter,
 * which still applies the project's and the caller's budgets. An input with no estimate may bill an equal share.
 */
function sharedCap(cap: number, inputs: number): (own: Meter) => Meter {
  const share = cap / Math.max(1, inputs);
  const check = (bytes: number): void => checkCap(bytes, cap, "The query's tables need");
  let used = 0;
  return (own) => ({
    cap,
    async reserve(estimate) {
      const claimed = Math.ceil(estimate ?? Math.min(share, cap - used));
      check(used + claimed);
      used += claimed;
      const reservation = await own.reserve(estimate).catch((error: unknown) => {
        used -= claimed;
        throw error;
      });
      const settle = (billed: number): Promise<void> => {
        used += billed - claimed;
        return reservation.settle(billed);
      };
      return { bytes: Math.min(claimed, reservation.bytes), settle };
    },
    async spend(bytes) {
      used += bytes;
      await own.spend(bytes);
      check(used);
    },
  });
}

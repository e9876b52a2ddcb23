import { createCipheriv, createDecipheriv, createHmac, hkdfSync, randomBytes } from 'node:crypto';
import { badInput, cursorExpired } from '../../errors.ts';
import type { TableInfo } from '../../plan/catalog.ts';
import { digest, digestOf } from '../../plan/digest.ts';
import type { ReadPlan } from '../../plan/federated.ts';
import { tableId } from '../../plan/ids.ts';
import { baseOf, sourceName, tablesOf } from '../../plan/inspect.ts';

const CIPHER = 'aes-256-gcm';
const IV_BYTES = 12;
const TAG_BYTES = 16;
/** In a fingerprint, comes between which rows are read and what is selected of each. */
const SELECTION_MARK = '~';
/** Comes before a cursor's stamp, and is no part of base64url. */
const STAMP_MARK = '.';
const STAMP_PART_LENGTH = 8;

/** The table that a read's rows come from, as against what is asked of it. */
export interface CursorOrigin {
  /** The caller and the table's name. */
  readonly name: string;
  /** Its columns, key and time of creation. */
  readonly definition: string;
}

/** Seals positions, so that a client can neither read nor forge one, nor use it for another caller or read. */
export class Cursors {
  readonly #key: Buffer;
  readonly #stampKey: Buffer;

  constructor(secret: string) {
    this.#key = Buffer.from(hkdfSync('sha256', secret, '', 'gadwall cursors', 32));
    this.#stampKey = Buffer.from(hkdfSync('sha256', secret, '', 'gadwall cursor stamps', 32));
  }

  /** To put after a sealed cursor. Where that no longer opens, this tells a table that changed from a caller's mistake. */
  stamp(origin: CursorOrigin | undefined): string {
    return origin ? STAMP_MARK + this.#stampOf(origin.name, this.#sign(origin.definition)) : '';
  }

  /** With `anySelection`, the cursor holds whatever is selected of the rows. `binding` must then end in a fingerprint. */
  seal(position: unknown, binding: string, anySelection: boolean = false): string {
    const [rows, selection] = partsOf(binding);
    const text = JSON.stringify(anySelection ? [position] : [position, selection]);
    const iv = randomBytes(IV_BYTES);
    const cipher = createCipheriv(CIPHER, this.#key, iv).setAAD(Buffer.from(rows));
    const sealed = [iv, cipher.update(text), cipher.final(), cipher.getAuthTag()];
    return Buffer.concat(sealed).toString('base64url');
  }

  open<Position>(stamped: string, binding: string, origin?: CursorOrigin): Position {
    const [rows, selection] = partsOf(binding);
    const at = stamped.indexOf(STAMP_MARK);
    const [cursor, stamp] = at < 0 ? [stamped] : [stamped.slice(0, at), stamped.slice(at + 1)];
    const version = stamp?.slice(0, STAMP_PART_LENGTH) ?? '';
    const isOfOrigin = origin !== undefined && stamp === this.#stampOf(origin.name, version);
    try {
      if (stamp !== undefined && !isOfOrigin) throw new Error('The stamp is not for this table.');
      const bytes = Buffer.from(cursor, 'base64url');
      if (bytes.toString('base64url') !== cursor) throw new Error('The cursor was altered.');
      const decipher = createDecipheriv(CIPHER, this.#key, bytes.subarray(0, IV_BYTES), { authTagLength: TAG_BYTES });
      decipher.setAAD(Buffer.from(rows)).setAuthTag(bytes.subarray(-TAG_BYTES));
      const text = Buffer.concat([decipher.update(bytes.subarray(IV_BYTES, -TAG_BYTES)), decipher.final()]);
      const [position, sealedFor = selection] = JSON.parse(text.toString()) as [Position, string?];
      if (sealedFor !== selection) throw new Error('The selection changed.');
      return position;
    } catch {
      if (isOfOrigin && version !== this.#sign(origin.definition))
        throw cursorExpired('its table has been altered or replaced');
      throw badInput(
        'The cursor in `after` does not belong to this read.',
        'Pass a cursor unchanged, as the same caller, with the same table, columns, filter and order.',
      );
    }
  }

  #stampOf(name: string, version: string): string {
    return version + this.#sign(version + name);
  }

  #sign(text: string): string {
    return createHmac('sha256', this.#stampKey).update(text).digest('base64url').slice(0, STAMP_PART_LENGTH);
  }
}

/** Undefined for SQL, whose cursors depend on its text alone. */
export function originOf(plan: ReadPlan, identity: string): CursorOrigin | undefined {
  if (plan.kind !== 'select') return undefined;
  const source = baseOf(plan.from);
  const { fields, primaryKey, createdAt }: Partial<TableInfo> =
    source.kind === 'table' ? source.table : { fields: source.fields };
  return { name: identity + sourceName(source), definition: JSON.stringify([digestOf(fields), primaryKey, createdAt]) };
}

function partsOf(binding: string): [rows: string, selection: string] {
  const at = binding.lastIndexOf(SELECTION_MARK);
  return at < 0 ? [binding, ''] : [binding.slice(0, at), binding.slice(at + 1)];
}

/** Tells plans apart by what they ask for. A table's statistics play no part. */
export function fingerprint(plan: ReadPlan): string {
  const tables = new Set<unknown>(plan.kind === 'select' ? tablesOf(plan).map(({ table }) => table) : []);
  const essential = (_key: string, value: unknown): unknown => {
    if (!tables.has(value)) return value;
    const { ref, primaryKey, createdAt } = value as TableInfo;
    return [tableId(ref), primaryKey, createdAt];
  };
  if (plan.kind !== 'select' || !plan.shape) return digest(JSON.stringify(plan, essential)) + SELECTION_MARK;
  const { fields, nested, shape, ...rows } = plan;
  const selection = digestOf(fields) + digestOf(shape) + JSON.stringify(nested ?? [], essential);
  return digest(JSON.stringify(rows, essential)) + SELECTION_MARK + digest(selection);
}

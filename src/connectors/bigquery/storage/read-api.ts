import type { TableRef } from '../../../plan/ids.ts';
import type { Project } from '../project.ts';
import { failureOf, hasReason, hasRemedy } from '../wire/errors.ts';
import { tablePath, type StorageConnection } from './connection.ts';

export interface SessionRequest {
  readonly table: TableRef;
  /** Dotted paths. By default, every column. */
  readonly columns?: readonly string[];
  readonly rowRestriction?: string;
  /** A TIMESTAMP cell. */
  readonly asOf?: string;
  readonly streams: number;
}

export interface ReadSession {
  /** None for an empty table. */
  readonly streams: readonly string[];
  /** An Arrow IPC message. */
  readonly schema?: Uint8Array;
  readonly estimatedBytes: number;
  readonly estimatedRows?: number;
}

/** One message of a read stream. */
export interface ReadBlock {
  readonly rowCount: number;
  /** An Arrow IPC message, where there are rows. */
  readonly batch?: Uint8Array;
  /** Comes with the first block of each call. */
  readonly schema?: Uint8Array;
  /** How much of the stream had been scanned before and after these rows, from 0 to 1. */
  readonly progress?: { readonly atResponseStart?: number; readonly atResponseEnd?: number };
}

interface ApiSession {
  readonly streams?: { name: string }[];
  readonly arrowSchema?: { serializedSchema?: Uint8Array };
  readonly estimatedTotalBytesScanned?: number;
  readonly estimatedRowCount?: number;
}

interface ApiBlock extends Pick<ApiSession, 'arrowSchema'> {
  readonly rowCount?: number;
  readonly arrowRecordBatch?: { serializedRecordBatch?: Uint8Array };
  readonly stats?: Pick<ReadBlock, 'progress'>;
}

const CODECS = { lz4: 'LZ4_FRAME', zstd: 'ZSTD', none: undefined };
const REFUSAL_TTL_MS = 5 * 60_000;

/** The Storage Read API. */
export class ReadApi {
  readonly #project: Project;
  readonly #connection: StorageConnection;
  #refusal: { readonly why: string; readonly until: number } | undefined;

  constructor(project: Project, connection: StorageConnection) {
    this.#project = project;
    this.#connection = connection;
  }

  /** Why no session can be opened, where that is known without trying. */
  get obstacle(): string | undefined {
    if (!this.#project.config.read.storage) return 'read.storage is off';
    if (this.#connection.obstacle) return this.#connection.obstacle;
    return this.#refusal && Date.now() < this.#refusal.until ? this.#refusal.why : undefined;
  }

  /** Bills nothing until its streams are read. */
  async createSession(request: SessionRequest, signal: AbortSignal): Promise<ReadSession> {
    const { billingProject, config } = this.#project;
    const table = tablePath(request.table);
    const readSession = {
      table,
      dataFormat: 'ARROW',
      tableModifiers: request.asOf === undefined ? undefined : { snapshotTime: protoTime(request.asOf) },
      readOptions: {
        selectedFields: request.columns,
        rowRestriction: request.rowRestriction,
        arrowSerializationOptions: { bufferCompression: CODECS[config.read.compression] },
      },
    };
    const call = {
      method: 'BigQueryRead/CreateReadSession',
      request: { parent: `projects/${billingProject}`, readSession, maxStreamCount: request.streams },
      routing: ['read_session.table', table],
      signal,
    } as const;
    try {
      await this.#connection.requireReachable(signal);
      const session = await this.#connection.unary<ApiSession>(call);
      return {
        streams: (session.streams ?? []).map(({ name }) => name),
        schema: session.arrowSchema?.serializedSchema,
        estimatedBytes: session.estimatedTotalBytesScanned ?? 0,
        estimatedRows: session.estimatedRowCount,
      };
    } catch (error) {
      // To a reader, an API that cannot be reached is one that is not offered.
      if (hasReason(error, 'unreachable')) throw failureOf('notImplemented', error.message);
      this.#noteRefusal(error);
      throw error;
    }
  }

  /** A stream's blocks from row `offset` on. After a passing failure it resumes where it stopped. */
  async *readStream(stream: string, offset: number, signal: AbortSignal): AsyncGenerator<ReadBlock> {
    for (let row = offset, idleCalls = 1; ; idleCalls++) {
      const request = { readStream: stream, offset: row };
      const call = { method: 'BigQueryRead/ReadRows', request, routing: ['read_stream', stream], signal } as const;
      let messages: AsyncGenerator<ApiBlock, void> | undefined;
      let isOpen = false;
      try {
        let next = await this.#connection.call(call, (channel, authorised) =>
          (messages = channel.serverStream(authorised)).next(),
        );
        for (isOpen = true; messages && !next.done; next = await messages.next()) {
          const { rowCount = 0, arrowRecordBatch, arrowSchema, stats } = next.value;
          row += rowCount;
          if (rowCount > 0) idleCalls = 0;
          const batch = arrowRecordBatch?.serializedRecordBatch;
          yield { rowCount, batch, schema: arrowSchema?.serializedSchema, progress: stats?.progress };
        }
        return;
      } catch (error) {
        this.#noteRefusal(error);
        const { attempts } = this.#project.config.retries;
        const canResume = isOpen && (hasRemedy(error, 'resend') || hasReason(error, 'authError'));
        if (!canResume || idleCalls + 1 >= attempts) throw error;
      } finally {
        await messages?.return();
      }
    }
  }

  /** Being refused one table says nothing of the others. */
  #noteRefusal(error: unknown): void {
    if (!hasReason(error, 'accessDenied', 'notImplemented')) return;
    if (error.reason === 'accessDenied' && !/readsessions|has not been used|is disabled/i.test(error.message)) return;
    if (!this.obstacle) this.#project.logger.warn({ why: error.message }, 'Storage Read was refused: using queries');
    this.#refusal = { why: error.message, until: Date.now() + REFUSAL_TTL_MS };
  }
}

function protoTime(timestamp: string): { seconds: number; nanos: number } {
  return { seconds: Date.parse(`${timestamp.slice(0, 19)}Z`) / 1000, nanos: Number(timestamp.slice(20, 26)) * 1000 };
}

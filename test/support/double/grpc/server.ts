import { once } from 'node:events';
import { promisify } from 'node:util';
import * as grpc from '@grpc/grpc-js';
import { fromJSON } from '@grpc/proto-loader';
import { asApiError } from '../errors.ts';
import type { Call } from '../log.ts';
import { serveCall, type Service, type Tls } from '../service.ts';
import { serveAppends } from './append-call.ts';
import { STORAGE_PROTOS } from './protos.ts';
import type { StorageRead } from './read.ts';
import type { StorageWrite } from './write.ts';

export { STORAGE_PROTOS };

const definitions: any = fromJSON(STORAGE_PROTOS, { longs: String, enums: String });

const WRITE_METHODS = definitions['google.cloud.bigquery.storage.v1.BigQueryWrite'];
const measuredAppends = {
  ...WRITE_METHODS.AppendRows,
  requestDeserialize: (bytes: Buffer) => ({
    ...WRITE_METHODS.AppendRows.requestDeserialize(bytes),
    byteLength: bytes.length,
  }),
};

export async function startGrpc(service: Service, read: StorageRead, write: StorageWrite, port: number, tls?: Tls) {
  /** Logs, authenticates and runs one call. Resolves to its error status, if it has one. */
  async function handle(method: string, incoming: any, work: (call: Call, left: AbortSignal) => unknown) {
    const { request = {} } = incoming;
    const headers = incoming.metadata.getMap();
    const path = request.readSession?.table ?? request.parent ?? request.name ?? request.writeStream;
    const table = /^projects\/([^/]+)\/datasets\/([^/]+)\/tables\/([^/]+)/.exec(path)?.slice(1).join('.');
    const call = service.log.record({ method, request, headers, table });
    const left = new AbortController();
    incoming.on('cancelled', () => {
      call.cancelled = call.status === undefined;
      left.abort();
    });
    try {
      if (tls || service.settings.requireGrpcToken || headers.authorization)
        await service.tokens.check(headers.authorization);
      await serveCall(service, call, left.signal, () => work(call, left.signal));
      call.status = 'OK';
      return null;
    } catch (error) {
      const { statusName, message } = asApiError(error);
      call.status = call.cancelled ? 'CANCELLED' : statusName;
      return { code: grpc.status[statusName as 'OK'], details: message };
    }
  }

  const unary =
    (method: string, work: (request: any, call: Call) => unknown) => async (incoming: any, respond: any) => {
      let reply;
      const error = await handle(method, incoming, async (call) => (reply = await work(incoming.request, call)));
      respond(error, reply);
    };

  const streaming = (method: string, work: (request: any, call: Call) => Iterable<object>) => async (stream: any) => {
    const error = await handle(method, stream, async (call, signal) => {
      for (const message of work(stream.request, call)) {
        signal.throwIfAborted();
        if (!stream.write(message)) await once(stream, 'drain', { signal });
      }
    });
    if (error) stream.emit('error', error);
    else stream.end();
  };

  const server = new grpc.Server({
    'grpc.max_receive_message_length': -1,
    'grpc.max_send_message_length': -1,
    'grpc.max_concurrent_streams': 100,
  });
  server.addService(definitions['google.cloud.bigquery.storage.v1.BigQueryRead'], {
    CreateReadSession: unary('CreateReadSession', (request, call) => read.createReadSession(request, call)),
    ReadRows: streaming('ReadRows', (request, call) => read.readRows(request, call)),
    SplitReadStream: unary('SplitReadStream', (request) => read.splitReadStream(request)),
  });
  server.addService(
    { ...WRITE_METHODS, AppendRows: measuredAppends },
    {
      CreateWriteStream: unary('CreateWriteStream', (request) => write.createWriteStream(request)),
      GetWriteStream: unary('GetWriteStream', (request) => write.getWriteStream(request)),
      FlushRows: unary('FlushRows', (request) => write.flushRows(request)),
      FinalizeWriteStream: unary('FinalizeWriteStream', (request) => write.finalizeWriteStream(request)),
      BatchCommitWriteStreams: unary('BatchCommitWriteStreams', (request) => write.batchCommitWriteStreams(request)),
      async AppendRows(stream: any) {
        const error = await handle('AppendRows', stream, (call) => serveAppends(service, write, stream, call));
        if (error) stream.emit('error', error);
        else stream.end();
      },
    },
  );
  const credentials = tls
    ? grpc.ServerCredentials.createSsl(null, [{ private_key: Buffer.from(tls.key), cert_chain: Buffer.from(tls.cert) }])
    : grpc.ServerCredentials.createInsecure();
  const boundPort = await promisify(server.bindAsync).call(server, `127.0.0.1:${port}`, credentials);
  return { port: boundPort, close: () => server.forceShutdown() };
}

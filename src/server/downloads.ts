import { EXPORT_FORMATS } from '../formats/write/index.ts';
import type { Download } from '../execution/response/downloads.ts';
import type { ResponseWriter } from './reply.ts';

export async function sendDownload(
  { format, name, body }: Download,
  reply: ResponseWriter,
  signal: AbortSignal,
): Promise<void> {
  const { contentType, extension } = EXPORT_FORMATS[format];
  // The head waits for the first bytes, so that a read that fails at its start gets an error status.
  const start = (): void => {
    if (reply.response.headersSent) return;
    const disposition = `attachment; filename="${name.slice(0, 200).replaceAll(/[^\w-]/g, '_')}.${extension}"`;
    reply.start(200, contentType, { 'content-disposition': disposition });
  };
  // Link checkers send HEAD, which must not bill.
  if (reply.response.req.method === 'GET') {
    for await (const bytes of body) {
      start();
      await reply.write([bytes], signal);
    }
  }
  start();
  reply.end();
}

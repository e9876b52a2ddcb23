// HTTP/1.1 on a bare socket. The client shares its cores with the servers, so it copies and parses as little as it can.
import { once } from 'node:events';
import { connect } from 'node:net';

const SHARED_BUFFER = Buffer.allocUnsafe(2 ** 20);
const NEWLINE = 10;
const KEPT_BYTES = 400;

/** Follows one response through its bytes, and keeps only the two ends of its body. */
class Answer {
  status = '';
  start = '';
  end = '';
  #expects = 'status';
  #line = '';
  #length;
  /** Of the body, or of its present chunk. */
  #left = 0;

  /** True once it is whole. */
  take(bytes, size) {
    for (let at = 0; at < size;) {
      if (this.#left > 0) {
        const to = Math.min(size, at + this.#left);
        if (this.start.length < 40) this.start += bytes.latin1Slice(at, Math.min(to, at + KEPT_BYTES));
        this.end = (this.end + bytes.latin1Slice(Math.max(at, to - 2), to)).slice(-2);
        this.#left -= to - at;
        at = to;
        if (this.#left === 0 && this.#expects === 'body') return true;
        continue;
      }
      const found = bytes.indexOf(NEWLINE, at);
      const to = found < 0 || found >= size ? size : found + 1;
      this.#line += bytes.latin1Slice(at, to);
      at = to;
      if (found === to - 1 && this.#endLine()) return true;
    }
    return false;
  }

  /** GraphQL errors come before the data, or close the body with their list. */
  get isGood() {
    return this.status === '200' && !this.start.slice(0, 40).includes('"errors"') && this.end !== ']}';
  }

  #endLine() {
    const line = this.#line;
    const isBlank = line.length === 2;
    this.#line = '';
    if (this.#expects === 'status') {
      this.status = line.slice(9, 12);
      this.#expects = 'header';
    } else if (this.#expects === 'header') {
      if (/^content-length:/i.test(line)) this.#length = parseInt(line.slice(15), 10);
      if (!isBlank) return false;
      this.#expects = this.#length === undefined ? 'chunk' : 'body';
      this.#left = this.#length ?? 0;
      return this.#length === 0;
    } else if (this.#expects === 'trailer') {
      return isBlank;
    } else if (!isBlank) {
      this.#left = parseInt(line, 16);
      if (this.#left === 0) this.#expects = 'trailer';
    }
    return false;
  }
}

/**
 * One connection that posts `body()` again as soon as it is answered, until `isOver()`. Times go to `latencies`.
 * A body's `headers` are sent as headers of that one request.
 */
export async function keepAsking({ url, body, headers }, isOver, latencies) {
  const { hostname, host, port, pathname } = new URL(url);
  const linesOf = (pairs = {}) =>
    Object.entries(pairs).reduce((lines, [name, value]) => `${lines}${name}: ${value}\r\n`, '');
  const head = `POST ${pathname} HTTP/1.1\r\n${linesOf({ host, 'content-type': 'application/json', ...headers })}`;
  let answer, sentAt;
  const ask = () => {
    const { headers: own, ...request } = body();
    const text = JSON.stringify(request);
    answer = new Answer();
    sentAt = performance.now();
    socket.write(`${head}${linesOf(own)}content-length: ${Buffer.byteLength(text)}\r\n\r\n${text}`);
  };
  const callback = (size, bytes) => {
    if (!answer.take(bytes, size)) return;
    if (!answer.isGood) return void socket.destroy(new Error(`${answer.status} ${answer.start}`));
    latencies.push(performance.now() - sentAt);
    if (!isOver()) return ask();
    answer = undefined;
    socket.destroy();
  };
  const socket = connect({ host: hostname, port, noDelay: true, onread: { buffer: SHARED_BUFFER, callback } }, ask);
  await once(socket, 'close');
  if (answer) throw new Error(`${url} closed a connection before it had answered.`);
}

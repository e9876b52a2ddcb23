import type { Logger } from 'pino';
import type { Config } from '../config.ts';

const HIDDEN = '[hidden]';
const MAX_CAUSES = 5;
/** Hiding a shorter text would hide ordinary words too. */
const SHORTEST_SECRET = 8;
const SECRET_SHAPES = [
  /(?<=:\/\/)[^\s/@]+(?=@)/g,
  /(?<=\bBearer )[\w.~+/=-]{8,}/g,
  /(?<=\/downloads\/)[\w-]{32}/g,
  /(?<=(?:token|secret|assertion|upload_id)(?:=|"\s?:\s?"))[^\s&"]+/gi,
  /\b(?:ya29\.|eyJ|gw_)[\w.-]{16,}/g,
  /-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*/g,
];

export type SafeLogger = Logger & {
  /** Adds the secrets of another configuration. Earlier ones stay hidden, since they may still be valid. */
  hideSecretsOf(config: Config): void;
};

/** Google's and Redis's clients hang whole requests, with their credentials, on their errors. Only the gist is logged. */
export function safeLogger(logger: Logger, config: Config): SafeLogger {
  let secrets: string[] = [];
  const hideSecretsOf = (next: Config): void => {
    // The longest first, as a new secret can be an old one with more added.
    secrets = [...new Set([...secrets, ...secretsOf(next)])].sort((a, b) => b.length - a.length);
  };
  hideSecretsOf(config);
  const clean = (text: string): string =>
    [...secrets, ...SECRET_SHAPES].reduce<string>((rest, secret) => rest.replaceAll(secret, HIDDEN), text);
  const plain = (value: unknown): unknown =>
    typeof value === 'string' ? clean(value) : typeof value === 'number' ? value : undefined;

  const gist = (error: unknown, depth: number = 0): unknown => {
    if (typeof error !== 'object' || error === null) return plain(error);
    const { message, code, status, reason, stack, cause } = error as Record<string, unknown>;
    const facts = Object.entries({ message, code, status, reason, stack }).map(([name, fact]) => [name, plain(fact)]);
    return {
      type: error.constructor?.name,
      ...Object.fromEntries(facts),
      cause: depth < MAX_CAUSES ? gist(cause, depth + 1) : undefined,
    };
  };
  return Object.assign(logger.child({}, { serializers: { err: gist } }), { hideSecretsOf });
}

function secretsOf({ server, auth, redis, projects, tracing }: Config): string[] {
  const credentials = Object.values(projects).flatMap((project) => {
    const given = project.engine === 'bigquery' ? project.credentials : undefined;
    return [given?.accessToken, given?.refreshToken, given?.clientSecret];
  });
  const redisSecrets = redis ? [redis.url, new URL(redis.url).password] : [];
  const jwtSecrets = auth?.jwt.map(({ secret }) => secret) ?? [];
  return [server.secret, ...jwtSecrets, ...redisSecrets, ...credentials, ...Object.values(tracing?.headers ?? {})]
    .filter((secret) => secret !== undefined)
    .filter((secret) => secret.length >= SHORTEST_SECRET);
}

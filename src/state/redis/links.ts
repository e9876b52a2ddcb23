import { createHash } from 'node:crypto';
import { linkSize, MAX_LINKS_SIZE, type Links } from '../links.ts';
import type { RedisConnection, LuaScript } from './connection.ts';

/**
 * Keys: the link; all entries, by when they end; the size that each owner holds; the total size; and the start of the
 * key of an owner's entries. Arguments: the text, its owner, its size and its lifetime.
 */
const PUT = `
  local link, ends, owners, total, owned = unpack(KEYS)
  local owner, size, ttl = ARGV[2], ARGV[3], tonumber(ARGV[4])
  local function drop(entry)
    local holder, held, key = string.match(entry, '^(%S+) (%d+) (.+)$')
    redis.call('DEL', key)
    redis.call('ZREM', ends, entry)
    redis.call('ZREM', owned .. holder, entry)
    redis.call('DECRBY', total, held)
    if tonumber(redis.call('ZINCRBY', owners, '-' .. held, holder)) <= 0 then redis.call('ZREM', owners, holder) end
  end
  local function ended(count) return redis.call('ZRANGEBYSCORE', ends, 0, now, 'LIMIT', 0, count) end
  for _, entry in ipairs(ended(20)) do drop(entry) end

  local own = owner .. ' ' .. size .. ' ' .. link
  redis.call('SET', link, ARGV[1], 'PX', ttl)
  redis.call('ZADD', ends, now + ttl, own)
  redis.call('ZADD', owned .. owner, now + ttl, own)
  redis.call('ZINCRBY', owners, size, owner)
  redis.call('INCRBY', total, size)
  for _, key in ipairs({ ends, owners, total, owned .. owner }) do
    if redis.call('PTTL', key) < ttl then redis.call('PEXPIRE', key, ttl) end
  end

  while tonumber(redis.call('GET', total)) > ${MAX_LINKS_SIZE} do
    local entry = ended(1)[1]
    if not entry then
      local largest = redis.call('ZRANGE', owners, -1, -1)[1] or owner
      local oldest = redis.call('ZRANGE', owned .. largest, 0, 1)
      entry = oldest[oldest[1] == own and 2 or 1]
    end
    drop(entry or own)
    if not entry then return 0 end
  end
  return 1`;

function digest(text: string): string {
  return createHash('sha256').update(text).digest('base64url');
}

/** A token is a credential, so a listing of keys must not give it away. */
function keyOf(token: string): string {
  return `link:${digest(token)}`;
}

/** Shared out as a FairCache is, so that links cannot fill the Redis that budgets also need. */
export class RedisLinks implements Links {
  readonly #redis: RedisConnection;
  readonly #put: LuaScript<0 | 1>;

  constructor(redis: RedisConnection) {
    this.#redis = redis;
    this.#put = redis.script('putLink', PUT);
  }

  async put(token: string, text: string, owner: string, ttlMs: number): Promise<boolean> {
    const size = linkSize(text);
    const keys = [keyOf(token), 'links:ends', 'links:owners', 'links:size', 'links:of:'];
    return size <= MAX_LINKS_SIZE && (await this.#put(keys, text, digest(owner), size, ttlMs)) === 1;
  }

  async get(token: string): Promise<string | undefined> {
    return (await this.#redis.run((client) => client.get(keyOf(token)))) ?? undefined;
  }
}

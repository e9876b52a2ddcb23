// The code in the modules that `gadwall schema --client` prints. It follows a table called keyFields.

interface TypeNames {
  /** Types whose objects may be merged with what a cache had in the same place. */
  readonly merged: readonly string[];
  /** Types whose objects occur in lists. */
  readonly listed: readonly string[];
}

const KEY_OF = `/**
 * An object's cache key: null unless its type has a key and all of that key was selected.
 * @param {string} type
 * @param {Readonly<Record<string, unknown>>} object
 */
function keyOf(type, object) {
  const values = keyFields[type]?.map((name) => object[name]);
  return values?.every((value) => value !== undefined && value !== null) ? JSON.stringify(values) : null;
}`;

/** For caches that store an object without a key by its position, and that show a key function aliases as fields. */
function identityCode({ listed }: TypeNames): string {
  return `${KEY_OF}

/** @type {Set<string>} */
const listed = new Set(${JSON.stringify(listed)});
/** @type {WeakMap<object, ReadonlySet<string>>} */
const aliasesAround = new WeakMap();
/** @type {WeakMap<object, string>} */
const ownIds = new WeakMap();
const run = Math.random().toString(36).slice(2);
let issued = 0;

/**
 * Without a key, an item of a list is like no other: by the next response, another may have its position.
 * @param {string} type
 * @param {Readonly<Record<string, unknown>>} object
 */
function identityOf(type, object) {
  const isAliased = keyFields[type]?.some((name) => aliasesAround.get(object)?.has(name));
  const key = isAliased ? null : keyOf(type, object);
  if (key !== null || !listed.has(type)) return key;
  if (!ownIds.has(object)) ownIds.set(object, \`\${run}.\${issued++}\`);
  return ownIds.get(object) ?? null;
}

/**
 * @param {unknown} value
 * @param {(object: Record<string, any>) => void} visit
 * @param {string} [skipped] The name of members to leave out.
 */
function eachObject(value, visit, skipped) {
  if (typeof value !== 'object' || value === null) return;
  visit(value);
  for (const [name, member] of Object.entries(value)) if (name !== skipped) eachObject(member, visit, skipped);
}

const keyNames = new Set(Object.values(keyFields).flat());

/** @typedef {{ key: string, name: string, args: string }} SelectedField */

/**
 * @param {unknown} data
 * @param {SelectedField[]} fields Every field of the operation, with its response key.
 */
function markAliases(data, fields) {
  const aliases = fields.filter(({ key, name }) => key !== name);
  const names = new Set(aliases.map(({ key }) => key).filter((key) => keyNames.has(key)));
  if (names.size > 0) eachObject(data, (object) => aliasesAround.set(object, names));
  if (aliases.some(({ name }) => name.endsWith('_aggregate'))) matchGroups(data, fields);
}

/**
 * Groups are always ordered, so where one response holds the same page of them twice, they match by position.
 * @param {unknown} data
 * @param {SelectedField[]} fields
 */
function matchGroups(data, fields) {
  /** @type {Map<string, string>} */
  const meanings = new Map();
  for (const { key, name, args } of fields) {
    const meaning = \`\${name}(\${args})\`;
    meanings.set(key, (meanings.get(key) ?? meaning) === meaning ? meaning : key);
  }
  /** @type {(value: unknown, path: string, isGrouped: boolean) => void} */
  const walk = (value, path, isGrouped) => {
    if (typeof value !== 'object' || value === null) return;
    if (isGrouped) ownIds.set(value, path);
    for (const [key, member] of Object.entries(value)) {
      const step = meanings.get(key) ?? key;
      const opensGroups = /^\\w+_aggregate\\(/.test(step);
      walk(member, \`\${path}.\${isGrouped || opensGroups ? step : key}\`, isGrouped || opensGroups);
    }
  };
  walk(data, \`\${run}.\${issued++}\`, false);
}`;
}

export const CACHE_CODE = {
  apollo: ({ merged }: TypeNames): string => `${KEY_OF}

/** @type {Set<string>} */
const merged = new Set(${JSON.stringify(merged)});

/** For new InMemoryCache({ typePolicies }). */
export const typePolicies = Object.fromEntries(
  Object.keys(keyFields).map((type) => [
    type,
    {
      /**
       * @param {unknown} _
       * @param {{ storeObject: Readonly<Record<string, unknown>> }} context The fields under their own names.
       */
      keyFields: (_, { storeObject }) => {
        const key = keyOf(type, storeObject);
        return key === null ? undefined : \`\${type}:\${key}\`;
      },
      ...(merged.has(type) && { merge: true }),
    },
  ]),
);`,

  urql: (names: TypeNames): string => `${identityCode(names)}

/** For cacheExchange({ keys }) of @urql/exchange-graphcache. */
export const keys = Object.fromEntries(
  Object.keys(keyFields).map((type) => [
    type,
    (/** @type {Record<string, unknown>} */ object) => identityOf(type, object),
  ]),
);

/** @type {WeakMap<object, unknown>} The data of each response, by its extensions, which the cache hands on. */
const received = new WeakMap();

/**
 * For mapExchange({ onResult }) before the cache, which gives null for a response whose rows it has replaced.
 * @template {{ data?: unknown, extensions?: object }} Result
 * @param {Result} result
 * @returns {Result}
 */
export function keepResponse(result) {
  const data = result.extensions && received.get(result.extensions);
  return data && !result.data ? { ...result, data } : result;
}

/**
 * For mapExchange({ onResult }) after the cache, so that an alias is not taken for a key.
 * @template {{ operation: { query: { definitions: unknown } }, data?: unknown, extensions?: object }} Result
 * @param {Result} result
 * @returns {Result}
 */
export function noteAliases(result) {
  const { operation, data } = result;
  /** @type {SelectedField[]} */
  const fields = [];
  eachObject(operation.query.definitions, ({ kind, name, alias = name, arguments: given }) => {
    if (kind !== 'Field') return;
    const args = JSON.stringify(given ?? [], (member, value) => (member === 'loc' ? undefined : value));
    fields.push({ key: alias.value, name: name.value, args });
  }, 'loc');
  markAliases(data, fields);
  const extensions = { ...result.extensions };
  received.set(extensions, data);
  return { ...result, extensions };
}`,

  relay: (names: TypeNames): string => `${identityCode(names)}

/**
 * For new Environment({ getDataID }).
 * @param {Readonly<Record<string, unknown>>} object
 * @param {string} type
 */
export function getDataID(object, type) {
  const key = identityOf(type, object);
  return key === null ? undefined : \`\${type}:\${key}\`;
}

/**
 * Pass each response through this, so that an alias is not taken for a key.
 * @template {{ data?: unknown }} Response
 * @param {string} text The operation as the compiler printed it, with a field on each line.
 * @param {Response} response
 */
export function noteAliases(text, response) {
  const lines = [...text.matchAll(/^ +(?:(\\w+): )?(\\w+)(.*)/gm)];
  markAliases(response.data, lines.map(([, alias, name = '', args = '']) => ({ key: alias ?? name, name, args })));
  return response;
}`,
};

/** The types of what CACHE_CODE exports. */
export const CACHE_DECLARATIONS: Record<keyof typeof CACHE_CODE, string> = {
  apollo: `export declare const typePolicies: Record<
  string,
  {
    keyFields: (object: unknown, context: { storeObject: Readonly<Record<string, unknown>> }) => string | undefined;
    merge?: boolean;
  }
>;`,

  urql: `export declare const keys: Record<string, (object: Record<string, unknown>) => string | null>;
export declare function keepResponse<Result extends { data?: unknown; extensions?: object }>(result: Result): Result;
export declare function noteAliases<
  Result extends { operation: { query: { definitions: unknown } }; data?: unknown; extensions?: object },
>(result: Result): Result;`,

  relay: `export declare function getDataID(object: Readonly<Record<string, unknown>>, type: string): string | undefined;
export declare function noteAliases<Response extends { data?: unknown }>(text: string, response: Response): Response;`,
};

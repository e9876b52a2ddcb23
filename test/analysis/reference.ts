import { compare, keyOf, measureOf, offsetAt } from '../plan/naive-groups.ts';

// What an aggregate means, by looking at every row for every cell. It shares no code with the gateway.
// `where` is a list of bounds on one time column and of `neq` tests. A formula is a function of the other measures.

const [HOUR, DAY] = [3_600_000, 86_400_000];
const MONTHS = { MONTH: 1, QUARTER: 3, YEAR: 12 };
const DAYS = { DAY: 1, WEEK: 7, ISOWEEK: 7 };
const PARTS = {
  HOUR: (date) => date.getUTCHours(),
  DAYOFWEEK: (date) => date.getUTCDay() + 1,
  DAY: (date) => date.getUTCDate(),
  ISOWEEK(date) {
    const thursday = new Date(+date + (3 - ((date.getUTCDay() + 6) % 7)) * DAY);
    return Math.floor((+thursday - Date.UTC(thursday.getUTCFullYear())) / DAY / 7) + 1;
  },
  MONTH: (date) => date.getUTCMonth() + 1,
  QUARTER: (date) => Math.floor(date.getUTCMonth() / 3) + 1,
};

export function referenceRows(table, types, { time, zone, from, to, other, groupBy, measures, totals }) {
  const type = types[time];
  const timeZone = type === 'TIMESTAMP' ? zone : 'UTC';
  const ms = (text) => (text === null ? null : Date.parse(type === 'DATETIME' ? `${text}Z` : text));
  const text = (at) => new Date(at).toISOString().replace('Z', '000Z').slice(0, { DATE: 10, DATETIME: 26 }[type]);
  const clock = (at) => at + offsetAt(at, timeZone);
  const instant = (local) => {
    const candidates = [local - DAY, local + DAY].map((near) => local - offsetAt(near, timeZone));
    return candidates.find((at) => clock(at) === local) ?? candidates[0];
  };
  const remembered = new Map();
  const startOf = (at, bucket) => {
    const id = bucket + at;
    if (!remembered.has(id)) remembered.set(id, ms(keyOf(text(at), type, { bucket, timeZone })));
    return remembered.get(id);
  };
  /** `clamp` says what a day becomes that the earlier month lacks. */
  function earlier(at, { by, unit }, clamp) {
    if (unit === 'HOUR') return at - by * HOUR;
    if (DAYS[unit]) return instant(clock(at) - by * DAYS[unit] * DAY);
    const date = new Date(clock(at));
    const [year, month] = [date.getUTCFullYear(), date.getUTCMonth() - by * MONTHS[unit]];
    const next = Date.UTC(year, month + 1);
    const moved = Date.UTC(year, month, date.getUTCDate()) + (+date % DAY);
    if (moved < next) return instant(moved);
    return instant({ start: next - DAY, end: next, bucket: next - DAY + (+date % DAY) }[clamp]);
  }

  function valueOf(row, key) {
    const value = row[key.column];
    if (value === null) return null;
    if (key.part) return String(PARTS[key.part](new Date(clock(ms(value)))));
    if (key.bucket) return text(startOf(ms(value), key.bucket));
    if (!key.bin) return value;
    const edge = Math.floor(value / key.bin) * key.bin + 0;
    return types[key.column] === 'FLOAT64' ? edge : String(edge);
  }
  const keyType = (key) => (key.part ? 'INT64' : types[key.column]);
  const isIn = (row, start, end) => {
    const at = ms(row[time]);
    return (start === undefined || (at !== null && at >= start)) && (end === undefined || (at !== null && at < end));
  };
  const passes = (row, test) => !test || ![null, test.neq].includes(row[test.column]);
  const [start, end] = [from, to].map((bound) => bound && ms(bound));
  const REST = { isRest: true };
  const all = table
    .filter((row) => passes(row, other))
    .map((row) => ({ ...row, keys: groupBy.map((key) => valueOf(row, key)) }));
  const asked = all.filter((row) => isIn(row, start, end));
  const distinct = (lists) => [...new Map(lists.map((list) => [JSON.stringify(list), list])).values()];
  const startsWith = (row, prefix) => prefix.every((value, index) => row.keys[index] === value);
  function plain(rows, measure) {
    let taken = rows.filter((row) => passes(row, measure.where));
    if (measure.column?.startsWith('owner.')) taken = [...new Map(taken.map((row) => [row.user, row])).values()];
    const values = measure.column ? taken.map((row) => row[measure.column]).filter((value) => value !== null) : taken;
    return measureOf(values, types[measure.column], measure);
  }

  for (const [index, key] of groupBy.entries()) {
    if (!key.top) continue;
    const by = measures.find(({ as }) => as === key.top.by);
    for (const prefix of distinct(all.map(({ keys }) => keys.slice(0, index)))) {
      const rows = asked.filter((row) => startsWith(row, prefix));
      const score = (value) =>
        plain(
          rows.filter(({ keys }) => keys[index] === value),
          by,
        );
      const best = [...new Set(rows.map(({ keys }) => keys[index]))]
        .toSorted((a, b) => compare(score(b), score(a), 'NUMERIC') || compare(a, b, keyType(key)))
        .slice(0, key.top.first);
      for (const row of all) if (startsWith(row, prefix) && !best.includes(row.keys[index])) row.keys[index] = REST;
    }
  }

  function sequence(key, index) {
    if (key.bin) {
      const edges = asked.flatMap(({ keys }) => keys[index] ?? []).map(Number);
      const count = edges.length > 0 ? (Math.max(...edges) - Math.min(...edges)) / key.bin + 1 : 0;
      return Array.from({ length: count }, (_, step) =>
        valueOf({ [key.column]: Math.min(...edges) + step * key.bin }, key),
      );
    }
    const times = asked.flatMap((row) => ms(row[time]) ?? []);
    const [first, last] = [start ?? Math.min(...times), end === undefined ? Math.max(...times) : end - 1];
    const step = [key.bucket, key.part].includes('HOUR') ? HOUR / 2 : DAY / 2;
    const found = new Set();
    for (let at = first; at < last + step && first <= last; at += step)
      found.add(valueOf({ [time]: text(Math.min(at, last)) }, key));
    return [...found];
  }
  let finest = asked.map(({ keys }) => keys);
  if (groupBy.some(({ fill }) => fill)) {
    let made = groupBy.every(({ fill }) => fill)
      ? [groupBy.map(() => null)]
      : distinct(finest.map((keys) => keys.map((value, index) => (groupBy[index].fill ? null : value))));
    for (const [index, key] of groupBy.entries()) {
      const values = key.fill && sequence(key, index);
      if (values) made = made.flatMap((keys) => values.map((value) => keys.with(index, value)));
    }
    finest = [...finest, ...made];
  }

  const timeIndex = groupBy.findIndex(({ bucket }) => bucket);
  function cell(group, measure) {
    const { shift, across = [] } = measure;
    const isKept = (index) => index >= 0 && index < group.length && !across.includes(groupBy[index].as);
    const [low, high] = [start, end].map((at, side) =>
      shift && at !== undefined ? earlier(at, shift, side ? 'end' : 'start') : at,
    );
    let rows = all.filter(({ keys }) =>
      group.every((value, index) => index === timeIndex || !isKept(index) || keys[index] === value),
    );
    const { window } = measure;
    let reachesBack = false;
    if (isKept(timeIndex) && group[timeIndex] === null)
      rows = window ? [] : rows.filter(({ keys }) => keys[timeIndex] === null);
    else if (isKept(timeIndex)) {
      const { bucket } = groupBy[timeIndex];
      const own = ms(group[timeIndex]);
      const last = shift ? startOf(earlier(own, shift, 'bucket'), bucket) : own;
      let first = window?.toDate ? startOf(last, window.toDate) : window?.cumulative ? -Infinity : last;
      for (let count = 1; count < (window?.last ?? 0); count++) first = startOf(first - 1, bucket);
      reachesBack = window && !window.cumulative;
      rows = rows.filter(
        ({ keys }) => keys[timeIndex] !== null && ms(keys[timeIndex]) >= first && ms(keys[timeIndex]) <= last,
      );
    }
    return plain(
      rows.filter((row) => isIn(row, reachesBack ? undefined : low, high)),
      measure,
    );
  }

  const levels = totals ? [...groupBy.keys(), groupBy.length] : [groupBy.length];
  const groups = levels.flatMap((level) => (level === 0 ? [[]] : distinct(finest.map((keys) => keys.slice(0, level)))));
  const rank = (value) => (value === undefined ? 2 : Number(value === REST));
  const order = (a, b) =>
    groupBy
      .map(
        (key, index) =>
          rank(a[index]) - rank(b[index]) || (rank(a[index]) ? 0 : compare(a[index], b[index], keyType(key))),
      )
      .find(Boolean) ?? 0;
  return groups.toSorted(order).map((group) => {
    const row = Object.fromEntries(groupBy.map(({ as }, index) => [as, rank(group[index]) ? null : group[index]]));
    for (const measure of measures) row[measure.as] = measure.work ? measure.work(row) : cell(group, measure);
    const merged = (how) => groupBy.filter((_, index) => rank(group[index]) === how).map(({ as }) => as);
    return {
      ...row,
      ...(totals && { totalOf: merged(2) }),
      ...(groupBy.some(({ top }) => top) && { restOf: merged(1) }),
    };
  });
}

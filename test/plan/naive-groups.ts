// BigQuery's aggregates, row by row, on values as the API spells them. Filters are `neq` alone.

const SCALES = { INT64: 0, NUMERIC: 9, BIGNUMERIC: 38 };
const [MINUTE, DAY] = [60_000, 86_400_000];

function unitsOf(text, scale) {
  const [whole, fraction = ''] = text.split('.');
  return BigInt(whole + fraction.padEnd(scale, '0'));
}

function decimalOf(units, scale) {
  if (scale === 0) return String(units);
  const digits = String(units < 0n ? -units : units).padStart(scale + 1, '0');
  return `${units < 0n ? '-' : ''}${digits.slice(0, -scale)}.${digits.slice(-scale)}`.replace(/\.?0*$/, '');
}

const floatOf = (number) => (Number.isFinite(number) ? number + 0 : String(number));

export function compare(a, b, type) {
  const rank = (value) => (value === null ? 0 : value === 'NaN' ? 1 : 2);
  if (rank(a) < 2 || rank(b) < 2) return rank(a) - rank(b);
  const [x, y] = [a, b].map((value) =>
    type in SCALES ? unitsOf(value, SCALES[type]) : type === 'FLOAT64' ? Number(value) : value,
  );
  return x < y ? -1 : Number(x > y);
}

const formats = new Map();

export function offsetAt(instant, timeZone) {
  if (/^[+-]/.test(timeZone)) return -Date.parse(`1970-01-01T00:00${timeZone}`);
  if (!formats.has(timeZone))
    formats.set(timeZone, new Intl.DateTimeFormat('en', { timeZone, timeZoneName: 'longOffset' }));
  return offsetAt(instant, formats.get(timeZone).format(instant).split('GMT')[1] || '+00:00');
}

function truncated(clock, bucket) {
  const date = new Date(clock);
  const floor = (size) => Math.floor(clock / size) * size;
  const [year, month, weekday] = [date.getUTCFullYear(), date.getUTCMonth(), date.getUTCDay()];
  return {
    MINUTE: floor(MINUTE),
    HOUR: floor(60 * MINUTE),
    DAY: floor(DAY),
    WEEK: floor(DAY) - weekday * DAY,
    ISOWEEK: floor(DAY) - ((weekday + 6) % 7) * DAY,
    MONTH: Date.UTC(year, month),
    QUARTER: Date.UTC(year, month - (month % 3)),
    YEAR: Date.UTC(year, 0),
  }[bucket];
}

export function keyOf(value, type, { bucket, timeZone }) {
  if (value === null || !bucket) return type === 'FLOAT64' && value !== null ? floatOf(Number(value)) : value;
  const zone = type === 'TIMESTAMP' ? timeZone : 'UTC';
  const instant = Date.parse(type === 'DATETIME' ? `${value}Z` : value);
  const clock = truncated(instant + offsetAt(instant, zone), bucket);
  let start = clock - offsetAt(instant, zone);
  if (bucket !== 'MINUTE' && bucket !== 'HOUR') {
    const candidates = [clock - DAY, clock + DAY].map((near) => clock - offsetAt(near, zone));
    start = Math.min(...candidates.filter((at) => at + offsetAt(at, zone) >= clock));
  }
  return new Date(start).toISOString().replace('Z', '000Z').slice(0, value.length);
}

export function measureOf(values, type, { function: name, quantile }) {
  const count = values.length;
  if (name === 'COUNT') return String(count);
  if (name === 'COUNT_DISTINCT') return String(new Set(values).size);
  if (count === 0) return null;
  const sorted = values.toSorted((a, b) => compare(a, b, type));
  if (name === 'MIN' || name === 'MAX') return sorted[0] === 'NaN' ? 'NaN' : sorted.at(name === 'MIN' ? 0 : -1);
  if (name === 'APPROX_QUANTILE') return sorted[Math.max(1, Math.ceil((Math.round(quantile * 100) * count) / 100)) - 1];
  const total = values.reduce((sum, value) => sum + Number(value), 0);
  if (name === 'STDDEV') {
    if (count < 2) return null;
    const gaps = values.flatMap((a) => values.map((b) => (Number(a) - Number(b)) ** 2));
    return floatOf(Math.sqrt(gaps.reduce((sum, gap) => sum + gap) / (2 * count * (count - 1))));
  }
  if (type === 'FLOAT64') return floatOf(name === 'SUM' ? total : total / count);
  const units = values.reduce((sum, value) => sum + unitsOf(value, SCALES[type]), 0n);
  if (name === 'SUM') return decimalOf(units, SCALES[type]);
  if (type === 'INT64') return Number(units) / count;
  return decimalOf((2n * units + BigInt(units < 0n ? -count : count)) / BigInt(2 * count), SCALES[type]);
}

export function naiveGroups(table, types, { unnest, where, groupBy, measures }) {
  const at = (row, path) => path.split('.').reduce((value, name) => value?.[name], row) ?? null;
  const passing = (rows, test) => rows.filter((row) => !test || ![null, test.neq].includes(at(row, test.column)));
  const rows = unnest ? table.flatMap((row) => row[unnest].map((element) => ({ ...row, [unnest]: element }))) : table;
  const groups = new Map(groupBy.length === 0 ? [['[]', []]] : []);
  for (const row of passing(rows, where)) {
    const id = JSON.stringify(groupBy.map((key) => keyOf(at(row, key.column), types[key.column], key)));
    groups.set(id, [...(groups.get(id) ?? []), row]);
  }
  const valuesOf = (members, { column }) =>
    column
      ? members.map((row) => keyOf(at(row, column), types[column], {})).filter((value) => value !== null)
      : members;
  return [...groups]
    .map(([id, members]) =>
      Object.fromEntries([
        ...groupBy.map(({ as }, index) => [as, JSON.parse(id)[index]]),
        ...measures.map((measure) => [
          measure.as,
          measureOf(valuesOf(passing(members, measure.where), measure), types[measure.column], measure),
        ]),
      ]),
    )
    .toSorted((a, b) => groupBy.map(({ as, column }) => compare(a[as], b[as], types[column])).find(Boolean) ?? 0);
}

const AGGREGATE = `query($table: ID!, $unnest: String, $where: Filter, $groupBy: [GroupKey!], $measures: [Measure!]!,
    $totals: Boolean, $having: Filter, $orderBy: [Order!], $first: Int = 5000, $after: String, $options: ReadOptions) {
  aggregate(table: $table, unnest: $unnest, where: $where, groupBy: $groupBy, measures: $measures, totals: $totals,
    having: $having, orderBy: $orderBy, first: $first, after: $after, options: $options) { SELECTION } }`;

export async function ask(client, table, args, selection = 'rows') {
  return (await client.data(AGGREGATE.replace('SELECTION', selection), { table, ...args })).aggregate;
}

/** The rows of every page. */
export async function walk(client, table, args) {
  const rows = [];
  for (let after; ;) {
    const page = await ask(client, table, { ...args, after }, 'rows pageInfo { hasNextPage endCursor }');
    rows.push(...page.rows);
    if (!page.pageInfo.hasNextPage) return rows;
    after = page.pageInfo.endCursor;
  }
}

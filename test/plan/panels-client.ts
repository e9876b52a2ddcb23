const TYPES = {
  unnest: 'String',
  where: 'Filter',
  groupBy: '[GroupKey!]',
  measures: '[Measure!]!',
  having: 'Filter',
  orderBy: '[Order!]',
  first: 'Int',
  after: 'String',
  options: 'ReadOptions',
};

/** One operation with an `aggregate` for each panel. A panel's `selection` takes the place of the common one. */
export function dashboardOf(table, panels, common = 'rows') {
  const variables = {};
  const declared = [];
  const fields = panels.map(({ selection = common, ...args }, n) => {
    const given = Object.keys(args).filter((name) => args[name] !== undefined);
    for (const name of given) {
      variables[name + n] = args[name];
      declared.push(`$${name}${n}: ${TYPES[name]}`);
    }
    return `p${n}: aggregate(table: "${table}", ${given.map((name) => `${name}: $${name}${n}`)}) { ${selection} }`;
  });
  return { query: `query(${declared}) { ${fields.join('\n')} }`, variables };
}

/** Each panel's result, or its `error`. */
export async function together(client, table, panels, selection) {
  const { query, variables } = dashboardOf(table, panels, selection);
  const { data, errors = [] } = await client.request(query, variables);
  if (!data) throw new Error(errors[0].message);
  return panels.map((_, n) => {
    const error = errors.find(({ path }) => path[0] === `p${n}`);
    return error ? { error: { message: error.message, code: error.extensions.code } } : data[`p${n}`];
  });
}

/** The same, with one request after another, so that nothing is shared. */
export async function apart(client, table, panels, selection) {
  const results = [];
  for (const panel of panels) results.push(...(await together(client, table, [panel], selection)));
  return results;
}

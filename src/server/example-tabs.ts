import type { Scope } from '../execution/scope.ts';
import type { DatasetSummary, ProjectInfo, TableInfo } from '../plan/catalog.ts';
import { findField } from '../plan/field.ts';
import { tableId } from '../plan/ids.ts';
import type { TypedTable } from '../resolvers/tables/model.ts';
import type { Api } from '../schema/tables/index.ts';

interface Tab {
  readonly query: string;
}

const BROWSE = `# Projects, datasets and tables.
# Run with the button, or Ctrl-Enter.
query Browse {
  projects {
    id
    engine
    datasets {
      nodes {
        name
        tables(first: 20) {
          nodes { id kind }
        }
      }
    }
  }
}
`;

const ROOT_FIELDS = `# What you can query.
query Fields {
  __type(name: "Query") {
    fields { name description }
  }
}
`;

const SIGN_IN = `# To sign in, put this under Headers, below:
#   { "Authorization": "Bearer YOUR_KEY_OR_TOKEN" }
# Then press Shift-Ctrl-R to load your schema.
`;

/** A GraphQL string that is also safe inside the page's script element. */
function literal(text: string): string {
  return JSON.stringify(text).replaceAll('<', '\\u003c');
}

/** Examples that run as they stand on what the scope's role may read, and bill nothing. */
export async function exampleTabs(scope: Scope, api: Api): Promise<Tab[]> {
  const projects = scope.catalog.projects();
  const table = await exampleTable(scope, projects);
  const project = projects.find(({ id }) => scope.access.permissions({ project: id }).includes('sql'));
  const typed = table === undefined ? undefined : await exampleTypedTable(scope, api, tableId(table.ref));
  const { auth, schema } = scope.services.config;
  const typedTabs = typed ? typedExamples(typed) : [];
  const [first = ROOT_FIELDS, ...rest] = schema.builtins
    ? [BROWSE, ...typedTabs, ...(table ? tableExamples(table) : []), ...(project ? [sqlExample(project)] : [])]
    : typedTabs;
  return [auth ? SIGN_IN + first : first, ...rest].map((query) => ({ query }));
}

async function exampleTable({ catalog }: Scope, projects: readonly ProjectInfo[]): Promise<TableInfo | undefined> {
  for (const { id } of projects.filter((project) => !catalog.connector(project.id).capabilities.billed)) {
    // Whoever serves a file has come to look at it.
    const isFiles = ({ ref }: DatasetSummary): number => Number(ref.dataset === 'files');
    for (const { ref } of (await catalog.datasets(id)).toSorted((a, b) => isFiles(b) - isFiles(a))) {
      const tables = (await catalog.tables(ref)).filter((table) => catalog.permissions(table.ref).includes('read'));
      const table = tables.find((candidate) => candidate.ref.table === 'orders') ?? tables[0];
      if (table) return catalog.table(table.ref).catch(() => undefined);
    }
  }
  return undefined;
}

async function exampleTypedTable(
  { services, access, catalog }: Scope,
  api: Api,
  preferred: string,
): Promise<TypedTable | undefined> {
  const tables = api
    .tablesFor(await services.exposed.current(), access)
    .filter(
      ({ exposed, permissions }) =>
        exposed.isRoot &&
        exposed.parameters.length === 0 &&
        permissions.includes('read') &&
        !catalog.connector(exposed.project.id).capabilities.billed,
    );
  return tables.find(({ exposed }) => exposed.id === preferred) ?? tables[0];
}

function typedExamples({ name, columns, relations, values }: TypedTable): string[] {
  const leafOf = ({ columns: all }: Pick<TypedTable, 'columns'>, count: number): string[] =>
    [...all.values()]
      .filter(({ field }) => field.type !== 'STRUCT' && field.type !== 'RANGE')
      .slice(0, count)
      .map((column) => column.name);
  const related = [...relations.values()].filter(({ gives }) => gives === 'row').slice(0, 1);
  const selection = [
    '__typename',
    ...leafOf({ columns }, 6),
    ...related.map((relation) => `${relation.name} { ${leafOf(relation.target, 2).join(' ') || '__typename'} }`),
  ];
  const plain = [...values.values()].filter(({ field, path }) =>
    [...columns.values()].some((column) => column.field === field && field.name === path),
  );
  const key = plain.find(({ field }) => field.type === 'STRING')?.name;
  const sum = plain.find(({ field }) => field.type === 'NUMERIC' || field.type === 'FLOAT64')?.name;
  const measures = [key && `key { ${key} }`, 'count', sum && `sum { ${sum} }`].filter(Boolean);
  return [
    `# An exposed table, with a type for each column.
# Ctrl-Space lists its filters and relations.
query Typed {
  ${name}(first: 5) {
    totalCount
    nodes {
      ${selection.slice(selection.length > 1 ? 1 : 0).join('\n      ')}
    }
    pageInfo { hasNextPage endCursor }
  }
}
`,
    `# Groups and measures, in one statement.
query Aggregate {
  ${name}_aggregate(${key ? `\n    groupBy: [{ column: ${key} }]` : ''}
    orderBy: [{ count: DESC }]
  ) {
    nodes {
      ${measures.join('\n      ')}
    }
  }
}
`,
  ];
}

function tableExamples({ ref, fields }: TableInfo): string[] {
  const id = tableId(ref);
  const fitsFilter = findField(fields, 'status')?.type === 'STRING' && findField(fields, 'amount')?.type === 'NUMERIC';
  const filter = fitsFilter
    ? `\n    where: { column: "status", eq: "paid" }\n    orderBy: [{ column: "amount", direction: DESC }]`
    : '';
  return [
    `# One page of a table.
# Pass endCursor as \`after\` for the next.
query Scan {
  scan(
    table: ${literal(id)}${filter}
    first: 5
  ) {
    totalCount
    rows
    pageInfo { hasNextPage endCursor }
    downloadUrl(format: CSV)
  }
}
`,
    `# The whole table, in batches.
# Add \`rows\` to receive them.
subscription Stream {
  scan(table: ${literal(id)}) {
    offset
    estimatedTotal
    last
  }
}
`,
  ];
}

function sqlExample({ id, engine }: ProjectInfo): string {
  return `# One SELECT in the project's own dialect.
# Whole numbers come as strings, with every digit.
query Sql {
  query(
    project: ${literal(id)}
    sql: "SELECT ${engine === 'BIGQUERY' ? '@' : '$'}n + 1 AS exact"
    params: [
      { name: "n", type: INT64, value: "9007199254740992" }
    ]
  ) {
    fields { name type }
    rows
    stats { servedBy elapsedMs bytesBilled }
  }
}
`;
}

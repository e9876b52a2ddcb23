import { expect, test } from 'vitest';
import { collect } from '../support/client.ts';
import { column } from '../support/targets.ts';
import { as, describeTyped, fieldNames, keysFor } from './shop.ts';

const VIEWS = ['5', '9', null, '7', '1', '8'];
const TABLES = {
  pages: {
    primaryKey: ['id'],
    fields: [column('id', 'INT64', { mode: 'REQUIRED' }), column('site', 'INT64'), column('n', 'INT64')],
    rows: VIEWS.map((n, id) => ({ id: String(id), site: '1', n })),
  },
  sites: { fields: [column('id', 'INT64')], rows: [{ id: '1' }] },
};
const MOST_FIRST = ['1', '5', '3', '0', '4', '2'];
const PAGES = 'SELECT id, n FROM data.pages';
const SELECTS = {
  by_name: `${PAGES} ORDER BY n DESC`,
  by_number: `${PAGES} order /* not by id */ by 2 desc nulls last, ID limit 10; -- ORDER BY id`,
  in_brackets: `WITH p AS (${PAGES} ORDER BY id) (SELECT * FROM p ORDER BY n DESC)`,
  ascending: `${PAGES} ORDER BY n`,
  inner_order: `SELECT id, ') ORDER BY x' AS text, ROW_NUMBER() OVER (ORDER BY -n) AS r FROM (${PAGES} ORDER BY -n)`,
  by_expression: `${PAGES} ORDER BY -n`,
  by_unselected: 'SELECT id FROM data.pages ORDER BY n DESC',
};
const orderBy = [{ column: 'n', direction: 'DESC' }];

describeTyped(
  'a default order',
  TABLES,
  (project) => ({
    expose: [
      ...Object.entries(SELECTS).map(([name, sql]) => ({ name, project, sql, key: ['id'] })),
      { name: 'told', project, sql: SELECTS.by_expression, key: ['id'], orderBy },
      { name: 'misspelt', project, sql: PAGES, orderBy: [{ column: 'm' }] },
      { name: 'pages', table: `${project}.data.pages`, orderBy },
      {
        name: 'sites',
        table: `${project}.data.sites`,
        relations: { pages: { table: `${project}.data.pages`, on: { id: 'site' }, many: true } },
      },
    ],
    auth: keysFor({ root: { role: 'admin' }, guest: { role: 'guest' } }),
    roles: { guest: { grants: [{ on: `${project}.data.pages`, allow: ['read'], columns: ['id'] }] } },
  }),
  (t) => {
    const data = (query, variables) => as(t, 'root').data(query, variables);
    const ids = (rows) => rows.map(({ id }) => id);

    test.each(['by_name', 'by_number', 'in_brackets', 'told', 'pages'])(
      'of %s holds with and without cursors, in streams and in downloads',
      async (name) => {
        const { plain, paged } = await data(`{
          plain: ${name}(first: 3) { nodes { id } downloadUrl(format: CSV) }
          paged: ${name}(first: 3) { nodes { id } pageInfo { endCursor } } }`);
        const { rest } = await data(`{ rest: ${name}(after: "${paged.pageInfo.endCursor}") { nodes { id } } }`);
        expect(ids(plain.nodes)).toEqual(MOST_FIRST.slice(0, 3));
        expect(ids([...paged.nodes, ...rest.nodes])).toEqual(MOST_FIRST);
        expect((await (await fetch(plain.downloadUrl)).text()).match(/\d+/g)).toEqual(MOST_FIRST);
        const [batch] = await collect(as(t, 'root').sse(`subscription { all: ${name}_stream { nodes { id } } }`));
        expect(ids(batch.data.all.nodes)).toEqual(MOST_FIRST);
      },
    );

    test("of a SELECT puts NULLs where the project's own SQL does", async () => {
      const { ascending } = await data('{ ascending { nodes { id } pageInfo { endCursor } } }');
      const own = await as(t, 'root').rows({ project: t.project, sql: SELECTS.ascending });
      expect(ids(ascending.nodes)).toEqual(ids(own));
    });

    test("orders a relation's rows, and gives way to the caller's order", async () => {
      const { sites, pages } = await data(`{ sites { nodes { pages(first: 2) { id } } }
        pages(first: 2, orderBy: [{ id: DESC }]) { nodes { id } } }`);
      expect([ids(sites.nodes[0].pages), ids(pages.nodes)]).toEqual([MOST_FIRST.slice(0, 2), ['5', '4']]);
    });

    test('tells a role nothing of a column that is hidden from it', async () => {
      const { pages } = await as(t, 'guest').data('{ pages(first: 3) { nodes { id } } }');
      expect(ids(pages.nodes)).toEqual(['0', '1', '2']);
    });

    test('that cannot be kept leaves its SELECT out', async () => {
      const names = await fieldNames(as(t, 'root'), 'Query');
      const asked = ['inner_order', 'by_expression', 'by_unselected', 'misspelt'];
      expect(asked.filter((name) => names.includes(name))).toEqual(['inner_order']);
      expect(t.logs.map(({ msg }) => msg)).toContainEqual(expect.stringMatching(/by_expression holds "-n".*`orderBy`/));
    });
  },
);

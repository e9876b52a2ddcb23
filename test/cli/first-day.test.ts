import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Ajv } from 'ajv';
import { expect, onTestFinished, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { bearer } from '../auth/support.ts';
import { blocksOf, having } from '../docs-pages.ts';
import { CHECKOUT, runCommand, serveCommand } from '../support/command.ts';
import { startDouble } from '../support/double/index.ts';
import { projectOn, temporaryDirectory } from '../support/gateway.ts';

const text = (...names) => names.map((name) => ({ name, type: 'STRING' }));
const keyed = { tableConstraints: { primaryKey: { columns: ['id'] } } };

function directoryWith(files) {
  const cwd = temporaryDirectory();
  onTestFinished(() => rmSync(cwd, { recursive: true, force: true }));
  for (const [name, content] of Object.entries(files)) writeFileSync(join(cwd, name), content);
  return cwd;
}

async function upstream() {
  const double = await startDouble();
  onTestFinished(double.close);
  const rows = (more) => ['acme', 'other'].map((tenant) => ({ id: tenant, tenant_id: tenant, ...more?.(tenant) }));
  double.addTable('app.customers', { fields: text('id', 'tenant_id'), rows: rows(), ...keyed });
  double.addTable('app.orders', {
    fields: text('id', 'tenant_id', 'customer_id'),
    rows: rows((tenant) => ({ customer_id: tenant })),
  });
  double.addTable('app.countries', { fields: text('code') });
  for (const day of ['01', '02'])
    double.addTable(`app.events_202501${day}`, { fields: text('id', 'tenant_id'), rows: rows() });
  return { double, projects: { [double.project]: projectOn(double) } };
}

test("init, check and serve take a project of 50 tables to a tenant's first typed query", async () => {
  const { double, projects } = await upstream();
  for (let index = 0; index < 45; index++) double.addTable(`more.table_${index}`, { fields: text('id') });
  const cwd = directoryWith({ 'gadwall.yaml': `# Mine.\n${stringify({ projects })}` });
  const path = join(cwd, 'gadwall.yaml');
  expect(await runCommand(['init'], { cwd })).toMatchObject({ code: 0, stdout: expect.stringContaining('49 tables') });

  const written = readFileSync(path, 'utf8');
  expect(written).toContain('# Mine.');
  expect(written).toContain('# key: [id] # a guess');
  expect(parse(written).expose.slice(0, 4)).toEqual([
    { table: 'test-project.app.countries' },
    { table: 'test-project.app.customers', key: ['id'] },
    { table: 'test-project.app.events_*' },
    {
      table: 'test-project.app.orders',
      relations: { customer: { table: 'test-project.app.customers', on: { customer_id: 'id' } } },
    },
  ]);
  expect(await runCommand(['init'], { cwd })).toMatchObject({ code: 1, stderr: expect.stringContaining('already') });
  expect(readFileSync(path, 'utf8')).toBe(written);

  const { key, sha256 } = parse((await runCommand(['key'], { cwd })).stdout);
  const uncommented = written.replace(/^# auth:.*/ms, (rest) => rest.replaceAll(/^# /gm, ''));
  writeFileSync(path, uncommented.replace('<sha256>', sha256).replace('<tenant>', 'acme'));
  const checked = await runCommand(['check'], { cwd });
  expect([checked.code, checked.stdout]).toEqual([0, expect.stringContaining('expose (49 tables)')]);
  expect(double.log.billedBytes).toBe(0);

  const gateway = await serveCommand([], { cwd });
  onTestFinished(async () => void (await gateway.stop()));
  const query = '{ app_orders { nodes { id customer { id } } } app_events { totalCount } }';
  expect(await gateway.withHeaders(bearer(key)).data(query)).toEqual({
    app_orders: { nodes: [{ id: 'acme', customer: { id: 'acme' } }] },
    app_events: { totalCount: 2 },
  });
});

test('init gives a file a key only where its values are unique', async () => {
  const cwd = directoryWith({ 'customers.csv': 'id,name\n1,a\n2,b\n', 'orders.csv': 'id,customer_id\n1,1\n1,2\n' });
  expect((await runCommand(['init', 'customers.csv', 'orders.csv'], { cwd })).code).toBe(0);
  expect(parse(readFileSync(join(cwd, 'gadwall.yaml'), 'utf8'))).toEqual({
    projects: { local: { engine: 'duckdb', files: ['customers.csv', 'orders.csv'] } },
    expose: [
      { table: 'local.files.customers', key: ['id'] },
      {
        table: 'local.files.orders',
        relations: { customer: { table: 'local.files.customers', on: { customer_id: 'id' } } },
      },
    ],
  });
  expect((await runCommand(['check'], { cwd })).code).toBe(0);
});

test('check names each setting that does not fit the tables, and fails', async () => {
  const { double, projects } = await upstream();
  const [app, project] = [`${double.project}.app`, double.project];
  const byClaim = (column) => ({ column, eq: { claim: 'tenant' } });
  const roleOf = (on, more) => ({ grants: [{ on, allow: ['read'], ...more }] });
  const settings = {
    projects,
    log: { level: 'silent' },
    auth: { anonymous: 'fits' },
    expose: [
      { table: `${app}.absent` },
      { table: `${app}.orders`, computed: { loud: 'UPPER(custmer_id)' } },
      { name: 'broken', project, sql: 'SELEC 1' },
    ],
    mirrors: [{ table: `${app}.gone` }, { table: `${app}.customers`, columns: ['nmae'] }],
    roles: {
      fits: roleOf(`${app}.customers`, { where: byClaim('tenant_id') }),
      some: roleOf(app, { where: byClaim('tenant_id') }),
      rule: roleOf(`${app}.orders`, { where: { not: byClaim('tennant') } }),
      wide: roleOf(app, { where: byClaim('tenantid') }),
      columns: roleOf(`${app}.orders`, { columns: ['idd'] }),
      table: roleOf(`${app}.order`),
      dataset: roleOf(`${project}.ap`),
    },
  };
  const { code, stdout } = await runCommand(['check'], { cwd: directoryWith({ 'gadwall.yaml': stringify(settings) }) });
  const lines = (status) => stdout.split('\n').filter((line) => line.startsWith(status));
  const faults = [
    'app.absent',
    'custmer_id',
    'broken',
    'app.gone',
    'nmae',
    'tennant',
    'tenantid',
    'idd',
    'app.order"',
    '"ap"',
  ];
  expect(faults.map((fault) => lines('failed').filter((line) => line.includes(fault)).length)).toEqual(
    faults.map(() => 1),
  );
  expect([code, lines('failed').length]).toEqual([1, faults.length]);
  expect(lines('warning')).toContainEqual(expect.stringMatching(/grant of some.*app\.countries/));
  expect(lines('ok')).toContainEqual(expect.stringContaining('grant of fits'));
  expect(double.log.billedBytes).toBe(0);
});

test('${NAME:-default} stands in for a variable that is unset or empty', async () => {
  const cwd = directoryWith({ 'gadwall.yaml': 'projects: { local: { engine: "${ENGINE:-duckdb}" } }' });
  const codeWith = async (env) => (await runCommand(['check'], { cwd, env })).code;
  expect([await codeWith({}), await codeWith({ ENGINE: '' }), await codeWith({ ENGINE: 'other' })]).toEqual([0, 0, 1]);
});

test("the built JSON Schema takes the manual's settings, and finds mistakes", async () => {
  const schema = JSON.parse(readFileSync(join(CHECKOUT, 'dist/gadwall.schema.json'), 'utf8'));
  const isValid = new Ajv({ strict: false, validateFormats: false }).compile(schema);
  for (const block of having('yaml').flatMap((page) => blocksOf(page, 'yaml')))
    expect(isValid(parse(block.replaceAll('<hex>', '${HASH}'))) || isValid.errors, block).toBe(true);
  const mistakes = [
    { sever: {} },
    { log: { level: 'loud' } },
    { auth: { jwt: { isuer: 'a' } } },
    { expose: [{ key: 'id' }] },
  ];
  expect(mistakes.filter((settings) => isValid(settings))).toEqual([]);
});

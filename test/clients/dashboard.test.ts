import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { describeWithBrowser, openPage } from '../support/browser.ts';
import { startDashboard } from './support/dashboard.ts';
import { INSTALL_TIMEOUT } from './support/npm.ts';

const grouped = (digits) => String(digits).replaceAll(/\B(?=(\d{3})+(?!\d))/g, ',');
const dollars = (decimal) => `$${grouped(decimal)}`;
const eventually = (read) => expect.poll(read, { timeout: 30_000 });

describeWithBrowser('the dashboard', () => {
  let dashboard, browser, page;
  const crashes = [];
  const card = (name) => page.getByRole('region', { name, exact: true });
  const press = (name) => page.getByRole('button', { name }).click();
  const choose = (name, value) => page.getByRole('combobox', { name }).selectOption(value);
  const figures = () => page.locator('.figure').allTextContents();
  const cellsOf = (name) =>
    card(name)
      .locator('tbody tr')
      .evaluateAll((rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent)));
  const progress = () => page.getByRole('progressbar').evaluate((bar) => bar.value);
  const upload = (name, text) =>
    card('Upload')
      .locator('input')
      .setInputFiles({ name, mimeType: 'text/csv', buffer: Buffer.from(text) });
  /** Expected values come from SQL, not from the typed fields that the app uses. */
  const sql = (text) => dashboard.gateway.rows({ project: 'local', sql: text, first: 100_000 });

  async function figuresFor(condition) {
    const [row] =
      await sql(`SELECT sum(amount)::VARCHAR AS sales, sum(if(status = 'refunded', amount, 0))::VARCHAR AS refunded,
      count(*) AS orders, sum(quantity) AS units, count(DISTINCT customer_id) AS customers FROM shop.orders WHERE ${condition}`);
    return [dollars(row.sales), dollars(row.refunded), ...[row.orders, row.units, row.customers].map(grouped)];
  }

  beforeAll(async () => {
    dashboard = await startDashboard();
    browser = await openPage();
  }, INSTALL_TIMEOUT);
  beforeEach(async () => {
    page = await browser.page
      .context()
      .browser()
      .newPage({ viewport: { width: 1280, height: 940 } });
    page.on('pageerror', (error) => crashes.push(error));
    await page.goto(`${dashboard.url}?page=orders`);
  });
  afterEach(async () => {
    await page.close();
    expect(crashes.splice(0)).toEqual([]);
  });
  afterAll(async () => {
    await browser?.close();
    await dashboard?.stop();
  });

  test('shows the totals, and a bar for each month and status', async () => {
    await eventually(figures).toEqual(await figuresFor('true'));
    const bars = card('Sales by month').locator('.recharts-bar-rectangle');
    await eventually(() => bars.count()).toBe(24 * 4);
    const january = await sql(
      `SELECT status, sum(amount)::VARCHAR AS sales FROM shop.orders WHERE created_at < '2024-02-01' GROUP BY 1 ORDER BY 1`,
    );
    await bars.first().hover();
    await eventually(() => page.locator('.recharts-tooltip-label, .recharts-tooltip-item').allTextContents()).toEqual([
      'Jan 2024',
      ...january.map(({ status, sales }) => `${status} : ${dollars(sales)}`),
    ]);
  });

  test('applies the filters to the figures, the chart and the table', async () => {
    await press('Next');
    await choose('Status', 'shipped');
    await choose('Country', 'DE');
    await page.getByLabel('From').fill('2025-03-01');
    await page.getByLabel('To', { exact: true }).fill('2025-05-31');
    const expected = await figuresFor(
      `status = 'shipped' AND country = 'DE' AND created_at >= '2025-03-01' AND created_at < '2025-06-01'`,
    );
    await eventually(figures).toEqual(expected);
    await eventually(() => page.locator('.recharts-bar-rectangle').count()).toBe(3);
    await card('Latest orders').getByText(`1–8 of ${expected[2]}`).waitFor();

    await page.getByLabel('From').fill('2030-01-01');
    await page.getByText('No orders match.').waitFor();
    await eventually(figures).toEqual(['$0.00', '$0.00', '0', '0', '0']);
  });

  test('pages forward and back through the orders, with their customers', async () => {
    const orders =
      await sql(`SELECT o.id, strftime(created_at, '%Y-%m-%d %H:%M') AS placed, name, o.country, status, quantity, amount::VARCHAR AS amount
      FROM shop.orders o JOIN shop.customers c ON c.id = customer_id ORDER BY created_at DESC LIMIT 24`);
    const rows = orders.map((order) => Object.values({ ...order, amount: dollars(order.amount) }));
    await eventually(() => cellsOf('Latest orders')).toEqual(rows.slice(0, 8));
    for (const [button, start] of [
      ['Next', 8],
      ['Next', 16],
      ['Previous', 8],
    ]) {
      await press(button);
      await eventually(() => cellsOf('Latest orders')).toEqual(rows.slice(start, start + 8));
    }
  });

  test('exports each matching order once', async () => {
    await choose('Status', 'paid');
    await press('Export');
    const [download] = await Promise.all([page.waitForEvent('download'), card('Export').getByRole('link').click()]);
    const saved = readFileSync(await download.path(), 'utf8')
      .trimEnd()
      .split('\n')
      .map((line) => JSON.parse(line));
    const orders = await sql(
      `SELECT id, created_at, customer_id, country, status, quantity, amount, discount, note FROM shop.orders WHERE status = 'paid' ORDER BY id`,
    );
    expect(orders.length).toBeGreaterThan(20_000);
    expect(saved).toEqual(orders);
    expect(await progress()).toBe(1);
  });

  /** Passes on the first batches of an export, and then calls `interfere` in place of the rest. */
  async function exportUntil(interfere) {
    await page.routeWebSocket('**/graphql', (socket) => {
      let batches = 0;
      socket.connectToServer().onMessage((message) => {
        const { id, type } = JSON.parse(message);
        if (type === 'next') batches++;
        if (batches <= 2) socket.send(message);
        else if (batches === 3) interfere(socket, (reply) => socket.send(JSON.stringify({ id, ...reply })));
      });
    });
    await page.reload();
    await press('Export');
  }

  const errors = [{ message: 'The read timed out.' }];
  test.each([
    ['breaks off', 'ended early', (socket) => socket.close()],
    ['completes before its last batch', 'ended early', (_, send) => send({ type: 'complete' })],
    ['has an error for a batch', 'timed out', (_, send) => send({ type: 'next', payload: { errors } })],
    ['ends with an error', 'timed out', (_, send) => send({ type: 'error', payload: errors })],
  ])('offers no file when the stream %s', async (_, message, interfere) => {
    await exportUntil(interfere);
    expect(await card('Export').getByRole('alert').textContent()).toContain(message);
    expect(await card('Export').getByRole('link').count()).toBe(0);
    expect(await progress()).toBe(0);
  });

  test('shows how far an export has come, and hangs up when it is cancelled', async () => {
    let socket;
    await exportUntil((stalled) => (socket = stalled));
    await page.getByText('4,000 rows so far').waitFor();
    await eventually(progress).toBe(4000 / 50_000);
    await eventually(() => socket).toBeDefined();
    await Promise.all([new Promise((resolve) => socket.onClose(resolve)), press('Cancel')]);
    await page.getByRole('button', { name: 'Export' }).waitFor();
    expect(await page.getByRole('alert').count()).toBe(0);
  });

  test('shows the rows of an uploaded file, digit for digit and as text', async () => {
    const rows = [
      ['9007199254740993', '<b>teal</b>', '12345678901234567890.123456789'],
      ['2', 'wigeon', '0.1'],
    ];
    await upload('Bird counts.csv', ['id,species,weight', ...rows].join('\n'));
    await eventually(() => cellsOf('Upload')).toEqual(rows);
    await page.getByText('2 rows in local.uploads.Bird_counts').waitFor();
  });

  test('names the cause when a file is refused, and takes it once mended', async () => {
    await upload('ragged.csv', 'id,species\n1,teal\n2,wigeon,3\n');
    expect(await card('Upload').getByRole('alert').textContent()).toMatch(/line 3/i);
    await upload('ragged.csv', 'id,species\n1,teal\n');
    await eventually(() => cellsOf('Upload')).toEqual([['1', 'teal']]);
    expect(await page.getByRole('alert').count()).toBe(0);
  });

  test('offers to replace the table of a file that is uploaded again, and keeps it until then', async () => {
    await upload('counts.csv', 'id,species\n1,teel\n');
    await eventually(() => cellsOf('Upload')).toEqual([['1', 'teel']]);
    await upload('counts.csv', 'id,species,seen\n1,teal,4\n');
    await page.getByText('local.uploads.counts already holds rows.').waitFor();
    expect(await sql('FROM uploads.counts')).toEqual([{ id: '1', species: 'teel' }]);
    await press('Replace');
    await eventually(() => cellsOf('Upload')).toEqual([['1', 'teal', '4']]);
  });

  test('fits a phone, even with a long file name', async () => {
    await page.setViewportSize({ width: 375, height: 700 });
    const name = `${'quarterly'.repeat(12)}.csv`;
    const width = () => page.evaluate('document.documentElement.scrollWidth');
    await upload(name, 'id\n1\n');
    await card('Upload').getByRole('table').waitFor();
    await eventually(width).toBe(375);
    await upload(name, 'id\n2\n');
    await page.getByRole('button', { name: 'Replace' }).waitFor();
    expect(await width()).toBe(375);
  });

  test('keeps the keyboard on Next from page to page', async () => {
    await page.getByText('1–8 of').waitFor();
    await page.getByRole('button', { name: 'Next' }).focus();
    for (const range of ['9–16', '17–24', '25–32']) {
      await page.keyboard.press('Enter');
      await page.locator('[aria-busy=false]').getByText(`${range} of`).waitFor();
    }
  });

  test('takes a double click on Export as one', async () => {
    await page.getByRole('button', { name: 'Export' }).dblclick();
    await card('Export').getByRole('link', { name: 'Save 50,000 rows' }).waitFor();
  });

  test('keeps the filters on reload, and ignores a date in the address that is none', async () => {
    await choose('Status', 'shipped');
    await page.getByLabel('From').fill('2025-03-01');
    await page.goto(`${page.url()}&to=2025-02-31`);
    await eventually(figures).toEqual(await figuresFor(`status = 'shipped' AND created_at >= '2025-03-01'`));
    expect(await page.getByRole('combobox', { name: 'Status' }).inputValue()).toBe('shipped');
    expect(await page.getByLabel('From').inputValue()).toBe('2025-03-01');
  });

  test('says that the gateway has stopped, and recovers figures and menus when it is back', async () => {
    await dashboard.gateway.stop();
    try {
      await page.reload();
      await page.getByLabel('From').fill('2025-03-01');
      await eventually(() => page.getByRole('alert').allTextContents()).toEqual([
        expect.stringContaining('The gateway cannot be reached. Trying again'),
      ]);
    } finally {
      await dashboard.restart();
    }
    await choose('Country', 'DE');
    await eventually(figures).toEqual(await figuresFor(`country = 'DE' AND created_at >= '2025-03-01'`));
    await eventually(() => page.getByRole('alert').count()).toBe(0);
  });

  test('says that the figures are old while the gateway hangs', async () => {
    await eventually(figures).toEqual(await figuresFor('true'));
    dashboard.gateway.child.kill('SIGSTOP');
    try {
      await page.getByLabel('From').fill('2025-03-01');
      expect(await page.getByRole('alert').textContent()).toMatch(/not answering.*out of date/);
    } finally {
      dashboard.gateway.child.kill('SIGCONT');
    }
    await eventually(figures).toEqual(await figuresFor(`created_at >= '2025-03-01'`));
    await eventually(() => page.getByRole('alert').count()).toBe(0);
  });

  describe("a store's analytics", () => {
    const money = (value) => Number(value).toLocaleString('en-US', { style: 'currency', currency: 'USD' });
    const percent = (fraction) => `${(fraction * 100).toFixed(1)}%`;
    const texts = (name, selector) => card(name).locator(selector).allTextContents();
    const live = () => card('All events, live').locator('.figure').textContent();
    const eventsOf = async (tenant) =>
      grouped((await sql(`SELECT count(*) AS n FROM web.events WHERE tenant = '${tenant}'`))[0].n);
    /** Steps through a chart's first bars with the keyboard. */
    const tooltipsOf = async (name, count) => {
      await card(name).locator('[role=application]').focus();
      const tooltips = [];
      for (let i = 0; i < count; i++) {
        const read = () => texts(name, '.recharts-tooltip-label, .recharts-tooltip-item-value');
        await expect
          .poll(async () => (await read())[0], { timeout: 30_000 })
          .toSatisfy((label) => label && label !== tooltips.at(-1)?.[0]);
        tooltips.push(await read());
        await page.keyboard.press('ArrowRight');
      }
      return tooltips;
    };

    beforeEach(async () => {
      await page.getByRole('link', { name: 'Store analytics' }).click();
    });

    test.each([
      ['alder', 28],
      ['tern', 7],
    ])(
      'shows what SQL finds for %s over %i days, in every panel',
      async (tenant, days) => {
        await choose('Period', String(days));
        await choose('Tenant', tenant);
        const start = `DATE '2026-01-01' - ${days}`;
        const between = (from, to) =>
          `(FROM web.events WHERE tenant = '${tenant}' AND occurred_at >= ${from} AND occurred_at < ${to})`;
        const events = between(start, `'2026-01-01'`);

        const totalsOf = async (rows) =>
          (
            await sql(`SELECT count(DISTINCT user_id) AS "Users", count(amount) AS "Purchases", sum(amount) AS "Revenue",
          avg(amount) AS "Average purchase" FROM ${rows}`)
          )[0];
        const [now, before] = [await totalsOf(events), await totalsOf(between(`${start} - ${days}`, start))];
        for (const [name, format] of Object.entries({
          Users: grouped,
          Purchases: grouped,
          Revenue: money,
          'Average purchase': money,
        })) {
          const growth = now[name] / before[name] - 1;
          await eventually(() => texts(name, 'p')).toEqual([
            format(now[name]),
            `${growth > 0 ? '+' : ''}${percent(growth)} on the ${days} days before`,
          ]);
        }

        const countries = await sql(
          `SELECT country, count(DISTINCT user_id) AS users FROM ${events} GROUP BY 1 ORDER BY 2 DESC, 1`,
        );
        const names = new Intl.DisplayNames('en-US', { type: 'region' });
        await eventually(() => texts('Users by country', 'li')).toEqual(
          [
            ...countries.slice(0, 5).map(({ country, users }) => [names.of(country), users]),
            ['All the rest', countries.slice(5).reduce((sum, { users }) => sum + Number(users), 0)],
          ].map(([name, users]) => `${name}${grouped(users)}${percent(users / now.Users)}`),
        );

        const tiers =
          await sql(`SELECT tier, sum(amount) AS revenue FROM ${events} LEFT JOIN web.users u ON u.id = user_id AND u.tenant = '${tenant}'
        WHERE name = 'purchase' GROUP BY 1 ORDER BY 2 DESC`);
        await eventually(() => texts('Revenue by tier', 'li')).toEqual([
          ...tiers.map(({ tier, revenue }) => `${tier}${money(revenue)}${percent(revenue / now.Revenue)}`),
          `Total${money(now.Revenue)}`,
        ]);

        const cells =
          await sql(`SELECT strftime(DATE '2025-06-01' + d::INT, '%a') || ' ' || h || ':00, visits: ' || count(name) AS title
        FROM range(7) _(d) CROSS JOIN range(24) __(h)
        LEFT JOIN ${events} ON name = 'visit' AND dayofweek(occurred_at) = d AND hour(occurred_at) = h GROUP BY d, h ORDER BY d, h`);
        await eventually(() =>
          page.locator('.heatmap div').evaluateAll((all) => all.map(({ title }) => title)),
        ).toEqual(cells.map(({ title }) => title));

        const active =
          await sql(`SELECT strftime(day, '%b %-d') AS name, count(DISTINCT user_id) FILTER (occurred_at::DATE = day) AS daily,
        count(DISTINCT user_id) AS weekly FROM (SELECT ${start} + n::INT AS day FROM range(${days}) _(n))
        JOIN web.events ON tenant = '${tenant}' AND occurred_at::DATE BETWEEN day - 6 AND day GROUP BY day ORDER BY day LIMIT 7`);
        expect(await tooltipsOf('Active users', 7)).toEqual(
          active.map(({ name, daily, weekly }) => [name, weekly, daily]),
        );

        const bins =
          await sql(`SELECT 'From $' || edge AS name, count(amount) AS purchases FROM range(0, 60, 10) _(edge)
        LEFT JOIN ${events} ON amount >= edge AND amount < edge + 10 GROUP BY edge ORDER BY edge`);
        expect(await tooltipsOf('Purchases by amount', 6)).toEqual(bins.map(Object.values));
        expect(await page.getByRole('alert').count()).toBe(0);
      },
      60_000,
    );

    test.runIf(process.env.SCREENSHOTS)('is saved as a picture', async () => {
      await eventually(live).toBe(await eventsOf('alder'));
      await eventually(() => page.locator('[aria-busy=true]').count()).toBe(0);
      await page
        .locator('main')
        .screenshot({ path: join(process.env.SCREENSHOTS, 'dashboard.png'), animations: 'disabled' });
    });

    test("counts a new event at once, as the tenant's own, also after the gateway has restarted", async () => {
      const [kestrel, alder] = [await eventsOf('kestrel'), await eventsOf('alder')];
      await choose('Tenant', 'kestrel');
      await eventually(live).toBe(kestrel);
      await dashboard.gateway.stop();
      await page.getByText('The gateway cannot be reached').waitFor().finally(dashboard.restart);
      await eventually(() => page.getByRole('alert').count()).toBe(0);
      await press('Add a visit');
      await eventually(live).toBe(grouped(Number(kestrel.replace(',', '')) + 1));
      await choose('Tenant', 'alder');
      await eventually(live).toBe(alder);
    }, 60_000);

    test('fits a phone', async () => {
      await page.setViewportSize({ width: 375, height: 700 });
      await page.getByText('All the rest').waitFor();
      await eventually(() => page.evaluate('document.documentElement.scrollWidth')).toBe(375);
    });
  });

  test('shows integers past 2^53 exactly', async () => {
    const big = '9007199254740993';
    await dashboard.gateway
      .data(`mutation { insert_shop_orders(rows: [{ id: "${big}", customer_id: 1, status: "paid", country: "NZ",
      amount: "9999999999.99", quantity: "${big}", created_at: "2026-01-01" }]) { affectedRows } }`);
    const [{ name }] = await sql('SELECT name FROM shop.customers WHERE id = 1');
    await page.reload();
    await choose('Country', 'NZ');
    await eventually(figures).toEqual(['$9,999,999,999.99', '$0.00', '1', '9,007,199,254,740,993', '1']);
    await eventually(() => cellsOf('Latest orders')).toEqual([
      [big, '2026-01-01 00:00', name, 'NZ', 'paid', '9,007,199,254,740,993', '$9,999,999,999.99'],
    ]);
  });
});

import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { apiKey } from '../auth/support.ts';
import { describeWithBrowser, openPage } from '../support/browser.ts';
import { serveCommand } from '../support/command.ts';
import { startGateway, temporaryDirectory } from '../support/gateway.ts';
import { bigQueryTarget, column } from '../support/targets.ts';

const ON_THE_DEMO = {
  Browse: 'local.shop.customers',
  Typed: '"name": "Holly Point Studio"',
  Aggregate: '"key": { "status": "paid" }',
  Scan: '"status": "paid"',
  Stream: '"last": true',
  Sql: '9007199254740993',
};
const ON_A_FILE = {
  ...ON_THE_DEMO,
  Browse: 'local.files.birds',
  Typed: '"bird": "gadwall"',
  Aggregate: '"bird": "teal"',
  Scan: '"bird": "gadwall"',
};
const PATIENCE = { timeout: 40_000 };

async function graphiQL() {
  const { page, foreignUrls, close } = await openPage();
  onTestFinished(close);
  const tabs = page.locator('.graphiql-tab-button');
  const shown = async () => (await page.locator('.graphiql-response').innerText()).replaceAll(/\s+/g, ' ');
  const run = async (text) => {
    await page.locator('.graphiql-execute-button').click();
    await expect.poll(shown, PATIENCE).toContain(text);
    return shown();
  };
  const type = async (editor, text) => {
    await page.locator(`${editor} .monaco-editor:visible`).click();
    await page.keyboard.press('ControlOrMeta+A');
    // Pasted, so that the editor closes no brackets.
    await page.evaluate((pasted) => {
      const clipboardData = new DataTransfer();
      clipboardData.setData('text/plain', pasted);
      document.activeElement.dispatchEvent(new ClipboardEvent('paste', { clipboardData, bubbles: true }));
    }, text);
  };
  async function runEachTab(expected, others = []) {
    await expect.poll(() => tabs.allTextContents(), PATIENCE).toEqual([...Object.keys(expected), ...others]);
    await page.locator('.graphiql-query-editor').getByText('Browse', { exact: true }).waitFor();
    for (const [name, text] of Object.entries(expected)) {
      await tabs.getByText(name).click();
      await page.locator('.graphiql-query-editor').getByText(name, { exact: true }).waitFor({ timeout: 15_000 });
      // GraphiQL learns the operation's name a moment after it shows its text.
      await page.waitForURL((url) => name === 'Browse' || url.searchParams.get('query')?.includes(`${name} {`));
      expect(await run(text)).not.toContain('"errors"');
      if (process.env.SCREENSHOTS)
        await page.screenshot({ path: join(process.env.SCREENSHOTS, `graphiql-${name}.png`) });
    }
  }
  return { page, foreignUrls, tabs, run, type, runEachTab };
}

describeWithBrowser('GraphiQL', () => {
  test("runs the demo's examples, and then those of a file on the same port, and keeps the user's own tab", async () => {
    const cwd = temporaryDirectory();
    onTestFinished(() => rmSync(cwd, { recursive: true, force: true }));
    const { page, foreignUrls, tabs, run, type, runEachTab } = await graphiQL();
    const demo = await serveCommand(['--demo'], { cwd });
    onTestFinished(async () => void (await demo.stop()));
    await page.goto(new URL('/', demo.url).href);
    await runEachTab(ON_THE_DEMO);

    await page.locator('.graphiql-tab-add').click();
    await type('.graphiql-query-editor', 'query Mine { viewer { ');
    await page.waitForURL((url) => url.searchParams.get('query')?.includes('Mine'));
    expect(await run('Syntax Error')).not.toContain('stack');
    await tabs.getByText('Sql').click();
    await page.waitForURL((url) => url.searchParams.get('query')?.includes('Sql {'));
    await expect.poll(() => page.evaluate(() => localStorage.getItem('graphiql:tabState')), PATIENCE).toContain('Mine');
    await demo.stop();

    writeFileSync(join(cwd, 'birds.csv'), 'bird,seen\ngadwall,3\nteal,5\n');
    writeFileSync(join(cwd, 'gadwall.yaml'), 'log: { level: silent }');
    const file = await serveCommand(['birds.csv', '--port', new URL(demo.url).port], { cwd });
    onTestFinished(async () => void (await file.stop()));
    await page.reload();
    await runEachTab(ON_A_FILE, ['Mine']);
    expect(foreignUrls).toEqual([]);
  }, 240_000);

  test('on a BigQuery project, offers only examples that bill nothing', async () => {
    const target = await bigQueryTarget({ orders: { fields: [column('id', 'INT64')], rows: [{ id: '1' }] } });
    onTestFinished(target.stop);
    const { page, runEachTab } = await graphiQL();
    await page.goto(target.url);
    await runEachTab({ Browse: 'test-project.data.orders', Sql: ON_THE_DEMO.Sql });
    expect(target.double.log.billedBytes).toBe(0);
  }, 120_000);

  test('with auth, says how to sign in, and shows nothing until then', async () => {
    const gateway = await startGateway({ auth: { apiKeys: [apiKey('root', 'admin')] } });
    onTestFinished(gateway.stop);
    const { page, run, type } = await graphiQL();
    await page.goto(gateway.url);
    await page.locator('.graphiql-query-editor').getByText('YOUR_KEY_OR_TOKEN').waitFor(PATIENCE);
    expect(await run('UNAUTHENTICATED')).not.toContain('local');
    await page.getByRole('button', { name: 'Headers' }).click();
    await type('.graphiql-editor-tool', '{ "Authorization": "Bearer root" }');
    await run('"id": "local"');
  }, 120_000);
});

import { createRequire } from 'node:module';
import { Command } from 'commander';
import { GadwallError } from '../errors.ts';
import type { ServeFlags } from './serve.ts';

const { version, description } = createRequire(import.meta.url)('../../package.json') as Record<
  'version' | 'description',
  string
>;
const program = new Command('gadwall')
  .description(description)
  .version(version)
  .showHelpAfterError('Run gadwall --help for usage.');

/** A command that reads the configuration. Each loads its code when it runs, so that --help is instant. */
function commandWithConfig(name: string, summary: string): Command {
  return program
    .command(name)
    .description(summary)
    .option('--config <file>', 'configuration file (default: gadwall.yaml, if it exists)')
    .option(
      '--project <id>',
      'add a BigQuery project, read-only, with default credentials; repeatable',
      (id, ids: string[] = []) => [...ids, id],
    )
    .option('--billing-project <id>', 'the project that pays for each --project, as public datasets need')
    .option('--data-dir <directory>', 'where embedded data and state are kept (default: .gadwall)');
}

/** A command that also takes data for the project local. */
function withLocalData(command: Command): Command {
  return command
    .argument('[files...]', 'CSV, Excel, JSON, Parquet, Avro or Arrow files, served as local.files.<name>')
    .option(
      '--load <name=value>',
      'a load option for those files, such as csv.encoding=windows-1252; repeatable',
      (option, options: string[] = []) => [...options, option],
    )
    .option('--demo', 'generate the datasets local.shop and local.web');
}

withLocalData(commandWithConfig('serve', 'run the gateway'))
  .option('--host <host>', 'address to listen on (default: 127.0.0.1)')
  .option('--port <port>', 'port to listen on; 0 picks a free one (default: 4000)')
  .option('--log-level <level>', 'silent, error, warn, info or debug, which shows the SQL sent to BigQuery')
  .action(async (files: string[], flags: ServeFlags) => (await import('./serve.ts')).serve(files, flags));

withLocalData(commandWithConfig('init', 'write a gadwall.yaml for these projects or files')).action(
  async (files: string[], flags: ServeFlags) => (await import('./init.ts')).init(files, flags),
);

withLocalData(commandWithConfig('schema', 'print the GraphQL schema'))
  .option('--role <role>', 'the schema that this role sees (default: admin)')
  .option('--client <name>', 'print cache keys and scalar types for apollo, urql or relay instead')
  .option('--declarations', "with --client, print that module's TypeScript declarations instead")
  .action(async (files: string[], flags: ServeFlags) => (await import('./schema.ts')).schema(files, flags));

commandWithConfig('check', 'test the configuration against the tables, and the credentials and permissions')
  .option('--live <dataset>', 'also try each route to BigQuery on temporary tables there, billing at most 500 MiB')
  .action(async (flags: ServeFlags) => (await import('./check.ts')).check(flags));

commandWithConfig('advise', 'print the mirrors and rollups that would have saved the most').action(
  async (flags: ServeFlags) => (await import('./advise.ts')).advise(flags),
);

program
  .command('key')
  .description('make an API key and its hash')
  .action(async () => (await import('./key.ts')).key());

try {
  await program.parseAsync();
} catch (error) {
  if (!(error instanceof GadwallError)) throw error;
  console.error([`gadwall: ${error.message}`, error.details.hint].filter(Boolean).join('\n'));
  process.exitCode = 1;
}

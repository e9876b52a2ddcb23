// PostGraphile 5 in production mode, given the URL of a database and the name of a schema in it.
import { createServer } from 'node:http';
import { availableParallelism } from 'node:os';
import { PgAggregatesPreset } from '@graphile/pg-aggregates';
import { postgraphile } from 'postgraphile';
import { PostGraphileConnectionFilterPreset } from 'postgraphile-plugin-connection-filter';
import { makePgService } from 'postgraphile/adaptors/pg';
import { grafserv } from 'postgraphile/grafserv/node';
import { PostGraphileAmberPreset } from 'postgraphile/presets/amber';

/** pg-aggregates comes with hours and days alone. */
const MonthBucketsPlugin = {
  name: 'MonthBucketsPlugin',
  after: ['PgAggregatesSpecsPlugin'],
  schema: {
    hooks: {
      build(build) {
        build.pgAggregateGroupBySpecs.push({
          id: 'truncated-to-month',
          isSuitableType: (codec) => codec === build.dataplanPg.TYPES.timestamptz,
          sqlWrap: (column) => build.sql`date_trunc('month', ${column})`,
          sqlWrapCodec: (codec) => codec,
        });
        return build;
      },
    },
  },
};

const poolConfig = { max: Math.max(10, availableParallelism() * 2), idleTimeoutMillis: 0 };
const instance = postgraphile({
  extends: [PostGraphileAmberPreset, PostGraphileConnectionFilterPreset, PgAggregatesPreset],
  plugins: [MonthBucketsPlugin],
  // It would hide the columns that come second in an index.
  disablePlugins: ['PgIndexBehaviorsPlugin'],
  pgServices: [
    makePgService({ connectionString: process.argv[2], schemas: [process.argv[3]], pubsub: false, poolConfig }),
  ],
  // Plain lists are cheaper than connections, where no page is needed.
  schema: { defaultBehavior: '+list' },
  grafserv: { graphiql: false, websockets: false },
});

await instance.getSchema();
const server = createServer();
await instance.createServ(grafserv).addTo(server);
server.listen(0, '127.0.0.1', () => console.log(`http://127.0.0.1:${server.address().port}/graphql`));

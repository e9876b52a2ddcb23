import type types from '@google-cloud/bigquery/build/src/types.js';

export type ApiDataset = types.default.IDataset;
export type ApiDatasetList = types.default.IDatasetList;
export type ApiTable = types.default.ITable;
export type ApiTableList = types.default.ITableList;
export type ApiTableReference = types.default.ITableReference;
export type ApiField = types.default.ITableFieldSchema;
export type ApiPolicyList = types.default.IListRowAccessPoliciesResponse;
export type ApiJob = types.default.IJob;
export type ApiJobList = types.default.IJobList;
export type ApiLoad = types.default.IJobConfigurationLoad;
export type ApiJobReference = types.default.IJobReference;
export type ApiJobConfiguration = types.default.IJobConfiguration;
export type ApiQueryResponse = types.default.IQueryResponse;
export type ApiProblem = types.default.IErrorProto;
export type ApiParameter = types.default.IQueryParameter;
export type ApiParameterType = types.default.IQueryParameterType;
/** The fields that jobs.query and a query job's configuration have in common. */
export type ApiQuery = Pick<
  types.default.IJobConfigurationQuery,
  | 'query'
  | 'useLegacySql'
  | 'parameterMode'
  | 'queryParameters'
  | 'defaultDataset'
  | 'connectionProperties'
  | 'useQueryCache'
>;

/** Counters and times come as strings. */
export function numberOf(text: string | undefined | null): number | undefined {
  return text === undefined || text === null ? undefined : Number(text);
}

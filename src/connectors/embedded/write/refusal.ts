export { explainRefusal } from '../../../duckdb/errors.ts';

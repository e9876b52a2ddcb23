import { engineError, faultOf, reasonOf } from '../../../duckdb/errors.ts';
import { badInput } from '../../../errors.ts';
import { quoteText } from '../../../sql/duckdb-types.ts';

const MARK = 'gadwall refuses: ';
const SHOWN_LENGTH = 100;

/** SQL for `value` where `holds`. Elsewhere it stops the statement with `problem` and the text of the culprit. */
export function checked(value: string, holds: string, problem: string, culprit?: string): string {
  const shown = culprit && `, ': ', coalesce(CAST(to_json(left(${culprit}, ${SHOWN_LENGTH})) AS VARCHAR), 'null')`;
  return `CASE WHEN ${holds} THEN ${value} ELSE error(concat(${quoteText(MARK + problem)}${shown ?? ''}, '.')) END`;
}

/** The error of a `checked` that failed, for the client. Any other is given back as it is. */
export function explainRefusal(error: unknown): unknown {
  const fault = faultOf(error);
  return fault?.text.startsWith(MARK) ? badInput(reasonOf(fault).slice(MARK.length)) : error;
}

export function explainWrite(error: unknown): unknown {
  return engineError(explainRefusal(error));
}

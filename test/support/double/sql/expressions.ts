import { invalidQuery } from '../errors.ts';
import type { Field } from '../values/fields.ts';
import { nowMicros } from '../values/time.ts';
import type { Edit } from './edits.ts';
import { positionalName } from './parameters.ts';
import { STAND_IN } from './protos.ts';
import { findNodes, namesOf, spanOf } from './syntax.ts';

const FROM_TEXT = [
  'WITH(__wkt AS CAST(',
  ` AS STRING), IF(__wkt IS NULL, NULL, STRUCT(TO_JSON(__wkt) AS ${STAND_IN}GEOGRAPHY)))`,
];

// Exact nearest-rank quantiles, from the minimum to the maximum.
const QUANTILES = [
  'WITH(__all AS ARRAY_AGG(',
  ' IGNORE NULLS), __parts AS ',
  `, __sorted AS ARRAY(SELECT v FROM UNNEST(__all) v ORDER BY v), IF(ARRAY_LENGTH(__sorted) = 0, NULL, ARRAY(
    SELECT __sorted[ORDINAL(GREATEST(1, DIV(i * ARRAY_LENGTH(__sorted) + __parts - 1, __parts)))]
    FROM UNNEST(GENERATE_ARRAY(0, __parts)) i ORDER BY i)))`,
];

/** Functions that the evaluator lacks, as the text to put around and between their arguments. Further arguments are dropped. */
const SUBSTITUTES: Record<string, string[]> = {
  ST_GEOGFROMTEXT: FROM_TEXT,
  ST_GEOGFROM: FROM_TEXT,
  ST_ASTEXT: ['JSON_VALUE((', `).${STAND_IN}GEOGRAPHY)`],
  APPROX_COUNT_DISTINCT: ['COUNT(DISTINCT ', ')'],
  APPROX_QUANTILES: QUANTILES,
};

function substituteFunctions(tree: any): Edit[] {
  return findNodes(tree, 'astFunctionCallNode').flatMap((call) => {
    const pieces = SUBSTITUTES[namesOf(call.function).join('.').toUpperCase()];
    const kept = (call.arguments ?? []).slice(0, (pieces?.length ?? 1) - 1).map(spanOf);
    if (kept.length + 1 !== pieces?.length || call.distinct) return [];
    const { start, end } = spanOf(call);
    return pieces.map((text, index) => ({
      start: kept[index - 1]?.end ?? start,
      end: kept[index]?.start ?? end,
      text,
    }));
  });
}

/** The evaluator has a clock of its own, which a test cannot move. */
function readClock(tree: any): Edit[] {
  const now = `TIMESTAMP_MICROS(${nowMicros()})`;
  return findNodes(tree, 'astFunctionCallNode').flatMap((call) => {
    const [, type] = /^CURRENT_(TIMESTAMP|DATE|DATETIME|TIME)$/i.exec(namesOf(call.function).join('.')) ?? [];
    if (!type) return [];
    const { start, end } = spanOf(call);
    const [zone] = call.arguments ?? [];
    return zone
      ? { start, end: spanOf(zone).start, text: `${type}(${now}, ` }
      : { start, end, text: `${type}(${now})` };
  });
}

function namePositionalParameters(tree: any): Edit[] {
  return findNodes(tree, 'astParameterExprNode')
    .filter((node) => !node.name)
    .map((node) => ({ ...spanOf(node), text: ` @${positionalName(Number(node.position))} ` }));
}

/** The evaluator forgets collation when it pushes a comparison into a scan or a hash join. COALESCE keeps it out. */
function shieldCollatedComparisons(tree: any, fields: Field[]): Edit[] {
  const collated = new Set(fields.filter((field) => field.collation).map(({ name }) => name.toLowerCase()));
  const isCollated = (operand: any): boolean => {
    const path = operand?.astGeneralizedPathExpressionNode?.astPathExpressionNode;
    return path !== undefined && collated.has(namesOf(path).at(-1)!.toLowerCase());
  };
  if (findNodes(tree, 'astInExpressionNode').some((node) => node.unnestExpr && isCollated(node.lhs)))
    throw invalidQuery('Collation is not supported on IN UNNEST');
  return findNodes(tree, 'astBinaryExpressionNode', 'astBetweenExpressionNode', 'astInExpressionNode')
    .filter((node) => node.op !== 'CONCAT_OP' && (isCollated(node.lhs) || isCollated(node.rhs)))
    .map(spanOf)
    .flatMap(({ start, end }) => [
      { start, end: start, text: ' COALESCE(' },
      { start: end, end, text: ')' },
    ]);
}

/** What the evaluator needs changed in the expressions of a syntax tree that reads these columns. */
export function expressionEdits(tree: any, fields: Field[] = []): Edit[] {
  return [
    ...shieldCollatedComparisons(tree, fields),
    ...substituteFunctions(tree),
    ...readClock(tree),
    ...namePositionalParameters(tree),
  ];
}

import { badInput, quoted } from '../errors.ts';
import { call, literal } from './expression.ts';
import type { Expression } from './plan.ts';

const NUMBER = String.raw`^(-?\d+(?:\.\d+)?(?:[eE][+-]?\d{1,2})?)$`;
const DAY = String.raw`(?:[1-9]\d{3})-\d\d-\d\d`;
const CLOCK = String.raw`[T ](?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d{1,6})?`;

/** The engines' casts differ on odd text, so each type takes only these spellings. Anything else is NULL. */
const SPELLINGS = {
  STRING: undefined,
  BOOL: '^(true|false)$',
  INT64: String.raw`^(-?\d+)(?:\.0+)?$`,
  FLOAT64: NUMBER,
  NUMERIC: NUMBER,
  DATE: `^(${DAY})$`,
  DATETIME: `^(${DAY}${CLOCK})$`,
  TIMESTAMP: String.raw`^(${DAY}${CLOCK}(?:Z|[+-](?:0\d|1[0-3]):[0-5]\d|[+-]14:00)?)$`,
} as const;

export type JsonType = keyof typeof SPELLINGS;
export const JSON_TYPES = Object.keys(SPELLINGS) as JsonType[];

const STEP = /^([^"'\\*[\]\p{Cc}]+)((?:\[\d{1,6}\])*)$/u;

/** The scalar that a path such as `items[0].price` leads to inside a JSON value. */
export function jsonValue(json: Expression, path: string, type: JsonType): Expression {
  const steps = path.split('.').map((step) => {
    const [, name, indexes] = STEP.exec(step) ?? [];
    if (name) return `."${name}"${indexes}`;
    throw badInput(
      `${quoted(path)} is not a path into JSON.`,
      'Join names with dots, as in items[0].price. A name cannot hold a quote, a backslash or a star.',
    );
  });
  const text = call('JSON_VALUE', 'STRING', [json, literal(`$${steps.join('')}`, 'STRING')]);
  const spelling = SPELLINGS[type];
  return spelling ? call('PARSE', type, [text, literal(spelling, 'STRING')]) : text;
}

/** GraphQL's complaints about common first mistakes, whose own suggestions lead away from the cause. */
const HINTS: readonly (readonly [complaint: RegExp, hint: (found: string) => string])[] = [
  [
    /^Cannot query field "(\w+)" on type "\w+Connection"\./,
    (field) => `A page holds its rows in nodes, as in { nodes { ${field} } }.`,
  ],
  [
    /Field "(\w+)" is not defined by type "\w+GroupOrder"\./,
    (column) =>
      `Groups are ordered by a measure or a key, as in { sum: { ${column}: DESC } } or { key: { ${column}: ASC } }.`,
  ],
  [
    /Expected (?:value of type "\w+Filter", found (?!null)|type "\w+Filter" to be an object)/,
    () => 'A column takes an operator such as eq, as in { status: { eq: "paid" } }.',
  ],
];

const SUGGESTION = / Did you mean .*\?$/s;

export function withoutSuggestion(message: string): string {
  return message.replace(SUGGESTION, '');
}

export function hintFor(message: string): string | undefined {
  for (const [complaint, hint] of HINTS) {
    const match = complaint.exec(message);
    if (match) return hint(match[1] ?? '');
  }
  return undefined;
}

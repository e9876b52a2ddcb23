import { expression, readName, type Fragment, type Outline, type StatementTarget } from './outline.ts';
import { TokenReader } from './token-reader.ts';

const KINDS: Record<string, StatementTarget['kind']> = { SCHEMA: 'dataset', TABLE: 'table', VIEW: 'view' };
const TABLE_CONSTRAINTS = ['CONSTRAINT', 'PRIMARY KEY', 'UNIQUE', 'CHECK', 'FOREIGN KEY'];
const CONSTRAINTS = [...TABLE_CONSTRAINTS, 'NOT NULL', 'DEFAULT', 'REFERENCES', 'COLLATE', 'GENERATED', 'AS', 'USING'];

interface Definitions {
  readonly fragments: Fragment[];
  readonly references: Pick<StatementTarget, 'path' | 'at'>[];
}

export function outlineCreate(reader: TokenReader): Outline {
  const replaces = Boolean(reader.take('OR REPLACE'));
  const temporary = Boolean(reader.take('TEMP', 'TEMPORARY'));
  const object = temporary ? reader.expect('TABLE') : reader.expect('SCHEMA', 'TABLE', 'VIEW');
  const lenient = Boolean(reader.take('IF NOT EXISTS')) || replaces;
  const targets = [
    { action: 'create', kind: kindOf(object), ...readName(reader), temporary, lenient, replaces } as const,
  ];
  const found: Definitions = { fragments: [], references: [] };
  if (object !== 'SCHEMA' && reader.sees('(')) {
    const list = new TokenReader(reader.source, reader.group());
    while (list.next) {
      definition(new TokenReader(reader.source, list.until(',')), found);
      list.take(',');
    }
  }
  const hasQuery = object !== 'SCHEMA' && reader.take('AS');
  if (hasQuery) {
    found.fragments.push({ parts: [reader.until('WITH NO DATA')] });
    reader.take('WITH NO DATA');
  }
  const statementType = object === 'TABLE' && hasQuery ? 'CREATE_TABLE_AS_SELECT' : `CREATE_${object}`;
  return { statementType, targets, ...found };
}

export function outlineDrop(reader: TokenReader): Outline {
  const { object, target } = readExistingTarget(reader, 'drop', 'SCHEMA', 'TABLE', 'VIEW');
  reader.take('CASCADE', 'RESTRICT');
  return { statementType: `DROP_${object}`, fragments: [], targets: [target] };
}

export function outlineAlter(reader: TokenReader): Outline {
  const { object, target } = readExistingTarget(reader, 'alter', 'TABLE', 'VIEW');
  const targets = [target];
  const found: Definitions = { fragments: [], references: [] };
  switch (reader.expect('RENAME TO', 'RENAME', 'ADD', 'DROP', 'ALTER')) {
    case 'RENAME TO':
      targets.push({ ...target, action: 'create', at: reader.next?.at, path: target.path.with(-1, reader.name()) });
      break;
    case 'RENAME':
      column(reader);
      reader.expect('TO');
      reader.name();
      break;
    case 'ADD':
      reader.take('COLUMN');
      reader.take('IF NOT EXISTS');
      definition(reader, found);
      break;
    case 'DROP':
      column(reader);
      reader.take('CASCADE', 'RESTRICT');
      break;
    default:
      column(reader);
      alterColumn(reader, found);
  }
  return { statementType: `ALTER_${object}`, targets, ...found };
}

function kindOf(object: string): StatementTarget['kind'] {
  return KINDS[object] as StatementTarget['kind'];
}

function readExistingTarget(
  reader: TokenReader,
  action: StatementTarget['action'],
  ...objects: string[]
): { object: string; target: StatementTarget } {
  const object = reader.expect(...objects);
  const lenient = Boolean(reader.take('IF EXISTS'));
  return { object, target: { action, kind: kindOf(object), lenient, ...readName(reader) } };
}

function column(reader: TokenReader): void {
  reader.take('COLUMN');
  reader.take('IF EXISTS');
  reader.path();
}

function alterColumn(reader: TokenReader, found: Definitions): void {
  if (reader.take('DROP DEFAULT', 'SET NOT NULL', 'DROP NOT NULL')) return;
  if (!reader.take('SET DEFAULT')) {
    reader.expect('SET DATA TYPE', 'SET TYPE', 'TYPE');
    columnType(reader, found);
    if (!reader.take('USING')) return;
  }
  found.fragments.push(expression(reader.until()));
}

function columnType(reader: TokenReader, { fragments }: Definitions): void {
  const type = reader.until(...CONSTRAINTS, 'NULL');
  if (type.length > 0) fragments.push({ parts: ['SELECT CAST(NULL AS\n', type, '\n)'] });
}

/** A column with its constraints, or a constraint of the table. */
function definition(reader: TokenReader, found: Definitions): void {
  if (!reader.sees(...TABLE_CONSTRAINTS)) {
    reader.path();
    columnType(reader, found);
  }
  while (reader.next) {
    if (reader.take('NOT NULL', 'NULL')) continue;
    if (reader.take('CONSTRAINT', 'COLLATE')) reader.path();
    else if (reader.take('PRIMARY KEY', 'UNIQUE', 'FOREIGN KEY')) reader.names();
    else if (reader.take('CHECK')) found.fragments.push(expression(reader.group()));
    else if (reader.take('DEFAULT')) found.fragments.push(expression(reader.until(...CONSTRAINTS)));
    else if (reader.take('REFERENCES')) {
      found.references.push(readName(reader));
      reader.names();
    } else {
      reader.expect('GENERATED ALWAYS AS', 'AS');
      found.fragments.push(expression(reader.group(), 'generated'));
      reader.take('VIRTUAL');
    }
  }
}

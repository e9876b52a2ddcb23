import { useRef, useState, type ChangeEvent, type ReactNode } from 'react';
import { useMutation } from 'urql';
import { graphql } from '../gql/index.ts';
import { Card } from './Card.tsx';
import { Preview } from './Preview.tsx';
import { Problem } from './Problem.tsx';

const DATASET = 'local.uploads';

const LOAD_FILE = graphql(`
  mutation LoadFile($dataset: ID!, $table: ID!, $file: File!, $write: WriteDisposition!) {
    createDataset(id: $dataset, ifNotExists: true) {
      id
    }
    load(
      source: { file: $file }
      destination: { table: $table, writeDisposition: $write }
      options: { autodetect: true }
    ) {
      destination {
        id
      }
    }
  }
`);

function tableFor({ name }: File): string {
  return `${DATASET}.${name.replace(/\.\w+$/, '').replaceAll(/[^\p{L}\p{N}]+/gu, '_')}`;
}

export function Upload(): ReactNode {
  const [{ data, error, fetching }, load] = useMutation(LOAD_FILE);
  const table = data?.load?.destination?.id;
  const [chosen, setChosen] = useState<File>();
  const picker = useRef<HTMLInputElement>(null);
  const isTaken = !fetching && error?.graphQLErrors[0]?.extensions.code === 'ALREADY_EXISTS';

  function replace(file: File): void {
    void load({ dataset: DATASET, table: tableFor(file), file, write: 'WRITE_TRUNCATE' });
    // The button that was pressed goes away.
    picker.current?.focus();
  }

  function send({ target }: ChangeEvent<HTMLInputElement>): void {
    const file = target.files?.[0];
    if (file && !fetching) {
      setChosen(file);
      void load({ dataset: DATASET, table: tableFor(file), file, write: 'WRITE_EMPTY' });
    }
    // Otherwise choosing the same file again, once mended, would do nothing.
    target.value = '';
  }

  return (
    <Card title="Upload" busy={fetching}>
      <label className="picker">
        {fetching ? 'Loading…' : 'Choose a CSV file to load as a table'}
        <input ref={picker} type="file" accept=".csv,.tsv" aria-disabled={fetching} onChange={send} />
      </label>
      {isTaken && chosen ? (
        <footer>
          <output>{tableFor(chosen)} already holds rows.</output>
          <button className="primary" onClick={() => replace(chosen)}>
            Replace
          </button>
        </footer>
      ) : (
        !fetching && <Problem error={error} />
      )}
      {!fetching && table && <Preview table={table} />}
    </Card>
  );
}

import { notFound } from './errors.ts';
import { DEFAULT_SETTINGS, type Settings } from './settings.ts';
import { Table, type TableSpec } from './table.ts';
import { nowMs } from './values/time.ts';

export interface DatasetReference {
  projectId: string;
  datasetId: string;
}

export interface TableReference extends DatasetReference {
  tableId: string;
}

/** Properties of the REST dataset resource, reported as given. */
export interface DatasetOptions {
  location?: string;
  [property: string]: unknown;
}

export interface Dataset {
  id: string;
  reference: DatasetReference;
  location: string;
  options: DatasetOptions;
  creationTime: number;
  tables: Map<string, Table>;
}

/** Reads `dataset.table` or `project.dataset.table` from the right, since a project may hold dots. */
export function parseName(name: string, defaultProject: string): TableReference {
  const parts = name.split('.');
  const [datasetId = '', tableId = ''] = parts.splice(-2);
  return { projectId: parts.join('.') || defaultProject, datasetId, tableId };
}

export class Store {
  #projects = new Map<string, Map<string, Dataset>>();

  settings: Settings;

  constructor(settings = DEFAULT_SETTINGS) {
    this.settings = settings;
  }

  #writes: Promise<unknown> = Promise.resolve();

  /** Runs jobs that change tables one at a time, so that none works from rows that another is replacing. */
  exclusive<T>(work: () => Promise<T>): Promise<T> {
    const result = this.#writes.then(work);
    this.#writes = result.catch(() => {});
    return result;
  }

  addProject(projectId: string): void {
    if (!this.#projects.has(projectId)) this.#projects.set(projectId, new Map());
  }

  projectIds(): string[] {
    return [...this.#projects.keys()];
  }

  datasets(projectId: string): Map<string, Dataset> {
    const datasets = this.#projects.get(projectId);
    if (!datasets) throw notFound(`Project ${projectId}`);
    return datasets;
  }

  dataset({ projectId, datasetId }: DatasetReference): Dataset {
    const dataset = this.datasets(projectId).get(datasetId);
    if (!dataset) throw notFound(`Dataset ${projectId}:${datasetId}`);
    return dataset;
  }

  table(reference: TableReference): Table {
    const dataset = this.dataset(reference);
    const table = dataset.tables.get(reference.tableId);
    if (!table) throw notFound(`Table ${dataset.id}.${reference.tableId}`);
    return table;
  }

  /** Creates the dataset, and its project, where they are missing. */
  ensureDataset({ projectId, datasetId }: DatasetReference, options: DatasetOptions & { location: string }): Dataset {
    this.addProject(projectId);
    const datasets = this.datasets(projectId);
    const dataset = datasets.get(datasetId) ?? {
      id: `${projectId}:${datasetId}`,
      reference: { projectId, datasetId },
      location: options.location,
      options,
      creationTime: nowMs(),
      tables: new Map(),
    };
    datasets.set(datasetId, dataset);
    return dataset;
  }

  /** Creates or replaces a table. */
  putTable(dataset: Dataset, tableId: string, spec: TableSpec): Table {
    const table = new Table(dataset, tableId, spec);
    dataset.tables.set(tableId, table);
    return table;
  }
}

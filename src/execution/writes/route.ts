import type { RequestedChange } from '../../auth/access.ts';
import { projectsInReach } from '../../catalog/watcher.ts';
import type { Connector } from '../../connectors/connector.ts';
import { GadwallError, hasCode } from '../../errors.ts';
import type { Place } from '../../state/epochs.ts';
import type { RunningWrite, Scope, WriteOutcome } from '../scope.ts';

/** A change that the caller may make. */
export interface WriteRoute<Change> {
  readonly connector: Connector;
  /** As the caller's rules rewrote it. */
  readonly change: Change;
  /** Stops caching for all that the change can touch. End the result when the change has ended. */
  begin(timeoutMs: number): Promise<RunningWrite>;
}

/** Every write and every job passes here: its project must be writable, it is authorised, and it counts in an epoch. */
export async function routeWrite<Change extends RequestedChange>(
  scope: Scope,
  asked: Change,
): Promise<WriteRoute<Change>> {
  const project = projectOf(asked);
  // A statement with no destination may be a SELECT, which a read-only project can run.
  const mayOnlyRead = asked.kind === 'execute' && !asked.destination;
  const connector = mayOnlyRead ? scope.catalog.connector(project) : writableConnector(scope, project);
  if (asked.kind === 'insertFrom' && !asked.create) await scope.catalog.requireTable(asked.ref);
  // Rules and connectors need the columns that are hidden from the caller.
  const needsWholeTable = asked.kind === 'alterTable' || ('table' in asked && scope.access.isRuled(asked.ref));
  const change = scope.access.authoriseChange(
    needsWholeTable ? { ...asked, table: await scope.catalog.wholeTable(asked.ref) } : asked,
  );
  async function begin(timeoutMs: number): Promise<RunningWrite> {
    const places = placesOf(scope, connector, change);
    const copies = await scope.services.tellCopies(change, places, timeoutMs);
    const endEpoch = await scope.services.state.epochs.begin(places);
    return {
      becameJob: async (...job) => copies?.becameJob(...job),
      end: async (outcome) => void (await Promise.all([copies?.end(outcome), endEpoch()])),
    };
  }
  return { connector, change, begin };
}

/** Ends the write when `work` settles. */
export async function carryOut<T>(
  write: RunningWrite,
  work: () => Promise<T>,
  outcomeOf: (result: T) => WriteOutcome = () => 'unknown',
): Promise<T> {
  const result = await work().catch(async (error: unknown) => {
    await write.end(outcomeOfFailure(error));
    throw error;
  });
  await write.end(outcomeOf(result));
  return result;
}

/** A write that fails is undone whole, unless contact with it was lost. */
export function outcomeOfFailure(error: unknown): WriteOutcome {
  if (error instanceof GadwallError && error.details.outcomeUnknown) return 'running';
  return error instanceof GadwallError && !hasCode(error, 'TIMEOUT', 'ABORTED', 'UNAVAILABLE', 'INTERNAL')
    ? 'unchanged'
    : 'unknown';
}

export function writableConnector({ catalog }: Scope, project: string): Connector {
  const connector = catalog.connector(project);
  if (connector.project.writable) return connector;
  throw new GadwallError('READ_ONLY', `The project ${project} is read-only.`, {
    hint: 'Set `writable: true` on it in the configuration.',
  });
}

export function projectOf(change: RequestedChange): string {
  if ('ref' in change) return change.ref.project;
  if (change.kind === 'execute') return change.statement.project;
  return (change.kind === 'extract' ? change.source : change.destination.ref).project;
}

function placesOf({ services }: Scope, { project }: Connector, change: RequestedChange): Place[] {
  switch (change.kind) {
    case 'insert':
    case 'upsert':
    case 'update':
    case 'delete':
    case 'insertFrom':
      return [change.ref];
    case 'load':
    case 'copy':
      return [change.destination.ref];
    case 'extract':
      return [];
    case 'execute':
      return project.writable ? projectsInReach(services.connectors, project.id) : [];
    default:
      // Views can depend on what DDL changes, and a rename touches two names.
      return [{ project: project.id }];
  }
}

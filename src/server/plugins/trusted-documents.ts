import { stripIgnoredCharacters } from 'graphql';
import type { GraphQLParams, Plugin } from 'graphql-yoga';
import type { CallerLimits } from '../../config/limits.ts';
import { bareId, type TrustedDocuments } from '../../config/trusted-documents.ts';
import { GadwallError } from '../../errors.ts';
import type { Services } from '../../services.ts';
import type { Exchange } from '../exchange.ts';
import { surveyText } from '../limits/documents.ts';

/** Relay's guides call the id `doc_id` or `id`. */
type Params = GraphQLParams & { documentId?: unknown; doc_id?: unknown; id?: unknown };

/** Finds an operation by its id, and holds a role that has a manifest to the operations in it. */
export function useTrustedDocuments({ policy }: Services): Plugin<object, { exchange: Exchange }> {
  return {
    onParams({ params, setParams, context }) {
      if (typeof params !== 'object' || params === null || context.exchange.isNested) return;
      const { limits } = policy.accessOf(context.exchange.caller);
      const { documentId, doc_id, id, ...rest } = params as Params;
      const extensions = params.extensions as {
        persistedQuery?: { sha256Hash?: unknown };
        documentId?: unknown;
      } | null;
      const given = documentId ?? doc_id ?? id ?? extensions?.documentId ?? extensions?.persistedQuery?.sha256Hash;
      const documents = limits.trustedDocuments;
      if (!documents && given === undefined) return;
      if (params.query)
        return setParams(documents ? { ...rest, query: byText(documents, params.query, limits) } : rest);
      const query = typeof given === 'string' ? documents?.byId.get(bareId(given)) : undefined;
      if (query) return setParams({ ...rest, query });
      // Apollo's clients know these two messages, and answer them by sending the text.
      throw documents
        ? new GadwallError('NOT_FOUND', 'PersistedQueryNotFound', { hint: "Send an id from your role's manifest." })
        : new GadwallError('UNSUPPORTED', 'PersistedQueryNotSupported', { hint: "Send the operation's text." });
    },
  };
}

function byText(documents: TrustedDocuments, text: unknown, limits: CallerLimits): string {
  if (typeof text === 'string') {
    const exact = documents.byText.get(text);
    if (exact) return exact;
    surveyText(text, limits);
    const alike = documents.byText.get(stripIgnoredCharacters(text));
    if (alike) return alike;
  }
  throw new GadwallError('FORBIDDEN', 'Your role may run only trusted documents, and this is not one.', {
    hint: "Add the operation to the role's manifest.",
  });
}

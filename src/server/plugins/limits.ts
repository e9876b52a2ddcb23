import {
  getOperationAST,
  locatedError,
  OperationTypeNode,
  type ExecutionArgs,
  type ExecutionResult,
  type ValidationRule,
} from 'graphql';
import { isAsyncIterable, type Plugin } from 'graphql-yoga';
import type { CallerLimits } from '../../config/limits.ts';
import { GadwallError } from '../../errors.ts';
import { takeSlot } from '../../execution/admission.ts';
import { responseTooLarge, roomAfter } from '../../execution/response/response-size.ts';
import type { Services } from '../../services.ts';
import type { Release } from '../../state/slots.ts';
import type { Exchange } from '../exchange.ts';
import { CatalogFields, watchCatalogLists } from '../limits/catalog-fields.ts';
import { Documents } from '../limits/documents.ts';

interface LimitsContext {
  exchange: Exchange;
  /** Outside HTTP: what to release when the last result has been sent. */
  afterSending?: Release[];
  catalogFields?: CatalogFields;
}

/** Gives the result to send in the place of one that is too large. */
type OversizeCheck = (result: ExecutionResult) => ExecutionResult | undefined;

/** Holds each operation to its caller's limits, from its text to its response. */
export function useLimits(services: Services): Plugin<LimitsContext, LimitsContext> {
  const documents = new Documents();
  const limitsOf = ({ exchange }: LimitsContext): CallerLimits => services.policy.accessOf(exchange.caller).limits;

  function admit(
    { schema, document, operationName, variableValues }: ExecutionArgs,
    context: LimitsContext,
  ): OversizeCheck {
    const { maxCatalogFields, maxResponseBytes } = limitsOf(context);
    const { inputs, weights } = documents.measuresOf(document, schema);
    const operation = getOperationAST(document, operationName);
    if (operation) inputs.get(operation)?.check(schema, variableValues ?? {}, operation);
    watchCatalogLists(schema);
    const catalogFields = (context.catalogFields = new CatalogFields(weights, maxCatalogFields));
    const isMutation = operation?.operation === OperationTypeNode.MUTATION;
    return ({ data }) => {
      const refusal = catalogFields.finish();
      if (refusal && !isMutation) return refusal;
      if (roomAfter(data, maxResponseBytes) >= 0) return undefined;
      const { code, message, details } = responseTooLarge(maxResponseBytes);
      const error = new GadwallError(code, isMutation ? `${message} The mutation has run.` : message, details);
      return { errors: [locatedError(error, undefined)] };
    };
  }

  return {
    onParams({ context: { exchange, afterSending } }) {
      afterSending?.push(takeSlot(services, exchange.caller, 'maxSocketOperations', exchange.signal));
    },
    onParse({ context, setParseFn }) {
      setParseFn((text) => documents.parse(text as string, context.exchange.caller.role, limitsOf(context)));
    },
    onValidate({ context, setValidationFn }) {
      setValidationFn((schema, document, rules?: readonly ValidationRule[]) =>
        documents.validate(document, schema, limitsOf(context), rules),
      );
    },
    onExecute({ args }) {
      const refuse = admit(args, args.contextValue);
      return {
        onExecuteDone({ result, setResult }) {
          const refusal = isAsyncIterable(result) ? undefined : refuse(result);
          if (refusal) setResult(refusal);
        },
      };
    },
    onSubscribe({ args, subscribeFn, setSubscribeFn }) {
      const refuse = admit(args, args.contextValue);
      const { caller, signal } = args.contextValue.exchange;
      setSubscribeFn(async (given) => {
        const release = takeSlot(services, caller, 'maxSubscriptions', signal);
        let results: unknown;
        try {
          results = await subscribeFn(given);
          return isAsyncIterable<ExecutionResult>(results) ? untilRefused(results, refuse, release) : results;
        } finally {
          if (!isAsyncIterable(results)) release();
        }
      });
    },
  };
}

/** A refusal ends the stream, which would otherwise look complete without one of its batches. */
async function* untilRefused(
  results: AsyncIterable<ExecutionResult>,
  refuse: OversizeCheck,
  release: Release,
): AsyncGenerator<ExecutionResult> {
  try {
    for await (const result of results) {
      const refusal = refuse(result);
      yield refusal ?? result;
      if (refusal) return;
    }
  } finally {
    release();
  }
}

import type { IncomingMessage } from 'node:http';
import { createGraphQLError, type GraphQLParams } from 'graphql-yoga';
import type { Limits } from '../config/limits.ts';
import { GadwallError, messageOf } from '../errors.ts';
import { parseJson } from './json-body.ts';

// Yoga's own parsers have no limits, and would round long numbers.

const JSON_TYPE = /^application\/(?:graphql\+)?json\b/i;
const TEXT_TYPE = /^application\/graphql\b/;

/** A request that is not one of GraphQL over HTTP. */
export function misuse(status: number, message: string, headers?: Record<string, string>): Error {
  return createGraphQLError(message, { extensions: { http: { status, headers } } });
}

/** The operation of a GET, or of a POST with this body. `admit` is as for `parseJson`. */
export function paramsOf(
  { method, url = '', headers }: IncomingMessage,
  body: string,
  limits: Limits,
  admit: (bytes: number) => void,
): GraphQLParams {
  if (method === 'GET') return paramsOfUrl(new URLSearchParams(/\?.*/s.exec(url)?.[0]), limits);
  if (method !== 'POST') throw misuse(405, 'Send a GraphQL request by GET or POST.', { allow: 'GET, POST' });
  const type = headers['content-type'] ?? '';
  if (JSON_TYPE.test(type)) return objectOf(body, 'The request body', limits, admit);
  if (TEXT_TYPE.test(type)) return { query: body };
  throw misuse(415, 'Send a GraphQL request: a POST with Content-Type application/json, or a GET.');
}

function paramsOfUrl(search: URLSearchParams, limits: Limits): GraphQLParams {
  const text = (name: string): string | undefined => search.get(name) || undefined;
  const json = (name: string): object | undefined => {
    const value = text(name);
    return value === undefined || value === 'null' ? undefined : objectOf(value, `The parameter ${name}`, limits);
  };
  const params = { query: text('query'), operationName: text('operationName'), documentId: text('documentId') };
  return { ...params, variables: json('variables'), extensions: json('extensions') };
}

function objectOf(text: string, what: string, limits: Limits, admit?: (bytes: number) => void): object {
  try {
    const value = parseJson(text, limits, admit);
    if (typeof value !== 'object' || value === null) throw new Error('it is not an object');
    return value;
  } catch (error) {
    if (error instanceof GadwallError) throw error;
    throw misuse(400, `${what} is not a JSON request: ${messageOf(error)}.`);
  }
}

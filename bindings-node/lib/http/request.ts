/** The forms in which a gate takes a request. */

import type { IncomingMessage } from 'node:http'
import type { Server, Socket } from 'node:net'
import { writer } from '../addon/arguments'
import * as convert from '../base/convert'
import { optional, text } from '../base/convert'
import { ConfigError } from '../base/errors'
import { PathCase } from '../native'

type HeaderValue = string | Uint8Array | readonly string[] | undefined

/** Gives a header by its lower-case name, with a byte in each character as Node and `fetch` keep it. */
export type HeaderReader = (name: string) => string | readonly string[] | null | undefined

/** What a gate needs to know of an HTTP request. */
export interface Request {
  method?: string
  /** Another method that may reach the handler, such as a form's `_method`. The rules of both apply. */
  methodAlias?: string
  /** As the app's router sees it, without the query. */
  path?: string
  /** How the app's router compares paths; `'sensitive'` by default. Under `'either'` the rules of both apply. */
  pathCase?: 'sensitive' | 'insensitive' | 'either'
  query?: string
  headers?: Iterable<readonly [string, HeaderValue]> | Record<string, HeaderValue> | HeaderReader
  /** The address that the connection came from. None means a Unix socket. */
  peer?: string | null
  /** True if the framework took `peer` from the header of a proxy that it was told to trust. */
  peerIsResolved?: boolean
}

/** A fetch `Request`, or an `IncomingMessage` of Node's. */
export type Message = globalThis.Request | IncomingMessage

const FIELDS = ['method', 'methodAlias', 'path', 'pathCase', 'query', 'headers', 'peer', 'peerIsResolved']
const TARGET = /^(?:[a-z][a-z\d+.-]*:\/\/[^/?#]*)?([^?#]*)\??([^#]*)/i

/** A message as a `Request`. Its router is unknown, so its `pathCase` is `'either'`. A fetch `Request` has no peer. */
export function requestOf(message: Message): Request {
  const { method, url, headers } = message
  if (typeof headers !== 'object' || headers === null) convert.wrongType("a request's headers", 'an object', headers)
  const read: HeaderReader = isFetchHeaders(headers) ? (name) => headers.get(name) : (name) => headers[name]
  const peer = 'socket' in message ? peerOf(message.socket) : undefined
  const [, path, query] = TARGET.exec(convert.text("a request's url", url)) ?? []
  return { method, path: path || '/', pathCase: 'either', query, headers: read, peer }
}

function isFetchHeaders(headers: object): headers is Headers {
  return typeof (headers as Headers).get === 'function'
}

/** A socket's address. One that its client has closed may show none, and must not pass for a trusted Unix one. */
export function peerOf(socket: Socket & { server?: Server }): string | undefined {
  return socket.remoteAddress ?? (typeof socket.server?.address() === 'string' ? undefined : '0.0.0.0')
}

/** @internal */
export function described(request: Request | Message): Request {
  if (typeof request !== 'object' || request === null) convert.wrongType('request', 'an object', request)
  return 'url' in request && !Object.hasOwn(request, 'path') ? requestOf(request) : (request as Request)
}

/** An object of another shape is refused: read as `/`, it would miss its rule. */
function pathOf(request: Request): string {
  return convert.text('path', request.path ?? convert.options(request, FIELDS, 'request field').path ?? '/')
}

function pathCaseOf(word: string): PathCase {
  if (word === 'sensitive') return PathCase.Sensitive
  if (word === 'insensitive') return PathCase.Insensitive
  if (word === 'either') return PathCase.Either
  throw new ConfigError('pathCase must be one of sensitive, insensitive, either')
}

/** @internal Starts a call's arguments with `view`. Of a reader of headers, only `names` are asked. */
export function writeRequest(view: Request, names: string[], given?: Pick<Request, 'peer' | 'pathCase'>) {
  const { method = 'GET', peerIsResolved } = view
  text('method', method)
  const path = pathOf(view)
  const pathCase = pathCaseOf(given?.pathCase ?? view.pathCase ?? 'sensitive')
  const query = optional(text, 'query', view.query)
  const peer = optional(text, 'peer', given?.peer ?? view.peer)
  const alias = optional(text, 'methodAlias', view.methodAlias)
  const headers = flatHeaders(view.headers, names)
  writer.start().text(method).text(path).word(pathCase).text(query)
  writer
    .text(peer)
    .flag(peerIsResolved)
    .text(alias)
    .word(headers.length / 2)
  for (let index = 0; index < headers.length; index++) writer.header(headers[index])
  return writer
}

/** Each name, then its value, with a byte in each character. */
function flatHeaders(headers: Request['headers'], names: string[]): string[] {
  if (headers === undefined || headers === null) return []
  if (typeof headers !== 'function') return allHeaders(headers)
  const flat: string[] = []
  for (let index = 0; index < names.length; index++) {
    const value = headers(names[index])
    if (value !== undefined && value !== null) flat.push(names[index], String(value))
  }
  return flat
}

function allHeaders(headers: object): string[] {
  const bytes = (value: unknown) => Buffer.from(value instanceof Uint8Array ? value : text('a header', value))
  return convert
    .pairs('headers', headers)
    .flatMap(([name, lines]) => convert.list(lines ?? []).flatMap((line) => [name, bytes(line).toString('latin1')]))
}

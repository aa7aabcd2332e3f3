/** One call of a handler: an HTTP request, a GraphQL field, a gateway's message or a microservice's. */

import type { ExecutionContext } from '@nestjs/common'
import { logError, requestOf } from '../adapter'
import { passageOf, viewOf } from '../express/request'
import { viewer } from '../fastify/request'
import { Passage, type Request as View } from '../index'
import { handshakeOf } from './app'

// biome-ignore lint/suspicious/noExplicitAny: the platform's request or response, which Nest leaves untyped too
export type Platform = any

export interface Call {
  passage: Passage
  /** What the callbacks are given. */
  request: Platform
  view: View
}

const NO_HANDSHAKE =
  "a gateway's clients have no address, and count as one unless they have a key. Import RateLimitModule, or set client.request to the handshake's request in handleConnection"
let hasLoggedHandshake = false

/** The object that guards and interceptors are all given for this call, and for no other. */
export function identityOf(context: ExecutionContext): object {
  const args = context.getArgs()
  const type = context.getType<string>()
  return type === 'http' ? args[0] : type === 'graphql' ? args[3] : args
}

export function callOf(context: ExecutionContext): Call {
  const [first, second, third] = context.getArgs()
  const type = context.getType<string>()
  if (type === 'http') {
    const passage = 'raw' in second ? Passage.of(first, second.raw) : passageOf(first, second)
    return { passage, request: first, view: view(first) }
  }
  const passage = Passage.of(identityOf(context))
  if (type === 'graphql') {
    const request = third?.req ?? third?.reply?.request ?? third
    // A subscription has the request of its connection.
    const message = request?.extra?.request ?? request
    return { passage, request, view: message?.headers && message.url ? view(message) : {} }
  }
  if (type === 'ws') {
    // Socket.IO keeps the request itself.
    const kept = handshakeOf(first)
    const request = kept?.request ?? first.request
    const seen = kept?.view ?? (request ? requestOf(request) : {})
    if (!request && !hasLoggedHandshake) logError(NO_HANDSHAKE)
    hasLoggedHandshake ||= !request
    const [headers, user] = [request?.headers ?? {}, first.user ?? first.data?.user ?? request?.user]
    const peer = first.handshake?.address ?? seen.peer
    return { passage, request: { headers, user, client: first, data: second, context }, view: { ...seen, peer } }
  }
  // Of the transports only TCP and gRPC have a peer. Behind a broker, a limit needs a key.
  const peer = second?.getSocketRef?.().socket?.remoteAddress ?? grpcPeer(third)
  return { passage, request: { headers: {}, user: second?.user, data: first, context }, view: { peer } }
}

/** gRPC gives `address:port`, and may leave an IPv6 address without brackets. */
const grpcPeer = (call: Platform): string | undefined => call?.getPeer?.().replace(/:\d+$|[[\]]/g, '')

const viewers = new WeakMap<object, (request: Platform) => View>()

function view(request: Platform): View {
  if (!request.raw) return viewOf(request)
  const read = viewers.get(request.server) ?? viewer(request.server)
  viewers.set(request.server, read)
  return read(request)
}

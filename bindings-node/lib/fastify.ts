/** A plugin for Fastify 5. */

import type { FastifyInstance, FastifyPluginAsync, FastifyReply, FastifyRequest } from 'fastify'
import { type Gate, type GateOptions, type Incoming, isMapping, PathCase } from './gate'
import { admit, type Callbacks, gateOf, inherited, peerOf, type Rules, splitOptions, stateOf } from './guard'
import type { Limit } from './policy'
import type { RateLimitState } from './state'

type FastifyCallbacks = Callbacks<FastifyRequest, FastifyReply>

export interface Options extends FastifyCallbacks, GateOptions {
  /** A `Gate`, a `Policy` or a rate. Without one, only routes' own limits apply. */
  limit?: Rules
  /** When to check; `'onRequest'` by default. A later hook can see who has logged in. */
  hook?: 'onRequest' | 'preValidation' | 'preHandler'
}

/** A route's own limit, in place of the global one. `false` lifts all limits from it. */
export type RouteLimit = Limit | (FastifyCallbacks & { limit?: Limit }) | false

declare module 'fastify' {
  interface FastifyRequest {
    rateLimit: RateLimitState
  }
  interface FastifyContextConfig {
    rateLimit?: RouteLimit
  }
}

interface Guard {
  gate: Gate
  callbacks: FastifyCallbacks
}

/** `app.register(rateLimit, { limit: '100/minute' })`. Handlers find their state at `request.rateLimit`. */
export const rateLimit: FastifyPluginAsync<Options> = async (app, { limit = null, hook = 'onRequest', ...options }) => {
  const { callbacks, settings } = splitOptions(options, true)
  const main: Guard = { gate: gateOf(limit, settings), callbacks }
  const routes = new Map<string, Guard>()
  const incoming = incomingReader(app)

  const guardFor = (method: string, url: string | undefined, own: Exclude<RouteLimit, false>): Guard => {
    const endpoint = `${method === 'HEAD' ? 'GET' : method} ${url}`
    let guard = routes.get(endpoint)
    if (!guard) {
      const { limit = [], ...given } = isMapping(own)
        ? (own as FastifyCallbacks & { limit?: Limit })
        : { limit: own as Limit }
      const ownCallbacks = { ...inherited(callbacks), ...splitOptions(given, false).callbacks }
      guard = { gate: main.gate.forEndpoint(endpoint, limit), callbacks: ownCallbacks }
      routes.set(endpoint, guard)
    }
    return guard
  }

  app.addHook(hook as 'onRequest', async (request, reply) => {
    const { config, url } = request.routeOptions
    const own = config?.rateLimit
    stateOf(request)
    if (own === false) return
    const view = incoming(request)
    for (const guard of own === undefined ? [main] : [main, guardFor(request.method, url, own)]) {
      const refusal = await admit(
        guard.gate,
        guard.callbacks,
        request,
        view,
        reply.raw,
        guard === main && own !== undefined,
      )
      if (!refusal) continue
      reply.code(refusal.statusCode)
      if (!guard.callbacks.onRefusal) return reply.headers(Object.fromEntries(refusal.headers)).send(refusal.body)
      reply.raw.removeHeader('Content-Type')
      await guard.callbacks.onRefusal(request, reply, refusal)
      // Fastify waits until a returned reply has been sent, and then skips the handler.
      return reply
    }
  })
}

// The hook must reach the routes around the plugin, not only those inside it.
Object.assign(rateLimit, { [Symbol.for('skip-override')]: true, [Symbol.for('fastify.display-name')]: 'ratewell' })

function incomingReader(app: FastifyInstance): (request: FastifyRequest) => Incoming {
  const { routerOptions, ...general } = app.initialConfig
  const either = (name: 'caseSensitive' | 'useSemicolonDelimiter', value: boolean) =>
    [general, routerOptions].some((options) => (options as Record<string, unknown> | undefined)?.[name] === value)
  const pathCase = either('caseSensitive', false) ? PathCase.Insensitive : PathCase.Sensitive
  const delimiters = either('useSemicolonDelimiter', true) ? '?#;' : '?#'
  const target = new RegExp(`^(?:[a-z]+://[^/?#]*)?([^${delimiters}]*).?(.*)`, 'is')
  let isGullible: boolean | undefined
  return (request) => {
    const [, path, query] = target.exec(request.url) ?? []
    isGullible ??= believesAnyone(request)
    const peer = isGullible ? peerOf(request.socket) : peerOf(request.socket, request.ip)
    return { method: request.method, path, query, peer, headers: request.headers, pathCase }
  }
}

/** Whether this is `trustProxy: true`, under which any client can choose its `request.ip`. Fastify does not say. */
function believesAnyone(request: FastifyRequest): boolean {
  const forged = '192.0.2.1'
  const headers = { 'x-forwarded-for': `${forged}${', 192.0.2.2'.repeat(16)}` }
  return Object.create(request, { raw: { value: { headers, socket: { remoteAddress: '192.0.2.3' } } } }).ip === forged
}

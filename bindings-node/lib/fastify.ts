/** A plugin for Fastify 5. */

import type { FastifyInstance, FastifyPluginAsync, FastifyReply, FastifyRequest } from 'fastify'
import { ConfigError } from './errors'
import { Gate, type GateOptions, type Incoming, isMapping } from './gate'
import { admit, type Callbacks, gateOf, ownLimit, peerOf, type Rules, refuse, splitOptions, stateOf } from './guard'
import { PathCase } from './native'
import type { Limit } from './policy'
import type { RateLimitState } from './state'

type FastifyCallbacks = Callbacks<FastifyRequest, FastifyReply>

export interface Options extends FastifyCallbacks, GateOptions {
  /** A `Gate`, a `Policy` or a rate. Without one, only routes' own limits apply. */
  limit?: Rules
  /** When to check; `'onRequest'` by default. A later hook can see who has logged in. */
  hook?: (typeof HOOKS)[number]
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

const HOOKS = ['onRequest', 'preValidation', 'preHandler'] as const

interface Guard {
  gate: Gate
  callbacks: FastifyCallbacks
}

/** `app.register(rateLimit, { limit: '100/minute' })`. Handlers find their state at `request.rateLimit`. */
export const rateLimit: FastifyPluginAsync<Options> = async (app, { limit = null, hook = 'onRequest', ...options }) => {
  const { callbacks, settings } = splitOptions(options, true)
  const main: Guard = { gate: gateOf(limit, settings), callbacks }
  const routes = new WeakMap<object, Guard>()
  const incoming = incomingReader(app)
  if (!HOOKS.includes(hook)) throw new ConfigError(`hook must be one of ${HOOKS.join(', ')}`)

  const makeGuard = (endpoint: string, own: Exclude<RouteLimit, false>): Guard => {
    const isOptions = isMapping(own) && !(own instanceof Gate)
    const { limit, ...given } = isOptions ? (own as FastifyCallbacks & { limit?: Limit }) : { limit: own as Limit }
    const route = ownLimit(callbacks, limit, given)
    return { gate: main.gate.forEndpoint(endpoint, route.limit), callbacks: route.callbacks }
  }

  // This finds mistakes at start-up. It misses routes that were added before the plugin had loaded.
  app.addHook('onRoute', ({ config }) => {
    if (config?.rateLimit !== undefined && config.rateLimit !== false) makeGuard('', config.rateLimit)
  })

  app.addHook(hook as 'onRequest', async (request, reply) => {
    const { config, method, url, version } = request.routeOptions
    stateOf(request)
    if (config.rateLimit === false) return
    let own = routes.get(config)
    if (!own && config.rateLimit !== undefined) {
      own = makeGuard([method === 'HEAD' ? 'GET' : method, url, version].join(' ').trim(), config.rateLimit)
      routes.set(config, own)
    }
    const view = incoming(request)
    for (const guard of own ? [main, own] : [main]) {
      const isReplaced = guard === main && own?.gate.enforces(request.method)
      const refusal = await admit(guard.gate, guard.callbacks, request, view, reply.raw, isReplaced)
      if (!refusal) continue
      reply.code(refusal.statusCode)
      if (!guard.callbacks.onRefusal) return reply.headers(Object.fromEntries(refusal.headers)).send(refusal.body)
      await refuse(guard.callbacks.onRefusal, request, reply, reply.raw, refusal)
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

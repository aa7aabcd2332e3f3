/** `ratewell/fastify`: a plugin for Fastify 5. */

import type { FastifyInstance, FastifyPluginAsync, FastifyRequest } from 'fastify'
import {
  type Admission,
  type Controls,
  Endpoint,
  Guard,
  type GuardOptions,
  type LimitOptions,
  obey,
  type Rules,
} from '../adapter'
import { ConfigError, type Gate, type Limit, Passage } from '../index'
import { watchForCors } from './cors'
import { nameByPlace, placeOfRegistration } from './place'
import { type OnRefusal, refuse } from './refusal'
import { viewer } from './request'
import {
  append,
  endpointName,
  findable,
  HOOKS,
  type Hook,
  type HookName,
  type Route,
  routeFor,
  routeOf,
  routesOf,
} from './routes'
import { settleUnserved, spareUnread } from './unserved'

export type { OnRefusal }

export interface Options extends GuardOptions<FastifyRequest, OnRefusal> {
  /** A `Gate`, a `Policy` or a rate. Without one, only routes' own limits apply. */
  limit?: Rules
  /** The hooks after which to check. By default, `'preHandler'` if there are callbacks, and else before all. */
  hook?: HookName
}

type RouteOptions = LimitOptions<FastifyRequest, OnRefusal> & { limit?: Limit | null }

/** A route's own limit, or a list of them, in place of the global one. `false` lifts all limits from it. */
export type RouteLimit = Limit | RouteOptions | readonly (Limit | RouteOptions)[] | false

declare module 'fastify' {
  interface FastifyInstance {
    rateLimit: Controls
  }
  interface FastifyRequest {
    rateLimit: Passage
  }
  interface FastifyContextConfig {
    rateLimit?: RouteLimit
  }
}

const ANNOUNCED = 'access-control-request-method'

type FastifyEndpoint = Endpoint<FastifyRequest, OnRefusal>

/** `app.register(rateLimit, { limit: '100/minute' })`. Handlers find their passage at `request.rateLimit`. */
export const rateLimit: FastifyPluginAsync<Options> = async (app, given) => {
  const { limit, hook, ...options } = given
  if (limit === undefined && 'limit' in given)
    throw new ConfigError('limit is undefined. For no global limit, give null')
  if (hook !== undefined && !HOOKS.includes(hook)) throw new ConfigError(`hook must be one of ${HOOKS.join(', ')}`)
  const guard = Guard.forApp(limit ?? null, options, placeOfRegistration(app))
  keepApart(app, guard.gate)
  if (!Object.hasOwn(app, 'rateLimit')) app.decorate('rateLimit', guard.controls)

  watchForCors(app)
  const view = viewer(app)
  const hookOf =
    (check: (passage: Passage, request: FastifyRequest) => Admission<OnRefusal>): Hook =>
    (request, reply, done) =>
      obey(check(Passage.of(request, reply.raw, reply), request), done, (refused) => refuse(request, reply, refused))

  const prepared = new Map<Route, { endpoint: FastifyEndpoint; arrival: Hook }>()
  const prepare = (route: Route, constraints?: object) => {
    const name = endpointName(route, constraints)
    const own = ownLimits(route.config.rateLimit).map(({ limit, ...options }) =>
      guard.forEndpoint(name, limit, options),
    )
    const endpoint = new Endpoint(route.config.rateLimit === false ? [] : [guard], own)
    const admission = hookOf((passage, request) => endpoint.admit(passage, request, view(request)))
    const wanted = hook ?? (endpoint.hasCallbacks ? 'preHandler' : undefined)
    // With no hook in between to turn it away, a request need not be held by its address until then.
    const isDueAtOnce = wanted === 'onRequest' && route.onRequest?.at(-1) === onRequest
    const later = wanted && !isDueAtOnce && append(route, wanted, admission)
    if (endpoint.hasCost) settleUnserved(route)
    const arrival = later ? hookOf((passage, request) => endpoint.arrive(passage, request, view(request))) : admission
    if (later && wanted !== 'onRequest') spareUnread(route, arrival)
    prepared.set(route, { endpoint, arrival })
    return { endpoint, arrival }
  }
  // The handler for unknown paths is in no list of routes, and is prepared on its first request.
  const preparedFor = (route: Route) => prepared.get(route) ?? prepare(route)
  const preflight = hookOf((passage, request) => {
    const [method, seen] = [String(request.headers[ANNOUNCED]), view(request)]
    const route = routeFor(app, prepared.keys(), method, seen.path ?? '/') ?? routeOf(request)
    return preparedFor(route).endpoint.admit(passage, request, seen)
  })
  const onRequest = findable((request, reply, done) => {
    const route = routeOf(request)
    // A route that has limits of its own, and takes OPTIONS, keeps them whatever is announced.
    const isPreflight = request.method === 'OPTIONS' && request.headers.origin && request.headers[ANNOUNCED]
    const check = isPreflight && route.config.rateLimit === undefined ? preflight : preparedFor(route).arrival
    check(request, reply, done)
  })

  app.addHook('onRoute', ({ config }) => {
    for (const { limit, ...options } of ownLimits(config?.rateLimit)) Guard.checkLimit(limit, options)
  })
  app.addHook('onReady', async () => {
    for (const [route, constraints] of routesOf(app)) prepare(route, constraints)
  })
  app.addHook('onRequest', onRequest)
}

// The hook must reach the routes around the plugin, not only those inside it.
Object.assign(rateLimit, { [Symbol.for('skip-override')]: true, [Symbol.for('fastify.display-name')]: 'ratewell' })
nameByPlace(rateLimit)

function ownLimits(own: RouteLimit | undefined): RouteOptions[] {
  if (own === undefined || own === false) return []
  const isOptions = (each: unknown) => Object(each).constructor?.name === 'Object' && each !== null
  const limits: unknown[] = Array.isArray(own) && own.some(isOptions) ? own : [own]
  return limits.map((each) => (isOptions(each) ? (each as RouteOptions) : { limit: each as Limit }))
}

const gatesOfServers = new WeakMap<object, Gate[]>()

function keepApart({ server }: FastifyInstance, gate: Gate): void {
  const others = gatesOfServers.get(server) ?? []
  for (const other of others) gate.checkApartFrom(other)
  gatesOfServers.set(server, [...others, gate])
}

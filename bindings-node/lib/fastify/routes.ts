/**
 * Fastify's own record of each route. Its `onRoute` hook misses the routes that are added while the plugin
 * waits to be loaded, which is all of them unless the app awaits `register`. So the record is read directly.
 * A Fastify that hides it is served by its public interface alone, which cannot put a hook after a route's own.
 */

import { unescape as unescaped } from 'node:querystring'
import type { FastifyContextConfig, FastifyInstance, FastifyReply, FastifyRequest } from 'fastify'
import { warnOnce } from '../adapter'

export const HOOKS = ['onRequest', 'preValidation', 'preHandler'] as const
export type HookName = (typeof HOOKS)[number]
type ListName = HookName | 'preParsing' | 'onSend'
export type Hook = (request: FastifyRequest, reply: FastifyReply, done: (error?: Error) => void) => void

/** Each list of hooks is the route's alone, and ends with those in its options. */
export interface Route extends Partial<Record<ListName, unknown[] | null>> {
  config: FastifyContextConfig & { url?: string; method?: string | string[] }
  server: FastifyInstance
  prefixTrailingSlash?: string
}

let recordKey: symbol | undefined | null
const publicRoutes = new WeakMap<object, Route>()

export function routeOf(request: FastifyRequest): Route {
  // An app may have several copies of Fastify, each with its own symbols.
  if (recordKey !== null && !(recordKey && recordKey in request)) {
    recordKey =
      Object.getOwnPropertySymbols(request).find(({ description }) => description === 'fastify.context') ?? null
  }
  if (recordKey) return Reflect.get(request, recordKey)
  const { config } = request.routeOptions
  if (!publicRoutes.has(config)) publicRoutes.set(config, { config, server: request.server })
  return publicRoutes.get(config) as Route
}

/** Adds a hook after all the route's others, and says whether it could. */
export function append(route: Route, name: ListName, hook: unknown): boolean {
  if (name in route) route[name] = [...(route[name] ?? []), hook]
  else warnOnce("this Fastify hides its routes' hooks, so each request is checked as it arrives, before any login")
  return name in route
}

/** Fastify gives each route a bound copy of a hook. This one is its own copy, so that it can be found among the route's. */
export function findable(hook: Hook): Hook {
  return Object.assign(hook, { bind: () => hook })
}

/** The routes under `app`, each with its constraints. The router shows them only to its printer. */
export function routesOf(app: FastifyInstance): Map<Route, object> {
  const routes = new Map<Route, object>()
  const note = ({ store, opts }: { store: Route; opts: { constraints?: object } }) => {
    if (store?.server === app || Object.prototype.isPrototypeOf.call(app, store?.server)) {
      routes.set(store, opts.constraints ?? {})
    }
    return {}
  }
  app.printRoutes(Object.defineProperty({ includeMeta: true }, 'buildPrettyMeta', { get: () => note, set() {} }))
  return routes
}

/** The route that would serve this method and path. The router gives only its parameters, so they are tried in each. */
export function routeFor(
  app: FastifyInstance,
  routes: Iterable<Route>,
  method: string,
  path: string,
): Route | undefined {
  const params = app.supportedMethods.includes(method) && app.findRoute({ method, url: path })?.params
  if (!params) return undefined
  const names = Object.keys(params).join()
  const plain = (path: string) => unescaped(path).toLowerCase().replace(/\/$/, '')
  for (const route of routes) {
    if (![route.config.method].flat().includes(method)) continue
    const used: string[] = []
    const filled = route.config.url?.replace(/:(\w+)(?:\(.*?\))?\??|\*/g, (_, name = '*') => {
      if (name in params) used.push(name)
      return params[name] ?? ''
    })
    if (used.join() === names && plain(filled ?? '') === plain(path)) return route
  }
}

/** A name that is the same in every worker, for the route and for the HEAD routes that Fastify adds to it. */
export function endpointName({ config, server, prefixTrailingSlash }: Route, constraints: object = {}): string {
  const methods = [config.method ?? []].flat()
  // A route at `/` under a prefix is served with and without the slash.
  const isPrefix = prefixTrailingSlash === 'both' && config.url === `${server.prefix}/`
  return [
    methods.includes('GET') || config.method === 'HEAD' ? 'GET' : methods.join(),
    (isPrefix && server.prefix) || config.url,
    ...Object.entries(constraints).map(([name, value]) => `${name}=${value}`),
  ]
    .join(' ')
    .trim()
}

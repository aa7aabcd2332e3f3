/**
 * Fastify's own record of each route. Its `onRoute` hook misses the routes that are added while the plugin
 * waits to be loaded, which is all of them unless the app awaits `register`. So the record is read directly.
 */

import { unescape as unescaped } from 'node:querystring'
import type { FastifyContextConfig, FastifyInstance, FastifyReply, FastifyRequest } from 'fastify'

export const HOOKS = ['onRequest', 'preValidation', 'preHandler'] as const
export type HookName = (typeof HOOKS)[number]
export type Hook = (request: FastifyRequest, reply: FastifyReply, done: (error?: Error) => void) => void

/** Each list of hooks is the route's alone, and ends with those in its options. */
export interface Route extends Record<HookName, Hook[] | null> {
  config: FastifyContextConfig & { url?: string; method?: string | string[] }
  server: FastifyInstance
  prefixTrailingSlash?: string
}

const keys = new WeakMap<object, symbol>()

export function routeOf(request: FastifyRequest): Route {
  let key = keys.get(request.server)
  if (!key) {
    key = Object.getOwnPropertySymbols(request).find(({ description }) => description === 'fastify.context') as symbol
    keys.set(request.server, key)
  }
  return Reflect.get(request, key)
}

/** The routes under `app`, each with its constraints. The router shows them only to its printer. */
export function routesOf(app: FastifyInstance): Map<Route, object> {
  const routes = new Map<Route, object>()
  const note = ({ store, opts }: { store: Route; opts: { constraints?: object } }) => {
    if (store.server === app || Object.prototype.isPrototypeOf.call(app, store.server)) {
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

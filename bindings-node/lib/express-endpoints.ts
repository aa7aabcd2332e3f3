/** Which counters a limit on an Express route uses. They must be the same in every worker. */

import cluster from 'node:cluster'
import { createHash } from 'node:crypto'
import type { Request } from 'express'
import { addon, appName } from './addon'
import type { App } from './express-request'
import type { Gate } from './gate'
import { type Limit, nativeLimit } from './policy'
import { native } from './results'
import { Store } from './store'

interface Route {
  path: unknown
  methods: Record<string, boolean>
  stack: { handle: unknown }[]
}

export type GateFor = (req: Request, route: Route | undefined) => Gate

/** How many handlers have been made for each limit. Workers make them in the same order. */
const made = new Map<string, number>()

export function endpointGates(limit: Limit, parentFor: (req: Request) => Gate): GateFor {
  const description = native(() => addon.describeLimit(nativeLimit('limit', limit)))
  const ordinal = (made.get(description) ?? 0) + 1
  made.set(description, ordinal)
  const gates = new Map<Route | undefined, Gate>()
  return (req, route) => {
    let gate = gates.get(route)
    if (!gate) {
      const place = route ? routeName(route, req.app) : 'mounted'
      gate = parentFor(req).forEndpoint(ordinal === 1 ? place : `${place} #${ordinal}`, limit)
      gates.set(route, gate)
    }
    return gate
  }
}

/** The route that `handler` is running on. `req.route` alone stays set after a route has passed the request on. */
export function routeOf(req: Request, handler: unknown): Route | undefined {
  const route: Route | undefined = req.route
  return route?.stack.some(({ handle }) => handle === handler) ? route : undefined
}

/** A route's path lacks its router's, and `baseUrl` is the client's to spell. So there its handler tells it apart. */
function routeName(route: Route, app: App): string {
  const name = `${Object.keys(route.methods).join().toUpperCase()} ${route.path}`
  const ownLayers: { route?: unknown }[] | undefined = (app._router ?? app.router)?.stack
  if (!app.parent && ownLayers?.some((layer) => layer.route === route)) return name
  const handler = String(route.stack.at(-1)?.handle)
  return `${name} ${createHash('sha256').update(handler).digest('hex').slice(0, 8)}`
}

const defaultStores = new WeakMap<object, Store>()

/** Where an app's routes count, so that those which name one policy share it. */
export function defaultStore(app: App): Store {
  if (app.parent) return defaultStore(app.parent)
  // Workers may see their apps in different orders, so there the process stands for them all.
  const owner = cluster.isWorker ? process : app
  const store = defaultStores.get(owner) ?? new Store(() => addon.defaultStore(appName()))
  defaultStores.set(owner, store)
  return store
}

/** Middleware for Express 4 and 5. */

import cluster from 'node:cluster'
import { createHash } from 'node:crypto'
import type { Server } from 'node:net'
import type { Application, NextFunction, Request, RequestHandler, Response } from 'express'
import { addon, appName } from './addon'
import { Gate, type GateOptions, type Incoming, isMapping, PathCase } from './gate'
import { admit, type Callbacks, gateOf, ownLimit, peerOf, type Rules, refuse, splitOptions } from './guard'
import { type Limit, nativeLimit } from './policy'
import { native } from './results'
import type { RateLimitState } from './state'
import { Store } from './store'
import type { Verdict } from './verdict'

declare global {
  namespace Express {
    interface Request {
      rateLimit: RateLimitState
    }
  }
}

type ExpressCallbacks = Callbacks<Request, Response>
export interface Options extends ExpressCallbacks, GateOptions {}

export interface RateLimitHandler extends RequestHandler {
  /** Middleware for single routes, with this one's store, settings and `key`, `skip` and `onRefusal`. */
  limit(limit: Limit | null, callbacks?: ExpressCallbacks): RequestHandler
}

/**
 * Holds requests to `rules`: a `Gate`, a `Policy` or a rate. Use it on the app, or on single routes, where
 * each route counts for itself unless its policy is named. Handlers find their state at `req.rateLimit`.
 */
export function rateLimit(rules: Rules, options?: Options): RateLimitHandler {
  const { callbacks, settings } = splitOptions(options, true)
  const gate = gateOf(rules, settings)
  const limit = (ownRules: Limit | null, ownCallbacks?: ExpressCallbacks) => {
    const own = ownLimit(callbacks, ownRules, ownCallbacks)
    return middleware(
      endpointGates(own.limit, () => gate),
      own.callbacks,
    )
  }
  if (isMapping(rules))
    return Object.assign(
      middleware(() => gate, callbacks),
      { limit },
    )

  const parentFor = (req: Request) =>
    settings.store ? gate : new Gate([], { ...settings, store: defaultStore(req.app) })
  const endpointGate = endpointGates(rules ?? [], parentFor)
  // On the whole app it is the global rule, whose counters other servers on the same Redis share.
  const gateFor: GateFor = (req, route) => (route || (settings.store && req.baseUrl) ? endpointGate(req, route) : gate)
  return Object.assign(middleware(gateFor, callbacks), { limit })
}

interface Route {
  path: unknown
  methods: Record<string, boolean>
  stack: { handle: unknown }[]
}

type GateFor = (req: Request, route: Route | undefined) => Gate

/** How many handlers have been made for each limit. Workers make them in the same order. */
const made = new Map<string, number>()

function endpointGates(limit: Limit, parentFor: (req: Request) => Gate): GateFor {
  const description = native(() => addon.describeLimit(nativeLimit('limit', limit)))
  const ordinal = (made.get(description) ?? 0) + 1
  made.set(description, ordinal)
  const gates = new Map<Route | undefined, Gate>()
  return (req, route) => {
    let gate = gates.get(route)
    if (!gate) {
      const place = route ? routeName(route, req) : 'mounted'
      gate = parentFor(req).forEndpoint(ordinal === 1 ? place : `${place} #${ordinal}`, limit)
      gates.set(route, gate)
    }
    return gate
  }
}

/** A route's path lacks its router's, and `baseUrl` is the client's to spell. So in a router, its handler tells it apart. */
function routeName({ methods, path, stack }: Route, req: Request): string {
  const name = `${Object.keys(methods).join().toUpperCase()} ${path}`
  return req.baseUrl
    ? `${name} ${createHash('sha256')
        .update(String(stack.at(-1)?.handle))
        .digest('hex')
        .slice(0, 8)}`
    : name
}

type App = Application & { parent?: App }

const defaultStores = new WeakMap<object, Store>()

/** Where an app's routes count, so that those which name one policy share it. */
function defaultStore(app: App): Store {
  if (app.parent) return defaultStore(app.parent)
  // Workers may see their apps in different orders, so there the process stands for them all.
  const owner = cluster.isWorker ? process : app
  const store = defaultStores.get(owner) ?? new Store(() => addon.defaultStore(appName()))
  defaultStores.set(owner, store)
  return store
}

function middleware(gateFor: GateFor, callbacks: ExpressCallbacks): RequestHandler {
  const proceed = (req: Request, res: Response, next: NextFunction, refusal: Verdict | undefined) => {
    if (!refusal) return next()
    if (res.headersSent) return
    res.statusCode = refusal.statusCode
    if (!callbacks.onRefusal) return res.end(refusal.body)
    refuse(callbacks.onRefusal, req, res, res, refusal).catch((error) => fail(next, error))
  }
  return function ratewell(req, res, next) {
    // `req.route` stays set after a route has passed the request on.
    const route = (req.route as Route | undefined)?.stack.some(({ handle }) => handle === ratewell)
      ? req.route
      : undefined
    const refusal = admit(gateFor(req, route), callbacks, req, incoming(req), res)
    if (refusal instanceof Promise) {
      refusal.then(
        (settled) => proceed(req, res, next, settled),
        (error) => fail(next, error),
      )
    } else {
      proceed(req, res, next, refusal)
    }
  }
}

/** To `next`, a falsy error means "go on", and so does the word "route". */
function fail(next: NextFunction, error: unknown): void {
  next(error instanceof Object ? error : new Error(`a rate limit callback failed: ${error}`))
}

/** The part of `baseUrl` that routers account for. A mounted app's rules are relative to it. */
function baseWithinApp(app: App, baseUrl: string, { server }: Request['socket'] & { server?: Server }): string {
  if (!app.parent) {
    // An app that is mounted on a router is not told so.
    const isInner = server?.listeners('request').some((listener) => listener !== app && 'handle' in listener)
    return isInner ? '' : baseUrl
  }
  const mount = app.path().toLowerCase().split('/').filter(Boolean)
  const base = baseUrl.split('/').slice(1)
  // An app knows only the last place that it was mounted at.
  const isThere = mount.every((segment, index) => segment.startsWith(':') || segment === base[index]?.toLowerCase())
  return isThere ? ['', ...base.slice(mount.length)].join('/') : ''
}

function incoming(req: Request): Incoming {
  const { url, socket, baseUrl } = req
  const app: App = req.app
  const { 'trust proxy': trust, 'case sensitive routing': mindsCase } = app.settings
  const queryStart = url.indexOf('?')
  return {
    method: req.method,
    path: (baseUrl && baseWithinApp(app, baseUrl, socket)) + req.path,
    query: queryStart < 0 ? undefined : url.slice(queryStart + 1).split('#', 1)[0],
    // Under `trust proxy: true` any client can choose its `req.ip`.
    peer: trust && trust !== true ? peerOf(socket, req.ip) : peerOf(socket),
    headers: req.headers,
    // The setting is for the app's own router. Others ignore case unless they are told not to.
    pathCase: mindsCase ? PathCase.Either : PathCase.Insensitive,
  }
}

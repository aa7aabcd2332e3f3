/** Middleware for Express 4 and 5. */

import type { NextFunction, Request, RequestHandler, Response } from 'express'
import { defaultStore, endpointGates, type GateFor, routeOf } from './express-endpoints'
import { incoming } from './express-request'
import { Gate, type GateOptions, isMapping } from './gate'
import { admit, type Callbacks, gateOf, ownLimit, type Rules, refuse, splitOptions } from './guard'
import type { Limit } from './policy'
import type { RateLimitState } from './state'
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
    const gateFor = endpointGates(own.limit, () => gate)
    return middleware(gateFor, own.callbacks)
  }
  const gateFor = isMapping(rules) ? () => gate : gatesByPlace(gate, rules ?? [], settings)
  return Object.assign(middleware(gateFor, callbacks), { limit })
}

/** On the whole app a limit is the global rule, whose counters other servers on the same Redis share. */
function gatesByPlace(gate: Gate, limit: Limit, settings: GateOptions): GateFor {
  const parentFor = ({ app }: Request) =>
    settings.store ? gate : new Gate([], { ...settings, store: defaultStore(app) })
  const endpointGate = endpointGates(limit, parentFor)
  return (req, route) => (route || (settings.store && req.baseUrl) ? endpointGate(req, route) : gate)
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
    const refusal = admit(gateFor(req, routeOf(req, ratewell)), callbacks, req, incoming(req), res)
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

/** `ratewell/express`: middleware for Express 4 and 5. */

import type { NextFunction, Request, RequestHandler, Response } from 'express'
import {
  type Admission,
  type GuardOptions,
  type LimitOptions,
  type Middleware,
  middleware,
  obey,
  placeOfCall,
  type Rules,
} from '../adapter'
import { Passage, type Verdict } from '../index'
import { onOverride } from './override'
import { refuse } from './refusal'
import { viewOf } from './request'

declare global {
  namespace Express {
    interface Request {
      rateLimit: Passage
    }
  }
}

export type OnRefusal = (req: Request, res: Response, verdict: Verdict) => unknown
export type Options = GuardOptions<Request, OnRefusal>
export type RateLimitHandler = Middleware<RequestHandler, LimitOptions<Request, OnRefusal>>

/**
 * Holds requests to `rules`: a `Gate`, a `Policy` or a rate. The middleware is one budget, on the app or on any
 * number of routes. Handlers find their passage at `req.rateLimit`.
 */
export function rateLimit(rules: Rules, options?: Options): RateLimitHandler {
  return middleware(rules, options, placeOfCall(rateLimit), (endpoint): RequestHandler => {
    return function ratewell(req, res, next) {
      // In this order, since a new property makes V8 forget where the request's others are.
      const view = viewOf(req)
      const passage = Passage.of(req, res)
      const go = (admission: Admission<OnRefusal>, next: NextFunction) =>
        obey(admission, next, ({ verdict, onRefusal }) => refuse(req, res, ratewell, verdict, onRefusal))
      if (view.method !== 'GET') {
        onOverride(req, (next) => go(endpoint.readmit(passage, req, { ...view, method: req.method }), next))
      }
      go(endpoint.admit(passage, req, view), next)
    }
  })
}

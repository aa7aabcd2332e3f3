/** `ratewell/express`: middleware for Express 4 and 5. */

import type { Request, RequestHandler } from 'express'
import {
  type GuardOptions,
  type LimitOptions,
  type Middleware,
  middleware,
  obey,
  placeOfCall,
  type Rules,
} from '../adapter'
import type { Passage } from '../index'
import { type OnRefusal, refuse } from './refusal'
import { passageOf, viewOf } from './request'

declare global {
  namespace Express {
    interface Request {
      rateLimit: Passage
    }
  }
}

export type { OnRefusal }
export type Options = GuardOptions<Request, OnRefusal>
export type RateLimitHandler = Middleware<RequestHandler, LimitOptions<Request, OnRefusal>>

/**
 * Holds requests to `rules`: a `Gate`, a `Policy` or a rate. The middleware is one budget, on the app or on any
 * number of routes. Handlers find their passage at `req.rateLimit`.
 */
export function rateLimit(rules: Rules, options?: Options): RateLimitHandler {
  return middleware(rules, options, placeOfCall(rateLimit), (endpoint): RequestHandler => {
    return function ratewell(req, res, next) {
      const passage = passageOf(req, res)
      const view = viewOf(req)
      if (view.method === 'POST') endpoint.watchMethod(view, req, res)
      obey(endpoint.admit(passage, req, view), next, (refused) => refuse(req, res, ratewell, refused))
    }
  })
}

/** `ratewell/koa`: middleware for Koa. */

import type { Context, Middleware as KoaMiddleware, Next } from 'koa'
import {
  type Admission,
  askRefusal,
  checkCors,
  exposeHeaders,
  type GuardOptions,
  keepRefusal,
  type LimitOptions,
  type Middleware,
  middleware,
  peerOf,
  placeOfCall,
  Refusal,
  type Refused,
  type Rules,
  sendUsual,
} from '../adapter'
import { Passage, type Verdict, type Request as View } from '../index'

declare module 'koa' {
  interface DefaultState {
    rateLimit: Passage
  }
}

export type OnRefusal = (ctx: Context, verdict: Verdict) => unknown
export type Options = GuardOptions<Context, OnRefusal>
export type RateLimitMiddleware = Middleware<KoaMiddleware, LimitOptions<Context, OnRefusal>>

/**
 * Holds requests to `rules`: a `Gate`, a `Policy` or a rate. The middleware is one budget, on the app or on any
 * number of routes. Handlers find their passage at `ctx.state.rateLimit`.
 */
export function rateLimit(rules: Rules, options?: Options): RateLimitMiddleware {
  return middleware(rules, options, placeOfCall(rateLimit), (endpoint): KoaMiddleware => {
    return function ratewell(ctx, next) {
      const [passage, view] = [Passage.of(ctx.req, ctx.res), viewOf(ctx)]
      ctx.state.rateLimit = passage
      if (view.method === 'POST') endpoint.watchMethod(view, ctx.req, ctx.res)
      const admission = endpoint.admit(passage, ctx, view)
      const answered = admission || passage.needsResponse ? serve(ctx, passage, admission, next) : next()
      return answered.catch((error) => {
        // Koa answers an error with none but the error's own headers.
        Reflect.set(Object(error), 'headers', { ...Object(error).headers, ...Object.fromEntries(passage.headers) })
        throw error
      })
    }
  })
}

async function serve(ctx: Context, passage: Passage, admission: Admission<OnRefusal>, next: Next): Promise<void> {
  let status = 500
  try {
    const refused = await admission
    await (refused ? refuse(ctx, refused) : next())
    status = ctx.status
  } finally {
    // Koa sends nothing to a client that has left, so the passage would not learn how the work has ended.
    if (!ctx.writable && ctx.respond !== false) await Promise.all([passage.respond(status), passage.finish()])
  }
}

function viewOf(ctx: Context): View {
  const { method, path, querystring, headers, app } = ctx
  const peer = peerOf(ctx.socket)
  // Without `maxIpsCount`, any client can choose its `ctx.ip`.
  const client = (app.proxy && app.maxIpsCount > 0 && ctx.ip) || peer
  return {
    method,
    path,
    // Each router has a setting of its own.
    pathCase: 'either',
    query: querystring,
    headers: (name) => headers[name],
    peer: client,
    peerIsResolved: client !== peer,
  }
}

async function refuse(ctx: Context, { verdict, onRefusal }: Refused<OnRefusal>): Promise<void> {
  const asked = (name: string) => ctx.headers[name]
  exposeHeaders(verdict, asked, ctx.res)
  checkCors(asked, ctx.res.getHeader('Access-Control-Allow-Origin'))
  if (!onRefusal) throwToApp(ctx, verdict)
  try {
    await askApp(ctx, verdict, onRefusal)
  } catch (error) {
    throw Object.assign(error as object, { headers: { ...ctx.response.headers, ...Object(error).headers } })
  }
}

async function askApp(ctx: Context, verdict: Verdict, onRefusal: OnRefusal): Promise<void> {
  ctx.status = verdict.statusCode
  const before = ctx.body
  const body = await askRefusal(() => onRefusal(ctx, verdict))
  if (ctx.respond === false) return
  ctx.status = verdict.statusFor(ctx.status)
  if (ctx.body !== before) return
  if (body === undefined) ctx.set(Object.fromEntries(verdict.headers))
  if (body === undefined) ctx.status = verdict.statusCode
  ctx.body = body ?? verdict.body
}

/** Middleware that catches errors may answer it. If none does, it is no error of the app's. */
function throwToApp(ctx: Context, verdict: Verdict): never {
  keepRefusal(ctx.res, verdict)
  const { onerror } = ctx
  ctx.onerror = (error) => (error instanceof Refusal ? sendUsual(ctx.res, verdict) : onerror.call(ctx, error))
  throw new Refusal(verdict)
}

/** `ratewell/fetch`: for Hono, Next.js and any handler that turns a fetch `Request` into a `Response`. */

import type { IncomingMessage, ServerResponse } from 'node:http'
import {
  type Admission,
  type GuardOptions,
  inLowerCase,
  type LimitOptions,
  type Middleware,
  middleware,
  peerOf,
  placeOfCall,
  type Rules,
  requestOf,
} from '../adapter'
import { ConfigError, Passage, type Request as View } from '../index'
import { type HonoContext, type OnRefusal, refusalOf, refuseInHono, type Subject } from './refusal'
import { completed } from './response'

export type { HonoContext, OnRefusal }

/** Callbacks are given Hono's context or, under `wrap`, the `Request`. */
export interface Options<Req = Subject> extends GuardOptions<Req, OnRefusal<Req>> {
  /** The connection's address, given what the handler is given. Node's Hono server, Bun, Deno and Lambda need none. */
  peer?: (request: Req, ...rest: Subject[]) => string | null | undefined
}

type Next = () => Promise<void>

interface Handler {
  (context: HonoContext, next: Next): Promise<void>
  /** The handler, behind this limit. It finds its passage with `Passage.of(request)`. */
  wrap<Req extends Request, Rest extends unknown[]>(
    handler: (request: Req, ...rest: Rest) => Response | Promise<Response>,
  ): (request: Req, ...rest: Rest) => Promise<Response>
}

export type RateLimitMiddleware<Req = Subject> = Middleware<Handler, LimitOptions<Req, OnRefusal<Req>>>

/**
 * Holds requests to `rules`: a `Gate`, a `Policy` or a rate. The result is Hono middleware, whose handlers find
 * their passage at `c.get('rateLimit')`, and has `wrap` for other handlers. It is one budget wherever it is used.
 */
export function rateLimit<Req = Subject>(rules: Rules, given?: Options<Req>): RateLimitMiddleware<Req> {
  const { peer, ...options } = given ?? {}
  if (peer !== undefined && typeof peer !== 'function') throw new ConfigError('peer must be a function')
  return middleware(rules, options, placeOfCall(rateLimit), (endpoint): Handler => {
    function ratewell(context: HonoContext, next: Next): Promise<void> {
      const { raw } = context.req
      const [passage, connection] = [Passage.of(raw), connectionOf(context.env)]
      context.set('rateLimit', passage)
      const view = viewOf(raw, connection, peer && (peer(context as Req) ?? null))
      return goOn(context, endpoint.admit(passage, context as Req, view), next, connection.outgoing)
    }
    const wrap: Handler['wrap'] =
      (handler) =>
      async (request, ...rest) => {
        const connection = connectionOf(rest[0])
        const view = viewOf(request, connection, peer && (peer(request as Subject, ...rest) ?? null))
        const admission = endpoint.admit(Passage.of(request), request as Subject, view)
        return serve(request, connection.outgoing, async () => {
          const refused = await admission
          return refused ? refusalOf(request, refused) : handler(request, ...rest)
        })
      }
    return Object.assign(ratewell, { wrap })
  })
}

/** What Node's Hono server, Deno, Bun and Hono's Lambda adapter give a handler after the request. */
interface Connection {
  incoming?: IncomingMessage
  outgoing?: ServerResponse
  remoteAddr?: { hostname?: string }
  requestIP?(request: Request): { address: string } | null
  requestContext?: Partial<Record<'http' | 'identity', { sourceIp?: string }>>
}

function connectionOf(env: unknown): Connection {
  return Object(Object(env).server ?? env)
}

/** `peer` is undefined unless the app has a callback for it. */
function viewOf(request: Request, connection: Connection, peer: View['peer']): View {
  const { incoming, remoteAddr, requestContext } = connection
  const view = requestOf(request)
  view.pathCase = 'sensitive'
  if (peer !== undefined) view.peer = peer
  else if (incoming) view.peer = peerOf(incoming.socket)
  else if (requestContext) view.peer = (requestContext.http ?? requestContext.identity)?.sourceIp
  else view.peer = remoteAddr?.hostname ?? connection.requestIP?.(request)?.address
  return view
}

function goOn(
  context: HonoContext,
  admission: Admission<OnRefusal>,
  next: Next,
  outgoing?: ServerResponse,
): Promise<void> {
  if (admission instanceof Promise) {
    return admission.then(
      (settled) => goOn(context, settled, next, outgoing),
      () => serveHono(context, admission, next, outgoing),
    )
  }
  const passage = Passage.of(context.req.raw)
  if (admission || passage.needsResponse || !outgoing?.setHeader) return serveHono(context, admission, next, outgoing)
  // A `Headers` costs several times what the check does.
  if (!outgoing.headersSent) for (const header of passage.headers) outgoing.setHeader(inLowerCase(header[0]), header[1])
  return next()
}

async function serveHono(context: HonoContext, admission: Admission<OnRefusal>, next: Next, outgoing?: ServerResponse) {
  const { raw } = context.req
  const response = await serve(raw, outgoing, async () => {
    const refused = await admission
    if (refused) return refuseInHono(context, refused)
    for (const header of Passage.of(raw).headers) context.header(...header)
    await next()
    return context.res
  })
  if (response !== context.res) context.res = response
}

/** Requests that are inside `serve`. With several limits on one, the outermost ends its passage. */
const served = new WeakSet<Request>()

async function serve(request: Request, outgoing: ServerResponse | undefined, answer: () => Promise<Response>) {
  if (served.has(request)) return answer()
  const passage = Passage.of(request)
  served.add(request)
  try {
    return await completed(passage, request, await answer(), outgoing)
  } catch (error) {
    await passage.respond(500)
    await passage.finish()
    throw error
  } finally {
    served.delete(request)
  }
}

/** Requests that never meet their handler. */

import type { FastifyReply, FastifyRequest } from 'fastify'
import { Passage } from '../index'
import { append, type Hook, type Route } from './routes'

/** A request that is answered before it is past the last `preHandler`, as when it is not valid, never met its handler. */
export function settleUnserved(route: Route): void {
  const served = new WeakSet<FastifyRequest>()
  append(route, 'preHandler', (request: FastifyRequest, _reply: unknown, done: () => void) => {
    served.add(request)
    done()
  })
  append(route, 'onSend', async (request: FastifyRequest) => {
    if (!served.has(request)) await Passage.of(request).settleUnserved()
  })
}

/**
 * No hook runs while a body is read, so a client that leaves then has failed no login, and its address is not charged.
 * If the request goes on all the same, it takes its `arrival` again.
 */
export function spareUnread(route: Route, arrival: Hook): void {
  if ([route.config.method].flat().every((method) => method === 'GET' || method === 'HEAD')) return
  const [unread, withdrawn] = [new WeakSet<FastifyRequest>(), new WeakSet<FastifyRequest>()]
  append(route, 'preParsing', (request: FastifyRequest, { raw }: FastifyReply, _body: unknown, done: () => void) => {
    const leave = () => {
      if (!unread.has(request) || raw.headersSent) return
      withdrawn.add(request)
      Passage.of(request).withdraw()
    }
    unread.add(request)
    done()
    if (raw.destroyed) leave()
    else raw.once('close', leave)
  })
  const onRead: Hook = (request, reply, done) => {
    unread.delete(request)
    if (withdrawn.has(request)) arrival(request, reply, done)
    else done()
  }
  route.preValidation = [onRead, ...(route.preValidation ?? [])]
}

/** Tells a passage how Node's response has ended. */

import type { ServerResponse } from 'node:http'

/** A framework's own keeper of a response's headers, such as Fastify's `reply`. */
export interface Reply {
  header(name: string, value: string): unknown
  removeHeader(name: string): unknown
}

interface Ending {
  readonly needsResponse: boolean
  readonly holdsSlots: boolean
  respond(status: number): unknown
  finish(): unknown
}

/** What nginx logs for a client that has left. It is no success, so the client keeps its charge. */
const CLIENT_LEFT = 499
/** How long a handler that never answers a client that has left is waited for. */
const LONGEST_WAIT_MS = 10_000

/** @internal */
export function follow(passage: Ending, response: ServerResponse): void {
  let hasEnded = false
  let isPiped = false
  const conclude = (status: number) => {
    passage.respond(status)
    if (passage.holdsSlots) passage.finish()
  }
  const end = () => {
    if (hasEnded) return
    hasEnded = true
    if (!passage.needsResponse) return
    if (response.headersSent || isPiped) conclude(response.statusCode)
    else awaitHandler(response, conclude)
  }
  // Not at once, since the passage is in the middle of a check.
  if (response.destroyed) queueMicrotask(end)
  else response.once('finish', end).once('close', end)
  response.once('pipe', () => {
    isPiped = true
  })
}

/**
 * Node does not stop a handler whose client has left. Its login may yet succeed, and if its slots were freed at once, a
 * client could start any number by leaving each. Such a response emits no more events, so any attempt to answer is the sign.
 */
function awaitHandler(response: ServerResponse, conclude: (status: number) => void): void {
  let hasAnswered = false
  const answer = (status: number) => {
    if (hasAnswered) return
    hasAnswered = true
    clearTimeout(timer)
    conclude(status)
  }
  const timer = setTimeout(answer, LONGEST_WAIT_MS, CLIENT_LEFT).unref()
  response.once('pipe', () => answer(response.statusCode))
  for (const name of ['writeHead', 'write', 'end', 'destroy'] as const) {
    const method = response[name]
    response[name] = (...args: unknown[]) => {
      const result = Reflect.apply(method, response, args)
      answer(name === 'destroy' ? CLIENT_LEFT : response.statusCode)
      return result
    }
  }
}

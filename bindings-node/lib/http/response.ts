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
/** How long a handler that never answers keeps the slots of a client that has left. */
const LONGEST_WAIT_MS = 10_000

/** @internal */
export function follow(passage: Ending, response: ServerResponse): void {
  let hasEnded = false
  let isPiped = false
  const end = () => {
    if (hasEnded) return
    hasEnded = true
    if (!passage.needsResponse) return
    passage.respond(response.headersSent ? response.statusCode : CLIENT_LEFT)
    if (!passage.holdsSlots) return
    if (response.headersSent || isPiped) passage.finish()
    else finishWithHandler(passage, response)
  }
  // Not at once, since the passage is in the middle of a check.
  if (response.destroyed) queueMicrotask(end)
  else response.once('finish', end).once('close', end)
  response.once('pipe', () => {
    isPiped = true
  })
}

/**
 * Node does not stop a handler whose client has left. If its slots were freed at once, a client could start any
 * number by leaving each. Such a response emits no more events of its own, so any attempt to answer is the sign.
 */
function finishWithHandler(passage: Ending, response: ServerResponse): void {
  const finish = () => {
    clearTimeout(timer)
    passage.finish()
  }
  const timer = setTimeout(finish, LONGEST_WAIT_MS).unref()
  response.once('pipe', finish)
  for (const name of ['writeHead', 'write', 'end', 'destroy'] as const) {
    const method = response[name]
    response[name] = (...args: unknown[]) => {
      finish()
      return Reflect.apply(method, response, args)
    }
  }
}

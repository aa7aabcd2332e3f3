/** Tells a passage how Node's response has ended. */

import type { ServerResponse } from 'node:http'

interface Ending {
  readonly holdsSlots: boolean
  respond(status: number): unknown
  finish(): unknown
}

/** What nginx logs for a client that has left. It is no success, so the client keeps its charge. */
const CLIENT_LEFT = 499
const POLL_MS = 50
/** How long a handler that never answers keeps the slots of a client that has left. */
const LONGEST_WAIT_MS = 10_000

/** @internal */
export function follow(passage: Ending, response: ServerResponse): void {
  let hasEnded = false
  const end = () => {
    if (hasEnded) return
    hasEnded = true
    passage.respond(response.headersSent ? response.statusCode : CLIENT_LEFT)
    if (passage.holdsSlots) finishWithHandler(passage, response, LONGEST_WAIT_MS)
  }
  if (response.destroyed) setImmediate(end)
  else response.once('finish', end).once('close', end)
}

/**
 * Node does not stop a handler whose client has left. If its slots were freed at once, a client could start any
 * number by leaving each. Nor does such a response tell of its end, so it is polled.
 */
function finishWithHandler(passage: Ending, response: ServerResponse, patienceMs: number): void {
  if (response.headersSent || response.writableEnded || patienceMs <= 0 || !passage.holdsSlots) passage.finish()
  else setTimeout(finishWithHandler, POLL_MS, passage, response, patienceMs - POLL_MS).unref()
}

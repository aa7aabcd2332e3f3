import type { ServerResponse } from 'node:http'
import type { Decision } from './decision'
import type { Gate } from './gate'
import type { Verdict } from './verdict'

/** A request's standing, for its handler. */
export class RateLimitState {
  /** @internal The gates that have charged the request. */
  readonly gates: Gate[] = []
  #shown: Verdict | undefined
  #success: boolean | undefined

  /** The tightest decision on the request, or `null` if no policy applied. */
  get decision(): Decision | null {
    return this.#shown?.decision ?? null
  }

  /** Tells the policies that count only failures how the request went, whatever its status. */
  report(success: boolean): void {
    this.#success = Boolean(success)
  }

  /** @internal Puts the verdict's headers on the response, unless another gate's are tighter. */
  add(verdict: Verdict, response: ServerResponse): void {
    if (verdict.needsSettling) {
      // A client that leaves before the response is complete keeps its charge.
      response.once('finish', () => verdict.settle(response.statusCode, this.#success))
    }
    if (this.#shown && !verdict.outranks(this.#shown)) return
    const replaced = this.#shown
    this.#shown = verdict
    if (response.headersSent) return
    if (replaced) for (const [name] of replaced.headers) response.removeHeader(name)
    // Express gives each response a shape of its own, so every lookup on it is slow.
    const { setHeader } = response
    for (const header of verdict.headers) setHeader.call(response, header[0], header[1])
  }
}

import { addon, type Begun, type Handle, own } from './addon'
import { type Decision, readOptionalDecision } from './decision'
import { Field } from './native'
import { nothing, numbers, perform } from './results'

/** A gate's answer: let the request through with these headers, or send this response. */
export class Verdict {
  /** Whether the request goes on to its handler. */
  readonly allowed: boolean
  /** 200 if allowed; else 429, or 503 if the store failed under `onStoreError: 'deny'`. */
  readonly statusCode: number
  /** The headers to add to the handler's response, or all those of the refusal. */
  readonly headers: [string, string][] = []
  /** The refusal's body. Empty if allowed. */
  readonly body: string
  /** `null` if no policy applies. */
  readonly decision: Decision | null
  /** Seconds to hold the request before its handler runs, under a policy with a `maxDelay`. */
  readonly delay: number
  readonly #rank: number
  readonly #unsettled: Handle | undefined

  /** @internal */
  constructor(text: string) {
    this.statusCode = numbers[Field.StatusCode]
    this.allowed = this.statusCode === 200
    this.decision = readOptionalDecision()
    this.delay = numbers[Field.Pause]
    this.#rank = numbers[Field.Rank]
    this.#unsettled = numbers[Field.Handle] < 0 ? undefined : own(this, numbers[Field.Handle])
    let start = 0
    while (text[start] !== '\n') {
      const middle = text.indexOf('\n', start)
      const end = text.indexOf('\n', middle + 1)
      this.headers.push([text.slice(start, middle), text.slice(middle + 1, end)])
      start = end + 1
    }
    this.body = text.slice(start + 1)
  }

  /** Whether a policy counts only failures, so that `settle` has work to do. */
  get needsSettling(): boolean {
    return this.#unsettled !== undefined
  }

  /**
   * Refunds the policies that count only failures, if the request was a success: by `succeeded` if
   * that is given, else by the response's status.
   */
  async settle(status: number, succeeded?: boolean): Promise<void> {
    const handle = this.#unsettled
    if (handle !== undefined) return perform(() => addon.settleVerdict(handle, status, succeeded), nothing)
  }

  /** @internal Whether this, rather than another gate's verdict on the same request, should be shown. */
  outranks(other: Verdict): boolean {
    return this.#rank > other.#rank
  }
}

/** @internal */
export function readVerdict(text: Begun): Verdict {
  return new Verdict(text as string)
}

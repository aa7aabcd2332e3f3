import { addon, type Begun, type Handle } from '../addon'
import { numbers } from '../addon/arrays'
import { own } from '../addon/owners'
import { nothing, perform } from '../addon/results'
import { type Decision, readOptionalDecision } from '../limit/decision'
import { Field } from '../native'

export type Header = [name: string, value: string]

const [LIMIT, REMAINING, RESET] = addon.countHeaders()

const LOWER_CASE = new Map([LIMIT, REMAINING, RESET].map((name) => [name, name.toLowerCase()]))

/** A header's name for a framework that lowers it anyway, and would make a new string each time. */
export function inLowerCase(name: string): string {
  return LOWER_CASE.get(name) ?? name.toLowerCase()
}

/** @internal The latest result's headers. `verdict.rs` is the other end. */
export function readHeaders(text: Begun): Header[] {
  if (text) return readLines(text).headers
  return [
    [LIMIT, `${numbers[Field.ShownLimit]}`],
    [REMAINING, `${numbers[Field.ShownRemaining]}`],
    [RESET, `${numbers[Field.ShownReset]}`],
  ]
}

function readLines(text: string): { headers: Header[]; body: string } {
  const headers: Header[] = []
  let start = 0
  for (let middle = text.indexOf('\n'); middle > start; middle = text.indexOf('\n', start)) {
    const end = text.indexOf('\n', middle + 1)
    headers.push([text.slice(start, middle), text.slice(middle + 1, end)])
    start = end + 1
  }
  return { headers, body: text.slice(start + 1) }
}

/** A gate's answer: let the request through with these headers, or send this response. */
export class Verdict {
  /** Whether the request goes on to its handler. */
  readonly allowed: boolean
  /** 200 if allowed; else 429, or 503 if the store failed under `onStoreError: 'deny'`. */
  readonly statusCode: number
  /** The headers to add to the handler's response, or all those of the refusal. */
  readonly headers: Header[]
  /** The refusal's body. Empty if allowed. */
  readonly body: string
  /** `null` if no policy applies. */
  readonly decision: Decision | null
  /** Seconds to hold the request before its handler runs, under a policy with a `maxDelay`. */
  readonly delay: number
  readonly #unsettled: Handle | undefined

  /** @internal */
  constructor(text: Begun) {
    this.statusCode = numbers[Field.StatusCode]
    this.allowed = this.statusCode === 200
    this.decision = readOptionalDecision()
    this.delay = numbers[Field.Pause]
    this.#unsettled = numbers[Field.Handle] < 0 ? undefined : own(this, numbers[Field.Handle])
    const { headers, body } = text ? readLines(text) : { headers: readHeaders(text), body: '' }
    this.headers = headers
    this.body = body
  }

  /** The status to send a refusal with, if the app has written it with `own`. It may choose any but a success. */
  statusFor(own: number): number {
    return addon.refusalStatus(own, this.statusCode)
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
}

/** @internal */
export function readVerdict(text: Begun): Verdict {
  return new Verdict(text)
}

import { addon, type Begun, type Handle, own } from './addon'
import { type Decision, readOptionalDecision } from './decision'
import { Field } from './native'
import { nothing, numbers, perform } from './results'

export type Header = [name: string, value: string]

/** @internal Adds the headers at the start of `text` to `headers`, and gives the rest. */
export function parseHeaders(text: string, headers: Header[]): string {
  let start = 0
  while (text[start] !== '\n') {
    const middle = text.indexOf('\n', start)
    const end = text.indexOf('\n', middle + 1)
    headers.push([text.slice(start, middle), text.slice(middle + 1, end)])
    start = end + 1
  }
  return text.slice(start + 1)
}

/** A gate's answer: let the request through with these headers, or send this response. */
export class Verdict {
  /** Whether the request goes on to its handler. */
  readonly allowed: boolean
  /** 200 if allowed; else 429, or 503 if the store failed under `onStoreError: 'deny'`. */
  readonly statusCode: number
  /** The headers to add to the handler's response, or all those of the refusal. */
  readonly headers: Header[] = []
  /** The refusal's body. Empty if allowed. */
  readonly body: string
  /** `null` if no policy applies. */
  readonly decision: Decision | null
  /** Seconds to hold the request before its handler runs, under a policy with a `maxDelay`. */
  readonly delay: number
  readonly #unsettled: Handle | undefined

  /** @internal */
  constructor(text: string) {
    this.statusCode = numbers[Field.StatusCode]
    this.allowed = this.statusCode === 200
    this.decision = readOptionalDecision()
    this.delay = numbers[Field.Pause]
    this.#unsettled = numbers[Field.Handle] < 0 ? undefined : own(this, numbers[Field.Handle])
    this.body = parseHeaders(text, this.headers)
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
  return new Verdict(text as string)
}

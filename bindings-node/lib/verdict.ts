import { addon, type Handle, own } from './addon'
import { numbers } from './arrays'
import { type Decision, readOptionalDecision } from './decision'
import { Field } from './native'
import { nothing, perform } from './results'

export type Header = [name: string, value: string]

/** A header of the latest form. If its value is a number, that is at `place` in the array, and was last `number`. */
interface Line {
  name: string
  value: string
  place: number | undefined
  number: number
}

let formSerial = -1
let lines: Line[] = []
let body = ''

/** `verdict.rs` is the other end. */
function readForm(): void {
  const text = addon.lastForm()
  formSerial = numbers[Field.FormSerial]
  lines = []
  let start = 0
  for (let place = Field.HeaderNumbers; text[start] !== '\n'; ) {
    const middle = text.indexOf('\n', start)
    const end = text.indexOf('\n', middle + 1)
    const [name, value] = [text.slice(start, middle), text.slice(middle + 2, end)]
    lines.push({ name, value, place: text[middle + 1] === '#' ? place++ : undefined, number: -1 })
    start = end + 1
  }
  body = text.slice(start + 1)
}

function fillIn(line: Line): Header {
  if (line.place !== undefined && line.number !== numbers[line.place]) {
    line.number = numbers[line.place]
    line.value = `${line.number}`
  }
  return [line.name, line.value]
}

/** @internal */
export function readHeaders(): Header[] {
  if (formSerial !== numbers[Field.FormSerial]) readForm()
  return lines.map(fillIn)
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
  constructor() {
    this.statusCode = numbers[Field.StatusCode]
    this.allowed = this.statusCode === 200
    this.decision = readOptionalDecision()
    this.delay = numbers[Field.Pause]
    this.#unsettled = numbers[Field.Handle] < 0 ? undefined : own(this, numbers[Field.Handle])
    this.headers = readHeaders()
    this.body = body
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
export function readVerdict(): Verdict {
  return new Verdict()
}

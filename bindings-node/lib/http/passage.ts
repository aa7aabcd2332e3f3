import type { ServerResponse } from 'node:http'
import { setTimeout as sleep } from 'node:timers/promises'
import { addon, type Begun, type Handle } from '../addon'
import { numbers } from '../addon/arrays'
import { logError } from '../addon/log'
import { newPassage, type Owned } from '../addon/owners'
import { nothing, perform } from '../addon/results'
import * as convert from '../base/convert'
import { type Decision, readOptionalDecision } from '../limit/decision'
import { Field, Next } from '../native'
import { type Answers, Gate, type Overrides } from './gate'
import type { Message, Request } from './request'
import { follow, type Reply } from './response'
import { type Header, inLowerCase, readHeaders, readVerdict, type Verdict } from './verdict'

/** Where a request keeps its passage. Other limiters write `rateLimit` too. */
const PASSAGE = Symbol('ratewell.passage')

/**
 * One request's way through its limits. It charges each once, shows the tightest, gives back on a refusal,
 * and settles and releases at the end. Handlers are given theirs, and adapters are made over it.
 */
export class Passage {
  readonly #own: Owned = newPassage()
  readonly #response: ServerResponse | undefined
  readonly #reply: Reply | undefined
  #isFollowing = false
  #needsResponse = false
  /** As of the last step, if the request went on from there. */
  #headers: Header[] | undefined
  /** Those that are on the response. */
  #shown: Header[] | undefined

  /** Given Node's `response`, the passage keeps the headers on it, and calls `respond` and `finish` by itself. */
  constructor(response?: ServerResponse, reply?: Reply) {
    this.#response = response
    this.#reply = reply
  }

  /** The request's passage. If it has none, one is made, and put at `request.rateLimit`. */
  static of(request: object, response?: ServerResponse, reply?: Reply): Passage {
    const holder: { [PASSAGE]?: Passage; rateLimit?: unknown } = request
    const known = holder[PASSAGE]
    if (known !== undefined) return known
    const passage = new Passage(response, reply)
    holder[PASSAGE] = passage
    holder.rateLimit = passage
    return passage
  }

  get #handle(): Handle {
    return this.#own.handle
  }

  /** The tightest decision on the request, or `null` if no policy applied. */
  get decision(): Decision | null {
    return perform(() => addon.passageDecision(this.#handle), readOptionalDecision) as Decision | null
  }

  /** The headers for the response, which describe the tightest limit. */
  get headers(): Header[] {
    return this.#headers ?? readHeaders(addon.passageHeaders(this.#handle))
  }

  /** Whether `respond` or `finish` may have work to do. */
  get needsResponse(): boolean {
    return this.#needsResponse
  }

  /** Whether slots are held, which `finish` releases. */
  get holdsSlots(): boolean {
    return addon.holdsSlots(this.#handle)
  }

  /** Decides on `request` under one more gate. The result is a promise only if the store is Redis. */
  check(gate: Gate, request: Request | Message, overrides?: Overrides): Verdict | Promise<Verdict> {
    if (!(gate instanceof Gate)) convert.wrongType('gate', 'a Gate', gate)
    return perform(
      () => gate.beginCheck(this.#handle, request, overrides),
      (text) => this.#readVerdict(text),
    )
  }

  /** @internal Takes the step at `index` of a schedule, and gives what is next, or the refusal. */
  step(
    schedule: Handle,
    index: number,
    gate: Gate,
    view: Request,
    answers?: Answers,
  ): Next | Verdict | Promise<Next | Verdict> {
    const begin = () => gate.begin(this.#handle, view, answers, schedule, index)
    return perform(begin, (text) => this.#readStep(text)) as ReturnType<Passage['step']>
  }

  #readStep(text: Begun): Next | Verdict | Promise<Next> {
    const next: Next = numbers[Field.Next]
    this.#headers = undefined
    if (next === Next.Refuse) return this.#readVerdict(text)
    if (next === Next.Again) return sleep(numbers[Field.Pause] * 1000, next)
    if (next !== Next.Pass && next !== Next.Fail) return next
    const delay = next === Next.Pass ? numbers[Field.Pause] : 0
    this.#needsResponse = numbers[Field.HasEnd] === 1
    this.#headers = readHeaders(text)
    if (this.#response) this.#show(this.#response, this.#headers)
    return delay > 0 ? sleep(Math.ceil(delay * 1000), next) : next
  }

  #readVerdict(text: Begun): Verdict {
    this.#needsResponse = numbers[Field.HasEnd] === 1
    this.#headers = undefined
    const verdict = readVerdict(text)
    if (this.#response) this.#show(this.#response, this.headers)
    return verdict
  }

  /** Puts the headers on Node's response, and follows it if the passage must hear how it ends. */
  #show(response: ServerResponse, headers: Header[]): void {
    // A response that has ended will not say so again for a later gate.
    if (this.#needsResponse && (!this.#isFollowing || response.destroyed)) {
      this.#isFollowing = true
      follow(this, response)
    }
    if (response.headersSent) return
    const reply = this.#reply
    if (this.#shown) for (const [name] of this.#shown) (reply ?? response).removeHeader(name)
    this.#shown = headers
    for (const header of headers) {
      if (reply) reply.header(inLowerCase(header[0]), header[1])
      else response.setHeader(header[0], header[1])
    }
  }

  /** Tells the policies that count only failures how the request went, whatever its status. */
  report(success: boolean): void {
    addon.report(this.#handle, Boolean(success))
  }

  /** Corrects the request's charge to `actual`, also after its response has ended. Less is refunded, and more is debt. */
  async settle(actual: convert.Cost): Promise<void> {
    return perform(() => addon.settlePassage(this.#handle, convert.actualCost(actual)), nothing)
  }

  /** For adapters: the handler never ran, so the request costs each policy's own cost and not its estimate. */
  async settleUnserved(): Promise<void> {
    await this.#conclude(() => addon.settleUnserved(this.#handle))
  }

  /** @internal Gives back the place that the request was held to until its login. It may arrive again. */
  async withdraw(): Promise<void> {
    await this.#conclude(() => addon.withdrawPassage(this.#handle))
  }

  /** Lets the client start afresh, as after a good login: under the endpoint's limits or, if it has none, the app's. */
  async reset(): Promise<void> {
    return perform(() => addon.resetPassage(this.#handle), nothing)
  }

  /** For adapters: the response's status is known. A store's failure is logged, since the response goes out anyway. */
  async respond(status: number): Promise<void> {
    const code = convert.number('status', status)
    await this.#conclude(() => addon.respond(this.#handle, code))
  }

  /** For adapters: the response has ended, so its slots are free. Only the first call acts. */
  async finish(): Promise<void> {
    await this.#conclude(() => addon.finish(this.#handle))
  }

  async #conclude(begin: () => Begun): Promise<void> {
    try {
      await perform(begin, nothing)
    } catch (error) {
      logError(`a request's charge could not be given back: ${(error as Error).message}`)
    }
  }
}

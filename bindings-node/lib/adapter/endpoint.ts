/** Takes a request through its endpoint's limits. The core says what is next, and this asks the app. */

import type { IncomingMessage, ServerResponse } from 'node:http'
import { addon, type Handle } from '../addon'
import { warnOnce } from '../addon/log'
import { type Owned, owned } from '../addon/owners'
import { native } from '../addon/results'
import type { Answers } from '../http/gate'
import type { Passage } from '../http/passage'
import type { Request } from '../http/request'
import type { Verdict } from '../http/verdict'
import { Next } from '../native'
import type { Guard } from './guard'

/** A refusal, with the `onRefusal` of the guard that gave it. */
export interface Refused<Refuse> {
  verdict: Verdict
  onRefusal: Refuse | undefined
}

/** Nothing if the request may go on. It is a promise only if there is something to wait for. */
export type Admission<Refuse> = Refused<Refuse> | undefined | Promise<Refused<Refuse> | undefined>

type Outcome = Next | Verdict | Promise<Next | Verdict>

const LATE_OVERRIDE =
  "a request's method was changed after its limit was checked, so it may have missed the limit of its new method. Put the method override before the limiter"

/** For frameworks with a `next` callback. It is called at once if nothing had to be waited for. */
export function obey<Refuse>(
  admission: Admission<Refuse>,
  next: (error?: Error) => void,
  refuse: (refused: Refused<Refuse>) => Promise<void>,
): void {
  if (admission instanceof Promise) admission.then((settled) => obey(settled, next, refuse), next)
  else if (admission) refuse(admission).catch(next)
  else next()
}

export class Endpoint<Req, Refuse> {
  /** Whether a guard has callbacks, which should be asked only after the app has authenticated the request. */
  readonly hasCallbacks: boolean
  /** Whether a guard has a cost, which may be more than a request that is turned away should pay. */
  readonly hasCost: boolean
  /** By the number of their steps. */
  readonly #guards: Guard<Req, Refuse>[]
  readonly #now: Owned
  readonly #afterLogin: Owned

  /** The guards in levels, from the app's to the handler's own. */
  constructor(...levels: Guard<Req, Refuse>[][]) {
    const outwards = levels.toReversed()
    const open = (awaitsLogin: boolean) => {
      const steps = outwards.map((level) => level.map((guard) => guard.step(awaitsLogin)))
      return owned(native(() => addon.openSchedule(steps)))
    }
    this.#guards = outwards.flat()
    this.#now = open(false)
    this.#afterLogin = open(true)
    this.hasCallbacks = this.#guards.some((guard) => guard.hasCallbacks)
    this.hasCost = this.#guards.some((guard) => guard.hasCost)
  }

  /** Charges the request, and holds it for its delay. `request` is for the callbacks, and `view` for the gates. */
  admit(passage: Passage, request: Req, view: Request): Admission<Refuse> {
    return this.#begin(this.#now.handle, passage, request, view)
  }

  /** For a request that will come to `admit` only if it gets past the app's login. It is held by its address till then. */
  arrive(passage: Passage, request: Req, view: Request): Admission<Refuse> {
    return this.#begin(this.#afterLogin.handle, passage, request, view)
  }

  /** Logs the cure if the app goes on to serve the request as a method whose rules it has not met. */
  watchMethod(view: Request, message: IncomingMessage, response: ServerResponse): void {
    response.once('finish', () => {
      const { method = '' } = message
      if (method === view.method) return
      if (this.#guards.some(({ gate }) => gate.overlooksMethod(view, method))) warnOnce(LATE_OVERRIDE)
    })
  }

  #begin(schedule: Handle, passage: Passage, request: Req, view: Request): Admission<Refuse> {
    if (this.#guards.length === 0) return undefined
    const first = passage.step(schedule, 0, this.#guards[0].gate, view)
    return first === Next.Pass ? this.#guards[0].askAgain(request) : this.#goOn(first, schedule, passage, request, view)
  }

  #goOn(first: Outcome, schedule: Handle, passage: Passage, request: Req, view: Request): Admission<Refuse> {
    const guards = this.#guards
    let index = 0
    let failure: Error | undefined
    const answer = (answers: Answers) => {
      failure ??= answers.failure
      try {
        return passage.step(schedule, index, guards[index].gate, view, answers)
      } catch (error) {
        failure ??= error as Error
        return passage.step(schedule, index, guards[index].gate, view, { failure })
      }
    }
    const follow = (next: Outcome): Admission<Refuse> => {
      if (next instanceof Promise) return next.then(follow)
      if (typeof next === 'object') return { verdict: next, onRefusal: guards[index].onRefusal }
      if (next === Next.Pass) return undefined
      if (next === Next.Fail) return Promise.reject(failure)
      if (next === Next.Step) index++
      if (next === Next.Step || next === Next.Again)
        return follow(passage.step(schedule, index, guards[index].gate, view))
      const answers = guards[index].ask(request, next === Next.AskSkip)
      return follow(answers instanceof Promise ? answers.then(answer) : answer(answers))
    }
    return follow(first)
  }
}

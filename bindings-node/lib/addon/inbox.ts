/** Calls that wait on Redis. `inbox.rs` is the other end. */

import timers from 'node:timers'
import { aborted, typed } from '../base/errors'
import { Field } from '../native'
import { quick, writer } from './arguments'
import { numbers } from './arrays'
import { addon, type Begun, type Handle } from './index'
import { flushLog } from './log'

/** Makes a result of the array and the call's text, before anything else can write there. */
export type Reader<T> = (text: Begun) => T

interface Waiter {
  read: Reader<unknown>
  resolve(result: never): void
  reject(error: unknown): void
  unwatch: (() => void) | undefined
}

// Taken now, since an app's tests may put fakes in their place.
const { setImmediate, setInterval } = timers

/** Bun and Deno have only stand-ins for it, so there all answers come by the core's thread. */
const hasLibuv = !process.versions.bun && !process.versions.deno
const LONGEST_TIMER = 2 ** 31 - 1

/** By the numbers of their calls. */
const waiters: (Waiter | undefined)[] = []
let waiting = 0
let inbox: Handle
let isFlushDue = false
/** Holds the event loop open while calls are waiting, and at no other time. */
let anchor: NodeJS.Timeout | undefined

/** Sends the call that the addon has just found to be pending. */
export function send<T>(read: Reader<T>, signal?: AbortSignal): Promise<T> {
  inbox ??= addon.openInbox(deliver, hasLibuv)
  writer.start().word(inbox).finish()
  quick.send()
  const call = numbers[Field.Call]
  if (numbers[Field.NeedsFlush] === 1 && !isFlushDue) {
    isFlushDue = true
    setImmediate(flush)
  }
  anchor ??= setInterval(() => {}, LONGEST_TIMER)
  if (waiting++ === 0) anchor.ref()
  return new Promise<T>((resolve, reject) => {
    waiters[call] = { read, resolve, reject, unwatch: signal && watch(signal, call) }
  })
}

function watch(signal: AbortSignal, call: number): () => void {
  const abort = () => {
    addon.withdraw(inbox, call)
    forget(call).reject(aborted(signal))
  }
  signal.addEventListener('abort', abort)
  return () => signal.removeEventListener('abort', abort)
}

/** From now on the number may be another call's. */
function forget(call: number): Waiter {
  const waiter = waiters[call] as Waiter
  waiters[call] = undefined
  waiter.unwatch?.()
  if (--waiting === 0) anchor?.unref()
  return waiter
}

/** Settles the calls that have been answered. */
function deliver(): void {
  do {
    let waiter: Waiter | undefined
    try {
      writer.start().word(inbox).finish()
      const text = quick.receive()
      if (numbers[Field.Call] >= 0) waiter = forget(numbers[Field.Call])
      waiter?.resolve(waiter.read(text) as never)
    } catch (error) {
      waiter ??= forget(numbers[Field.Call])
      waiter.reject(typed(error))
    }
  } while (numbers[Field.HasAnswers] === 1)
  if (numbers[Field.HasLogLines] === 1) flushLog()
}

/** The calls of one turn of the loop go out together. While an answer is about to come, this keeps the loop from sleeping. */
function flush(): void {
  isFlushDue = addon.flush(inbox)
  if (isFlushDue) setImmediate(flush)
}

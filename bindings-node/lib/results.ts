/** Reading what a call left in the result array, now or when Redis has answered. `results.rs` is the other end. */

import { MessageChannel, type MessagePort } from 'node:worker_threads'
import { addon, type Begun, type Handle } from './addon'
import { quick, writer } from './arguments'
import { aborted, typed } from './errors'
import { flushLog } from './log'
import { Field } from './native'

export const numbers = addon.resultArray(new Float64Array(Field.Count))

/** Makes a result of the array and the call's text, before anything else can write there. */
export type Reader<T> = (text: Begun) => T

export const nothing: Reader<void> = () => {}

/** Runs an addon function that does not wait. */
export function native<T>(call: () => T): T {
  try {
    return call()
  } catch (error) {
    throw typed(error)
  } finally {
    flushLog()
  }
}

/** Runs an addon function that waits by itself, on the thread pool. */
export async function pooled<T>(call: () => T | Promise<T>): Promise<T> {
  try {
    return await call()
  } catch (error) {
    throw typed(error)
  } finally {
    flushLog()
  }
}

/** Runs an addon function that may wait on Redis. Only then is its result a promise. */
export function perform<T>(begin: () => Begun, read: Reader<T>, signal?: AbortSignal): T | Promise<T> {
  if (signal?.aborted) throw aborted(signal)
  let text: Begun
  try {
    text = begin()
  } catch (error) {
    throw failure(error)
  }
  return conclude(text, read, signal)
}

/** What to throw for an error of the addon's. */
export function failure(error: unknown): unknown {
  flushLog()
  return typed(error)
}

/** The second half of `perform`, for callers that cannot spare a closure. */
export function conclude<T>(text: Begun, read: Reader<T>, signal?: AbortSignal): T | Promise<T> {
  const result = numbers[Field.Call] === 0 ? read(text) : send(numbers[Field.Call], read, signal)
  if (numbers[Field.HasLogLines] === 1) flushLog()
  return result
}

interface Waiter {
  read: Reader<unknown>
  resolve(result: never): void
  reject(error: unknown): void
}

const waiting = new Map<number, Waiter>()
let inbox: Handle
/** Holds the event loop open while calls are waiting, and at no other time. */
let anchor: MessagePort

function send<T>(call: number, read: Reader<T>, signal?: AbortSignal): Promise<T> {
  inbox ??= addon.openInbox(deliver)
  addon.send(inbox)
  anchor ??= new MessageChannel().port1
  if (waiting.size === 0) anchor.ref()
  const answer = new Promise<T>((resolve, reject) => waiting.set(call, { read, resolve, reject }))
  if (!signal) return answer
  const abort = () => {
    addon.withdraw(inbox, call)
    forget(call)?.reject(aborted(signal))
  }
  signal.addEventListener('abort', abort)
  return answer.finally(() => signal.removeEventListener('abort', abort))
}

function forget(call: number): Waiter | undefined {
  const waiter = waiting.get(call)
  waiting.delete(call)
  if (waiting.size === 0) anchor.unref()
  return waiter
}

function deliver(): void {
  for (let left = addon.collect(inbox); left > 0; left--) {
    try {
      writer.start().word(inbox)
      const text = quick.receive()
      const waiter = forget(numbers[Field.Call])
      waiter?.resolve(waiter.read(text) as never)
    } catch (error) {
      forget(numbers[Field.Call])?.reject(typed(error))
    }
  }
  if (numbers[Field.HasLogLines] === 1) flushLog()
}

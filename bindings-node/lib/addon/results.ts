/** Reading what a call left in the result array, now or when Redis has answered. `results.rs` is the other end. */

import { aborted, typed } from '../base/errors'
import { Field } from '../native'
import { numbers } from './arrays'
import { type Reader, send } from './inbox'
import type { Begun } from './index'
import { flushLog } from './log'

export type { Reader }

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

/** Runs an addon function of `scan.rs`, which waits by itself on the thread pool. */
export async function pooled<T>(call: () => string | Promise<string>): Promise<T> {
  try {
    return JSON.parse(await call())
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
    flushLog()
    throw typed(error)
  }
  const result = numbers[Field.IsPending] === 1 ? send(read, signal) : read(text)
  if (numbers[Field.HasLogLines] === 1) flushLog()
  return result
}

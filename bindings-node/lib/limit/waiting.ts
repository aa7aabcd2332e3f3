/** Callers in the core's queue. They only sleep until it wakes them. `waiting.rs` is the other end. */

import { addon, type Begun, type Handle } from '../addon'
import { quick, writer } from '../addon/arguments'
import { numbers } from '../addon/arrays'
import { perform, type Reader } from '../addon/results'
import { type Seconds, seconds } from '../addon/seconds'
import * as convert from '../base/convert'
import { type Cost, type Key, type Keys, number, optional, signalOf } from '../base/convert'
import { aborted } from '../base/errors'
import { Field, Operation } from '../native'

export interface WaitOptions {
  cost?: Cost
  timeout?: Seconds
  /** A higher one goes first. It is 0 by default. */
  priority?: number
  /** Groups of one priority take turns, and share by cost. */
  group?: Key
  /** Ends the wait, with nothing used. */
  signal?: AbortSignal
}

const OPTIONS = ['cost', 'timeout', 'priority', 'group', 'signal']

/** Each signal has one listener for all its waiters, as adding one takes longer the more it has. */
const waitersOf = new WeakMap<AbortSignal, Set<Handle>>()

/** @internal */
export function wait<T>(
  kind: Operation,
  limiter: Handle,
  key: Keys,
  options: WaitOptions | number | undefined,
  read: Reader<T>,
): T | Promise<T> {
  const given: WaitOptions = typeof options === 'number' ? { cost: options } : convert.options(options, OPTIONS)
  const signal = given.signal ? signalOf(given.signal) : undefined
  const keys = convert.keys(key)
  const cost = convert.cost('cost', given.cost)
  const timeout = optional(seconds, 'timeout', given.timeout) ?? (kind === Operation.Hold && !signal ? 0 : Infinity)
  const priority = optional(number, 'priority', given.priority) ?? 0
  const group = optional(convert.name, 'group', given.group)
  const begin = () => {
    writer.start().word(kind).word(limiter).keys(keys).cost(cost).number(timeout).number(priority).text(group).finish()
    return quick.operate()
  }
  return queued(begin, read, signal)
}

/** @internal The result of an addon function that may join the queue. */
export function queued<T>(begin: () => Begun, read: Reader<T>, signal?: AbortSignal): T | Promise<T> {
  const readOrQueue: Reader<T | Promise<T>> = (text) =>
    numbers[Field.Status] < 0 ? sleepUntilServed(numbers[Field.Handle], read, signal) : read(text)
  return perform(begin, readOrQueue, signal) as T | Promise<T>
}

async function sleepUntilServed<T>(waiter: Handle, read: Reader<T>, signal?: AbortSignal): Promise<T> {
  const readIfServed: Reader<T | undefined> = (text) => (numbers[Field.Status] < 0 ? undefined : read(text))
  const next = () => addon.nextOfWaiter(waiter)
  if (signal) watch(signal, waiter)
  try {
    while (!signal?.aborted) {
      const step = perform(next, readIfServed)
      if (!(step instanceof Promise)) return step as T
      await step
    }
    throw aborted(signal)
  } finally {
    if (signal) unwatch(signal, waiter)
    addon.release(waiter)
  }
}

function watch(signal: AbortSignal, waiter: Handle): void {
  const waiters = waitersOf.get(signal) ?? new Set()
  if (waiters.size === 0) signal.addEventListener('abort', cancelAll)
  waitersOf.set(signal, waiters.add(waiter))
}

function unwatch(signal: AbortSignal, waiter: Handle): void {
  const waiters = waitersOf.get(signal)
  if (waiters?.delete(waiter) && waiters.size === 0) signal.removeEventListener('abort', cancelAll)
}

/** The last goes first, so that no turn passes to a waiter who is about to leave. */
function cancelAll(this: AbortSignal): void {
  for (const waiter of [...(waitersOf.get(this) ?? [])].reverse()) addon.cancelWaiter(waiter)
}

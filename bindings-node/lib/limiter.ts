import { setTimeout as sleep } from 'node:timers/promises'
import { addon, callingSite, type Handle, type NativeCost, own } from './addon'
import * as convert from './convert'
import { type Cost, type Key, number, optional, text } from './convert'
import {
  type Decision,
  type Reservation,
  readDecision,
  readOptionalDecision,
  readReservation,
  readStatus,
  type Status,
} from './decision'
import { aborted, ConfigError, typed } from './errors'
import { type Limit, nativeLimit } from './policy'
import { conclude, Field, native, numbers, perform, type Reader } from './results'
import { Store, storeHandle } from './store'

export interface LimiterOptions {
  /** What happens while the store is failing; `'local'` by default. */
  onStoreError?: 'local' | 'allow' | 'deny' | 'raise'
}

export interface TakeOptions {
  cost?: Cost
}

export interface WaitOptions extends TakeOptions {
  /** Seconds. */
  timeout?: number
  signal?: AbortSignal
}

const { takeDefault } = addon
const COST = ['cost']
const LONGEST_TIMER_MS = 2 ** 31 - 1

function costOf(options?: TakeOptions | number): NativeCost {
  return typeof options === 'number' ? options : convert.cost('cost', convert.options(options, COST).cost)
}

function signalOf(signal: unknown): AbortSignal {
  const isSignal = typeof (signal as AbortSignal | undefined)?.aborted === 'boolean'
  return isSignal ? (signal as AbortSignal) : convert.wrongType('signal', 'an AbortSignal', signal)
}

/** @internal */
export function refuseToBlock(isRemote: boolean, method: string): void {
  if (isRemote) throw new ConfigError(`${method}Sync would block on Redis; use await ${method}()`)
}

/** One policy, or a stack of them that admits a take only if all do. */
export class Limiter {
  /** The store that it counts in. With none given, the workers of a `cluster` share their counters. */
  readonly store: Store
  readonly #handle: Handle
  readonly #isRemote: boolean

  constructor(limit: Limit, store?: Store | null, options?: LimiterOptions) {
    const onStoreError = text('onStoreError', convert.options(options, ['onStoreError']).onStoreError ?? 'local')
    const given = optional(storeHandle, 'store', store)
    this.#handle = own(
      this,
      native(() => addon.limiter(nativeLimit('limit', limit), given, onStoreError, callingSite())),
    )
    this.store = store ?? new Store(() => addon.limiterStore(this.#handle))
    this.#isRemote = addon.isRemote(this.store.handle)
  }

  /** Takes the cost from `key` if it fits. A refused take charges nothing. Look at `.allowed`. */
  take(key: Key, options?: TakeOptions | number): Promise<Decision> {
    // Not `async`, which would wrap Redis's promise in another.
    try {
      return Promise.resolve(this.#take(key, options))
    } catch (error) {
      return Promise.reject(error)
    }
  }

  /** As `take`, for a store on this host. */
  takeSync(key: Key, options?: TakeOptions | number): Decision {
    refuseToBlock(this.#isRemote, 'take')
    return this.#take(key, options) as Decision
  }

  /** As `take`, but rejects with `DeadlineExceeded` or `Cancelled` when `signal` aborts. */
  async takeCtx(signal: AbortSignal, key: Key, options?: TakeOptions | number): Promise<Decision> {
    return this.#run('take', key, costOf(options), readDecision, signalOf(signal))
  }

  /** How `key` stands now, and whether a take would fit. Charges nothing. */
  async peek(key: Key): Promise<Decision> {
    return this.#run('peek', key, undefined, readDecision)
  }

  /** Gives the cost back to `key`, up to its capacity. */
  async refund(key: Key, options?: TakeOptions | number): Promise<Decision> {
    return this.#run('refund', key, costOf(options), readDecision)
  }

  /** Makes `key` as new, and lifts any block. */
  async reset(key: Key): Promise<Decision> {
    return this.#run('reset', key, undefined, readDecision)
  }

  /** Refuses `key` for that long, or for as long as it is blocked already. */
  async block(key: Key, seconds: number): Promise<Decision> {
    return this.#run('block', key, number('seconds', seconds), readDecision)
  }

  /** Takes an estimate, to `settle` when the real cost is known. */
  async reserve(key: Key, options?: TakeOptions | number): Promise<Reservation> {
    return this.#run('reserve', key, costOf(options), readReservation)
  }

  /**
   * Sleeps until the cost fits, takes it, and then sleeps out a leaky bucket's delay. Rejects at once
   * with `DeadlineExceeded`, charging nothing, if that would take longer than `timeout`. Under a
   * `ManualClock` it moves the clock in place of sleeping.
   */
  async wait(key: Key, options?: WaitOptions | number): Promise<Decision> {
    const { cost, timeout, signal } =
      typeof options === 'number' ? { cost: options } : convert.options(options, ['cost', 'timeout', 'signal'])
    const patience = optional(number, 'timeout', timeout)
    const pacer = native(() => addon.pacer(this.#handle, convert.key(key), convert.cost('cost', cost), patience))
    const readTurn = () => ({ seconds: numbers[Field.Pause], decision: readOptionalDecision() })
    try {
      for (;;) {
        const { seconds, decision } = await perform(() => addon.attempt(pacer), readTurn, signal && signalOf(signal))
        for (let left = Math.ceil(seconds * 1000); left > 0; left -= LONGEST_TIMER_MS) {
          await sleep(Math.min(left, LONGEST_TIMER_MS), undefined, { signal })
        }
        if (decision) return decision
      }
    } catch (error) {
      throw signal?.aborted ? aborted(signal) : error
    } finally {
      addon.release(pacer)
    }
  }

  #take(key: Key, options?: TakeOptions | number): Decision | Promise<Decision> {
    if (options !== undefined) return this.#run('take', key, costOf(options), readDecision)
    try {
      takeDefault(this.#handle, convert.key(key))
    } catch (error) {
      throw typed(error)
    }
    return conclude(undefined, readDecision)
  }

  #run<T>(command: string, key: Key, amount: NativeCost, read: Reader<T>, signal?: AbortSignal): T | Promise<T> {
    return perform(() => addon.runLimiter(this.#handle, command, convert.key(key), amount), read, signal)
  }
}

export interface PeriodOptions {
  /** Ends periods on multiples of the period in `timezone`, or in the system's zone. */
  align?: boolean
  timezone?: string
}

/**
 * go-zero's: at most `quota` takes of a key in each `period` seconds, from the key's first take. On Redis
 * it keeps go-zero's own counter at `keyPrefix + key`. A store failure is a `StoreError`, never a status.
 */
export class PeriodLimit {
  readonly store: Store
  readonly #handle: Handle
  readonly #isRemote: boolean

  constructor(period: number, quota: number, store: Store, keyPrefix: string, options?: PeriodOptions) {
    const { align, timezone } = convert.options(options, ['align', 'timezone'])
    const make = () =>
      addon.periodLimit(
        number('period', period),
        number('quota', quota),
        storeHandle('store', store),
        text('keyPrefix', keyPrefix),
        Boolean(align),
        optional(text, 'timezone', timezone),
      )
    this.#handle = own(this, native(make))
    this.store = store
    this.#isRemote = addon.isRemote(store.handle)
  }

  /** Counts one take of `key`, whether or not it is over the quota. */
  async take(key: Key): Promise<Status> {
    return this.#run('take', key, readStatus)
  }

  /** As `take`, for a store on this host. */
  takeSync(key: Key): Status {
    refuseToBlock(this.#isRemote, 'take')
    return this.#run('take', key, readStatus) as Status
  }

  /** As `take`, but rejects with `DeadlineExceeded` or `Cancelled` when `signal` aborts. */
  async takeCtx(signal: AbortSignal, key: Key): Promise<Status> {
    return this.#run('take', key, readStatus, signalOf(signal))
  }

  /** How `key` stands now. Counts nothing. */
  async peek(key: Key): Promise<Decision> {
    return this.#run('peek', key, readDecision)
  }

  /** Makes `key` as new. */
  async reset(key: Key): Promise<Decision> {
    return this.#run('reset', key, readDecision)
  }

  #run<T>(command: string, key: Key, read: Reader<T>, signal?: AbortSignal): T | Promise<T> {
    return perform(() => addon.runPeriodLimit(this.#handle, command, convert.key(key)), read, signal)
  }
}

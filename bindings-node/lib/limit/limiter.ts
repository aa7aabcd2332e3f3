import { addon, type Handle, type NativeCost } from '../addon'
import { quick, writer } from '../addon/arguments'
import { own } from '../addon/owners'
import { native, perform, pooled, type Reader } from '../addon/results'
import { type Seconds, seconds as toSeconds } from '../addon/seconds'
import * as convert from '../base/convert'
import { type Cost, type Keys, number, optional, signalOf, text } from '../base/convert'
import { placeOfCall } from '../base/place'
import { Operation } from '../native'
import { refuseToBlock, Store, storeHandle } from '../store'
import {
  type Decision,
  type Reservation,
  readDecision,
  readDecisions,
  readReservation,
  type Standing,
  type Usage,
} from './decision'
import { type Hold, readHold } from './hold'
import { type Limit, nativeLimit } from './policy'
import { type WaitOptions, wait } from './waiting'

export interface LimiterOptions {
  /** Names every policy that has no name. A name owns its counters, so a named limiter may be made for each call. */
  name?: string
  /** Where to count, if it is not given as an argument. */
  store?: Store | null
  /** What happens while the store is failing; `'local'` by default. */
  onStoreError?: 'local' | 'allow' | 'deny' | 'raise'
}

export interface TakeOptions {
  cost?: Cost
}

const OPTIONS = ['name', 'store', 'onStoreError']
const COST = ['cost']

function costOf(options?: TakeOptions | number): NativeCost | undefined {
  if (options === undefined || typeof options === 'number') return options
  return convert.cost('cost', convert.options(options, COST).cost)
}

/** One policy, or a stack of them that admits a take only if all do. */
export class Limiter {
  readonly #handle: Handle
  #store: Store | null | undefined
  #isRemote: boolean | undefined

  constructor(limit: Limit, options?: LimiterOptions)
  constructor(limit: Limit, store?: Store | null, options?: LimiterOptions)
  constructor(limit: Limit, second?: Store | LimiterOptions | null, third?: LimiterOptions) {
    const isOptions = third === undefined && typeof second === 'object' && second !== null && convert.isPlain(second)
    const options = isOptions
      ? (second as LimiterOptions)
      : { store: second as Store, ...convert.options(third, OPTIONS) }
    const { name, store, onStoreError } = convert.options(options, OPTIONS)
    const make = () =>
      addon.limiter(
        nativeLimit('limit', limit),
        optional(storeHandle, 'store', store),
        optional(text, 'name', name),
        text('onStoreError', onStoreError ?? 'local'),
        name ? undefined : placeOfCall(new.target),
      )
    this.#handle = own(this, native(make))
    this.#store = store
  }

  /** The store that it counts in. With none given, the workers and threads of a program share their counters. */
  get store(): Store {
    this.#store ??= new Store(() => addon.storeOf(this.#handle))
    return this.#store
  }

  /** Takes the cost from `key` if it fits. A refused take charges nothing. Look at `.allowed`. */
  take(key: Keys, options?: TakeOptions | number): Promise<Decision> {
    // Not `async`, which would wrap Redis's promise in another.
    try {
      return Promise.resolve(this.#run(Operation.Take, key, costOf(options), readDecision))
    } catch (error) {
      return Promise.reject(error)
    }
  }

  /** As `take`, for a store on this host. */
  takeSync(key: Keys, options?: TakeOptions | number): Decision {
    this.#isRemote ??= addon.isRemote(this.#handle)
    refuseToBlock(this.#isRemote, 'take')
    return this.#run(Operation.Take, key, costOf(options), readDecision) as Decision
  }

  /** As `take`, but rejects with `DeadlineExceeded` or `Cancelled` when `signal` aborts. */
  async takeCtx(signal: AbortSignal, key: Keys, options?: TakeOptions | number): Promise<Decision> {
    return this.#run(Operation.Take, key, costOf(options), readDecision, signalOf(signal))
  }

  /** How `key` stands now, and whether a take would fit. Charges nothing. */
  async peek(key: Keys): Promise<Decision> {
    return this.#run(Operation.Peek, key, undefined, readDecision)
  }

  /** How `key` stands under each policy, in order. Charges nothing. */
  async usage(key: Keys): Promise<Usage[]> {
    return this.#run(Operation.Usage, key, undefined, readDecisions)
  }

  /** The keys that are refused or nearest their limits now, busiest first. */
  top(count = 20): Promise<Standing[]> {
    return pooled(() => addon.limiterTop(this.#handle, number('count', count)))
  }

  /** Gives the cost back to `key`, up to its capacity. */
  async refund(key: Keys, options?: TakeOptions | number): Promise<Decision> {
    return this.#run(Operation.Refund, key, costOf(options), readDecision)
  }

  /** Makes `key` as new, and lifts any block. */
  async reset(key: Keys): Promise<Decision> {
    return this.#run(Operation.Reset, key, undefined, readDecision)
  }

  /** Refuses `key` for that long, or for as long as it is blocked already. */
  async block(key: Keys, seconds: Seconds): Promise<Decision> {
    return this.#run(Operation.Block, key, toSeconds('seconds', seconds), readDecision)
  }

  /** Gives `key` another limit for that long, or with `null` ends that. Name the `policy` if there are several. */
  async override(
    key: string | number,
    limit: number | null,
    seconds?: Seconds,
    options?: { policy?: string },
  ): Promise<Usage[]> {
    const policy = convert.optional(convert.text, 'policy', convert.options(options, ['policy']).policy)
    const given = [convert.newLimit(limit), convert.optional(toSeconds, 'seconds', seconds), policy] as const
    return perform(() => addon.limiterOverride(this.#handle, convert.keys(key), ...given), readDecisions)
  }

  /** Takes an estimate, to `settle` when the real cost is known. */
  async reserve(key: Keys, options?: TakeOptions | number): Promise<Reservation> {
    return this.#run(Operation.Reserve, key, costOf(options), readReservation)
  }

  /**
   * Waits in the queue until the cost fits, reserves it, and holds any slots until `release()` or the end of an
   * `await using`.
   *
   * A higher `priority` goes first. Within one, groups take turns and share by cost, and within a `group` callers go in
   * the order in which they came. Rejects with `DeadlineExceeded`, with nothing used, at the `timeout` or as soon as it
   * is clear that the wait would pass it. Under a `ManualClock` it moves the clock in place of sleeping.
   */
  async turn(key: Keys, options?: WaitOptions | number): Promise<Hold> {
    return wait(Operation.Turn, this.#handle, key, options, readHold)
  }

  /** Calls `work` in a `turn`, which ends when that has returned or thrown. */
  async run<T>(key: Keys, work: (turn: Hold) => T, options?: WaitOptions | number): Promise<Awaited<T>> {
    if (typeof work !== 'function') convert.wrongType('what to run', 'a function', work)
    const turn = await this.turn(key, options)
    try {
      return await work(turn)
    } finally {
      await turn.release()
    }
  }

  /** As `turn`, for a call that holds no slot and is not settled. */
  async wait(key: Keys, options?: WaitOptions | number): Promise<Decision> {
    return wait(Operation.Wait, this.#handle, key, options, readDecision)
  }

  /**
   * As `reserve`, and keeps the slots of `Policy.concurrent` until `release()` or the end of an `await using`.
   * Look at `.allowed`. With a `timeout` or a `signal` it waits for room, as `turn` does.
   */
  async hold(key: Keys, options?: WaitOptions | number): Promise<Hold> {
    return wait(Operation.Hold, this.#handle, key, options, readHold)
  }

  /** How many callers in this process wait with `key`. */
  waiting(key: Keys): number {
    return native(() => addon.waiting(this.#handle, convert.keys(key)))
  }

  /** `amount` is a cost, or a block's seconds. */
  #run<T>(operation: Operation, key: Keys, amount: NativeCost | undefined, read: Reader<T>, signal?: AbortSignal) {
    const keys = convert.keys(key)
    const begin = () => {
      writer.start().word(operation).word(this.#handle).keys(keys)
      if (operation === Operation.Block) writer.cost(undefined).number(amount as number)
      else writer.cost(amount)
      writer.finish()
      return quick.operate()
    }
    return perform(begin, read, signal)
  }
}

import { addon, type Handle } from '../addon'
import { own } from '../addon/owners'
import { native, perform, type Reader } from '../addon/results'
import { type Seconds, seconds as toSeconds } from '../addon/seconds'
import * as convert from '../base/convert'
import { type Key, number, optional, signalOf, text } from '../base/convert'
import { refuseToBlock, type Store, storeHandle } from '../store'
import { type Decision, readDecision, readStatus, type Status } from './decision'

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

  constructor(period: Seconds, quota: number, store: Store, keyPrefix: string, options?: PeriodOptions) {
    const { align, timezone } = convert.options(options, ['align', 'timezone'])
    const make = () =>
      addon.periodLimit(
        toSeconds('period', period),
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
    return this.#run(addon.periodTake, key, readStatus)
  }

  /** As `take`, for a store on this host. */
  takeSync(key: Key): Status {
    refuseToBlock(this.#isRemote, 'take')
    return this.#run(addon.periodTake, key, readStatus) as Status
  }

  /** As `take`, but rejects with `DeadlineExceeded` or `Cancelled` when `signal` aborts. */
  async takeCtx(signal: AbortSignal, key: Key): Promise<Status> {
    return this.#run(addon.periodTake, key, readStatus, signalOf(signal))
  }

  /** How `key` stands now. Counts nothing. */
  async peek(key: Key): Promise<Decision> {
    return this.#run(addon.periodPeek, key, readDecision)
  }

  /** Makes `key` as new. */
  async reset(key: Key): Promise<Decision> {
    return this.#run(addon.periodReset, key, readDecision)
  }

  #run<T>(call: typeof addon.periodTake, key: Key, read: Reader<T>, signal?: AbortSignal): T | Promise<T> {
    return perform(() => call(this.#handle, convert.key(key)), read, signal)
  }
}

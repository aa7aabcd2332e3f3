import { addon, type Handle } from '../addon'
import { own } from '../addon/owners'
import { native, nothing, perform } from '../addon/results'
import { type Seconds, seconds as toSeconds } from '../addon/seconds'
import { number, optional, options, text, wrongType } from '../base/convert'
import { ConfigError } from '../base/errors'
import { type Credentials, credentialsProvider } from './credentials'

/** A clock that moves only when told to, for tests. */
export class ManualClock {
  /** @internal */
  readonly handle: Handle

  constructor(unixSeconds: number) {
    this.handle = own(
      this,
      native(() => addon.manualClock(number('unixSeconds', unixSeconds))),
    )
  }

  /** Moves the clock forward, or back if `seconds` is negative. */
  advance(seconds: Seconds): void {
    native(() => addon.advanceClock(this.handle, toSeconds('seconds', seconds)))
  }

  /** The clock's time in Unix seconds. */
  now(): number {
    return addon.advanceClock(this.handle, 0)
  }
}

function clockHandle(name: string, clock: unknown): Handle {
  return clock instanceof ManualClock ? clock.handle : wrongType(name, 'a ManualClock', clock)
}

/** @internal */
export function storeHandle(name: string, store: unknown): Handle {
  return store instanceof Store ? store.handle : wrongType(name, 'a MemoryStore, a SharedStore or a RedisStore', store)
}

/** @internal */
export function refuseToBlock(isRemote: boolean, method: string): void {
  if (isRemote) throw new ConfigError(`${method}Sync would block on Redis; use await ${method}()`)
}

/** Where counters live: a `MemoryStore`, a `SharedStore` or a `RedisStore`. */
export class Store {
  /** @internal */
  readonly handle: Handle

  /** @internal */
  constructor(open: () => Handle) {
    this.handle = own(this, native(open))
  }

  /** Rejects with a `StoreError` unless the store can count, now. */
  async ping(): Promise<void> {
    return perform(() => addon.ping(this.handle), nothing)
  }

  toString(): string {
    return addon.describeStore(this.handle)
  }
}

export interface MemoryOptions {
  /** How many live keys the store is sure to hold; a million by default. */
  maxKeys?: number
  clock?: ManualClock
}

function memoryOptions(given?: MemoryOptions) {
  const { maxKeys, clock } = options(given, ['maxKeys', 'clock'])
  return [optional(clockHandle, 'clock', clock), optional(number, 'maxKeys', maxKeys)] as const
}

/** Counters in this process's memory. */
export class MemoryStore extends Store {
  constructor(settings?: MemoryOptions) {
    super(() => addon.memoryStore(...memoryOptions(settings)))
  }
}

/** Counters in shared memory, for every process of one user on one Linux host. */
export class SharedStore extends Store {
  constructor(name: string, settings?: MemoryOptions) {
    super(() => addon.sharedStore(text('name', name), ...memoryOptions(settings)))
  }

  /** Deletes the store of this name. Processes that have it open keep the old one. */
  static remove(name: string): void {
    native(() => addon.removeSharedStore(text('name', name)))
  }
}

export interface RedisOptions {
  /** What keys start with; `ratewell:` by default. */
  prefix?: string
  /** The longest that a call waits, in seconds; 0.25 by default. */
  timeout?: Seconds
  /** For tokens that expire. It is asked before connecting, once a minute, and after Redis has refused a login. */
  credentials?: () => Credentials | Promise<Credentials>
  clock?: ManualClock
}

/** Counters in Redis. It connects on first use, and needs no closing. */
export class RedisStore extends Store {
  constructor(url: string, settings?: RedisOptions) {
    const { prefix, timeout, clock, credentials } = options(settings, ['prefix', 'timeout', 'clock', 'credentials'])
    super(() =>
      addon.redisStore(
        text('url', url),
        optional(text, 'prefix', prefix),
        optional(toSeconds, 'timeout', timeout),
        optional(clockHandle, 'clock', clock),
        optional(credentialsProvider, 'credentials', credentials),
      ),
    )
  }
}

import { addon, type Handle, type NativeLimit } from '../addon'
import { own } from '../addon/owners'
import { native } from '../addon/results'
import { type Seconds, seconds as toSeconds } from '../addon/seconds'
import { camelCased, list, number, optional, options, pairs, text, words, wrongType } from '../base/convert'

/** A policy, a rate such as `'10/second; 1000/day'`, or a list of those. */
export type Limit = Policy | string | readonly (Policy | string)[]
export type KeyType = 'ip' | 'user' | 'apikey' | 'clientid' | 'header' | 'global'

/** @internal */
export function nativeLimit(name: string, limit: unknown): NativeLimit {
  return list(limit).map((item) => {
    if (item instanceof Policy) return item.handle
    return typeof item === 'string' ? item : wrongType(name, "a Policy or a rate such as '100/minute'", item)
  })
}

/** All that a policy was given. Times are seconds. */
export interface PolicySettings {
  /** As a config spells it, such as `token-bucket`. A calendar is a `fixed-window`. */
  algorithm: string
  limit: number
  /** Absent for a calendar and for slots. */
  window?: number
  calendar?: string
  lease?: number
  aligned: boolean
  timezone?: string
  burst?: number
  name?: string
  keyType?: string
  keyHeader?: string
  addressCeiling?: number
  message?: string
  headers: [string, string][]
  cost: number
  /** Empty for all of them. */
  methods: string[]
  exemptNetworks: string[]
  maxDelay?: number
  blockFor?: number
  /** Present if only failures count: the statuses that are not failures. */
  success?: number[]
  shadow: boolean
  prefetch: boolean
}

const SETTINGS = {
  enumerable: true,
  get(this: Policy) {
    const given = JSON.parse(addon.policyJson(this.handle), (_, value) =>
      value?.nanos === undefined ? (value ?? undefined) : value.secs + value.nanos / 1e9,
    )
    return Object.freeze(camelCased(given))
  },
}

/** One limit. Start from an algorithm and refine: each step checks its input and returns a new policy. */
export class Policy {
  /** All that it was given. This is its only own property, so that deep equality compares policies by value. */
  declare readonly settings: Readonly<PolicySettings>
  readonly #handle: Handle

  private constructor(make: () => Handle) {
    this.#handle = own(this, native(make))
    Object.defineProperty(this, 'settings', SETTINGS)
  }

  /** @internal */
  get handle(): Handle {
    return this.#handle
  }

  /** A fixed window for each rate in such as `'100/day; 5/minute'`. */
  static parse(rates: string): Policy[] {
    return native(() => addon.parseRates(text('rates', rates))).map((handle) => new Policy(() => handle))
  }

  private static of(algorithm: typeof addon.fixedWindow, limit: number, window: Seconds): Policy {
    return new Policy(() => algorithm(number('limit', limit), toSeconds('window', window)))
  }

  private refine<Args extends unknown[]>(step: (policy: Handle, ...args: Args) => Handle, ...args: Args): Policy {
    return new Policy(() => step(this.handle, ...args))
  }

  /** A bucket that starts full and refills continuously at `limit` every `window` seconds. */
  static tokenBucket(limit: number, window: Seconds): Policy {
    return Policy.of(addon.tokenBucket, limit, window)
  }

  /** A bucket that holds `limit`, drains in `window` seconds, and tells each caller its delay. */
  static leakyBucket(limit: number, window: Seconds): Policy {
    return Policy.of(addon.leakyBucket, limit, window)
  }

  /** `limit` in the `window` seconds from a key's first admitted take. */
  static fixedWindow(limit: number, window: Seconds): Policy {
    return Policy.of(addon.fixedWindow, limit, window)
  }

  /** `limit` in the last `window` seconds, estimated from two weighted counters. */
  static slidingWindow(limit: number, window: Seconds): Policy {
    return Policy.of(addon.slidingWindow, limit, window)
  }

  /** Exactly `limit` in any span of `window` seconds. It keeps each take's time, so `limit` is at most 10,000. */
  static slidingLog(limit: number, window: Seconds): Policy {
    return Policy.of(addon.slidingLog, limit, window)
  }

  /** `limit` holders at once. One that is dead or cut off for `lease` seconds, 30 by default, loses its slot. */
  static concurrent(limit: number, lease?: Seconds | { lease?: Seconds }): Policy {
    const seconds = typeof lease === 'object' && lease !== null ? options(lease, ['lease']).lease : lease
    return new Policy(() => addon.concurrent(number('limit', limit), optional(toSeconds, 'lease', seconds)))
  }

  /** `limit` in each day, week or month of `timezone`, or of the system's zone. */
  static calendar(limit: number, unit: 'day' | 'week' | 'month', timezone?: string | { timezone?: string }): Policy {
    const isOptions = typeof timezone === 'object' && timezone !== null
    const zone = optional(text, 'timezone', isOptions ? options(timezone, ['timezone']).timezone : timezone)
    return new Policy(() => addon.calendar(number('limit', limit), text('unit', unit), zone))
  }

  /** Ends a fixed window on multiples of its length in `timezone`, or in the system's zone. */
  align(timezone?: string): Policy {
    return this.refine(addon.withAlignment, optional(text, 'timezone', timezone))
  }

  /** A token bucket's capacity; 0 or less means the limit. */
  burst(burst: number): Policy {
    return this.refine(addon.withBurst, number('burst', burst))
  }

  /** Policies of one name, algorithm and window share their counters, whatever their limits. */
  named(name: string): Policy {
    return this.refine(addon.withName, text('name', name))
  }

  /** What tells HTTP clients apart. `'header'` needs the header's name. */
  keyBy(keyType: KeyType, keyHeader?: string): Policy {
    return this.refine(addon.withKeyType, text('keyType', keyType), optional(text, 'keyHeader', keyHeader))
  }

  /** The body of a 429: text, or an object to send as JSON. */
  message(message: string | object): Policy {
    return this.refine(
      addon.withMessage,
      typeof message === 'object' ? JSON.stringify(message) : text('message', message),
    )
  }

  /** Adds headers to a 429. */
  headers(headers: Record<string, string | number> | Iterable<readonly [string, string | number]>): Policy {
    return this.refine(
      addon.withHeaders,
      pairs('headers', headers).map(([name, value]): [string, string] => [name, String(value)]),
    )
  }

  /** What a take costs when the caller states no cost. */
  cost(cost: number): Policy {
    return this.refine(addon.withCost, number('cost', cost))
  }

  /** Applies the policy only to these HTTP methods. HEAD counts as GET. */
  methods(...methods: (string | readonly string[])[]): Policy {
    return this.refine(addon.withMethods, words('methods', methods.flatMap(list)))
  }

  /** Lifts the policy for HTTP clients in these networks, such as `10.0.0.0/8`. */
  exemptNetworks(...networks: (string | readonly string[])[]): Policy {
    return this.refine(addon.withExemptNetworks, words('exemptNetworks', networks.flatMap(list)))
  }

  /** Makes middleware hold each request for a leaky bucket's delay, and refuse one that would wait longer. */
  maxDelay(seconds: Seconds): Policy {
    return this.refine(addon.withMaxDelay, toSeconds('maxDelay', seconds))
  }

  /** Locks a key out for this long once it goes over. */
  blockFor(seconds: Seconds): Policy {
    return this.refine(addon.withBlockFor, toSeconds('blockFor', seconds))
  }

  /**
   * Charges each HTTP request first, and refunds it if the handler reports a success or its status is in `success`:
   * statuses, classes such as `'2xx'`, or ranges such as `'200-303'`.
   */
  countFailures(...success: (number | string | readonly (number | string)[])[]): Policy {
    const asText = (status: unknown) => (typeof status === 'number' ? String(status) : text('success', status))
    return this.refine(addon.withSuccess, success.flatMap(list).map(asText))
  }

  /** How many allowances one address gets across the keys that it sends; 10 by default. `false` is for verified keys. */
  addressCeiling(allowances: number | false): Policy {
    return this.refine(
      addon.withAddressCeiling,
      allowances === false ? undefined : number('addressCeiling', allowances),
    )
  }

  /** Counts and reports what the policy would refuse, and refuses nothing. */
  shadow(shadow = true): Policy {
    return this.refine(addon.withShadow, Boolean(shadow))
  }

  /** Lets a process take a busy key's units from Redis in batches. For a fixed window or a calendar. */
  prefetch(): Policy {
    return this.refine(addon.withPrefetch)
  }

  get algorithm(): string {
    return this.settings.algorithm
  }

  get limit(): number {
    return this.settings.limit
  }

  /** Seconds. A calendar and slots have none. */
  get window(): number | undefined {
    return this.settings.window
  }

  get name(): string | undefined {
    return this.settings.name
  }

  /** Whether `other` is a policy with the same settings. */
  equals(other: unknown): boolean {
    return other instanceof Policy && addon.areEqual(this.handle, other.handle)
  }

  toString(): string {
    return `Policy(${addon.describePolicy(this.handle)})`
  }

  [Symbol.for('nodejs.util.inspect.custom')](): string {
    return this.toString()
  }
}

import { addon, type Handle, type NativeLimit, own } from './addon'
import { list, number, optional, options, pairs, text, words, wrongType } from './convert'
import { native } from './results'

/** A policy, a rate such as `'10/second; 1000/day'`, or a list of those. */
export type Limit = Policy | string | readonly (Policy | string)[]
export type KeyType = 'ip' | 'user' | 'apikey' | 'clientid' | 'header'

/** @internal */
export function nativeLimit(name: string, limit: unknown): NativeLimit {
  return list(limit).map((item) => {
    if (item instanceof Policy) return item.handle
    return typeof item === 'string' ? item : wrongType(name, "a Policy or a rate such as '100/minute'", item)
  })
}

/** One limit. Start from an algorithm and refine: each step checks its input and returns a new policy. */
export class Policy {
  /** @internal */
  readonly handle: Handle

  private constructor(make: () => Handle) {
    this.handle = own(this, native(make))
  }

  private static of(algorithm: typeof addon.fixedWindow, limit: number, window: number): Policy {
    return new Policy(() => algorithm(number('limit', limit), number('window', window)))
  }

  private refine<Args extends unknown[]>(step: (policy: Handle, ...args: Args) => Handle, ...args: Args): Policy {
    return new Policy(() => step(this.handle, ...args))
  }

  /** A bucket that starts full and refills continuously at `limit` every `window` seconds. */
  static tokenBucket(limit: number, window: number): Policy {
    return Policy.of(addon.tokenBucket, limit, window)
  }

  /** A bucket that holds `limit`, drains in `window` seconds, and tells each caller its delay. */
  static leakyBucket(limit: number, window: number): Policy {
    return Policy.of(addon.leakyBucket, limit, window)
  }

  /** `limit` in the `window` seconds from a key's first admitted take. */
  static fixedWindow(limit: number, window: number): Policy {
    return Policy.of(addon.fixedWindow, limit, window)
  }

  /** `limit` in the last `window` seconds, estimated from two weighted counters. */
  static slidingWindow(limit: number, window: number): Policy {
    return Policy.of(addon.slidingWindow, limit, window)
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
  maxDelay(seconds: number): Policy {
    return this.refine(addon.withMaxDelay, number('maxDelay', seconds))
  }

  /** Locks a key out for this long once it goes over. */
  blockFor(seconds: number): Policy {
    return this.refine(addon.withBlockFor, number('blockFor', seconds))
  }

  /** Charges each HTTP request first, and refunds it if its status is in `success` or the handler reports a success. */
  countFailures(...success: (number | readonly number[])[]): Policy {
    return this.refine(
      addon.withSuccess,
      success.flatMap(list).map((status) => number('success', status)),
    )
  }

  /** Counts and reports what the policy would refuse, and refuses nothing. */
  shadow(shadow = true): Policy {
    return this.refine(addon.withShadow, Boolean(shadow))
  }

  toString(): string {
    return `Policy(${addon.describeLimit([this.handle])})`
  }
}

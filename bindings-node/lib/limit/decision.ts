import { addon, type Begun, type Handle } from '../addon'
import { numbers } from '../addon/arrays'
import { ownedInBatch } from '../addon/owners'
import { nothing, perform } from '../addon/results'
import * as convert from '../base/convert'
import { Field } from '../native'

/** How a take ended, with go-zero's numbers. */
export const Status = Object.freeze({
  /** Refused without being counted: the store failed under `onStoreError: 'deny'`. */
  UNKNOWN: 0,
  /** Allowed, and something remains. */
  ALLOWED: 1,
  /** Allowed, and nothing remains. */
  HIT_QUOTA: 2,
  /** Refused. */
  OVER_QUOTA: 3,
} as const)
export type Status = (typeof Status)[keyof typeof Status]

/** Whether a take is allowed, and how its key stands under the tightest policy. Times are seconds. */
export interface Decision {
  readonly allowed: boolean
  readonly status: Status
  /** The policy's limit, whatever its burst. */
  readonly limit: number
  /** Whole units left. */
  readonly remaining: number
  /** The time until this cost fits: 0 if it was allowed, `Infinity` if it never will. */
  readonly retryAfter: number
  /** The time until the key is as new. */
  readonly resetAfter: number
  /** How long to wait before going ahead, so as to leave a leaky bucket evenly spaced. */
  readonly delay: number
  /** Whether this was decided without the store, which had failed. */
  readonly degraded: boolean
  /** Whether a shadow policy would have refused. */
  readonly shadowed: boolean
  /** The name of the tightest policy, or its rate if it has no name. */
  readonly policy: string
}

/** How a key stands under one policy. */
export interface Usage extends Decision {
  /** If the limit is an override's, the time until that ends. */
  readonly overriddenFor?: number
}

/** How one client stands under one policy. Times are seconds. */
export interface Standing {
  policy: string
  /** As `usage`, `reset` and `block` take it. */
  key: string
  used: number
  limit: number
  remaining: number
  refused: boolean
  /** Whether the policy only counts, and refuses nothing. */
  shadow: boolean
  /** 0 if it is not blocked. */
  blockedFor: number
  /** 0 if it has no override. */
  overriddenFor: number
  resetAfter: number
}

/** A decision whose charge can be corrected, once. Left unsettled, the charge stands. */
export interface Reservation extends Decision {
  /** Corrects the charge to `actual`. Less is refunded, and more becomes debt. */
  settle(actual: convert.Cost): Promise<void>
}

let policySerial = -1
let policy = ''

/** @internal */
export function readStatus(): Status {
  return numbers[Field.Status] as Status
}

/** @internal */
export function readDecision(): Decision {
  if (policySerial !== numbers[Field.PolicySerial]) {
    policySerial = numbers[Field.PolicySerial]
    policy = addon.lastPolicy()
  }
  return decisionOf(numbers, policy)
}

/** @internal */
export function readDecisions(text: Begun): Usage[] {
  const rows: [string, (number | null)[], number][] = JSON.parse(text as string)
  return rows.map(([policy, fields, overriddenFor]) => {
    const numbers = Float64Array.from(fields, (field) => field ?? Infinity)
    return { ...decisionOf(numbers, policy), ...(overriddenFor > 0 && { overriddenFor }) }
  })
}

function decisionOf(numbers: Float64Array, policy: string): Decision {
  const status = numbers[Field.Status] as Status
  return {
    allowed: status === Status.ALLOWED || status === Status.HIT_QUOTA,
    status,
    limit: numbers[Field.Limit],
    remaining: numbers[Field.Remaining],
    retryAfter: numbers[Field.RetryAfter],
    resetAfter: numbers[Field.ResetAfter],
    delay: numbers[Field.Delay],
    degraded: numbers[Field.Degraded] === 1,
    shadowed: numbers[Field.Shadowed] === 1,
    policy,
  }
}

/** @internal */
export function readOptionalDecision(): Decision | null {
  return numbers[Field.Status] < 0 ? null : readDecision()
}

/** @internal Of a reservation or a hold. */
export async function settle(charged: Handle, actual: convert.Cost): Promise<void> {
  return perform(() => addon.settle(charged, convert.actualCost(actual)), nothing)
}

/** @internal */
export function readReservation(): Reservation {
  // The function refers to the owner, since it may be kept without its object.
  const owner = ownedInBatch(numbers[Field.Handle])
  return Object.assign(readDecision(), { settle: (actual: convert.Cost) => settle(owner.handle, actual) })
}

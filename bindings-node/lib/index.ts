/** A rate limiter that is right by default and stays up when Redis is down. */

import { addon } from './addon'
import { native } from './addon/results'
import { type Seconds, seconds as toSeconds } from './addon/seconds'

export { type Logger, setLogger } from './addon/log'
export type { Seconds } from './addon/seconds'
export type { Cost, Key, Keys } from './base/convert'
export { Cancelled, ConfigError, DeadlineExceeded, RatewellError, StoreError, UnknownCode } from './base/errors'
export {
  type ControlOptions,
  extractKey,
  Gate,
  type GateOptions,
  type Overrides,
} from './http/gate'
export { Passage } from './http/passage'
export type { Message, Request } from './http/request'
export type { Header, Verdict } from './http/verdict'
export { type Decision, type Reservation, type Standing, Status, type Usage } from './limit/decision'
export type { Hold } from './limit/hold'
export {
  Limiter,
  type LimiterOptions,
  type TakeOptions,
} from './limit/limiter'
export { PeriodLimit, type PeriodOptions } from './limit/period'
export { type KeyType, type Limit, Policy, type PolicySettings } from './limit/policy'
export type { WaitOptions } from './limit/waiting'
export { type Metrics, metrics, type PolicyCounts } from './metrics'
export {
  ManualClock,
  type MemoryOptions,
  MemoryStore,
  type RedisOptions,
  RedisStore,
  SharedStore,
  Store,
} from './store'
export type { Credentials } from './store/credentials'
export { type ScopeOptions, type Turn, Upstream, type UpstreamOptions } from './upstream'

/** Turns every limiter and gate of this process off, or on again. For an app's own tests. */
export function setEnabled(enabled: boolean): void {
  addon.setEnabled(Boolean(enabled))
}

/** Moves the clock of every default store of this process forward, until `resetAll`. For an app's own tests. */
export function advanceAll(seconds: Seconds): void {
  native(() => addon.advanceAll(toSeconds('seconds', seconds)))
}

/** Empties every default store of this process, and forgets which limiters were made. For an app's own tests. */
export function resetAll(): void {
  addon.resetAll()
}

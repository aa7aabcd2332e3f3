/** A rate limiter that is right by default and stays up when Redis is down. */

import { addon } from './addon'

export type { Cost, Key, Keys } from './convert'
export type { Credentials } from './credentials'
export { type Decision, type Reservation, Status } from './decision'
export { Cancelled, ConfigError, DeadlineExceeded, RatewellError, StoreError, UnknownCode } from './errors'
export { type ControlOptions, extractKey, Gate, type GateOptions, type GlobalRuleUse, type Overrides } from './gate'
export type { Hold } from './hold'
export {
  Limiter,
  type LimiterOptions,
  type TakeOptions,
  type WaitOptions,
} from './limiter'
export { type Logger, setLogger } from './log'
export { type Metrics, metrics, type PolicyCounts } from './metrics'
export type { PolicySettings, Standing } from './native'
export type { Passage as RateLimitState } from './passage'
export { Passage, type PassageOverrides } from './passage'
export { PeriodLimit, type PeriodOptions } from './period'
export { type KeyType, type Limit, Policy } from './policy'
export type { Message, Request } from './request'
export {
  ManualClock,
  type MemoryOptions,
  MemoryStore,
  type RedisOptions,
  RedisStore,
  SharedStore,
  Store,
} from './store'
export type { Header, Verdict } from './verdict'

/** Turns every limiter and gate of this process off, or on again. For an app's own tests. */
export function setEnabled(enabled: boolean): void {
  addon.setEnabled(Boolean(enabled))
}

/** Empties every default store of this process, and forgets which limiters were made. For an app's own tests. */
export function resetAll(): void {
  addon.resetAll()
}

/** A rate limiter that is right by default and stays up when Redis is down. */

import { addon } from './addon'

export type { Cost, Key } from './convert'
export { type Decision, type Reservation, Status } from './decision'
export { Cancelled, ConfigError, DeadlineExceeded, RatewellError, StoreError, UnknownCode } from './errors'
export { extractKey, Gate, type GateOptions, type Overrides, type Request } from './gate'
export {
  Limiter,
  type LimiterOptions,
  type TakeOptions,
  type WaitOptions,
} from './limiter'
export { type Logger, setLogger } from './log'
export { type Metrics, metrics, type PolicyCounts } from './metrics'
export { PeriodLimit, type PeriodOptions } from './period'
export { type KeyType, type Limit, Policy } from './policy'
export type { RateLimitState } from './state'
export {
  ManualClock,
  type MemoryOptions,
  MemoryStore,
  type RedisOptions,
  RedisStore,
  SharedStore,
  Store,
} from './store'
export type { Verdict } from './verdict'

/** Turns every limiter and gate of this process off, or on again. For an app's own tests. */
export function setEnabled(enabled: boolean): void {
  addon.setEnabled(Boolean(enabled))
}

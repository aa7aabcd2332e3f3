import { addon } from './addon'
import { camelCased } from './base/convert'

/** One policy's takes. */
export interface PolicyCounts {
  allowed: number
  refused: number
  /** Would have been refused, were this not a shadow policy. */
  shadowRefused: number
  /** Turned away because the store had failed. */
  unavailable: number
  /** Of all those, the ones decided without the store. */
  degraded: number
}

/** Times in seconds. Each bucket is a bound and how many took no longer. */
interface Histogram {
  count: number
  sum: number
  buckets: [number, number][]
}

export interface Metrics {
  /** Whether these are the totals of all workers of a cluster, or this process's alone. */
  shared: boolean
  policies: Record<string, PolicyCounts>
  /** Live keys that a full store gave up. */
  evictions: number
  /** Calls that the store failed, or that were not made because it was down. */
  storeErrors: number
  /** The calls that providers refused, by the upstream's name. */
  upstreamRefusals: Record<string, number>
  /** Round trips to Redis. */
  storeLatency: Histogram
  /** The waits that ended in a turn or a timeout. */
  waits: Histogram
}

/** @internal One metric, as an exporter takes it. */
export interface Family {
  name: string
  help: string
  kind: 'counter' | 'histogram'
  samples: { suffix: string; labels: Record<string, string>; value: number }[]
}

/** What has been counted so far. */
export function metrics(): Metrics {
  const snapshot = JSON.parse(addon.metricsJson())
  const policies = Object.entries<object>(snapshot.policies).map(([name, counts]) => [name, camelCased(counts)])
  return { ...camelCased(snapshot), policies: Object.fromEntries(policies) } as Metrics
}

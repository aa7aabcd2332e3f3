/** Ratewell's metrics for prom-client. */

import type { Metric, Registry } from 'prom-client'
import { addon } from './addon'

interface Family {
  name: string
  help: string
  kind: 'counter' | 'histogram'
  samples: { suffix: string; labels: Record<string, string>; value: number }[]
}

const families = (): Family[] => JSON.parse(addon.metricFamiliesJson())

/** Adds Ratewell's metrics to `registry`. In a cluster, any worker reports the totals of all. */
export function registerMetrics(registry: Pick<Registry, 'registerMetric'>): void {
  families().forEach(({ name, help, kind }, index) => {
    // Every worker has the totals already, so `AggregatorRegistry` must not add them up.
    const about = { name: kind === 'counter' ? `${name}_total` : name, help, type: kind, aggregator: 'first' }
    const values = () =>
      families()[index].samples.map(({ suffix, labels, value }) => ({
        ...(kind === 'histogram' && { metricName: name + suffix }),
        labels,
        value,
      }))
    // The registry renames a counter in place for OpenMetrics.
    const metric = {
      ...about,
      reset() {},
      get: async (): Promise<object> => ({ ...about, name: metric.name, values: values() }),
    }
    registry.registerMetric(metric as unknown as Metric)
  })
}

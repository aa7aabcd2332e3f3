// One sample of one Node contestant: takes.js SECONDS NAME IN_FLIGHT [REDIS_URL]. It prints JSON.

const [seconds, name, inFlight, url] = process.argv.slice(2)
const KEYS = Array.from({ length: 10_000 }, (_, number) => `user:${number}`)
const LIMIT = 1e9

/** A function of a key, and a function that tells from its result that it was allowed. */
function contestant() {
  if (name === 'rate-limiter-flexible') {
    const { RateLimiterMemory, RateLimiterRedis } = require('rate-limiter-flexible')
    const options = { points: LIMIT, duration: 3600 }
    const limiter = url
      ? new RateLimiterRedis({ ...options, storeClient: new (require('ioredis'))(url) })
      : new RateLimiterMemory(options)
    return [(key) => limiter.consume(key), (result) => result.remainingPoints > 0]
  }
  if (name === 'express-rate-limit') {
    const store = new (require('express-rate-limit').MemoryStore)()
    store.init({ windowMs: 3_600_000 })
    return [(key) => store.increment(key), (result) => result.totalHits <= LIMIT]
  }
  const { Limiter, Policy, RedisStore } = require('ratewell')
  const policy = Policy[name.replace(/_(.)/, (_, letter) => letter.toUpperCase())](LIMIT, 3600)
  const limiter = new Limiter(policy, url && new RedisStore(url, { timeout: 10 }), { onStoreError: 'raise' })
  return [(key) => limiter.take(key), (decision) => decision.allowed]
}

const [take, isAllowed] = contestant()
let total = 0

async function measure(span) {
  const [start, before, latencies] = [performance.now(), total, []]
  // In memory, reading the clock would cost as much as a take.
  const stride = url ? 1 : 1000
  const caller = async () => {
    for (let asked = performance.now(); asked - start < span * 1000; ) {
      for (let left = stride; left > 0; left--) {
        if (!isAllowed(await take(KEYS[total++ % KEYS.length]))) throw new Error('refused')
      }
      const answered = performance.now()
      latencies.push((answered - asked) / 1000 / stride)
      asked = answered
    }
  }
  await Promise.all(Array.from({ length: Number(inFlight) }, caller))
  const rate = ((total - before) / (performance.now() - start)) * 1000
  const sorted = Float64Array.from(latencies).sort()
  return { rate, total, p50: sorted[sorted.length >> 1], p99: sorted[Math.floor(sorted.length * 0.99)] }
}

measure(0.5)
  .then(() => measure(Number(seconds)))
  .then((figures) => process.stdout.write(JSON.stringify(figures), () => process.exit()))

// One Node contestant: takes.js NAME IN_FLIGHT [REDIS_URL]. It takes turns as `Program` in turns.py describes.

const [name, inFlight, url] = process.argv.slice(2)
const KEYS = Array.from({ length: 10_000 }, (_, number) => `user:${number}`)
const LIMIT = 1e9

/** @typedef {[(key: string) => any, (result: any) => boolean]} Contestant A decision, and whether it is as expected. */

/** @returns {Contestant} */
function checks() {
  const { Gate, Policy } = require('ratewell')
  const stack = [Policy.fixedWindow(LIMIT, 60).named('minute'), Policy.fixedWindow(LIMIT, 3600).named('hour')]
  const [rule, policy] = {
    'allowed check': [`${LIMIT}/hour`],
    'refused check': ['1/hour'],
    'fixed check': [stack],
    'planned check': ['1/hour', stack],
  }[name]
  const [gate, request] = [new Gate(rule), { method: 'GET', path: '/', peer: '203.0.113.7' }]
  gate.checkSync(request)
  // With no key to digest, which would hide some of a refusal's cost.
  if (name === 'allowed check') return [() => gate.check(request), (verdict) => verdict.allowed]
  if (name === 'refused check') return [() => gate.check(request), (verdict) => !verdict.allowed]
  return [(key) => gate.check(request, { key, policy }), (verdict) => verdict.allowed]
}

/** @returns {Contestant} */
function takes() {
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
  const options = { store: url && new RedisStore(url, { timeout: 10 }), onStoreError: 'raise' }
  const algorithm = name.replace(/_(.)/, (_, letter) => letter.toUpperCase())
  const policy = name === 'hold' ? Policy.concurrent(100) : (Policy[algorithm] ?? Policy.fixedWindow)(LIMIT, 3600)
  const limiter = new Limiter(policy, options)
  const ended = async (begun, end) => {
    const decision = await begun
    await end(decision)
    return decision
  }
  const others = {
    hold: (key) => ended(limiter.hold(key), (hold) => hold.release()),
    reserve: (key) => ended(limiter.reserve(key, 10), (reservation) => reservation.settle(7)),
    'new limiter': (key) => new Limiter(`${LIMIT}/hour`, { ...options, name: 'api' }).take(key),
  }
  return [others[name] ?? ((key) => limiter.take(key)), (decision) => decision.allowed]
}

const [decide, isExpected] = name.endsWith('check') ? checks() : takes()
// In memory, reading the clock would cost as much as a take.
const STRIDE = url ? 1 : 1000
let total = 0
/** @type {number[]} */
let waits = []

/** @param {number} end */
async function caller(end) {
  for (let asked = performance.now(); asked < end; ) {
    for (let left = STRIDE; left > 0; left--) {
      if (!isExpected(await decide(KEYS[total++ % KEYS.length]))) throw new Error('the wrong outcome')
    }
    const answered = performance.now()
    waits.push((answered - asked) / 1000 / STRIDE)
    asked = answered
  }
}

/** @param {number} seconds */
async function turn(seconds) {
  waits = []
  const [start, before] = [performance.now(), total]
  await Promise.all(Array.from({ length: Number(inFlight) }, () => caller(start + seconds * 1000)))
  // Work that was left for the event loop, such as freeing native objects, is part of the turn.
  await new Promise(setImmediate)
  return { count: total - before, seconds: (performance.now() - start) / 1000 }
}

function latencies() {
  const sorted = Float64Array.from(waits).sort()
  return { p50: sorted[sorted.length >> 1], p99: sorted[Math.floor(sorted.length * 0.99)] }
}

require('node:readline')
  .createInterface({ input: process.stdin })
  .on('line', async (line) =>
    console.log(JSON.stringify(line === 'latencies' ? latencies() : await turn(Number(line)))),
  )
  .on('close', () => process.exit())

const assert = require('node:assert/strict')
const { test } = require('node:test')
const { getHeapStatistics } = require('node:v8')
const { Limiter, MemoryStore } = require('ratewell')
const { collectUntil } = require('./support')

const external = () => getHeapStatistics().external_memory

test('a small limiter costs kilobytes', () => {
  const before = process.memoryUsage.rss()
  const limiters = Array.from({ length: 2000 }, () => new Limiter('1/hour', new MemoryStore()))
  assert.ok(limiters.every((limiter) => limiter.takeSync('key').allowed))
  assert.ok(process.memoryUsage.rss() - before < 2000 * 25_000)
})

test('V8 knows what a store holds, until it is collected', async () => {
  await collectUntil(() => external() < 5e6)
  const before = external()
  let limiter = new Limiter('1/hour', new MemoryStore())
  for (let key = 0; key < 100_000; key++) limiter.takeSync(key)
  const hasGrown = () => new MemoryStore() && external() - before > 2e6
  await collectUntil(hasGrown)
  assert.equal(limiter.takeSync(0).allowed, false)
  limiter = undefined
  await collectUntil(() => !hasGrown())
})

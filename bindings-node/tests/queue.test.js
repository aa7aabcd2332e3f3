const assert = require('node:assert/strict')
const { getEventListeners } = require('node:events')
const { describe, test } = require('node:test')
const { setTimeout: sleep } = require('node:timers/promises')
const { Cancelled, ConfigError, DeadlineExceeded, Limiter, metrics, Policy } = require('ratewell')
const { stores } = require('./support')

/** The order in which calls leave. Each is a name and its options, and all come while the key is blocked. */
async function served(limiter, calls) {
  const order = []
  await limiter.block('key', 3600)
  const runs = calls.map(([name, options]) => limiter.run('key', () => order.push(name), options))
  assert.equal(limiter.waiting('key'), calls.length)
  await Promise.all([limiter.reset('key'), ...runs])
  return order
}

for (const [kind, makeStore] of Object.entries(stores)) {
  const limiterOf = async (limit) => new Limiter(limit, await makeStore())

  describe(kind, () => {
    test('callers leave in order, whatever they cost', async () => {
      const numbers = [...Array(30).keys()]
      const calls = numbers.map((number) => [number, { cost: number % 7 === 3 ? 5 : 1 }])
      assert.deepEqual(await served(await limiterOf(Policy.tokenBucket(5, 0.01)), calls), numbers)
    })

    test('priority goes first, and groups share by cost', async () => {
      const batch = Array(4).fill(['B', { group: 'batch', cost: 2 }])
      const calls = [['-', { priority: -1 }], ...batch, ...Array(4).fill(['u', { group: 7 }]), ['!', { priority: 1 }]]
      assert.equal((await served(await limiterOf(Policy.concurrent(2)), calls)).join(''), '!BuuBuuBB-')
    })

    test('run gives the result and frees the slot, and never calls what was not admitted', async () => {
      const limiter = await limiterOf([Policy.concurrent(1), Policy.fixedWindow(10, 3600).named('tokens')])
      const settle = (turn) => turn.settle({ tokens: 8 }).then(() => 'done')
      assert.equal(await limiter.run('key', settle, { cost: { tokens: 10 } }), 'done')
      await assert.rejects(
        limiter.run('key', () => JSON.parse('')),
        SyntaxError,
      )
      await assert.rejects(limiter.run('key', assert.fail, { cost: { tokens: 2 }, timeout: '15m' }), DeadlineExceeded)
      assert.deepEqual(
        (await limiter.usage('key')).map(({ remaining }) => remaining),
        [1, 1],
      )
    })

    test('one signal ends many waits, with nothing used', async () => {
      const [pace, controller] = [await limiterOf(Policy.leakyBucket(10, 10_000)), new AbortController()]
      const [first, ...rest] = Array.from({ length: 50 }, () => pace.hold('key', { signal: controller.signal }))
      assert.equal((await first).allowed, true)
      assert.equal(pace.waiting('key'), 49)
      controller.abort()
      await Promise.all(rest.map((wait) => assert.rejects(wait, Cancelled)))
      assert.deepEqual([(await pace.peek('key')).remaining, getEventListeners(controller.signal, 'abort')], [9, []])
    })

    test('a block holds back those that already wait', async () => {
      const limiter = await limiterOf([Policy.leakyBucket(200, 1), Policy.concurrent(50)])
      const holds = Array.from({ length: 40 }, () => limiter.hold('key', { timeout: 7200 }))
      await holds[0]
      await limiter.block('key', 3600)
      const waiting = limiter.waiting('key')
      await sleep(100)
      assert.equal(limiter.waiting('key'), waiting)
      await limiter.reset('key')
      for (const hold of await Promise.all(holds)) await hold.release()
    })
  })
}

test('a wait is one decision', async () => {
  const before = metrics().waits.count
  await served(new Limiter(Policy.tokenBucket(2, 0.01).named('counted')), Array(20).fill([]))
  const { policies, waits } = metrics()
  assert.deepEqual([policies.counted.allowed, policies.counted.refused, waits.count - before], [20, 0, 20])
})

test('a bad option is named', async () => {
  const limiter = new Limiter('1/hour')
  for (const [name, value] of Object.entries({ priority: 0.5, group: {}, timeout: 'soon', weight: 1 })) {
    const isNamed = (error) => error instanceof ConfigError && error.message.includes(name)
    await assert.rejects(limiter.turn('key', { [name]: value }), isNamed)
  }
})

const assert = require('node:assert/strict')
const { describe, test } = require('node:test')
const { Cancelled, Limiter, Policy, setLogger } = require('ratewell')
const { collectUntil, stores } = require('./support')

setLogger({})

for (const [kind, makeStore] of Object.entries(stores)) {
  const slots = async (count, ...more) =>
    new Limiter([Policy.concurrent(count).named('slots'), ...more], await makeStore())
  const free = async (limiter) => (await limiter.usage('key'))[0].remaining

  describe(kind, () => {
    test('a slot is held until it is released, once', async () => {
      const limiter = await slots(2)
      const holds = await Promise.all([1, 2, 3].map(() => limiter.hold('key')))
      assert.deepEqual(
        holds.map(({ allowed }) => allowed),
        [true, true, false],
      )
      await Promise.all([holds[0].release(), holds[0].release(), holds[2].release()])
      assert.equal(await free(limiter), 1)
      await holds[1][Symbol.asyncDispose]()
      assert.equal(await free(limiter), 2)
      await assert.rejects(limiter.take('key'), /hold/)
    })

    test('a hold is a reservation', async () => {
      const limiter = await slots(1, Policy.fixedWindow(100, 60).named('tokens'))
      const held = await limiter.hold('key', { cost: { tokens: 50 } })
      await held.release()
      await held.settle({ tokens: 20 })
      assert.deepEqual(
        (await limiter.usage('key')).map(({ remaining }) => remaining),
        [1, 80],
      )
    })

    test('a caller may wait for a slot, give up, or abort', async () => {
      const limiter = await slots(1)
      const first = await limiter.hold('key')
      assert.equal((await limiter.hold('key', { timeout: 0.02 })).allowed, false)
      const controller = new AbortController()
      const [aborted, patient] = [controller.signal, undefined].map((signal) =>
        limiter.hold('key', { timeout: Infinity, signal }),
      )
      controller.abort()
      await assert.rejects(aborted, Cancelled)
      await first.release()
      assert.equal((await patient).allowed, true)
    })

    test('a hold is released when it is collected, but not while its release is kept', async () => {
      const limiter = await slots(2)
      const { release } = await limiter.hold('key')
      await limiter.hold('key')
      await collectUntil(async () => (await free(limiter)) > 0)
      assert.equal(await free(limiter), 1)
      await release()
    })
  })
}

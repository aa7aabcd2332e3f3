const assert = require('node:assert/strict')
const { PassThrough } = require('node:stream')
const { describe, test } = require('node:test')
const { setTimeout: sleep } = require('node:timers/promises')
const { Cancelled, Limiter, Policy, setLogger } = require('ratewell')
const { frameworks, serve } = require('./apps')
const { collectUntil, stores, until } = require('./support')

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

/** A handler that waits, and a client that leaves meanwhile. The slot must be free without any timer's help. */
function leavingEarly(t) {
  let answer
  const handle = () =>
    new Promise((resolve) => {
      answer = resolve
    })
  const leave = async (get, isFree, reply) => {
    const controller = new AbortController()
    const leaving = get('/', {}, { signal: controller.signal })
    await until(() => answer)
    const { setTimeout: real } = globalThis
    t.mock.method(globalThis, 'setTimeout', (run, ms, ...rest) => real(run, ms === 10_000 ? 1e6 : ms, ...rest))
    controller.abort()
    await assert.rejects(leaving)
    await sleep(20)
    assert.equal(await isFree(), false)
    answer(reply)
    await until(isFree)
  }
  return [handle, leave]
}

test('express: each way to stream to a client that has left frees its slot', async (t) => {
  for (const reply of [(res) => res.write('a'), (res) => new PassThrough().pipe(res), (res) => res.flushHeaders()]) {
    const limiter = require('ratewell/express').rateLimit(Policy.concurrent(1), { store: await stores.memory() })
    const [handle, leave] = leavingEarly(t)
    const get = await serve(
      t,
      require('express')().use(limiter, async (_req, res) => (await handle())(res)),
    )
    await leave(get, async () => (await limiter.usage('ip:127.0.0.1'))[0].remaining === 1, reply)
  }
})

for (const [name, makeApp] of Object.entries(frameworks)) {
  const start = async (t, handle) => {
    t.mock.method(console, 'error', () => {})
    const { app, limiter } = await makeApp(Policy.concurrent(1), { store: await stores.memory() }, handle)
    return [await serve(t, app), async () => (await limiter.usage('ip:127.0.0.1'))[0].remaining === 1]
  }

  describe(name, () => {
    test('a slot is held for the whole stream, until it ends or its client leaves', async (t) => {
      let stream
      const [get, isFree] = await start(t, async () => {
        stream = new PassThrough()
        stream.write('first')
        return stream
      })
      for (const end of [() => stream.end(), (reader) => reader.cancel()]) {
        const reader = (await get()).body.getReader()
        await reader.read()
        assert.equal((await get()).status, 429)
        await end(reader)
        await until(isFree)
      }
    })

    test('a handler that throws frees its slot', async (t) => {
      const [get, isFree] = await start(t, () => Promise.reject(new Error('broken')))
      assert.equal((await get()).status, 500)
      await until(isFree)
    })

    for (const [kind, reply] of Object.entries({ text: () => 'too late', stream: () => new PassThrough() })) {
      test(`a client that leaves early frees its slot when the handler answers with ${kind}`, async (t) => {
        const [handle, leave] = leavingEarly(t)
        const [get, isFree] = await start(t, handle)
        await leave(get, isFree, reply())
      })
    }
  })
}

test('with no server of Node, a slot is held until the body is read or cancelled, or the request aborts', async () => {
  const limiter = require('ratewell/fetch').rateLimit(Policy.concurrent(1), { peer: () => '203.0.113.7' })
  const handler = limiter.wrap(() => new Response(ReadableStream.from(Array(10).fill(new Uint8Array(1)))))
  const isFree = async () => (await limiter.usage('ip:203.0.113.7'))[0].remaining === 1
  for (const end of [
    (response) => response.text(),
    (response) => response.body.cancel(),
    (_, aborter) => aborter.abort(),
  ]) {
    const aborter = new AbortController()
    const request = new Request('https://app.example/', { signal: aborter.signal })
    const response = await handler(request)
    assert.equal(await isFree(), false)
    await end(response, aborter)
    await until(async () => request && isFree())
  }
})

test('a plain body frees its slot without being read', async () => {
  const limiter = require('ratewell/fetch').rateLimit(Policy.concurrent(1))
  const app = new (require('hono').Hono)().use(limiter).get('/', (c) => c.json({}))
  for (let count = 0; count < 3; count++) assert.equal((await app.request('/')).status, 200)
})

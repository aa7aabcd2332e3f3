// What every adapter does with callbacks and the passage, which tests/adapters cannot reach from outside.

const assert = require('node:assert/strict')
const { readdirSync, readFileSync } = require('node:fs')
const { join } = require('node:path')
const { beforeEach, describe, test } = require('node:test')
const { ConfigError, Gate, ManualClock, MemoryStore, Policy, resetAll, setLogger } = require('ratewell')
const { frameworks, header, serve, status, user } = require('./apps')
const { loggedErrors } = require('./support')

setLogger({})
const ignore = () => {}
const remaining = header('x-ratelimit-remaining')

for (const [name, makeApp] of Object.entries(frameworks)) {
  const start = async (t, limit, options, handle = async () => 'ok') => {
    const { app, limiter } = await makeApp(limit, options, handle)
    return Object.assign(await serve(t, app), { limiter })
  }
  const refusalBy = async (t, onRefusal) => (await start(t, '0/hour', { onRefusal }))()

  describe(name, () => {
    beforeEach(resetAll)

    test("the key is the app's, and without one the address", async (t) => {
      const get = await start(t, '1/hour', { key: async (request) => user(request) })
      assert.deepEqual(await get.users(['a', 'b', 'a', '', '', 'c'], status), [200, 200, 429, 200, 429, 200])
    })

    test('a mapping gives each policy its key, and a refused user costs the tenant nothing', async (t) => {
      const limit = [Policy.fixedWindow(1, 60).named('user'), Policy.fixedWindow(2, 60).named('tenant')]
      const get = await start(t, limit, { key: (request) => ({ user: user(request), tenant: 'acme' }) })
      assert.deepEqual(await get.users(['a', 'a', 'a', 'b', 'c'], status), [200, 429, 429, 200, 429])
      await get.limiter.reset({ user: 'a', tenant: 'acme' })
      assert.deepEqual(await get.users(['a', 'b'], status), [200, 429])
    })

    test('each customer gets their plan', async (t) => {
      const plans = { paid: Policy.fixedWindow(50, 60), staff: [] }
      const get = await start(t, '1/hour', { policy: (request) => plans[user(request)] })
      assert.deepEqual(await get.users(['paid', 'free', 'staff'], header('x-ratelimit-limit')), ['50', '1', null])
    })

    test('cost and skip', async (t) => {
      const get = await start(t, '10/hour', { cost: (it) => user(it).length, skip: async (it) => !user(it) })
      assert.deepEqual(await get.users(['four', '', 'a'], remaining), ['6', null, '5'])
    })

    test('a limit for other methods does not apply', async (t) => {
      assert.deepEqual(await (await start(t, '1/hour', { methods: ['POST'] })).admitted(['/']), [10])
    })

    test('a callback that fails is a counted request', async (t) => {
      t.mock.method(console, 'error', () => {})
      const broken = ['key', 'policy', 'cost', 'skip'].map((name) => ({ [name]: () => Promise.reject(new Error()) }))
      for (const options of [...broken, { key: () => Promise.reject() }, { cost: () => -1 }]) {
        const get = await start(t, '2/hour', options)
        assert.deepEqual(await get.each(['/', '/', '/'], status), [500, 500, 429])
      }
    })

    test('a key that is not text is the address, and is logged once', async (t) => {
      const errors = loggedErrors(t)
      const get = await start(t, '2/hour', { key: (request) => JSON.parse(user(request)) })
      assert.deepEqual(await get.users(['["a"]', '{"$in": [1]}', 'true'], status), [200, 200, 429])
      assert.equal(errors.length, 1)
    })

    test('the body that onRefusal returns gets the 429', async (t) => {
      const refusal = await refusalBy(t, (...given) => ({ policy: given.at(-1).decision.policy }))
      assert.deepEqual([refusal.status, await refusal.json()], [429, { policy: 'global' }])
      assert.match(refusal.headers.get('content-type'), /json/)
      assert.equal(remaining(refusal), '0')
    })

    test('an onRefusal that redirects keeps its status, and a success becomes the 429', async (t) => {
      for (const [own, expected] of [
        [302, 302],
        [201, 429],
      ]) {
        const onRefusal = (first, second) => {
          if (name === 'hono' || name === 'fetch') return new Response('elsewhere', { status: own })
          if (name === 'koa') first.status = own
          else second.status(own)
          return 'elsewhere'
        }
        assert.equal((await refusalBy(t, onRefusal)).status, expected)
      }
    })

    test('an id whose JSON is text is a key, and any other object is a counted failure', async (t) => {
      t.mock.method(console, 'error', () => {})
      class Id {
        constructor(text) {
          if (text !== 'bare') this.toJSON = () => text
        }
      }
      const get = await start(t, '1/hour', { key: (request) => new Id(user(request)) })
      assert.deepEqual(await get.users(['a', 'b', 'a', 'bare', 'bare'], status), [200, 200, 429, 500, 429])
    })

    test('an onRefusal that gives nothing, or fails, ends in the usual 429', async (t) => {
      for (const onRefusal of [ignore, async () => 1, async () => console, () => Promise.reject(new Error('broken'))]) {
        const refusal = await refusalBy(t, onRefusal)
        assert.equal(refusal.status, 429)
        assert.match(await refusal.text(), /Too Many Requests/)
      }
    })

    test("the 429 has the app's CORS headers", { skip: name === 'fetch' }, async (t) => {
      const get = await start(t, '1/hour', { store: new MemoryStore({ clock: new ManualClock(0) }) })
      await get()
      const refusal = await get('/', { origin: 'https://app.example' })
      assert.deepEqual([refusal.status, refusal.headers.get('retry-after')], [429, '3600'])
      assert.equal(refusal.headers.get('access-control-allow-origin'), '*')
    })

    test('the handler may report a success', async (t) => {
      const get = await start(t, Policy.fixedWindow(2, 60).countFailures(), {}, async (passage, { user }) => {
        passage.report(user === 'right')
        return 'either way'
      })
      const tries = ['right', 'right', 'wrong', 'right', 'wrong', 'right']
      assert.deepEqual(await get.users(tries, status), [200, 200, 200, 200, 200, 429])
    })

    test('the handler may settle the cost, or reset its client', async (t) => {
      const limit = Policy.fixedWindow(100, 60).named('tokens')
      const get = await start(t, limit, { cost: { tokens: 10 } }, async (passage, { user }) => {
        await (user === 'reset' ? passage.reset() : passage.settle({ tokens: 25 }))
        return 'ok'
      })
      const left = async () => (await get.limiter.usage('ip:127.0.0.1'))[0].remaining
      assert.deepEqual(await get.users(['a', 'a', 'reset'], left), [75, 50, 100])
    })

    test("an operator can see, block and reset a callback's key", async (t) => {
      const get = await start(t, '2/hour', { key: user, name: 'api' })
      const { limiter } = get
      await get.users(['a', 'a', 'a'], status)
      const [usage] = await limiter.usage('a')
      assert.deepEqual([usage.policy, usage.remaining], ['api', 0])
      const [busiest] = await limiter.top()
      assert.deepEqual([busiest.policy, busiest.remaining], ['api', 0])
      await limiter.reset(busiest.key, { policy: 'api' })
      await limiter.block('b', 600)
      assert.deepEqual(await get.users(['a', 'b', 'c'], status), [200, 429, 200])
      await assert.rejects(limiter.reset('a', { policy: 'other' }), ConfigError)
    })

    test('a block holds under a plan that this process has not served, but usage must be given that', async (t) => {
      const plan = Policy.fixedWindow(5, 60).named('paid')
      const get = await start(t, null, { policy: () => plan })
      await assert.rejects(get.limiter.usage('ip:127.0.0.1'), /plan/)
      assert.equal((await get.limiter.usage('ip:127.0.0.1', { policy: plan }))[0].remaining, 5)
      await get.limiter.block('ip:127.0.0.1', 60)
      assert.equal((await get()).status, 429)
    })

    test('mistakes are thrown at set-up', async () => {
      const mistakes = [
        [undefined],
        ['1/fortnight'],
        [{ windowMs: 1000, limit: 2 }],
        [Promise.resolve()],
        ['1/hour', { keyGenerator: user }],
        ['1/hour', { cost: '2' }],
        ['1/hour', { name: 'tokens', cost: { token: 2 } }],
        [new Gate('1/hour'), { ipv6Prefix: 56 }],
      ]
      for (const mistake of mistakes) await assert.rejects(async () => makeApp(...mistake), ConfigError)
    })
  })
}

test('the adapters import only what an outsider could', () => {
  const lib = join(__dirname, '..', 'lib')
  const files = readdirSync(lib, { recursive: true }).filter((file) =>
    /^(express|fastify|koa|fetch|nest).*\.ts$/.test(file),
  )
  assert.ok(files.length >= 5)
  for (const file of files) {
    for (const [, path] of readFileSync(join(lib, file), 'utf8').matchAll(/from '(\.[^']*)'/g)) {
      assert.match(join(file, '..', path), /^(index$|adapter$|express|fastify|fetch|nest)/, file)
    }
  }
})

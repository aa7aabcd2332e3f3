// Clients that leave before they are answered.

const assert = require('node:assert/strict')
const { test } = require('node:test')
const { setImmediate: nextTurn } = require('node:timers/promises')
const { MemoryStore, Policy, setLogger } = require('ratewell')
const { frameworks, ok, serve } = require('./apps')
const { until } = require('./support')

setLogger({})

/** Work that ends with `outcome` once the server has seen its client leave. */
function abandoned() {
  let finish
  const work = () =>
    new Promise((resolve) => {
      finish = resolve
    })
  const leave = async (get, outcome) => {
    const controller = new AbortController()
    const leaving = get('/', { connection: 'close' }, { signal: controller.signal })
    await until(() => finish)
    controller.abort()
    await assert.rejects(leaving)
    await until(async () => (await get.connections()) === 0)
    await nextTurn()
    finish(outcome())
    finish = undefined
    await nextTurn()
  }
  return [work, leave]
}

const remaining = async (limiter, key) => (await limiter.usage(key))[0].remaining
const failure = () => Promise.reject(new Error('wrong password'))

for (const [name, makeApp] of Object.entries(frameworks)) {
  test(`${name}: the handler's answer says whether a client that has left failed`, async (t) => {
    t.mock.method(console, 'error', () => {})
    const [work, leave] = abandoned()
    const policy = Policy.slidingLog(5, 3600).countFailures(200)
    const { app, limiter } = await makeApp(policy, { store: new MemoryStore() }, work)
    const get = await serve(t, app)
    await leave(get, failure)
    await leave(get, () => 'welcome')
    assert.equal(await remaining(limiter, 'ip:127.0.0.1'), 4)
  })
}

test('fastify: a login that succeeds after its client has left counts against the user, not the address', async (t) => {
  const [work, leave] = abandoned()
  const options = { limit: Policy.slidingLog(5, 3600), store: new MemoryStore(), key: (request) => request.account }
  const app = require('fastify')().register(require('ratewell/fastify').rateLimit, options)
  const logIn = async (request) => {
    request.account = await work()
  }
  const get = await serve(t, app.get('/', { preHandler: logIn }, ok))
  const left = () => Promise.all(['ip:127.0.0.1', 'ada'].map((key) => remaining(app.rateLimit, key)))
  await leave(get, () => 'ada')
  assert.deepEqual(await left(), [5, 4])
  await leave(get, failure)
  assert.deepEqual(await left(), [4, 4])
})

// Clients that leave before they are answered.

const assert = require('node:assert/strict')
const { once } = require('node:events')
const { test } = require('node:test')
const { setImmediate: nextTurn } = require('node:timers/promises')
const { MemoryStore, Policy, setLogger } = require('ratewell')
const { frameworks, ok, serve } = require('./apps')
const { until } = require('./support')

setLogger({})

/** Sends a request, and leaves once it has arrived and `isDue`. It returns when the server has seen that. */
async function giveUp(get, isDue = () => true) {
  const controller = new AbortController()
  const arrived = once(get.server, 'request')
  const leaving = get('/', {}, { signal: controller.signal })
  const [, response] = await arrived
  const closed = once(response, 'close')
  await until(isDue)
  controller.abort()
  await Promise.all([assert.rejects(leaving), closed])
  await nextTurn()
}

/** Work that ends with `outcome` once the server has seen its client leave. */
function abandoned() {
  let finish
  const work = () =>
    new Promise((resolve) => {
      finish = resolve
    })
  const leave = async (get, outcome) => {
    await giveUp(get, () => finish)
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

/** An app whose every login fails, with a parser that takes as long as `work` does. */
async function uploads(t, work) {
  const options = { limit: Policy.slidingLog(2, 3600), store: new MemoryStore(), key: (request) => request.account }
  const app = require('fastify')().register(require('ratewell/fastify').rateLimit, options)
  app.addContentTypeParser('text/slow', work)
  const logIn = t.mock.fn(async (_request, reply) => reply.code(401).send())
  const get = await serve(t, app.post('/', { preValidation: logIn }, ok))
  const post = (type, body) => (path, headers, init) =>
    get(path, { ...headers, 'content-type': type }, { ...init, method: 'POST', body, duplex: 'half' })
  return { app, logIn, client: (...given) => Object.assign(post(...given), get) }
}

test('fastify: a cancelled upload is no failed login, but a body that cannot be parsed counts', async (t) => {
  const { app, client } = await uploads(t, failure)
  for (let count = 0; count < 3; count++) {
    await giveUp(client('application/json', new ReadableStream({ start: (body) => body.enqueue(Buffer.from('{')) })))
  }
  assert.equal(await remaining(app.rateLimit, 'ip:127.0.0.1'), 2)
  assert.equal((await client('application/json', '{')('/')).status, 400)
  await until(async () => (await remaining(app.rateLimit, 'ip:127.0.0.1')) === 1)
})

test('fastify: a guess that is parsed after its client has left is still held to the limit', async (t) => {
  const [work, leave] = abandoned()
  const { app, logIn, client } = await uploads(t, work)
  const post = client('text/slow', 'guess')
  for (let count = 0; count < 2; count++) await leave(post, () => ({}))
  assert.deepEqual([logIn.mock.callCount(), await remaining(app.rateLimit, 'ip:127.0.0.1')], [2, 0])
  assert.equal((await post('/')).status, 429)
})

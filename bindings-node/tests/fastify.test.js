const assert = require('node:assert/strict')
const { test } = require('node:test')
const Fastify = require('fastify')
const { ConfigError, Gate, MemoryStore, Policy, setLogger } = require('ratewell')
const { rateLimit: plugin } = require('ratewell/fastify')
const { ok, serve, status, user } = require('./apps')

setLogger({})
const own = (rateLimit) => ({ config: { rateLimit } })

async function logIn(request, reply) {
  if (user(request) === 'wrong') return reply.code(401).send()
  request.account = user(request)
}

test("a route's own limit replaces the global one", async (t) => {
  const app = Fastify().register(plugin, { limit: '2/hour' })
  const limits = { '/a': '5/hour', '/b/:id': { limit: '5/hour', cost: 2 }, '/free': false, '/plain': undefined }
  for (const [path, limit] of Object.entries(limits)) app.get(path, own(limit), ok)
  const paths = ['/a', '/b/1', '/b/2', '/free', '/plain', '/missing']
  assert.deepEqual(await (await serve(t, app)).admitted(paths), [5, 2, 0, 10, 2, 0])
})

test('a limit that cannot refuse leaves the global one in force', async (t) => {
  for (const limit of [Policy.fixedWindow(1, 60).shadow(), { limit: '1/hour', methods: ['PUT'] }, { policy() {} }]) {
    const app = Fastify().register(plugin, { limit: '2/hour' }).get('/', own(limit), ok)
    assert.deepEqual(await (await serve(t, app)).admitted(['/']), [2])
  }
})

test('a route is one endpoint however it is reached, and no two share', async () => {
  const app = Fastify().register(plugin)
  app.route({ method: ['POST', 'GET'], url: '/both', ...own('1/hour'), handler: ok })
  for (const version of ['1.0.0', '2.0.0']) app.get('/', { constraints: { version }, ...own('1/hour') }, ok)
  for (const prefix of ['/a', '/b']) app.register(async (inner) => inner.get('/', own('1/hour'), ok), { prefix })
  const requests = [
    ['GET /both', 200],
    ['POST /both', 429],
    ['HEAD /both', 429],
    ['GET / *', 200],
    ['GET / 2.x', 429],
    ['GET / 1.x', 200],
    ['GET /a', 200],
    ['GET /a/', 429],
    ['HEAD /a/', 429],
    ['GET /b/', 200],
  ]
  for (const [line, expected] of requests) {
    const [method, url, version] = line.split(' ')
    const { statusCode } = await app.inject({ method, url, headers: version && { 'accept-version': version } })
    assert.equal(statusCode, expected, line)
  }
})

test('a preflight is held to the limit of the route that it announces, apart', async (t) => {
  const app = Fastify().register(plugin, { limit: '2/hour' }).register(require('@fastify/cors'))
  const get = await serve(
    t,
    app.put('/items/:id', own('5/hour'), ok).put('/items/all', ok).put('/free', own(false), ok),
  )
  const preflight = [{ origin: 'https://app.example', 'access-control-request-method': 'PUT' }, { method: 'OPTIONS' }]
  assert.deepEqual(await get.admitted(['/items/1', '/items/2', '/items/all', '/free'], ...preflight), [5, 0, 2, 10])
  assert.deepEqual(await get.admitted(['/items/1'], {}, { method: 'PUT' }), [5])
})

test('a list of limits is all or nothing, each with its own key', async (t) => {
  const app = Fastify()
    .register(plugin)
    .get('/', own(['3/day', { limit: '1/hour', key: user }]), ok)
  assert.deepEqual(await (await serve(t, app)).users([...'aaabcd'], status), [200, 429, 429, 200, 200, 429])
})

test('the controls cover a route that has served nobody', async (t) => {
  const app = Fastify().register(plugin).get('/', own('5/hour'), ok)
  const get = await serve(t, app)
  await app.rateLimit.block('ip:127.0.0.1', 60)
  assert.equal((await get()).status, 429)
})

for (const hook of ['onRequest', 'preValidation', 'preHandler']) {
  test(`the key is read after a route's own ${hook}, and failed logins meet the app's limit`, async (t) => {
    for (const limit of [undefined, '2/hour']) {
      const app = Fastify().register(plugin, { limit: '2/hour', key: (request) => request.account })
      const get = await serve(t, app.get('/', { [hook]: logIn, ...own(limit) }, ok))
      assert.deepEqual(await get.users(['a', 'a', 'a', 'b', 'c'], status), [200, 200, 429, 200, 200])
      assert.deepEqual(await get.users(['wrong', 'wrong', 'wrong'], status), [401, 401, 429])
    }
  })
}

test('users who log in together from one address are all served, and guesses that come together are not', async () => {
  const app = Fastify().register(plugin, { limit: '3/hour', key: (request) => request.account })
  app.get('/', { preHandler: [() => new Promise(setImmediate), logIn] }, ok)
  const statuses = async (users) => {
    const responses = await Promise.all(users.map((name) => app.inject({ url: '/', headers: { user: name } })))
    return responses.map((response) => response.statusCode).sort()
  }
  assert.deepEqual(await statuses([...'abcdefghijkl']), Array(12).fill(200))
  assert.deepEqual(await statuses(Array(12).fill('wrong')), [401, 401, 401, ...Array(9).fill(429)])
})

test("failed logins meet a route's limit if the app has none, or if it counts failures", async (t) => {
  for (const [limit, route] of [
    [null, '2/hour'],
    ['100/hour', Policy.fixedWindow(2, 60).countFailures(200)],
  ]) {
    const app = Fastify().register(plugin, { limit, key: (request) => request.account })
    const get = await serve(t, app.get('/', { preHandler: logIn, ...own(route) }, ok))
    assert.deepEqual(
      await get.users(['a', 'b', 'c', 'wrong', 'wrong', 'wrong'], status),
      [200, 200, 200, 401, 401, 429],
    )
  }
})

test("a route whose key fails meets the app's limit", async (t) => {
  const app = Fastify().register(plugin, { limit: '3/hour' })
  const get = await serve(t, app.get('/', own({ limit: '2/hour', key: (request) => request.body.user }), ok))
  assert.deepEqual(await get.each(Array(4).fill('/'), status), [500, 500, 500, 429])
})

test('hook says after which hooks to check', async (t) => {
  const app = Fastify().register(plugin, { limit: '1/hour', hook: 'onRequest', key: (request) => request.account })
  let parsed = 0
  const get = await serve(t, app.get('/', { onRequest: logIn, preParsing: async () => void parsed++ }, ok))
  assert.deepEqual([await get.users(['a', 'b', 'a'], status), parsed], [[200, 200, 429], 2])
})

test('a request is checked once if no hook lies between its arrival and its check', async () => {
  const timesAsked = async (route) => {
    let asked = 0
    const app = Fastify().register(plugin, { limit: '1/hour', hook: 'onRequest', skip: () => void asked++ })
    assert.equal((await app.get('/', route, ok).inject('/')).statusCode, 200)
    return asked
  }
  assert.deepEqual([await timesAsked({}), await timesAsked({ onRequest: async () => {} })], [1, 2])
})

test("the app's error handler answers a refusal only with a 429", async () => {
  const handlers = [
    [(error, _request, reply) => reply.code(error.statusCode).send([error.message]), '["Too Many Requests"]'],
    [async (error) => ({ status: error.statusCode }), '{"status":429}'],
    [(_error, _request, reply) => reply.code(500).send({ error: 'something broke' }), 'Too Many Requests'],
    [(error) => Promise.reject(error), 'Too Many Requests'],
  ]
  for (const [handler, body] of handlers) {
    const app = Fastify().register(plugin, { limit: '0/hour' }).setErrorHandler(handler)
    const refusal = await app.get('/', ok).inject('/')
    assert.deepEqual([refusal.statusCode, refusal.body], [429, body])
  }
})

test('onRefusal may send the response, or only add to it', async () => {
  const ways = [
    [(_request, reply) => reply.send([1]), '[1]'],
    [async (_request, reply) => reply.header('X-Why', 'limit'), 'Too Many Requests'],
  ]
  for (const [onRefusal, body] of ways) {
    const app = Fastify().register(plugin, { limit: '0/hour', onRefusal })
    app.addHook('onSend', (_request, _reply, payload, done) => void setImmediate(done, null, payload))
    const refusal = await app.get('/', ok).inject('/')
    assert.deepEqual([refusal.statusCode, refusal.body], [429, body])
  }
})

test('a success is given back under inject too', async () => {
  const app = Fastify()
    .register(plugin, { limit: Policy.fixedWindow(1, 60).countFailures(200) })
    .get('/', ok)
  for (let count = 0; count < 3; count++) assert.equal((await app.inject('/')).statusCode, 200)
})

test('mistakes are thrown at start-up, whether or not the plugin was awaited', async () => {
  const awaited = await Fastify().register(plugin)
  for (const limit of ['5/minuet', true, null, { cost: 2 }, { limit: undefined }, { max: 1 }, new Gate('1/hour')]) {
    assert.throws(() => awaited.get('/', own(limit), ok), ConfigError)
    await assert.rejects(Fastify().register(plugin).get('/', own(limit), ok).ready(), ConfigError)
  }
  await assert.rejects(Fastify().register(plugin, { hook: 'onResponse' }).ready(), ConfigError)
  const twice = { limit: '1/hour', store: new MemoryStore() }
  await assert.rejects(Fastify().register(plugin, twice).register(plugin, twice).ready(), /name/)
})

test("a route's limit may add to the global one", async (t) => {
  const app = Fastify().register(plugin, { limit: '3/hour' })
  const get = await serve(t, app.get('/', own({ limit: '2/hour', replaces: false }), ok).get('/plain', ok))
  assert.deepEqual(await get.admitted(['/', '/plain']), [2, 1])
})

test('a request that is not valid costs the usual unit, and one that its handler rejects its estimate', async () => {
  const schema = { querystring: { type: 'object', required: ['model'] } }
  const app = Fastify()
    .register(plugin)
    .post('/', { schema, ...own({ limit: '100/hour', cost: 10 }) }, (_request, reply) => reply.code(400).send())
  const left = []
  for (const [url, payload] of [
    ['/', '{}'],
    ['/?model=a', '{'],
    ['/?model=a', '{}'],
  ]) {
    await app.inject({ method: 'POST', url, payload, headers: { 'content-type': 'application/json' } })
    left.push((await app.rateLimit.usage('ip:127.0.0.1'))[0].remaining)
  }
  assert.deepEqual(left, [99, 98, 88])
})

test('a refusal runs the CORS hook that comes after it, and no other', async () => {
  const app = Fastify().register(plugin, { limit: '0/hour' })
  await app.register(require('@fastify/cors'))
  app.addHook('onRequest', async () => assert.fail()).get('/', ok)
  const refusal = await app.inject({ url: '/', headers: { origin: 'https://app.example' } })
  assert.deepEqual([refusal.statusCode, refusal.headers['access-control-allow-origin']], [429, '*'])
})

test('a Fastify that hides its routes is still limited', async (t) => {
  const { getOwnPropertySymbols } = Object
  t.mock.method(Object, 'getOwnPropertySymbols', (object) =>
    getOwnPropertySymbols(object).filter(({ description }) => description !== 'fastify.context'),
  )
  // A copy of the adapter that has yet to look.
  for (const path of Object.keys(require.cache).filter((path) => /dist.fastify/.test(path))) delete require.cache[path]
  const app = Object.assign(Fastify(), { printRoutes: () => '' })
  app.register(require('ratewell/fastify').rateLimit, { limit: '2/hour', key: user })
  const get = await serve(t, app.get('/', ok).get('/own', own('3/hour'), ok))
  assert.deepEqual(await get.admitted(['/', '/own', '/missing']), [2, 3, 0])
})

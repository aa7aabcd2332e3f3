// What the suite in tests/test_http.py cannot reach from outside: callbacks, and limits in code.

const assert = require('node:assert/strict')
const { once } = require('node:events')
const { describe, test } = require('node:test')
const Fastify = require('fastify')
const { ConfigError, Gate, Policy, setLogger } = require('ratewell')
const { rateLimit } = require('ratewell/express')
const { rateLimit: plugin } = require('ratewell/fastify')
const { stores } = require('./support')

setLogger({})
const ok = (_req, res) => res.send('ok')
const LOGIN_RULE = { routes: [{ path: '/login', rate_limit: { enable: true, limit: 2, window: '1h' } }] }

async function serve(t, app) {
  await app.ready?.()
  const server = (app.server ?? app).listen(0, '127.0.0.1')
  await once(server, 'listening')
  t.after(() => server.close().closeAllConnections())
  const get = (path = '/', headers = {}) => fetch(`http://127.0.0.1:${server.address().port}${path}`, { headers })
  get.each = async (items, read, request) => {
    const results = []
    for (const item of items) results.push(read(await request(item)))
    return results
  }
  get.users = (users, read) => get.each(users, read, (user) => get('/', { user }))
  get.admitted = (paths, headers) =>
    get.each(
      paths,
      (statuses) => statuses.filter((status) => status !== 429).length,
      (path) => Promise.all(Array.from({ length: 10 }, async () => (await get(path, headers)).status)),
    )
  return get
}

const status = (response) => response.status
const header = (name) => (response) => response.headers.get(name)
const user = async (req) => req.headers.user

const frameworks = {
  fastify: (limit, options) =>
    Fastify()
      .register(plugin, { limit, ...options })
      .get('/', ok),
}
for (const name of ['express', 'express4']) {
  frameworks[name] = (limit, options) => require(name)().set('env', 'test').use(rateLimit(limit, options)).get('/', ok)
}

for (const [name, makeApp] of Object.entries(frameworks)) {
  describe(name, () => {
    test("the key is the app's, and without one the address", async (t) => {
      const get = await serve(t, makeApp('1/hour', { key: user }))
      assert.deepEqual(await get.users(['a', 'b', 'a', '', ''], status), [200, 200, 429, 200, 429])
    })

    test('each customer gets their plan', async (t) => {
      const plans = { paid: Policy.fixedWindow(50, 60), staff: [] }
      const get = await serve(t, makeApp('1/hour', { policy: (req) => plans[req.headers.user] }))
      assert.deepEqual(await get.users(['paid', 'free', 'staff'], header('x-ratelimit-limit')), ['50', '1', null])
    })

    test('cost and skip', async (t) => {
      const options = { cost: (req) => req.headers.user.length, skip: async (req) => !req.headers.user }
      const get = await serve(t, makeApp('10/hour', options))
      assert.deepEqual(await get.users(['four', '', 'a'], header('x-ratelimit-remaining')), ['6', null, '5'])
    })

    test('the app may write the refusal', async (t) => {
      const onRefusal = (req, res) => res.send({ policy: req.rateLimit.decision.policy })
      const get = await serve(t, makeApp('1/hour', { onRefusal }))
      await get()
      const refusal = await get()
      assert.deepEqual([refusal.status, await refusal.json()], [429, { policy: 'global' }])
      assert.match(refusal.headers.get('content-type'), /json/)
      assert.equal(refusal.headers.get('retry-after'), '3600')
    })

    test("the app may return the refusal's body", async (t) => {
      const get = await serve(t, makeApp('1/hour', { onRefusal: () => ({ error: 1 }) }))
      await get()
      const refusal = await get()
      assert.deepEqual([refusal.status, await refusal.json()], [429, { error: 1 }])
    })

    test('a callback that throws is no free pass', async (t) => {
      for (const callback of ['key', 'policy', 'cost', 'skip']) {
        for (const error of [new Error('broken'), undefined]) {
          const get = await serve(t, makeApp('1/hour', { [callback]: () => Promise.reject(error) }))
          assert.equal((await get()).status, 500)
        }
      }
    })

    test('mistakes are thrown at set-up', async () => {
      const mistakes = [
        ['1/fortnight'],
        [{ windowMs: 1000, limit: 2 }],
        [Promise.resolve()],
        ['1/hour', { keyGenerator: user }],
        [new Gate('1/hour'), { ipv6Prefix: 56 }],
      ]
      for (const mistake of mistakes) await assert.rejects(async () => makeApp(...mistake).ready(), ConfigError)
    })
  })
}

for (const name of ['express', 'express4']) {
  const express = require(name)

  for (const [kind, makeStore] of Object.entries({ ...stores, default: async () => undefined })) {
    test(`${name}, ${kind} store: routes count apart unless they name one policy`, async (t) => {
      const store = await makeStore()
      const limit = (policy) => rateLimit(policy, { store })
      const [sms, reused] = [Policy.fixedWindow(3, 60).named('sms'), limit('3/hour')]
      const app = express()
      app.get('/a', limit('3/hour'), ok).get('/b/:id', limit('3/hour'), ok)
      app.get('/c', reused, ok).get('/d', reused, ok)
      app.get('/e', limit(sms), ok).get('/f', limit(sms), ok)
      for (const mount of ['/g', '/h']) app.use(mount, express.Router().get('/', limit('3/hour'), ok))
      for (const mount of ['/i', '/j']) app.use(mount, limit('3/hour'))
      const paths = ['/a', '/b/1', '/B/2', '/c', '/d', '/e', '/f', '/g', '/G', '/h', '/i', '/I/x', '/j']
      assert.deepEqual(await (await serve(t, app)).admitted(paths), [3, 3, 0, 3, 3, 3, 0, 3, 0, 3, 3, 0, 3])
    })
  }

  test(`${name}: one gate charges once, and of two the tighter is shown`, async (t) => {
    const gate = new Gate('4/hour')
    const limiter = rateLimit('100/hour', { key: user })
    const app = express().use(limiter, rateLimit(gate), rateLimit(gate))
    const get = await serve(t, app.get('/', limiter.limit('2/hour'), ok).get('/wide', limiter.limit('50/hour'), ok))
    assert.deepEqual(await get.users(['a', 'b'], header('x-ratelimit-remaining')), ['1', '1'])
    assert.equal((await get('/wide')).headers.get('x-ratelimit-limit'), '4')
  })

  test(`${name}: paths are relative to the app, wherever the middleware is`, async (t) => {
    const mounted = express().use(rateLimit(new Gate(LOGIN_RULE)))
    const app = express()
      .use('/tenant/:id', mounted)
      .use('/login', rateLimit(new Gate(LOGIN_RULE)))
    assert.deepEqual(await (await serve(t, app)).admitted(['/tenant/7/login', '/tenant/7/x', '/login/x']), [2, 10, 2])
  })

  test(`${name}: an app's rules hold wherever it is mounted`, async (t) => {
    const [twice, routed] = [1, 2].map(() => express().use(rateLimit(new Gate(LOGIN_RULE))))
    const app = express().use('/api/v1', twice).use('/v1', twice).use(express.Router().use('/inner', routed))
    assert.deepEqual(await (await serve(t, app)).admitted(['/api/v1/login', '/v1/login', '/inner/login']), [2, 0, 2])
  })

  test(`${name}: one middleware on the same path of two routers`, async (t) => {
    const limit = rateLimit('2/hour')
    const app = express()
    app.use(
      '/users',
      express.Router().get('/', limit, (_req, res) => res.send('users')),
    )
    app.use(
      '/posts',
      express.Router().get('/', limit, (_req, res) => res.send('posts')),
    )
    assert.deepEqual(await (await serve(t, app)).admitted(['/users', '/USERS', '/posts']), [2, 0, 2])
    assert.throws(() => limit.limit(), ConfigError)
  })

  test(`${name}: the handler may report a success`, async (t) => {
    const app = express().get('/', rateLimit(Policy.fixedWindow(2, 60).countFailures()), (req, res) => {
      req.rateLimit.report(req.headers.user === 'right')
      res.send('either way')
    })
    const tries = ['right', 'right', 'wrong', 'right', 'wrong', 'right']
    assert.deepEqual(await (await serve(t, app)).users(tries, status), [200, 200, 200, 200, 200, 429])
  })
}

for (const [trust, expected] of [
  [true, [200, 429]],
  ['loopback', [200, 200]],
]) {
  const options = { trustedProxies: [] }
  const apps = {
    express: () => require('express')().set('trust proxy', trust).use(rateLimit('1/hour', options)),
    fastify: () => Fastify({ trustProxy: trust }).register(plugin, { limit: '1/hour', ...options }),
  }
  for (const [name, makeApp] of Object.entries(apps)) {
    test(`${name}: trusting ${trust} proxies`, async (t) => {
      const get = await serve(t, makeApp().get('/', ok))
      assert.deepEqual(await get.each([1, 2], status, (n) => get('/', { 'x-forwarded-for': `8.8.8.${n}` })), expected)
    })
  }
}

test("fastify: a route's own limit replaces the global one", async (t) => {
  const app = Fastify().register(plugin, { limit: '2/hour' })
  const limits = { '/a': '5/hour', '/b/:id': { limit: '5/hour', cost: 2 }, '/free': false, '/plain': undefined }
  for (const [path, rateLimit] of Object.entries(limits)) app.get(path, { config: { rateLimit } }, ok)
  const paths = ['/a', '/b/1', '/b/2', '/free', '/plain', '/missing']
  assert.deepEqual(await (await serve(t, app)).admitted(paths), [5, 2, 0, 10, 2, 0])
})

test('fastify: a limit that cannot refuse leaves the global one in force', async (t) => {
  for (const rateLimit of [
    Policy.fixedWindow(1, 60).shadow(),
    Policy.fixedWindow(1, 60).methods('PUT', 'POST'),
    { policy() {} },
  ]) {
    const app = Fastify().register(plugin, { limit: '2/hour' }).get('/', { config: { rateLimit } }, ok)
    assert.deepEqual(await (await serve(t, app)).admitted(['/']), [2])
  }
})

test('fastify: a route is one endpoint whatever its methods, and its versions are others', async () => {
  const app = await Fastify().register(plugin)
  app.all('/all', { config: { rateLimit: '1/hour' } }, ok)
  for (const count of [1, 2])
    app.get('/', { constraints: { version: `${count}.0.0` }, config: { rateLimit: `${count}/hour` } }, ok)
  for (const rateLimit of ['5/minuet', true, { cost: 2 }, { max: 1 }, new Gate('1/hour')]) {
    assert.throws(() => app.get('/bad', { config: { rateLimit } }, ok), ConfigError)
  }
  const statuses = []
  for (const method of ['GET', 'POST']) statuses.push((await app.inject({ method, url: '/all' })).statusCode)
  for (const major of [2, 1, 1, 2])
    statuses.push((await app.inject({ url: '/', headers: { 'accept-version': `${major}.x` } })).statusCode)
  assert.deepEqual(statuses, [200, 429, 200, 200, 429, 200])
  await assert.rejects(Fastify().register(plugin, { hook: 'onResponse' }).ready(), ConfigError)
})

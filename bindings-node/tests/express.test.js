const assert = require('node:assert/strict')
const { describe, test } = require('node:test')
const cors = require('cors')
const methodOverride = require('method-override')
const { ConfigError, Gate, MemoryStore, Policy, setLogger } = require('ratewell')
const { rateLimit } = require('ratewell/express')
const { header, ok, serve, status, user } = require('./apps')
const { loggedErrors, stores } = require('./support')

setLogger({})
const loginRule = (more) =>
  new Gate({ routes: [{ path: '/login', rate_limit: { enable: true, limit: 2, window: '1h', ...more } }] })

test('the usual refusal says how long it is', async (t) => {
  const get = await serve(t, require('express')().use(rateLimit(Policy.fixedWindow(0, 60).message('그만'))))
  const refusal = await get()
  assert.deepEqual([refusal.headers.get('content-length'), await refusal.text()], ['6', '그만'])
})

test("the app's controls do not report success for an endpoint's plan that they cannot know", async () => {
  const limiter = rateLimit('9/hour', { store: new MemoryStore() })
  limiter.limit(null, { policy: () => '1/hour' })
  await assert.rejects(limiter.reset('ada'), /served no plan/)
})

test("express-rate-limit's options are refused, with their equivalent", () => {
  const theirs = { windowMs: 15 * 60 * 1000, limit: 100, keyGenerator: user }
  assert.throws(() => rateLimit(theirs), { name: 'ConfigError', message: /'100\/900s', with the option key for keyG/ })
  assert.doesNotThrow(() => rateLimit('100/900s', { key: user }))
})

for (const name of ['express', 'express4']) {
  const express = require(name)

  describe(name, () => {
    for (const [kind, makeStore] of Object.entries({ ...stores, default: async () => undefined })) {
      test(`${kind} store: one middleware is one budget, and so is one name`, async (t) => {
        const store = await makeStore()
        const reused = rateLimit('3/hour', { store })
        const named = (what) => reused.limit('3/hour', { name: `${name} ${what}` })
        const app = express()
          .get('/a/:id', reused, ok)
          .use('/b', express.Router().get('/', reused, ok))
        app.get('/c', named('sms'), ok).get('/d', named('sms'), ok).use('/e', named('mail'))
        app.get('/f', reused.limit('4/hour'), ok)
        const paths = ['/a/1', '/A/2', '/b', '/c', '/d', '/e', '/E/x', '/f']
        assert.deepEqual(await (await serve(t, app)).admitted(paths), [3, 0, 0, 3, 0, 3, 0, 4])
        await reused.reset('ip:127.0.0.1')
        assert.deepEqual(await (await serve(t, app)).admitted(['/b', '/d', '/f']), [3, 3, 4])
      })
    }

    test('equal limits from two places count apart, and on one store need names', async (t) => {
      const app = express().get('/a', rateLimit('3/hour'), ok).get('/b', rateLimit('3/hour'), ok)
      assert.deepEqual(await (await serve(t, app)).admitted(['/a', '/b']), [3, 3])
      const limiter = rateLimit('3/hour', { store: new MemoryStore() })
      assert.throws(() => limiter.limit('3/hour'), /express\.test\.js:\d+:\d+.*express\.test\.js:\d+:\d+/s)
      assert.throws(() => limiter.limit(), ConfigError)
    })

    test('middleware that is made for each request is reported, once', async (t) => {
      const errors = loggedErrors(t)
      const get = await serve(
        t,
        express().get('/', (req, res, next) => rateLimit('1/hour')(req, res, next), ok),
      )
      await get.admitted(['/'])
      assert.equal(errors.length, 1)
      assert.match(errors[0], /express\.test\.js:\d+/)
    })

    test('a limiter that is used before and after the login is reported, once', async (t) => {
      const errors = loggedErrors(t)
      const limiter = rateLimit('5/hour', { key: (req) => req.account })
      const logIn = (req, _res, next) => next(void Object.assign(req, { account: user(req) }))
      const get = await serve(t, express().use(limiter).get('/', logIn, limiter, ok))
      await get.users([''], status)
      assert.equal(errors.length, 0)
      await get.users(['a', 'b'], status)
      assert.match(errors.join('\n'), /^a limiter is used both before and after the login.*$/)
    })

    test('one gate charges once, and of two the tighter is shown', async (t) => {
      const gate = new Gate('4/hour')
      const limiter = rateLimit('100/hour', { key: user })
      const app = express().use(limiter, rateLimit(gate), rateLimit(gate))
      const get = await serve(t, app.get('/', limiter.limit('2/hour'), ok).get('/wide', limiter.limit('50/hour'), ok))
      assert.deepEqual(await get.users(['a', 'b'], header('x-ratelimit-remaining')), ['1', '1'])
      assert.equal((await get('/wide')).headers.get('x-ratelimit-limit'), '4')
    })

    test('a request that one limit refuses is charged to none', async (t) => {
      const daily = rateLimit('10/day')
      const get = await serve(t, express().get('/', daily, rateLimit('2/minute'), ok))
      assert.deepEqual(await get.each(Array(12).fill('/'), status), [200, 200, ...Array(10).fill(429)])
      assert.equal((await daily.usage('ip:127.0.0.1'))[0].remaining, 8)
    })

    test('paths are relative to the app, wherever the middleware is', async (t) => {
      const app = express().use('/tenant/:id', express().use(rateLimit(loginRule())))
      app.use('/login', rateLimit(loginRule()))
      assert.deepEqual(await (await serve(t, app)).admitted(['/tenant/7/login', '/tenant/7/x', '/login/x']), [2, 10, 2])
    })

    test("an app's rules hold wherever it is mounted", async (t) => {
      const [twice, routed] = [1, 2].map(() => express().use(rateLimit(loginRule())))
      const app = express().use('/api/v1', twice).use('/v1', twice).use(express.Router().use('/inner', routed))
      assert.deepEqual(await (await serve(t, app)).admitted(['/api/v1/login', '/v1/login', '/inner/login']), [2, 0, 2])
    })

    test('an overridden method meets its rule, in either order of set-up', async (t) => {
      const form = { 'content-type': 'application/x-www-form-urlencoded' }
      const ways = [
        [[methodOverride()], '/login', { 'x-http-method-override': 'DELETE' }],
        [[methodOverride('_method')], '/login?_method=DELETE'],
        [[methodOverride('X-Verb')], '/login', { 'x-verb': 'DELETE' }],
        [
          [express.urlencoded({ extended: false }), methodOverride((req) => req.body.verb)],
          '/login',
          form,
          'verb=delete',
        ],
      ]
      for (const [override, path, headers, body] of ways) {
        for (const order of ['concat', 'toReversed']) {
          const steps = [[rateLimit(loginRule({ methods: ['DELETE'] }))], override][order]([]).flat()
          const get = await serve(t, express().use(steps).delete('/login', ok))
          assert.deepEqual(await get.admitted([path], headers, { method: 'POST', body }), [2], `${path} ${order}`)
        }
      }
    })

    test('onRefusal may send the response itself, also later', async (t) => {
      const refusalBy = async (onRefusal) => {
        const refusal = await (await serve(t, express().use(rateLimit('0/hour', { onRefusal }))))()
        return [refusal.status, (await refusal.text()).slice(0, 12)]
      }
      assert.deepEqual(await refusalBy((_req, res) => res.json([1])), [429, '[1]'])
      assert.deepEqual(await refusalBy((_req, res) => res.sendFile(__filename)), [429, 'const assert'])
      assert.deepEqual(await refusalBy((_req, res) => res.set('X-Why', 'limit')), [429, 'Too Many Req'])
      assert.deepEqual(await refusalBy((_req, res) => void setImmediate(() => res.json([]))), [429, 'Too Many Req'])
    })

    test("the app's error handler answers a refusal only with a 429", async (t) => {
      const handlers = [
        [(error, _req, res, _next) => res.status(error.status).json([error.message]), '["Too Many Requests"]'],
        [(_error, _req, res, _next) => res.status(500).json({ error: 'something broke' }), 'Too Many Requests'],
        [(_error, _req, _res, next) => next(), 'Too Many Requests'],
        [(error, _req, _res, _next) => Promise.reject(error), 'Too Many Requests'],
      ]
      for (const [handler, body] of handlers) {
        const refusal = await (await serve(t, express().use(rateLimit('0/hour'), handler).get('/', ok)))()
        assert.deepEqual([refusal.status, await refusal.text()], [429, body])
      }
    })

    test('a refusal gets the CORS headers of its own route, and runs nothing else', async (t) => {
      const app = express().use(rateLimit('0/hour'), () => assert.fail())
      app.use('/api', express.Router().get('/open/:id', cors(), ok).get('/closed', ok))
      const get = await serve(t, app)
      const allowed = (response) => [response.status, response.headers.get('access-control-allow-origin')]
      const paths = ['/api/open/1', '/api/closed', '/api/open/%ff']
      const answers = await get.each(paths, allowed, (path) => get(path, { origin: 'https://app.example' }))
      assert.deepEqual(answers.flat(), [429, '*', 429, null, 429, null])
    })

    test('a refusal runs nothing of a mounted app but, in Express 5, its CORS', async (t) => {
      const get = await serve(
        t,
        express()
          .use(rateLimit('0/hour'))
          .use(
            '/in',
            express().use(cors(), () => assert.fail()),
          ),
      )
      const refusal = await get('/in/x', { origin: 'https://app.example' })
      assert.deepEqual([refusal.status, refusal.headers.has('access-control-allow-origin')], [429, name === 'express'])
    })

    test('a success gives its attempt back', async (t) => {
      const app = express().get('/', rateLimit(Policy.fixedWindow(2, 60).countFailures(200)), (req, res) => {
        res.sendStatus(user(req) === 'right' ? 200 : 401)
      })
      const tries = ['right', 'right', 'wrong', 'right', 'wrong', 'right']
      assert.deepEqual(await (await serve(t, app)).users(tries, status), [200, 200, 401, 200, 401, 429])
    })
  })
}

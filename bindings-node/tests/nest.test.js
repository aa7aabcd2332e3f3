const assert = require('node:assert/strict')
const { describe, test } = require('node:test')
const { HttpException, Module, UnauthorizedException, UseFilters, UseGuards } = require('@nestjs/common')
const { APP_INTERCEPTOR, ApplicationConfig, NestFactory, RouterModule } = require('@nestjs/core')
const { ConfigError, MemoryStore, setLogger } = require('ratewell')
const { RateLimit, RateLimitGuard, RateLimitModule } = require('ratewell/nest')
const { of } = require('rxjs')
const { controller, nestApp, serve, status, user } = require('./apps')
const { loggedErrors } = require('./support')

setLogger({})
const ok = () => 'ok'
const key = (request) => request.account
const login = {
  canActivate(context) {
    const request = context.switchToHttp().getRequest()
    if (user(request) === 'wrong') throw new UnauthorizedException()
    request.account = user(request)
    return true
  },
}

for (const platform of ['express', 'fastify']) {
  const start = async (t, routes, ...root) => {
    const imports = root.length > 0 ? [RateLimitModule.forRoot(...root)] : []
    const app = await nestApp({ imports, controllers: [routes] }, platform)
    return Object.assign(await serve(t, app), { app })
  }

  describe(platform, () => {
    test("a decorator replaces the app's limit, and each handler counts apart", async (t) => {
      const five = RateLimit('5/hour')
      const routes = { a: [five, ok], 'b/:id': [five, ok], free: [RateLimit(false), ok], plain: [ok] }
      const get = await start(t, controller(routes), '2/hour')
      assert.deepEqual(await get.admitted(['/a', '/b/1', '/b/2', '/free', '/plain']), [5, 5, 0, 10, 2])
    })

    test("a handler's limit replaces its controller's only where it applies, with no module too", async (t) => {
      const routes = { a: [ok], b: [RateLimit('5/hour'), ok], c: [RateLimit('5/hour', { methods: ['POST'] }), ok] }
      const get = await start(t, controller(routes, RateLimit('3/hour')))
      assert.deepEqual(await get.admitted(['/a', '/b', '/c']), [3, 5, 3])
    })

    test("the key is read after all guards, and failed logins meet the app's limit", async (t) => {
      const own = RateLimit('2/hour')
      for (const steps of [[UseGuards(login)], [UseGuards(login), own], [own, UseGuards(login)]]) {
        const get = await start(t, controller({ '/': [...steps, ok] }), '2/hour', { key })
        assert.deepEqual(await get.users(['a', 'a', 'a', 'b', 'c'], status), [200, 200, 429, 200, 200])
        assert.deepEqual(await get.users(['wrong', 'wrong', 'wrong'], status), [401, 401, 429])
      }
    })

    test("only callbacks need an interceptor, which the app's own cannot get ahead of", async (t) => {
      const plain = await start(t, controller({ '/': [RateLimit('1/hour'), ok] }), '2/hour')
      assert.deepEqual(plain.app.get(ApplicationConfig).getGlobalInterceptors(), [])

      const cache = { provide: APP_INTERCEPTOR, useValue: { intercept: () => of('cached') } }
      const routes = controller({ '/': [UseGuards(login), RateLimit('1/hour', { key }), ok] })
      const parts = { imports: [RateLimitModule.forRoot('9/hour')], controllers: [routes], providers: [cache] }
      const get = await serve(t, await nestApp(parts, platform))
      assert.deepEqual(await get.users(['a', 'a', 'b'], status), [200, 429, 200])
    })

    test('stacked decorators are all or nothing, and the controls cover them from the start', async (t) => {
      const daily = RateLimit('10/day', { name: 'daily' })
      for (const steps of [
        [daily, RateLimit('2/minute')],
        [RateLimit('2/minute'), daily],
      ]) {
        const get = await start(t, controller({ '/': [...steps, ok] }), null)
        const left = async () =>
          (await get.app.get(RateLimitGuard).usage('ip:127.0.0.1', { policy: 'daily' }))[0].remaining
        assert.deepEqual([await left(), await get.admitted(['/']), await left()], [10, [2], 8])
      }
    })

    test('the guard alone reads the key where it stands, and says when that is too early', async (t) => {
      const errors = loggedErrors(t)
      const late = [UseGuards(login, new RateLimitGuard('1/hour', { key })), ok]
      const early = [UseGuards(new RateLimitGuard('1/hour', { key }), login), ok]
      const get = await start(t, controller({ late, early }))
      assert.deepEqual([await get.users(['a', 'b', 'a'], status, '/late'), errors], [[200, 200, 429], []])
      await get.users(['a', 'b'], status, '/early')
      assert.equal(errors.length, 1)
      assert.match(errors[0], /RateLimitModule/)
    })

    test("a decorator counts in its guard's store, above the guard or below it", async (t) => {
      for (const order of ['concat', 'toReversed']) {
        const store = new MemoryStore()
        const host = () => {
          const steps = [UseGuards(new RateLimitGuard('9/hour', { name: 'site', store })), RateLimit('2/hour')]
          return start(t, controller({ '/': [...steps[order]([]), ok] }))
        }
        assert.deepEqual([await (await host()).admitted(['/']), await (await host()).admitted(['/'])], [[2], [0]])
      }
    })

    test("a counter goes by its route, with its module's prefix, and not by its class's name", async (t) => {
      const store = new MemoryStore()
      const build = async (value) => {
        const mounted = ['v1', 'v2'].map((path) => {
          const routes = Object.defineProperty(controller({ a: [RateLimit('2/hour'), ok] }), 'name', { value })
          return { path, module: Reflect.decorate([Module({ controllers: [routes] })], class {}) }
        })
        const imports = [
          RateLimitModule.forRoot(null, { store }),
          RouterModule.register(mounted),
          ...mounted.map((each) => each.module),
        ]
        return (await serve(t, await nestApp({ imports }, platform))).admitted(['/v1/a', '/v2/a'])
      }
      assert.deepEqual([...(await build('x')), ...(await build('y'))], [2, 2, 0, 0])
    })

    test('forRootAsync takes its settings from providers, and each handler may have a limit by default', async (t) => {
      class Settings {}
      const settings = { module: Settings, providers: [{ provide: 'rate', useValue: '2/hour' }], exports: ['rate'] }
      const useFactory = async (perHandler) => ({ limit: null, perHandler })
      const imports = [RateLimitModule.forRootAsync({ imports: [settings], inject: ['rate'], useFactory })]
      const routes = controller({ a: [ok], b: [ok], own: [RateLimit('5/hour'), ok], free: [RateLimit(false), ok] })
      const get = await serve(t, await nestApp({ imports, controllers: [routes] }, platform))
      assert.deepEqual(await get.admitted(['/a', '/b', '/own', '/free']), [2, 2, 5, 10])
    })

    test('a request that a guard turns away does not pay the cost of the handler', async (t) => {
      const routes = controller({ '/': [UseGuards(login), RateLimit('100/hour', { cost: 10 }), ok] })
      const get = await start(t, routes, null)
      const left = async () => (await get.app.get(RateLimitGuard).usage('ip:127.0.0.1'))[0].remaining
      assert.deepEqual(await get.users(['a', 'wrong'], left), [90, 89])
    })

    test("a refusal is an HttpException, for the app's filters", async (t) => {
      const answer = (error, host) =>
        host
          .switchToHttp()
          .getResponse()
          .send([error instanceof HttpException])
      const get = await start(t, controller({ '/': [UseFilters({ catch: answer }), ok] }), '0/hour')
      const refusal = await get()
      assert.deepEqual([refusal.status, await refusal.json()], [429, [true]])
    })
  })
}

test("a decorator's mistake is thrown where it is declared", () => {
  for (const mistake of [[], ['5/minuet'], ['5/minute', { ttl: 1 }]])
    assert.throws(() => RateLimit(...mistake), ConfigError)
})

test('Nest has nothing to warn of when it makes the guards', async () => {
  const routes = controller({ a: [UseGuards(RateLimitGuard), RateLimit('1/hour'), ok] })
  const app = Reflect.decorate([Module({ imports: [RateLimitModule.forRoot(null)], controllers: [routes] })], class {})
  const warnings = []
  const logger = { log() {}, error: (text) => warnings.push(text), warn: (text) => warnings.push(text) }
  await (await NestFactory.createApplicationContext(app, { logger })).close()
  assert.deepEqual(warnings, [])
})

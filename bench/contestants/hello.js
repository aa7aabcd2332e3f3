// hello.js FRAMEWORK: a hello route behind the limiter in LIMITER. It counts in REDIS if that is set. If SETUP is "plan",
// callbacks read a customer and their plan from headers. If it is "login", they do so where a login would have run.

const { LIMITER, SETUP, REDIS, PORT } = process.env
const [LIMIT, HOUR_MS, HOST] = [1e9, 3_600_000, '127.0.0.1']
const LIMITS = { free: LIMIT / 2, paid: LIMIT }
const hasPlans = SETUP === 'plan' || SETUP === 'login'
const key = (request) => request.headers['x-customer']
const limit = hasPlans ? (request) => LIMITS[request.headers['x-plan']] : LIMIT
const connect = () => new (require('ioredis'))(REDIS)

/** The rate and the options, which are the same for every adapter. */
function ours() {
  const { Policy, RedisStore } = require('ratewell')
  const options = { store: REDIS ? new RedisStore(REDIS, { timeout: 10 }) : undefined, onStoreError: 'deny' }
  if (!hasPlans) return [`${LIMIT}/hour`, options]
  const plan = (name) => [Policy.fixedWindow(LIMITS[name], 3600).named('plan')]
  const plans = { free: plan('free'), paid: plan('paid') }
  return ['1/hour', { ...options, key, policy: (request) => plans[request.headers['x-plan']] }]
}

/** Each has its two limiters, and serves with one of them or with none. */
const FRAMEWORKS = {
  express: {
    ratewell: () => require('ratewell/express').rateLimit(...ours()),
    peer() {
      const { RedisStore } = require('rate-limit-redis')
      const client = REDIS && connect()
      const store = client ? new RedisStore({ sendCommand: (...words) => client.call(...words) }) : undefined
      const keys = hasPlans && { keyGenerator: key }
      return require('express-rate-limit').rateLimit({ windowMs: HOUR_MS, store, limit, ...keys })
    },
    serve(limiter) {
      const app = require('express')()
      if (limiter) app.use(limiter)
      return app.get('/', (_req, res) => res.send('hello')).listen(PORT, HOST)
    },
  },

  fastify: {
    ratewell() {
      const [limit, options] = ours()
      // As the peer does, and as the manual advises for callbacks that need only headers.
      const hook = SETUP === 'plan' ? 'onRequest' : undefined
      return [require('ratewell/fastify').rateLimit, { limit, ...options, hook }]
    },
    peer() {
      const options = { max: limit, timeWindow: HOUR_MS, redis: REDIS ? connect() : undefined }
      const hook = SETUP === 'login' ? 'preHandler' : 'onRequest'
      return [require('@fastify/rate-limit'), { ...options, hook, keyGenerator: hasPlans ? key : undefined }]
    },
    async serve(limiter) {
      const app = require('fastify')()
      if (limiter) await app.register(...limiter)
      await app.get('/', async () => 'hello').listen({ port: PORT, host: HOST })
      return app.server
    },
  },

  koa: {
    ratewell: () => require('ratewell/koa').rateLimit(...ours()),
    peer() {
      const store = REDIS ? { driver: 'redis', db: connect() } : { driver: 'memory', db: new Map() }
      return require('koa-ratelimit')({ ...store, duration: HOUR_MS, max: LIMIT })
    },
    serve(limiter) {
      const app = new (require('koa'))()
      if (limiter) app.use(limiter)
      app.use((ctx) => {
        ctx.body = 'hello'
      })
      return app.listen(PORT, HOST)
    },
  },

  hono: {
    ratewell: () => require('ratewell/fetch').rateLimit(...ours()),
    peer() {
      const { rateLimiter, RedisStore } = require('hono-rate-limiter')
      const redis = REDIS && connect()
      const client = {
        scriptLoad: (script) => redis.script('LOAD', script),
        evalsha: (sha, keys, args) => redis.evalsha(sha, keys.length, ...keys, ...args),
      }
      const keyGenerator = (context) => context.env.incoming.socket.remoteAddress
      const store = redis ? new RedisStore({ client }) : undefined
      return rateLimiter({ windowMs: HOUR_MS, limit: LIMIT, keyGenerator, store })
    },
    serve(limiter) {
      const app = new (require('hono').Hono)()
      if (limiter) app.use(limiter)
      app.get('/', (context) => context.text('hello'))
      return require('@hono/node-server').serve({ fetch: app.fetch, port: PORT, hostname: HOST })
    },
  },

  nest: {
    ratewell: () => ({ imports: [require('ratewell/nest').RateLimitModule.forRoot(...ours())] }),
    peer() {
      const { ThrottlerGuard, ThrottlerModule } = require('@nestjs/throttler')
      const { ThrottlerStorageRedisService } = require('@nest-lab/throttler-storage-redis')
      const storage = REDIS ? new ThrottlerStorageRedisService(REDIS) : undefined
      // In memory it keeps something of each request for a whole window, so a long one would slow it.
      const throttlers = [{ ttl: 1000, limit: LIMIT }]
      return {
        imports: [ThrottlerModule.forRoot({ throttlers, storage })],
        providers: [{ provide: require('@nestjs/core').APP_GUARD, useClass: ThrottlerGuard }],
      }
    },
    async serve(limiter) {
      const { Controller, Get, Module } = require('@nestjs/common')
      class Hello {
        hello() {
          return 'hello'
        }
      }
      class App {}
      Get()(Hello.prototype, 'hello', Object.getOwnPropertyDescriptor(Hello.prototype, 'hello'))
      Controller()(Hello)
      Module({ ...limiter, controllers: [Hello] })(App)
      const app = await require('@nestjs/core').NestFactory.create(App, { logger: ['error'] })
      return app.listen(PORT, HOST)
    },
  },
}

async function main(framework) {
  const server = await framework.serve(framework[LIMITER]?.())
  server.keepAliveTimeout = 600_000
}

main(FRAMEWORKS[process.argv[2]])

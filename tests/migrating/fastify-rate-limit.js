const assert = require('node:assert/strict')
const theirPlugin = require('@fastify/rate-limit')
const Fastify = require('fastify')
const { Policy } = require('ratewell')
const { rateLimit } = require('ratewell/fastify')
const { inTurn, redisFor, rowsOf } = require('./support')

const row = rowsOf('@fastify/rate-limit')
const hourly = (max) => ({ max, timeWindow: '1 hour' })
const perHour = (limit) => Policy.fixedWindow(limit, 3600)

/** `/own` has the limit `own`. A hook logs in the query's user. */
async function serve(plugin, options, own) {
  const app = Fastify()
  await app.register(plugin, options)
  const ok = async () => 'ok'
  const preHandler = async (request) => {
    request.user = request.query.user
  }
  return app
    .get('/', { preHandler }, ok)
    .get('/other', ok)
    .get('/own', { config: { rateLimit: own } }, ok)
}

const there = (options, own) => serve(theirPlugin, options, own)
const here = (options, own) => serve(rateLimit, options, own)

async function expect(apps, targets, statuses) {
  for (const app of await Promise.all(apps)) {
    assert.deepEqual(await inTurn(targets, async (target) => (await app.inject(target)).statusCode), statuses)
  }
}

async function expectRefusal(apps, body) {
  for (const app of await Promise.all(apps)) {
    const [, refusal] = await inTurn(['/', '/'], (target) => app.inject(target))
    assert.deepEqual([refusal.statusCode, refusal.json()], [429, body])
  }
}

row("`{ max: 100, timeWindow: '1 minute' }`", () =>
  expect([there(hourly(2)), here({ limit: '2/hour' })], ['/', '/other', '/'], [200, 200, 429]),
)

row('`global: false`', () => {
  const pair = [there({ ...hourly(1), global: false }, hourly(1)), here({}, '1/hour')]
  return expect(pair, ['/', '/', '/own', '/own'], [200, 200, 200, 429])
})

row("A route's `config: { rateLimit: { max: 5, timeWindow: '1 minute' } }`", () => {
  const pair = [there(hourly(1), hourly(2)), here({ limit: '1/hour' }, '2/hour')]
  return expect(pair, ['/own', '/own', '/own', '/'], [200, 200, 429, 200])
})

row("A route's `config: { rateLimit: false }`", () =>
  expect([there(hourly(1), false), here({ limit: '1/hour' }, false)], ['/own', '/own'], [200, 200]),
)

row("`keyGenerator`, with `hook: 'preHandler'`", () => {
  const key = (request) => request.user
  const pair = [there({ ...hourly(1), keyGenerator: key, hook: 'preHandler' }), here({ limit: '1/hour', key })]
  return expect(pair, ['/?user=ann', '/?user=bob', '/?user=ann'], [200, 200, 429])
})

row('`max` as a function', () => {
  const max = (request) => Number(request.query.max)
  const pair = [there(hourly(max)), here({ policy: (request) => perHour(max(request)).named('api') })]
  return expect(pair, ['/?max=2', '/?max=2', '/?max=3', '/?max=3'], [200, 200, 200, 429])
})

row('`allowList`', async () => {
  const skip = (request) => request.query.user === 'admin'
  const byFunction = [there({ ...hourly(1), allowList: skip }), here({ limit: '1/hour', skip })]
  await expect(byFunction, ['/', '/', '/?user=admin'], [200, 429, 200])
  const byList = [
    there({ ...hourly(1), allowList: ['127.0.0.1'] }),
    here({ limit: perHour(1).exemptNetworks('127.0.0.1') }),
  ]
  await expect(byList, ['/', '/'], [200, 200])
})

row('`errorResponseBuilder`', () => {
  const body = () => ({ statusCode: 429, error: 'later' })
  return expectRefusal(
    [there({ ...hourly(1), errorResponseBuilder: body }), here({ limit: '1/hour', onRefusal: body })],
    body(),
  )
})

row('`setErrorHandler`', async () => {
  const withHandler = async (plugin, options) => {
    const app = Fastify().setErrorHandler((error, _request, reply) =>
      reply.code(error.statusCode).send({ error: 'later' }),
    )
    await app.register(plugin, options)
    return app.get('/', async () => 'ok')
  }
  await expectRefusal([withHandler(theirPlugin, hourly(1)), withHandler(rateLimit, { limit: '1/hour' })], {
    error: 'later',
  })
})

row('`redis`', async (t) => {
  const { client, prefix, newStore } = redisFor(t)
  for (const status of [200, 429]) {
    const pair = [
      there({ ...hourly(1), redis: client, nameSpace: prefix }),
      here({ limit: '1/hour', store: newStore() }),
    ]
    await expect(pair, ['/'], [status])
  }
})

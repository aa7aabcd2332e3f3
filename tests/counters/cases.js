// Code as an app would have it. Each case is given a store or nothing, and returns a way to try a target once.

const assert = require('node:assert')
const { once } = require('node:events')
const express = require('express')
const Fastify = require('fastify')
const { Gate, Limiter, Policy, resetAll } = require('ratewell')
const { rateLimit } = require('ratewell/express')
const { rateLimit: plugin } = require('ratewell/fastify')

const take = async (limiter) => (await limiter.take('user')).allowed
const taking = (limiters) => (target) => take(limiters[target])
const check = async (gate) => (await gate.check({ method: 'GET', path: '/', peer: '203.0.113.7' })).allowed
const ok = (_request, response) => response.send('ok')
/** Leaves every handler with the same name and source. */
const wrapped = (handler) => (request, response) => handler(request, response)
/** In an order that differs from the next worker's. */
const shuffled = (names, worker) => (worker % 2 ? names.toReversed() : names)

function cached(make) {
  const made = {}
  return (key) => (made[key] ??= make(key))
}

const requesting = (send) => async (target) => {
  const [url, method = 'GET'] = target.split(' ').reverse()
  const status = await send(method, url)
  assert([200, 429].includes(status), `${target}: ${status}`)
  return status === 200
}

async function expressRequests(app) {
  let failure
  app.use((error, _req, res, next) => {
    if (error.status === 429) return next(error)
    failure = error
    res.end()
  })
  const server = app.listen({ port: 0, host: '127.0.0.1', exclusive: true })
  await once(server, 'listening')
  return requesting(async (method, url) => {
    const { status } = await fetch(`http://127.0.0.1:${server.address().port}${url}`, { method })
    if (failure) throw failure
    return status
  })
}

async function fastifyRequests(app) {
  await app.ready()
  return requesting(async (method, url) => (await app.inject({ method, url })).statusCode)
}

exports.equalLimiters = (store) => {
  const sms = new Limiter('3/hour', store)
  const reset = new Limiter('3/hour', store)
  return taking({ sms, reset })
}

exports.equalLimitersOnOneLine = (store) =>
  taking({ sms: new Limiter('3/hour', store), reset: new Limiter('3/hour', store) })

exports.equalLimitersMadeOnFirstUse = (store) => {
  const makers = {
    sms: cached(() => new Limiter('3/hour', store)),
    reset: cached(() => new Limiter('3/hour', store)),
  }
  return (target) => take(makers[target]())
}

exports.namedLimiters = (store) =>
  taking(Object.fromEntries(['sms', 'reset'].map((name) => [name, new Limiter('3/hour', store, { name })])))

exports.oneNameInTwoPlaces = (store) =>
  taking({
    web: new Limiter('3/hour; 9/day', store, { name: 'mail' }),
    jobs: new Limiter([Policy.fixedWindow(3, 3600), Policy.fixedWindow(9, 86_400)], store, { name: 'mail' }),
  })

exports.oneNameWithOtherWindowsAndAlgorithms = (store) =>
  taking({
    hour: new Limiter('3/hour', store, { name: 'calls' }),
    day: new Limiter('3/day', store, { name: 'calls' }),
    bucket: new Limiter(Policy.tokenBucket(3, 3600), store, { name: 'calls' }),
  })

exports.namedForEachCall = (store) => (limit) => take(new Limiter(`${limit}/hour`, store, { name: 'plan' }))

exports.unnamedForEachCall = (store) => () => take(new Limiter('3/hour', store))

exports.unnamedWithEachTenantsNumbers = (store) => {
  const limiterOf = cached((limit) => new Limiter(`${limit}/hour`, store))
  return (limit) => take(limiterOf(limit))
}

exports.unnamedForEachTenant = (store) => {
  const limiterOf = cached(() => new Limiter('3/hour', store))
  return (tenant) => take(limiterOf(tenant))
}

exports.namedForEachTenant = (store) => {
  const limiterOf = cached((tenant) => new Limiter('3/hour', store, { name: `tenant-${tenant}` }))
  return (tenant) => take(limiterOf(tenant))
}

exports.twoGates = (store) => {
  const gates = {
    shop: new Gate('3/hour', { store }),
    blog: new Gate('3/hour', { store }),
  }
  return (target) => check(gates[target])
}

exports.startingAfresh = (store) => {
  const [unnamed, gate] = [new Limiter('3/hour', store), new Gate('3/day', { store })]
  const attempts = {
    named: () => take(new Limiter('3/hour', store, { name: 'afresh' })),
    unnamed: () => take(unnamed),
    gate: () => check(gate),
    reset_all: () => resetAll() ?? false,
  }
  return (target) => attempts[target]()
}

exports.fastifyEndpoints = async (store, worker) => {
  const app = Fastify()
  await app.register(plugin, { store })
  const three = { config: { rateLimit: '3/hour' } }

  for (const name of shuffled(['first', 'second'], worker)) app.get(`/${name}`, three, wrapped(ok))
  for (const name of ['text', 'call']) {
    app.get(`/${name}`, { config: { rateLimit: { limit: '3/hour', name: 'phone' } } }, ok)
  }
  app.get('/users/:user', three, ok).get('/both', three, ok).post('/both', three, ok)
  for (const prefix of ['/files', '/images', '/tenants/:tenant']) {
    app.register(async (router) => router.get('/*', three, ok), { prefix })
  }
  const versioned = async (router) => router.get('/items', three, ok)
  for (const prefix of ['/v1', '/v2']) app.register(versioned, { prefix })
  return fastifyRequests(app)
}

exports.fastifyTwoApps = async (store) => {
  const shop = await fastifyRequests(Fastify().register(plugin, { limit: '3/hour', store }).get('/', ok))
  const blog = await fastifyRequests(Fastify().register(plugin, { limit: '3/hour', store }).get('/', ok))
  return (target) => ({ shop, blog })[target]('/')
}

exports.fastifyTwoLimits = (store, _worker, names = []) => {
  const app = Fastify()
  app.register(plugin, { limit: '4/hour', store, name: names[0] })
  app.register(plugin, { limit: '4/hour', store, name: names[1] })
  return fastifyRequests(app.get('/', ok))
}

exports.fastifyTwoNamedLimits = (store, worker) => exports.fastifyTwoLimits(store, worker, ['one', 'other'])

exports.expressTwoLimits = (store, _worker, names = []) => {
  const app = express()
  app.use(rateLimit('4/hour', { store, name: names[0] }))
  app.use(rateLimit('4/hour', { store, name: names[1] }))
  return expressRequests(app.get('/', ok))
}

exports.expressTwoNamedLimits = (store, worker) => exports.expressTwoLimits(store, worker, ['this', 'that'])

exports.oneMiddlewareOnManyRoutes = (store) => {
  const three = rateLimit('3/hour', { store })
  const router = express.Router().use(three).get('/:any', ok)
  return expressRequests(express().get('/first', three, ok).get('/second', three, ok).use('/router', router))
}

exports.oneRouteLimitOnManyRoutes = (store) => {
  const limiter = rateLimit('1000/hour', { store })
  const three = limiter.limit('3/hour')
  const router = express.Router().get('/:any', three, ok)
  return expressRequests(
    express().use(limiter).get('/first', three, ok).get('/second', three, ok).use('/router', router),
  )
}

exports.equalMiddlewareOnTwoRouters = (store, worker, names = {}) => {
  const makers = {
    users: () => rateLimit('3/hour', { store, name: names.users }),
    admins: () => rateLimit('3/hour', { store, name: names.admins }),
  }
  const app = express()
  for (const name of shuffled(['users', 'admins'], worker)) {
    app.use(`/${name}`, express.Router().get('/login', makers[name](), wrapped(ok)))
  }
  return expressRequests(app)
}

exports.namedMiddlewareOnTwoRouters = (store, worker) =>
  exports.equalMiddlewareOnTwoRouters(store, worker, { users: 'users', admins: 'admins' })

/** Odd workers run the next release, which has an equal limit above the login's. */
exports.anEqualLimitAddedAbove = (store, worker) => {
  const app = express()
  if (worker % 2) app.get('/signup', rateLimit('3/hour', { store }), ok)
  app.get('/login', rateLimit('3/hour', { store }), ok)
  return expressRequests(app)
}

exports.middlewareForEachRequest = (store) =>
  expressRequests(express().get('/', (req, res, next) => rateLimit('3/hour', { store })(req, res, next), ok))

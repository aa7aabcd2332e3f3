const assert = require('node:assert/strict')
const { test } = require('node:test')
const { Hono } = require('hono')
const { Policy, setLogger } = require('ratewell')
const { rateLimit } = require('ratewell/fetch')
const { header, serve, status } = require('./apps')

setLogger({})
const request = (headers) => new Request('https://app.example/', { headers })
const ok = () => new Response('ok')

test("Hono: a route's limit is besides the app's, and the client is the socket's", async (t) => {
  const limiter = rateLimit('5/hour')
  const get = await serve(t, new Hono().use(limiter).get('/export', limiter.limit('2/hour'), ok))
  assert.deepEqual(await get.each(['/export', '/'], header('x-ratelimit-limit')), ['2', '5'])
  assert.deepEqual(await get.each(['/export', '/export'], status), [200, 429])
  assert.equal((await limiter.usage('ip:127.0.0.1'))[0].remaining, 2)
})

test('Hono: the headers outlast middleware that copies the response', async (t) => {
  const app = new Hono().use(require('hono/cors').cors({ origin: 'https://app.example' }), rateLimit('5/hour'))
  const get = await serve(t, app.get('/json', (c) => c.json({})).get('/raw', ok))
  assert.deepEqual(await get.each(['/json', '/raw'], header('x-ratelimit-remaining')), ['4', '3'])
})

test("Hono: Node's server says who sent a request, and headers are read as the app has set them", async (t) => {
  const authenticate = (c, next) => c.req.raw.headers.set('x-tenant', c.req.query('tenant')) ?? next()
  const verify = (c, next) => c.req.raw.headers.set('x-forwarded-for', '8.8.8.8') ?? next()
  const byTenant = rateLimit(Policy.fixedWindow(1, 60).keyBy('header', 'x-tenant'))
  const app = new Hono()
    .get('/', rateLimit('1/hour', { trustedProxies: 1 }), ok)
    .get('/own', authenticate, byTenant, ok)
    .get('/verified', verify, rateLimit('1/hour', { trustedProxies: 1, name: 'verified' }), ok)
  const get = await serve(t, app)
  const from = (address) => get('/', { 'x-forwarded-for': address })
  assert.deepEqual(await get.each(['8.8.8.1', '8.8.8.2', '8.8.8.1'], status, from), [200, 200, 429])
  assert.deepEqual(await get.each(['/own?tenant=a', '/own?tenant=b', '/own?tenant=a'], status), [200, 200, 429])
  const claiming = (address) => get('/verified', { 'x-forwarded-for': address })
  assert.deepEqual(await get.each(['8.8.8.1', '8.8.8.2'], status, claiming), [200, 429])
})

for (const version of ['hono', 'hono5']) {
  test(`${version}: a refusal is a 429, and onError may write it`, async () => {
    const app = new (await import(version)).Hono().use(rateLimit('1/hour')).get('/', ok)
    const answer = async (path) => app.request(path).then(async (it) => [it.status, await it.text()])
    assert.deepEqual(await answer('/'), [200, 'ok'])
    assert.deepEqual(await answer('/'), [429, 'Too Many Requests'])
    app.onError((error, c) => c.text('own', error.status))
    assert.deepEqual(await answer('/'), [429, 'own'])
    app.onError((_error, c) => c.text('failed', 500))
    for (const path of ['/', '/missing']) assert.deepEqual(await answer(path), [429, 'Too Many Requests'])
  })
}

test('the client comes from the peer option, or from a proxy that is trusted', async () => {
  const ways = [
    [{ peer: (_request, context) => context.address }, (address) => [request(), { address }]],
    [{ trustedProxies: 1 }, (address) => [request({ 'x-forwarded-for': `${Math.random()}, ${address}` })]],
  ]
  for (const [options, argumentsFrom] of ways) {
    const handler = rateLimit('1/hour', options).wrap(ok)
    const statuses = []
    for (const address of ['8.8.8.1', '8.8.8.2', '8.8.8.1'])
      statuses.push((await handler(...argumentsFrom(address))).status)
    assert.deepEqual(statuses, [200, 200, 429])
  }
})

test('a response whose headers cannot be changed is copied', async () => {
  const response = await rateLimit('5/hour').wrap(() => Response.redirect('https://app.example/next'))(request())
  assert.deepEqual([response.status, response.headers.get('x-ratelimit-remaining')], [302, '4'])
})

test("onRefusal's Response gets the 429, unless it has a status of its own", async () => {
  for (const [init, expected] of [
    [{}, 429],
    [{ status: 503 }, 503],
  ]) {
    const response = await rateLimit('0/hour', { onRefusal: () => Response.json([1], init) }).wrap(ok)(request())
    assert.deepEqual([response.status, await response.json()], [expected, [1]])
  }
})

test("under Lambda the client is the event's", async () => {
  const app = new Hono().use(rateLimit('1/hour')).get('/', ok)
  const statuses = []
  for (const sourceIp of ['8.8.8.1', '8.8.8.2', '8.8.8.1']) {
    statuses.push((await app.request('/', {}, { requestContext: { http: { sourceIp } } })).status)
  }
  assert.deepEqual(statuses, [200, 200, 429])
})

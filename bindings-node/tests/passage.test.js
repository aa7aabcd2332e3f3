// Gates and passages as an outsider's adapter uses them, and who the client is.

const assert = require('node:assert/strict')
const { test } = require('node:test')
const { ConfigError, Gate, Passage, setLogger } = require('ratewell')
const { frameworks, serve, status } = require('./apps')
const { stores } = require('./support')

setLogger({})
const loginRule = () => new Gate({ routes: [{ path: '/login', rate_limit: { enable: true, limit: 1, window: '1h' } }] })
const peer = '203.0.113.7'

test('a gate reads a fetch Request', async () => {
  const gate = loginRule()
  const check = (url, given) => gate.checkSync(new Request(`https://app.example${url}`), { peer, ...given }).statusCode
  assert.deepEqual([check('/login?next=/'), check('/'), check('/login'), check('/LOGIN')], [200, 200, 429, 429])
  assert.deepEqual([check('/LOGIN', { pathCase: 'sensitive' }), check('/login', { peer: '8.8.8.8' })], [200, 200])
})

test('a gate reads an IncomingMessage', async (t) => {
  const gate = loginRule()
  const get = await serve(t, (req, res) => res.writeHead(gate.checkSync(req).statusCode).end())
  assert.deepEqual(await get.each(['/login?a=1', '/', '/login', '/Login'], status), [200, 200, 429, 429])
  assert.equal((await gate.usage('ip:127.0.0.1'))[0].remaining, 0)
})

test('a request says whether its router ignores case, and one of another shape is refused', () => {
  const gate = loginRule()
  const check = (request) => gate.checkSync({ path: '/Login', peer, ...request }).statusCode
  assert.deepEqual([check(), check({ pathCase: 'insensitive' }), check({ pathCase: 'insensitive' })], [200, 200, 429])
  for (const mistake of [{ pathname: '/login' }, { url: '/login' }, { pathCase: 'ignore' }, { path: 1 }]) {
    assert.throws(() => gate.checkSync(mistake), ConfigError)
  }
})

for (const [kind, makeStore] of Object.entries(stores)) {
  test(`${kind}: a passage charges each gate once, shows the tightest, and gives back on a refusal`, async () => {
    const store = await makeStore()
    const [daily, burst] = ['10/day', '1/minute'].map((rate) => new Gate(rate, { store }))
    const travel = async () => {
      const passage = new Passage()
      const allowed = []
      for (const gate of [daily, daily, burst]) allowed.push((await passage.check(gate, { peer })).allowed)
      return [...allowed, passage.decision.limit, new Map(passage.headers).get('X-RateLimit-Limit')]
    }
    assert.deepEqual(await travel(), [true, true, true, 1, '1'])
    assert.deepEqual(await travel(), [true, true, false, 1, '1'])
    assert.equal((await daily.usage(`ip:${peer}`))[0].remaining, 9)
  })
}

const trusting = {
  express: async (trust) => (await frameworks.express('1/hour', {}, async () => 'ok')).app.set('trust proxy', trust),
  fastify: (trustProxy) =>
    require('fastify')({ trustProxy })
      .register(require('ratewell/fastify').rateLimit, { limit: '1/hour' })
      .get('/', async () => 'ok'),
  koa: (trust) => {
    const settings = { proxy: Boolean(trust), maxIpsCount: trust === 'loopback' ? 1 : 0 }
    return Object.assign(frameworks.koa('1/hour', {}, async () => 'ok').app, settings)
  },
}
for (const [name, makeApp] of Object.entries(trusting)) {
  for (const trust of [false, true, 'loopback']) {
    test(`${name} trusting ${trust}: only a bounded trust lets a header name the client`, async (t) => {
      const get = await serve(t, await makeApp(trust))
      const chains = ['1.1.1.1, 8.8.8.1', '1.1.1.2, 8.8.8.2', '1.1.1.3, 8.8.8.2']
      const statuses = await get.each(chains, status, (chain) => get('/', { 'x-forwarded-for': chain }))
      assert.deepEqual(statuses, [200, trust === 'loopback' ? 200 : 429, 429])
    })
  }
}

const assert = require('node:assert/strict')
const { randomUUID } = require('node:crypto')
const { test } = require('node:test')
const ratewell = require('ratewell')
const { freePort, startRedis, stores } = require('./support')

const { Cancelled, ConfigError, DeadlineExceeded, Gate, Limiter, ManualClock, MemoryStore } = ratewell
const { PeriodLimit, Policy, RedisStore, Status, StoreError } = ratewell

const times = (count, work) => Promise.all(Array.from({ length: count }, (_, index) => work(index)))

for (const [kind, makeStore] of Object.entries(stores)) {
  test(`${kind}: a hundred takes of five`, async () => {
    const store = await makeStore()
    const limit = new PeriodLimit(60, 5, store, randomUUID())
    const statuses = await times(100, () => limit.take('key'))
    const count = (wanted) => statuses.filter((status) => status === wanted).length
    assert.deepEqual([Status.ALLOWED, Status.HIT_QUOTA, Status.OVER_QUOTA].map(count), [4, 1, 95])
    await limit.reset('key')
    assert.equal((await limit.peek('key')).remaining, 5)
    assert.equal(await new PeriodLimit(60, 1, store, randomUUID()).takeCtx(AbortSignal.timeout(9000), 'key'), 2)
  })

  test(`${kind}: concurrent takes each get their own answer`, async () => {
    const store = await makeStore()
    const limiters = ['a', 'b'].map((name) => new Limiter(Policy.fixedWindow(500, 60).named(name), store))
    const decisions = await times(400, (index) => limiters[index % 2].take(index, { cost: index + 1 }))
    assert.deepEqual(
      decisions.map(({ policy, remaining }) => [policy, remaining]),
      decisions.map((_, index) => ['ab'[index % 2], 499 - index]),
    )
  })
}

test('an aligned day ends at local midnight', async () => {
  const store = new MemoryStore({ clock: new ManualClock(1_800_000_000) })
  const limit = new PeriodLimit(86400, 5, store, 'sms', { align: true, timezone: 'Asia/Seoul' })
  assert.equal(limit.takeSync('key'), Status.ALLOWED)
  assert.equal((await limit.peek('key')).resetAfter, 7 * 3600)
})

test('keys may be any text or a number', () => {
  const limiter = new Limiter('1/hour')
  const keys = ['', '\0', '\0a', '\ud800', 'x'.repeat(2 ** 20), `${'x'.repeat(2 ** 20)}y`, 7, 8n]
  assert.ok(keys.every((key) => limiter.takeSync(key).allowed))
  assert.ok(![...keys, '7'].some((key) => limiter.takeSync(key).allowed))
})

test('a policy can be parsed, read and compared', () => {
  const [daily, burst] = Policy.parse('100/day; 5/minute')
  assert.deepEqual([daily.algorithm, daily.limit, daily.window, daily.name], ['fixed-window', 100, 86400, undefined])
  assert.deepEqual(burst, Policy.fixedWindow(5, 60))
  assert.notDeepEqual(burst, burst.blockFor(1))
  assert.deepEqual(
    [daily, Policy.fixedWindow(5, 60), '5/minute'].map((other) => burst.equals(other)),
    [false, true, false],
  )
  const { window, blockFor, keyHeader, ...others } = burst.blockFor(1.5).keyBy('header', 'x-tenant').settings
  assert.deepEqual([window, blockFor, keyHeader, 'lease' in others], [60, 1.5, 'x-tenant', false])
  assert.deepEqual(burst.countFailures(204, '301-302').settings.success, [204, 301, 302])
  assert.equal(Policy.concurrent(4, { lease: 5 }).settings.lease, 5)
})

for (const [kind, makeStore] of Object.entries(stores)) {
  test(`${kind}: top gives the busiest keys first`, async () => {
    const limiter = new Limiter('10/hour', await makeStore(), { name: 'api' })
    for (const [key, cost] of Object.entries({ quiet: 1, busy: 8, spent: 10 })) await limiter.take(key, cost)
    const rows = async (count) =>
      (await limiter.top(count)).map(({ policy, key, remaining }) => `${policy} ${key} ${remaining}`)
    assert.deepEqual([await rows(), await rows(1)], [['api spent 0', 'api busy 2'], ['api spent 0']])
  })

  test(`${kind}: each policy has its own key, and usage shows each`, async () => {
    const limit = [Policy.slidingLog(1, 60).named('user'), Policy.fixedWindow(2, 60).named('tenant')]
    const limiter = new Limiter(limit, await makeStore())
    const allowed = []
    for (const user of 'aabc') allowed.push((await limiter.take({ user, tenant: 7 })).allowed)
    assert.deepEqual(allowed, [true, false, true, false])
    await limiter.refund({ user: 'a', tenant: 7 }, { cost: { tenant: 1 } })
    const usage = await limiter.usage(new Map(Object.entries({ user: 'a', tenant: 7 })))
    assert.deepEqual(
      usage.flatMap(({ policy, remaining }) => [policy, remaining]),
      ['user', 0, 'tenant', 1],
    )
    await assert.rejects(limiter.take({ user: 'a' }), /tenant/)
  })
}

test('a limit of 0 refuses for ever', async () => {
  const [usage] = await new Limiter('0/hour').usage('key')
  assert.deepEqual([usage.allowed, usage.retryAfter], [false, Infinity])
})

test('bad input is a ConfigError that names it', async () => {
  const limiter = new Limiter('1/hour')
  const remote = new RedisStore(`redis://127.0.0.1:${await freePort()}`)
  const attempts = [
    [() => Policy.tokenBucket(-1, 1), /limit/],
    [() => Policy.tokenBucket(1.5, 1), /limit/],
    [() => Policy.tokenBucket('10', 1), /limit/],
    [() => Policy.tokenBucket(1, Number.NaN), /window/],
    [() => Policy.tokenBucket(1), /window/],
    [() => Policy.tokenBucket(1, 1).burst(1e13), /burst/],
    [() => Policy.tokenBucket(1, 1).headers({ X: 'a\r\nb' }), /headers/],
    [() => new Limiter('many/minute'), /many/],
    [() => new Limiter(), /limit/],
    [() => new Limiter('1/hour', 'redis://localhost'), /RedisStore/],
    [() => new Limiter('1/hour', null, { onError: 'deny' }), /onError/],
    [() => new Limiter('1/hour', remote).takeSync('key'), /await take/],
    [() => new Gate('1/hour', { store: remote }).checkSync({}), /await check/],
    [() => new Gate({ rate_limit: { limt: 1 } }), /limt/],
    [() => new Gate({ rate_limit: { enable: true, limit: Number.NaN, window: 1 } }), /NaN/],
    [() => new Gate({ notes: Array.from({ length: 40 }).reduce((list) => [list, list], 1) }), /too large/],
    [() => new Gate({ notes: Array(2 ** 16).fill('x'.repeat(2 ** 20)) }), /too large/],
    [() => new Gate('1/hour').checkSync('/'), /request/],
    [() => Policy.calendar(1, 'day', { timeZone: 'UTC' }), /timeZone/],
    [() => new MemoryStore({ maxKeys: -1 }), /maxKeys/],
    [() => new PeriodLimit(60, 5, new MemoryStore()), /keyPrefix/],
    [() => limiter.take(undefined), /key/],
    [() => limiter.take({}), /key/],
    [() => limiter.take('key', { cost: -1 }), /cost/],
    [() => limiter.take('key', { cost: '2' }), /cost/],
    [() => limiter.take('key', { tokens: 2 }), /tokens/],
    [() => limiter.takeCtx('key'), /signal/],
    [() => limiter.block('key', Infinity), /seconds/],
  ]
  for (const [attempt, cause] of attempts) {
    await assert.rejects(
      async () => attempt(),
      (error) => error instanceof ConfigError && cause.test(error.message),
      String(attempt),
    )
  }
  assert.equal((await limiter.peek('key')).remaining, 1)
})

test('a dead store follows onStoreError, and is logged once', async () => {
  const lines = []
  ratewell.setLogger({ warn: (line) => lines.push(line) })
  const store = new RedisStore(`redis://:hunter2@127.0.0.1:${await freePort()}`)
  const statuses = async (onStoreError) => {
    const limiter = new Limiter('1/hour', store, { onStoreError })
    const decisions = [await limiter.take(onStoreError), await limiter.take(onStoreError)]
    assert.ok(decisions.every(({ degraded }) => degraded))
    return decisions.map(({ status }) => status)
  }
  await assert.rejects(statuses('raise'), { name: 'StoreError', isTransient: true })
  assert.deepEqual(
    [await statuses('local'), await statuses('allow'), await statuses('deny')],
    [
      [2, 3],
      [1, 1],
      [0, 0],
    ],
  )
  await assert.rejects(new PeriodLimit(1, 1, store, '').take('key'), StoreError)
  await assert.rejects(store.ping(), StoreError)
  await assert.rejects(new Limiter('1/hour', store, { name: 'api' }).top(), StoreError)
  assert.equal(lines.length, 1)
  assert.doesNotMatch(`${lines} ${store} ${JSON.stringify(store)}`, /hunter2/)
})

test('credentials may come from a callback, whose failure is an outage', async () => {
  const { url } = await startRedis('--requirepass', 'hunter2')
  const ping = (credentials) => new RedisStore(url, { credentials, timeout: 30 }).ping()
  await ping(() => 'hunter2')
  await ping(async () => ({ username: 'default', password: 'hunter2' }))
  await assert.rejects(
    ping(() => 'wrong'),
    { name: 'StoreError', isTransient: false },
  )
  await assert.rejects(
    ping(() => Promise.reject(new Error('no token'))),
    { name: 'StoreError', message: /no token/ },
  )
  await assert.rejects(
    ping(() => undefined),
    { name: 'StoreError', message: /password must be a string/ },
  )
  assert.throws(() => ping('hunter2'), { name: 'ConfigError', isTransient: false })
})

test("a caller's deadline and abort say nothing of the store", async () => {
  const { server, url } = await startRedis()
  const limiter = new Limiter('100/hour', new RedisStore(url, { timeout: 60 }))
  await assert.rejects(limiter.takeCtx(AbortSignal.abort(), 'key'), { name: 'Cancelled', isTransient: false })
  assert.equal((await limiter.take('key')).remaining, 99)
  server.kill('SIGSTOP')
  await assert.rejects(limiter.takeCtx(AbortSignal.timeout(20), 'key'), { name: 'DeadlineExceeded', isTransient: true })
  const controller = new AbortController()
  setTimeout(() => controller.abort(), 20)
  await assert.rejects(limiter.takeCtx(controller.signal, 'key'), Cancelled)
  server.kill('SIGCONT')
  assert.equal((await limiter.take('key')).degraded, false)
})

test('a wait sleeps on the real clock, and can be aborted', async () => {
  const paced = new Limiter(Policy.leakyBucket(50, 1))
  const start = performance.now()
  await times(4, () => paced.wait('key'))
  assert.ok(performance.now() - start > 55)

  const limiter = new Limiter(Policy.tokenBucket(2, 86400 * 365))
  await limiter.take('key')
  await assert.rejects(limiter.wait('key', { cost: 2, signal: AbortSignal.timeout(20) }), DeadlineExceeded)
  assert.equal((await limiter.peek('key')).remaining, 1)
})

test('a verdict has the whole response', async () => {
  const store = new MemoryStore({ clock: new ManualClock(1_800_000_000) })
  const gate = new Gate(Policy.fixedWindow(1, 60).message('one\n\ntwo').headers({ 'X-Empty': '' }), { store })
  const request = { method: 'GET', path: '/', peer: '8.8.8.8' }
  assert.equal(gate.checkSync(request).allowed, true)
  const { allowed, statusCode, headers, body, decision } = await gate.check(request)
  assert.deepEqual([allowed, statusCode, body, decision.policy], [false, 429, 'one\n\ntwo', 'global'])
  assert.deepEqual(Object.fromEntries(headers), {
    'X-RateLimit-Limit': '1',
    'X-RateLimit-Remaining': '0',
    'X-RateLimit-Reset': '1800000060',
    'Retry-After': '60',
    'Content-Type': 'text/plain; charset=utf-8',
    'X-Empty': '',
  })
  assert.equal((await Gate.fromYaml('rate_limit: {enable: false}').check(request)).decision, null)
})

test('the switch turns limiting off, and metrics count by policy', () => {
  const limiter = new Limiter(Policy.fixedWindow(1, 60).named('my_policy'))
  assert.deepEqual(
    [1, 2].map(() => limiter.takeSync('key').allowed),
    [true, false],
  )
  assert.deepEqual(ratewell.metrics().policies.my_policy, {
    allowed: 1,
    refused: 1,
    shadowRefused: 0,
    unavailable: 0,
    degraded: 0,
  })
  ratewell.setEnabled(false)
  assert.ok(limiter.takeSync('key').allowed)
  ratewell.setEnabled(true)
  assert.ok(!limiter.takeSync('key').allowed)
})

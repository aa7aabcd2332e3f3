// The cases that every language runs.

const assert = require('node:assert/strict')
const { test } = require('node:test')
const { ConfigError, DeadlineExceeded, extractKey, Limiter, ManualClock, Policy } = require('ratewell')
const { stores } = require('./support')

const cases = (name) => require(`../../tests/cases/${name}.json`).cases
const camelCase = (name) => name.replace(/[-_](.)/g, (_, letter) => letter.toUpperCase())

function policy(spec) {
  let made = Policy[camelCase(spec.algorithm)](spec.limit, spec.window ?? spec.lease, spec.timezone)
  for (const field of ['burst', 'align', 'block_for', 'max_delay', 'shadow']) {
    if (field in spec) made = made[camelCase(field)](spec[field])
  }
  return spec.name ? made.named(spec.name) : made
}

function compare(found, { advance_ms: _, cost: __, ...expected }) {
  for (const [field, value] of Object.entries(expected)) {
    const actual = found[camelCase(field)]
    assert.ok(actual === (value ?? Infinity) || Math.abs(actual - value) < 1e-5, `${field} is ${actual}, not ${value}`)
  }
  assert.ok(!found.degraded)
}

for (const [kind, makeStore] of Object.entries(stores)) {
  for (const spec of cases('algorithms')) {
    test(`${kind}: ${spec.name}`, async () => {
      const clock = new ManualClock(1_800_000_000)
      const limiter = new Limiter(policy(spec), await makeStore(clock))
      for (const step of spec.steps) {
        clock.advance(step.advance_ms / 1000)
        compare(await limiter.take('key', { cost: step.cost }), step)
      }
    })
  }

  for (const { name, start = 1_800_000_000, policies, steps } of [...cases('quotas'), ...cases('holds')]) {
    test(`${kind}: ${name}`, async () => {
      const clock = new ManualClock(start)
      const limiter = new Limiter(policies.map(policy), await makeStore(clock))
      const kept = new Map()
      const perform = async ({ do: action, id, cost, actual, seconds, timeout }) => {
        if (action === 'settle' || action === 'release') return kept.get(id)[action](actual)
        const result = await limiter[action]('key', seconds ?? (timeout === undefined ? { cost } : { cost, timeout }))
        if (action === 'reserve' || action === 'hold') kept.set(id, result)
        return result
      }
      for (const step of steps) {
        clock.advance(step.advance ?? 0)
        const before = clock.now()
        const error = { config: ConfigError, deadline: DeadlineExceeded }[step.error]
        const result = error ? await assert.rejects(perform(step), error) : await perform(step)
        compare({ ...result, elapsed: clock.now() - before }, step.expect)
      }
    })
  }
}

for (const {
  name,
  key,
  key_type: keyType,
  key_header: keyHeader,
  trusted_proxies: trustedProxies,
  ...request
} of cases('keys')) {
  test(`key: ${name}`, () => assert.equal(extractKey(request, keyType, { keyHeader, trustedProxies }), key))
}

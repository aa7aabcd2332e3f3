// What depends on the JavaScript runtime. Nothing but Ratewell keeps this script alive, and nothing may outlive it.

import assert from 'node:assert/strict'
import process from 'node:process'
import { ConfigError, Limiter, Policy, RedisStore } from 'ratewell'
import { rateLimit } from 'ratewell/fetch'

async function main([url, prefix]) {
  const [first, second] = [new Limiter('1/hour'), new Limiter('1/hour')]
  const allowed = [first, second, first].map((limiter) => limiter.takeSync('key').allowed)
  assert.deepEqual(allowed, [true, true, false])
  assert.throws(() => new Limiter('often'), ConfigError)

  const store = new RedisStore(url, { prefix, timeout: 10 })
  const limiter = new Limiter('100/hour', store)
  for (let left = 99; left >= 50; left--) assert.equal((await limiter.take('key')).remaining, left)
  const together = await Promise.all(Array.from({ length: 64 }, () => limiter.take('key')))
  assert.equal(together.filter((decision) => decision.allowed).length, 50)

  const paced = new Limiter(Policy.tokenBucket(1, 0.05), store)
  for (const _ of [1, 2]) assert.ok((await paced.wait('key')).allowed)

  const handler = rateLimit('1/hour', { store, key: () => 'key' }).wrap(() => new Response('hello'))
  for (const status of [200, 429]) assert.equal((await handler(new Request('http://localhost/'))).status, status)
}

// Some runtimes stay alive for a top-level `await`, which would hide an early exit.
main(process.argv.slice(2)).then(() => console.log('finished'))

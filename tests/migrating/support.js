const assert = require('node:assert/strict')
const { randomUUID } = require('node:crypto')
const { readFileSync } = require('node:fs')
const { after, beforeEach, test } = require('node:test')
const Redis = require('ioredis')
const { RedisStore, resetAll } = require('ratewell')

const { REDIS_URL, DEAD_REDIS_URL } = process.env

beforeEach(() => resetAll())

/** Declares the test of a row of the library's table in docs/reference/node/migrating.md. Every row must have one. */
exports.rowsOf = (library) => {
  const page = readFileSync(`${__dirname}/../../docs/reference/node/migrating.md`, 'utf8')
  const section = page.split(`\n## ${library}\n`)[1].split('\n## ')[0]
  const rows = [...section.matchAll(/^\| (.*?) \|/gm)].slice(1).map((match) => match[1])
  const tested = []
  after(() => assert.deepEqual(tested, rows))
  return (row, body) => {
    tested.push(row)
    test(row, body)
  }
}

/** Each library's way to a Redis, which is up unless `isDown`. */
exports.redisFor = (t, { isDown = false } = {}) => {
  const [url, prefix] = [isDown ? DEAD_REDIS_URL : REDIS_URL, randomUUID()]
  const client = new Redis(url, { retryStrategy: null }).on('error', () => {})
  t.after(() => client.disconnect())
  return { client, prefix, newStore: () => new RedisStore(url, { prefix, timeout: 30 }) }
}

exports.inTurn = async (items, act) => {
  const results = []
  for (const item of items) results.push(await act(item))
  return results
}

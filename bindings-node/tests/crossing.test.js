// What goes to the addon through one array, and comes back through another, arrives whole.

const assert = require('node:assert/strict')
const { mkdtempSync, rmSync, writeFileSync } = require('node:fs')
const { tmpdir } = require('node:os')
const { join } = require('node:path')
const { test } = require('node:test')
const { extractKey, Gate, Limiter, MemoryStore, Passage, Policy, setLogger } = require('ratewell')

setLogger({})
const peer = '203.0.113.7'
const LENGTHS = [1, 39, 40, 41, 4000, 8170, 8180, 8192, 100_000]

test('a key of any length and script is the same key to every operation', async () => {
  const limiter = new Limiter('5/hour', new MemoryStore())
  for (const letter of ['a', 'é', '키', '😀', '\ud800']) {
    for (const key of LENGTHS.map((length) => letter.repeat(length))) {
      assert.deepEqual([limiter.takeSync(key, 2).remaining, (await limiter.peek(key)).remaining], [3, 3])
    }
  }
})

test("what follows a long path still counts, and so does the next request's", () => {
  const gate = new Gate('100/hour', { store: new MemoryStore() })
  const remaining = (length) =>
    gate.checkSync({ path: '/'.padEnd(length, 'é'), peer }, { key: 'ada', cost: 10 }).decision.remaining
  assert.deepEqual([100_000, 1, 4080, 1].map(remaining), [90, 80, 70, 60])
})

test("a header's bytes give one key, as text, as bytes and as Node reads them", () => {
  for (const text of ['plain', 'é', '키'.repeat(50)]) {
    const forms = [{ 'x-api-key': text }, { 'x-api-key': Buffer.from(text) }]
    const messages = [{ url: '/', headers: { 'x-api-key': Buffer.from(text).toString('latin1') } }]
    const keys = [...forms.map((headers) => ({ headers })), ...messages].map((each) => extractKey(each, 'apikey'))
    assert.deepEqual([new Set(keys).size, keys[0].startsWith('ip:')], [1, false])
  }
})

test('a reader of headers may itself make a call', () => {
  const other = new Limiter('1000/hour', new MemoryStore())
  const gate = new Gate(Policy.fixedWindow(1, 60).keyBy('apikey'), { store: new MemoryStore() })
  const check = (key) => {
    const headers = (name) => (other.takeSync('other').allowed && name === 'x-api-key' ? key : undefined)
    return gate.checkSync({ peer, headers }).allowed
  }
  assert.deepEqual(['a', 'b', 'a'].map(check), [true, true, false])
})

test('headers that only a plan or a reloaded config reads are asked for, and the request is charged once', (t) => {
  const folder = mkdtempSync(join(tmpdir(), 'ratewell-'))
  t.after(() => rmSync(folder, { recursive: true }))
  const write = (more) =>
    writeFileSync(join(folder, 'a.yaml'), `rate_limit: {enable: true, limit: 9, window: 1h${more}}`)
  write('')
  const gate = Gate.fromFile(join(folder, 'a.yaml'), { store: new MemoryStore() })
  const remaining = (policy) => (client) => {
    const headers = (name) => (name === 'x-api-key' ? client : undefined)
    return new Passage().check(gate, { peer, headers }, { policy }).decision.remaining
  }
  assert.deepEqual(['a', 'b'].map(remaining()), [8, 7])
  assert.deepEqual(['a', 'b', 'a'].map(remaining(Policy.fixedWindow(5, 60).keyBy('apikey'))), [4, 4, 3])
  write(', key_type: apikey')
  gate.reload()
  assert.deepEqual(['a', 'b', 'a'].map(remaining()), [8, 8, 7])
})

test('more kinds of verdict than are remembered keep their own bodies', () => {
  const bodies = Array.from({ length: 40 }, (_, index) => `no\0\n${index}`)
  const gates = bodies.map((body) => new Gate(Policy.fixedWindow(0, 60).message(body), { store: new MemoryStore() }))
  for (const index of [...bodies.keys(), 39, 25, 24, 23, 0, 39]) {
    assert.equal(gates[index].checkSync({ peer }).body, bodies[index])
  }
})

test("a refusal's own headers keep their spelling, whatever came before", () => {
  const values = ['0', '007', '+1', '1e3', '12', '999999999999999', '9007199254740993', 'a1.50;b=0', '']
  const many = Array.from({ length: 30 }, (_, index) => String(index))
  for (const list of [values, many, values.toReversed(), values.slice(0, 3), []]) {
    const own = list.map((value, index) => [`X-${index}`, value])
    const gate = new Gate(Policy.fixedWindow(0, 60).headers(Object.fromEntries(own)), { store: new MemoryStore() })
    const sent = gate.checkSync({ peer }).headers.filter(([name]) => /^X-\d/.test(name))
    assert.deepEqual(Object.fromEntries(sent), Object.fromEntries(own))
  }
})

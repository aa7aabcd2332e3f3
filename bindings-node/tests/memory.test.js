const assert = require('node:assert/strict')
const { execFileSync } = require('node:child_process')
const { test } = require('node:test')
const { Limiter, MemoryStore } = require('ratewell')

test('a small limiter costs kilobytes', () => {
  const before = process.memoryUsage.rss()
  const limiters = Array.from({ length: 2000 }, () => new Limiter('1/hour', new MemoryStore()))
  assert.ok(limiters.every((limiter) => limiter.takeSync('key').allowed))
  assert.ok(process.memoryUsage.rss() - before < 2000 * 25_000)
})

test('V8 knows what a store holds, until it is collected', () => {
  const program = `
    const { Limiter, MemoryStore } = require('ratewell')
    let limiter = new Limiter('1/hour', new MemoryStore())
    for (let key = 0; key < 100_000; key++) limiter.takeSync(key)
    const report = () => new MemoryStore() && gc()
    report()
    limiter = undefined
    gc()
    setTimeout(report, 10)`
  const trace = execFileSync(process.execPath, ['--expose-gc', '--trace-gc', '--trace-gc-verbose', '-e', program], {
    cwd: __dirname,
  })
  const kilobytes = [...String(trace).matchAll(/External memory reported: *(\d+) KB/g)].map((match) => Number(match[1]))
  assert.ok(kilobytes.at(-2) - kilobytes.at(-1) > 2000, String(kilobytes))
})

test("a young collection frees what a request's passage held", () => {
  const program = `
    const { Gate, Passage, Policy } = require('ratewell')
    const gate = new Gate(Policy.concurrent(1))
    const isAllowed = () => new Passage().check(gate, { peer: '203.0.113.7' }).allowed
    const first = [isAllowed(), isAllowed()]
    let tries = 0
    const retry = () => {
      if (isAllowed() || ++tries === 50) return console.log([...first, tries < 50].join())
      gc({ type: 'minor' })
      setTimeout(retry, 2)
    }
    setTimeout(retry, 2)`
  const output = execFileSync(process.execPath, ['--expose-gc', '-e', program], { cwd: __dirname })
  assert.equal(String(output), 'true,false,true\n')
})

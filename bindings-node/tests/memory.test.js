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

const HOLDERS = {
  'a store holds': `
    held = new Limiter('1/hour', new MemoryStore())
    for (let key = 0; key < 100_000; key++) held.takeSync(key)`,
  'passages hold': 'held = Array.from({ length: 10_000 }, () => new Passage())',
}

for (const [what, fill] of Object.entries(HOLDERS)) {
  test(`V8 knows what ${what}, until that is collected`, () => {
    const program = `
      const { Limiter, MemoryStore, Passage } = require('ratewell')
      let held
      ${fill}
      const report = () => new MemoryStore() && gc()
      report()
      held = undefined
      gc()
      setTimeout(report, 10)`
    const flags = ['--expose-gc', '--trace-gc', '--trace-gc-verbose']
    const trace = String(execFileSync(process.execPath, [...flags, '-e', program], { cwd: __dirname }))
    const kilobytes = [...trace.matchAll(/External memory reported: *(\d+) KB/g)].map((match) => Number(match[1]))
    assert.ok(kilobytes.at(-2) - kilobytes.at(-1) > 2000, String(kilobytes))
  })
}

test('passages that are made together stay apart, and one that is kept settles after the rest are collected', () => {
  const program = `
    const { Gate, Passage } = require('ratewell')
    const gate = new Gate('10/hour')
    const checked = (key) => {
      const passage = new Passage()
      passage.check(gate, { peer: '203.0.113.7' }, { key, cost: 1 + (key % 10) })
      return passage
    }
    let passages = Array.from({ length: 1000 }, (_, key) => checked(key))
    const areApart = passages.every((passage, key) => passage.decision.remaining === 9 - (key % 10))
    const kept = passages[507]
    passages = undefined
    setTimeout(async () => {
      gc()
      await new Promise(setImmediate)
      for (let key = 1000; key < 2000; key++) checked(key)
      await kept.settle(2)
      const left = await Promise.all([506, 507, 508].map(async (key) => (await gate.usage(key))[0].remaining))
      console.log([areApart, ...left].join())
    }, 5)`
  const output = execFileSync(process.execPath, ['--expose-gc', '-e', program], { cwd: __dirname })
  assert.equal(String(output), 'true,3,8,1\n')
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

const assert = require('node:assert/strict')
const { spawnSync } = require('node:child_process')
const { dirname, join } = require('node:path')
const { test } = require('node:test')

test('an app in TypeScript type-checks against each adapter', () => {
  const tsc = join(dirname(require.resolve('typescript/package.json')), 'bin', 'tsc')
  const flags = '--ignoreConfig --noEmit --strict --skipLibCheck --experimentalDecorators --module node20 --types node'
  const { stdout, status } = spawnSync(process.execPath, [tsc, ...flags.split(' '), join(__dirname, 'typed.ts')])
  assert.deepEqual([String(stdout), status], ['', 0])
})

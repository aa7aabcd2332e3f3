const assert = require('node:assert/strict')
const { execFileSync } = require('node:child_process')
const { mkdtempSync, rmSync } = require('node:fs')
const { tmpdir } = require('node:os')
const { join } = require('node:path')
const { test } = require('node:test')
const { build } = require('esbuild')

const APP = `
  import { Limiter } from 'ratewell'
  import { rateLimit } from 'ratewell/express'
  rateLimit('1/hour')
  const [first, second] = [new Limiter('1/hour'), new Limiter('1/hour')]
  console.log([first, second, first].map((limiter) => limiter.takeSync('key').allowed).join())`

test('a minified bundle runs with no node_modules', async (t) => {
  const outdir = mkdtempSync(join(tmpdir(), 'ratewell-'))
  t.after(() => rmSync(outdir, { recursive: true }))
  const settings = { bundle: true, minify: true, platform: 'node', loader: { '.node': 'copy' } }
  await build({ ...settings, stdin: { contents: APP, resolveDir: __dirname }, outdir })
  assert.equal(String(execFileSync(process.execPath, [join(outdir, 'stdin.js')])), 'true,true,false\n')
})

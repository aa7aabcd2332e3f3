// Writes lib/native.d.ts from the addon's Rust. With --check it fails if the file is out of date.
// Other arguments choose what cargo builds, so that a build that is there already can serve.

import { execFileSync } from 'node:child_process'
import { readFileSync, writeFileSync } from 'node:fs'
import { generateTypeDef } from '@napi-rs/cli'

const file = new URL('../lib/native.d.ts', import.meta.url)
const chosen = process.argv.slice(2).filter((argument) => argument !== '--check')
const args = ['build', '-p', 'ratewell-node', ...chosen, '--message-format=json-render-diagnostics']
const output = execFileSync('cargo', args, { stdio: ['ignore', 'pipe', 'inherit'], maxBuffer: 2 ** 28 })
const messages = output.toString().trim().split('\n').map(JSON.parse)
const { out_dir: typeDefDir } = messages.find((each) => each.out_dir && each.package_id.includes('ratewell-node'))
const dtsHeader = '// Generated from src/ by scripts/types.mjs.\n\n'
const { dts } = await generateTypeDef({ typeDefDir, dtsHeader, cwd: process.cwd() })

if (!process.argv.includes('--check')) writeFileSync(file, dts)
else if (readFileSync(file, 'utf8') !== dts) throw new Error('run node bindings-node/scripts/types.mjs')

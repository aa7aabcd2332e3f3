// pack.mjs FOLDER: packs the built dist/ for the registry, as the main package and one for this platform's addon.

import { execSync } from 'node:child_process'
import { cpSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { tmpdir } from 'node:os'
import { join, resolve } from 'node:path'
import { fileURLToPath } from 'node:url'
import { packageName, platform } from './platform.mjs'

const PLATFORMS = [
  'darwin-arm64',
  'darwin-x64',
  'linux-arm64-gnu',
  'linux-arm64-musl',
  'linux-x64-gnu',
  'linux-x64-musl',
  'win32-x64-msvc',
]

const root = fileURLToPath(new URL('../..', import.meta.url))
const require = createRequire(import.meta.url)
const { scripts: _, devDependencies: __, ...manifest } = require('../../package.json')
// npm accepts a trusted publisher's package only if it names the repository that built it.
const { GITHUB_REPOSITORY } = process.env
const repository = GITHUB_REPOSITORY && { type: 'git', url: `git+https://github.com/${GITHUB_REPOSITORY}.git` }

/** `files` maps places in the package to places in the checkout. */
function pack(packageJson, files, filter) {
  const folder = mkdtempSync(join(tmpdir(), 'ratewell-'))
  writeFileSync(join(folder, 'package.json'), JSON.stringify({ repository, ...packageJson }, null, 2))
  for (const [to, from] of Object.entries({ ...files, LICENSE: 'LICENSE' })) {
    cpSync(join(root, from), join(folder, to), { recursive: true, filter })
  }
  execSync(`npm pack --loglevel=error "${folder}"`, { cwd: resolve(process.argv[2]), stdio: 'inherit' })
  rmSync(folder, { recursive: true })
}

const { version, license } = manifest
const optionalDependencies = Object.fromEntries(PLATFORMS.map((each) => [`${packageName}-${each}`, version]))
const sources = { 'bindings-node/dist': 'bindings-node/dist', 'README.md': 'README.md' }
pack({ ...manifest, optionalDependencies }, sources, (path) => !path.endsWith('.node'))

const [os, cpu, libc] = platform.split('-')
pack(
  {
    name: `${packageName}-${platform}`,
    description: `Ratewell's addon for ${platform}`,
    version,
    license,
    main: 'ratewell.node',
    os: [os],
    cpu: [cpu],
    libc: os === 'linux' ? [libc === 'gnu' ? 'glibc' : libc] : undefined,
  },
  { 'ratewell.node': `bindings-node/dist/ratewell.${platform}.node` },
)

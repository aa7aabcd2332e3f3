import { readFileSync } from 'node:fs'

function libc(): string {
  return readFileSync('/proc/self/maps', 'latin1').includes('ld-musl') ? '-musl' : '-gnu'
}

/** What prebuilt addons are named by, such as `linux-x64-gnu` or `darwin-arm64`. */
export const platform = `${process.platform}-${process.arch}${process.platform === 'linux' ? libc() : ''}`

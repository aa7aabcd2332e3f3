/** Loads the functions of `src/`. */

import { isMainThread } from 'node:worker_threads'
import type * as Native from '../native'
import { Role } from '../native'

export type { Cost as NativeCost, Handle, Limit as NativeLimit } from '../native'

/** The text of a call that has left the rest of its result for `results.ts` to read. */
export type Begun = string | null | undefined

// napi's loader, which `scripts/build.mjs` writes. Its paths are literal, so that bundlers can follow them.
export const addon: typeof Native = require('../native')

addon.start(role())

/** The core finds the rest of the family by itself. A test runner's threads each stand alone. */
function role(): Role | undefined {
  // That module is slow to load, and a worker has a channel to its primary.
  if (isMainThread) return process.send && require('node:cluster').isWorker ? Role.Worker : undefined
  const isTest = process.env.JEST_WORKER_ID !== undefined || process.env.VITEST_WORKER_ID !== undefined
  return isTest ? Role.TestThread : Role.WorkerThread
}

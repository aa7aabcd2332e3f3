/** Loads the functions of `src/`. */

import cluster from 'node:cluster'
import { existsSync } from 'node:fs'
import { join } from 'node:path'
import type * as Native from './native'
import { platform } from './platform'

export type { Cost as NativeCost, Handle, Limit as NativeLimit } from './native'

/** The text of a call that has left the rest of its result for `results.ts` to read. */
export type Begun = string | null | undefined

// A build from source puts the addon here. From the registry it comes in a package for the platform.
const built = join(__dirname, `ratewell.${platform}.node`)
export const addon: typeof Native = require(existsSync(built) ? built : `@ratewell/${platform}`)

addon.queueLogLines()
if (cluster.isWorker) addon.setServer(process.ppid)

const owners = new FinalizationRegistry(addon.release)

/** Keeps the handle's value for as long as `owner` lives. */
export function own(owner: object, handle: Native.Handle): Native.Handle {
  owners.register(owner, handle)
  return handle
}

/** Tells apart the programs that one primary runs, as PM2's does. */
export function appName(): string {
  return `${process.env.pm_id === undefined ? '' : process.env.name} ${process.argv[1]}`
}

/** The line of the app that is making a limiter. It is the same in every worker. */
export function callingSite(): string {
  const frames = String(new Error().stack).split('\n').slice(1)
  return `${appName()} ${frames.find((frame) => !frame.includes(__dirname))}`
}

/** Leaves handles to the garbage collector. `memory.rs` is the other end. */

import timers from 'node:timers'
import { writer } from './arguments'
import { addon, type Handle } from './index'

/** The handles' values are kept for as long as the result lives. */
function ownerOf(handles: Handle[]): object {
  writer.start().word(handles.length)
  for (const handle of handles) writer.word(handle)
  writer.finish()
  return addon.owner()
}

/** A handle whose value is kept for as long as this object lives. */
export interface Owned {
  readonly handle: Handle
  readonly owner: object
}

export function owned(handle: Handle): Owned {
  return { handle, owner: ownerOf([handle]) }
}

const OWNER = Symbol('ratewell.owner')

/** Keeps the handle's value for as long as `holder` lives, which can have only one. */
export function own(holder: object, handle: Handle): Handle {
  Object.defineProperty(holder, OWNER, { value: ownerOf([handle]) })
  return handle
}

/** One holder that lives long keeps no more than this many values. */
const LARGEST_BATCH = 32
/** It is made when it is needed. One that had grown old in waiting would keep its values until a full collection. */
let batch: { handles: Handle[]; owner?: object } | undefined
// Made now, since an app's tests may put fakes in the place of timers.
const sealer = timers.setTimeout(seal, 1).unref()

/** As `owned`. Handles of one millisecond share their owner, since making one takes longer than a check. */
export function ownedInBatch(handle: Handle): Owned {
  if (batch?.handles.length === LARGEST_BATCH) seal()
  batch ??= { handles: [] }
  if (batch.handles.push(handle) === 1) sealer.refresh()
  return { handle, owner: batch }
}

function seal(): void {
  if (batch) batch.owner = ownerOf(batch.handles)
  batch = undefined
}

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
const { LONGEST_ROW } = addon
/** These are made when they are needed. One that had grown old in waiting would keep its values until a full collection. */
let batch: { handles: Handle[]; owner?: object } | undefined
let row: Owned | undefined
let [rowLength, placesTaken] = [0, 0]
// Made now, since an app's tests may put fakes in the place of timers.
const closer = timers.setTimeout(close, 1).unref()

/** As `owned`. Handles of one millisecond share their owner, since making one takes longer than a take. */
export function ownedInBatch(handle: Handle): Owned {
  if (batch?.handles.length === LARGEST_BATCH) seal()
  batch ??= { handles: [] }
  if (batch.handles.push(handle) === 1) closer.refresh()
  return { handle, owner: batch }
}

/** The number of a passage that has met no gate yet. They too are made, and owned, many at a time. */
export function newPassage(): Owned {
  if (row === undefined || placesTaken === rowLength) {
    // A quiet server would leave most of a long one unused.
    rowLength = Math.min(2 * placesTaken + 1, LONGEST_ROW)
    row = owned(addon.openRow(rowLength))
    placesTaken = 0
    closer.refresh()
  }
  return { handle: row.handle * LONGEST_ROW + placesTaken++, owner: row }
}

function seal(): void {
  if (batch) batch.owner = ownerOf(batch.handles)
  batch = undefined
}

function close(): void {
  seal()
  row = undefined
}

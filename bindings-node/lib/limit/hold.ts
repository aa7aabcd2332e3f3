/// <reference lib="esnext.disposable" preserve="true" />

import { addon } from '../addon'
import { numbers } from '../addon/arrays'
import { owned } from '../addon/owners'
import { nothing, perform } from '../addon/results'
import type { Cost } from '../base/convert'
import { Field } from '../native'
import { type Reservation, readDecision, settle } from './decision'

/** A reservation that has its slots, if it is `allowed`, until it is released or garbage-collected. */
export interface Hold extends Reservation, AsyncDisposable {
  /** Frees the slots. Only the first call acts. */
  release(): Promise<void>
}

/** @internal */
export function readHold(): Hold {
  // Each function refers to the owner, since it may be kept without its object.
  const owner = owned(numbers[Field.Handle])
  const release = async () => perform(() => addon.releaseHold(owner.handle), nothing)
  return Object.assign(readDecision(), {
    settle: (actual: Cost) => settle(owner.handle, actual),
    release,
    [Symbol.asyncDispose]: release,
  })
}

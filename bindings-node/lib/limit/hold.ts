/// <reference lib="esnext.disposable" preserve="true" />

import { addon } from '../addon'
import { numbers } from '../addon/arrays'
import { owned } from '../addon/owners'
import { nothing, perform } from '../addon/results'
import { actualCost, type Cost } from '../base/convert'
import { Field } from '../native'
import { type Reservation, readDecision } from './decision'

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
  const settle = async (actual: Cost) => perform(() => addon.settleHold(owner.handle, actualCost(actual)), nothing)
  return Object.assign(readDecision(), { settle, release, [Symbol.asyncDispose]: release })
}

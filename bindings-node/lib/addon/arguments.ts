/** Writes the arguments of a quick call into an array. `arguments.rs` is the other end. */

import type { Keys } from '../native'
import { argumentBytes } from './arrays'
import { addon, type NativeCost, type NativeLimit } from './index'

const [operate, check, send, receive] = addon.quickFunctions()
export const quick = { operate, check, send, receive }
export const ABSENT = addon.ABSENT
const { SINGLE } = addon

/** Up to this length, copying a string by hand is faster than asking Node to. */
const SHORT = 40
const array = argumentBytes
const view = new DataView(array.buffer)
const buffer = Buffer.from(array.buffer)
const ROOM = array.length

/** From `start` until the call nothing may throw, and none of the app's code may run, as it could make a call. */
class Writer {
  #end = 0
  #hasSpilled = false

  start(): this {
    this.#end = 0
    return this
  }

  finish(): void {
    if (!this.#hasSpilled) return
    this.#spill()
    this.#hasSpilled = false
  }

  /** Empties the array into the addon, for a call that does not fit in it. */
  #spill(): void {
    addon.spill(array.subarray(0, this.#end))
    this.#end = 0
    this.#hasSpilled = true
  }

  /** Makes room, and says where it starts. */
  #reserve(length: number): number {
    if (this.#end + length > ROOM) this.#spill()
    const start = this.#end
    this.#end = start + length
    return start
  }

  word(value: number): this {
    view.setInt32(this.#reserve(4), value, true)
    return this
  }

  flag(value: unknown): this {
    return this.word(value ? 1 : 0)
  }

  number(value: number): this {
    view.setFloat64(this.#reserve(8), value, true)
    return this
  }

  bytes(value: Uint8Array | undefined): this {
    if (value === undefined) return this.word(ABSENT)
    this.word(value.length)
    if (value.length <= ROOM) {
      array.set(value, this.#reserve(value.length))
    } else {
      this.#spill()
      addon.spill(value)
    }
    return this
  }

  text(value: string | undefined): this {
    if (value === undefined) return this.word(ABSENT)
    return this.#copy(value) ? this : this.#encode(value, 'utf8')
  }

  /** Node keeps each byte of a header in a character of its own. */
  header(value: string): this {
    return this.#copy(value) ? this : this.#encode(value, /[\u0100-\uffff]/.test(value) ? 'utf8' : 'latin1')
  }

  /** False, with nothing written, unless it is short and ASCII. */
  #copy(value: string): boolean {
    const { length } = value
    if (length > SHORT) return false
    const start = this.#reserve(4 + length)
    let bits = 0
    for (let index = 0; index < length; index++) {
      const code = value.charCodeAt(index)
      array[start + 4 + index] = code
      bits |= code
    }
    view.setInt32(start, length, true)
    if (bits > 127) this.#end = start
    return bits <= 127
  }

  #encode(value: string, encoding: 'utf8' | 'latin1'): this {
    const length = Buffer.byteLength(value, encoding)
    if (length > ROOM) return this.bytes(Buffer.from(value, encoding))
    buffer.write(value, this.word(length).#reserve(length), length, encoding)
    return this
  }

  keys(keys: Keys | undefined): this {
    if (keys === undefined) return this.word(ABSENT)
    if (typeof keys === 'string') return this.word(SINGLE).text(keys)
    this.word(keys.length)
    for (const [policy, key] of keys) this.text(policy).text(key)
    return this
  }

  cost(cost: NativeCost | undefined): this {
    if (cost === undefined) return this.word(ABSENT)
    if (typeof cost === 'number') return this.word(SINGLE).number(cost)
    this.word(cost.length)
    for (const { policy, units } of cost) this.text(policy).number(units)
    return this
  }

  limit(limit: NativeLimit | undefined): this {
    if (limit === undefined) return this.word(ABSENT)
    this.word(limit.length)
    for (const item of limit) typeof item === 'string' ? this.word(ABSENT).text(item) : this.word(item)
    return this
  }
}

export const writer = new Writer()

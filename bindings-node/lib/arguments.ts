/** Writes the arguments of a quick call into an array. `arguments.rs` is the other end. */

import { addon, type NativeCost, type NativeLimit } from './addon'
import { argumentBytes } from './arrays'
import type { Keys } from './native'

export const quick = addon.quickFunctions()
export const { ABSENT, SINGLE } = addon

/** Up to this length, copying a string by hand is faster than asking Node to. */
const SHORT = 40
const usual = bufferOver(argumentBytes.buffer)

function bufferOver(memory: ArrayBufferLike) {
  return { bytes: Buffer.from(memory), view: new DataView(memory) }
}

/** None of the app's code may run from `start` until the call, as it could make a call of its own. */
class Writer {
  #buffer = usual
  #end = 0

  start(): this {
    this.#buffer = usual
    this.#end = 0
    return this
  }

  finish(): void {
    if (this.#buffer === usual) return
    addon.passOversized(this.#buffer.bytes.subarray(0, this.#end))
    this.#buffer = usual
  }

  /** Makes room, and says where it starts. */
  #reserve(length: number): number {
    const start = this.#end
    this.#end = start + length
    if (this.#end > this.#buffer.bytes.length) this.#grow()
    return start
  }

  #grow(): void {
    const larger = bufferOver(new ArrayBuffer(this.#end * 2))
    larger.bytes.set(this.#buffer.bytes)
    this.#buffer = larger
  }

  word(value: number): this {
    const start = this.#reserve(4)
    this.#buffer.view.setUint32(start, value, true)
    return this
  }

  flag(value: unknown): this {
    return this.word(value ? 1 : 0)
  }

  #number(value: number): this {
    const start = this.#reserve(8)
    this.#buffer.view.setFloat64(start, value, true)
    return this
  }

  bytes(value: Uint8Array | undefined): this {
    if (value === undefined) return this.word(ABSENT)
    const start = this.word(value.length).#reserve(value.length)
    this.#buffer.bytes.set(value, start)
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
    const { bytes, view } = this.#buffer
    let bits = 0
    for (let index = 0; index < length; index++) {
      const code = value.charCodeAt(index)
      bytes[start + 4 + index] = code
      bits |= code
    }
    view.setUint32(start, length, true)
    if (bits > 127) this.#end = start
    return bits <= 127
  }

  #encode(value: string, encoding: 'utf8' | 'latin1'): this {
    const length = Buffer.byteLength(value, encoding)
    const start = this.word(length).#reserve(length)
    this.#buffer.bytes.write(value, start, length, encoding)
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
    if (typeof cost === 'number') return this.word(SINGLE).#number(cost)
    this.word(cost.length)
    for (const { policy, units } of cost) this.text(policy).#number(units)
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

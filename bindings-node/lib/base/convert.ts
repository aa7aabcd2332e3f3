/** Checks on what plain JavaScript passes in. Ranges are the core's to check. */

import type { NativeCost } from '../addon'
import { ConfigError } from './errors'

export type Key = string | number | bigint | { toJSON(): string }
/** One key for every policy, or each policy's own by its name. */
export type Keys = Key | Readonly<Record<string, Key | null | undefined>> | ReadonlyMap<string, Key>
/** Units under every policy, or by policy name. */
export type Cost = number | Readonly<Record<string, number>> | ReadonlyMap<string, number>

/** @internal Names the value's type only, as the value may be a secret. */
export function wrongType(name: string, wanted: string, value: unknown): never {
  throw new ConfigError(
    `${name} must be ${wanted}, not ${value === null ? 'null' : Array.isArray(value) ? 'a list' : typeof value}`,
  )
}

/** @internal */
export function text(name: string, value: unknown): string {
  return typeof value === 'string' ? value : wrongType(name, 'a string', value)
}

/** @internal */
export function number(name: string, value: unknown): number {
  return typeof value === 'number' || typeof value === 'bigint' ? Number(value) : wrongType(name, 'a number', value)
}

/** @internal */
export function optional<T>(read: (name: string, value: unknown) => T, name: string, value: unknown): T | undefined {
  return value === undefined || value === null ? undefined : read(name, value)
}

/** @internal One item is a list of one. */
export function list(value: unknown): unknown[] {
  return Array.isArray(value) || value instanceof Set ? [...value] : [value]
}

/** @internal */
export function words(name: string, value: unknown): string[] {
  return list(value).map((word) => text(name, word))
}

/** @internal The entries of an object, or the pairs of a list, a `Map` or a `Headers`. */
export function pairs(name: string, value: unknown): [string, unknown][] {
  if (typeof value !== 'object' || value === null) return wrongType(name, 'an object or a list of pairs', value)
  const entries = Symbol.iterator in value ? [...(value as Iterable<unknown>)] : Object.entries(value)
  return entries.map((pair) =>
    Array.isArray(pair) ? [text(`a name in ${name}`, pair[0]), pair[1]] : wrongType(`each of ${name}`, 'a pair', pair),
  )
}

/** @internal */
export function key(value: unknown): string {
  return name('key', value)
}

/** @internal A key or a group. An object is one only if its JSON is text, as an id's is. Others would all be alike. */
export function name(what: string, value: unknown): string {
  if (typeof value === 'string') return value
  if (Number.isFinite(value) || typeof value === 'bigint') return String(value)
  const json = typeof Object(value).toJSON === 'function' && Object(value).toJSON()
  return typeof json === 'string' ? json : wrongType(what, 'a string, a number or an id such as an ObjectId', value)
}

/** @internal A list is no mapping, though a client can send one where the app expects text. */
export function keys(value: unknown): string | [string, string][] {
  if (typeof value !== 'object' || value === null || !(isPlain(value) || value instanceof Map)) return key(value)
  const given = pairs('key', value).filter(([, each]) => each !== undefined && each !== null)
  return given.map(([policy, each]) => [policy, key(each)])
}

/** @internal Whether it is an object literal, of any realm, and no instance of a class. */
export function isPlain(value: object): boolean {
  return Object.getPrototypeOf(Object.getPrototypeOf(value) ?? value) === null
}

/** @internal */
export function actualCost(value: unknown): NativeCost {
  return cost('actual', value) ?? wrongType('actual', 'a number', value)
}

/** @internal */
export function cost(name: string, value: unknown): NativeCost | undefined {
  if (typeof value !== 'object' || value === null) return optional(number, name, value)
  return pairs(name, value).map(([policy, units]) => ({ policy, units: number(name, units) }))
}

/** @internal */
export function trustedProxies(value: unknown): number | string[] | undefined {
  return typeof value === 'number' ? value : optional(words, 'trustedProxies', value)
}

/** @internal A misspelled option would otherwise be a setting silently lost. */
export function options<T extends object>(value: T | undefined, known: readonly string[], what = 'option'): Partial<T> {
  if (value === undefined) return {}
  if (typeof value !== 'object' || value === null) wrongType('options', `an object such as { ${known[0]} }`, value)
  for (const name in value) {
    if (!known.includes(name)) throw new ConfigError(`unknown ${what} '${name}'; the ${what}s are ${known.join(', ')}`)
  }
  return value
}

/** @internal */
export function signalOf(signal: unknown): AbortSignal {
  const isSignal = typeof (signal as AbortSignal | undefined)?.aborted === 'boolean'
  return isSignal ? (signal as AbortSignal) : wrongType('signal', 'an AbortSignal', signal)
}

/** An override's limit. Only `null` ends one, so that a value which is missing by mistake does not. */
export function newLimit(limit: unknown): number | undefined {
  return limit === null ? undefined : number('limit', limit)
}

/** @internal The core's JSON, with JavaScript's names. */
export function camelCased(fields: object): object {
  const rename = (name: string) => name.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase())
  return Object.fromEntries(Object.entries(fields).map(([name, value]) => [rename(name), value]))
}

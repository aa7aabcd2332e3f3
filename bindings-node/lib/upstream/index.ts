/// <reference lib="esnext.disposable" preserve="true" />

/** Calling somebody else's API. The rules are the core's, and `upstream.rs` is the other end. */

import { AsyncLocalStorage } from 'node:async_hooks'
import timers from 'node:timers'
import { addon, type Begun, type Handle } from '../addon'
import { numbers } from '../addon/arrays'
import { own } from '../addon/owners'
import { native, pooled } from '../addon/results'
import { type Seconds, seconds } from '../addon/seconds'
import * as convert from '../base/convert'
import { type Cost, type Key, number, optional, signalOf, text } from '../base/convert'
import { type Limit, nativeLimit } from '../limit/policy'
import { queued, type WaitOptions } from '../limit/waiting'
import { Answer, Field, type Scope } from '../native'
import { type Store, storeHandle } from '../store'
import type { AnyHeaders, Fetch } from './messages'
import * as messages from './messages'

type Setting<T> = T | ((request: Request) => T | null | undefined | Promise<T | null | undefined>)

export interface UpstreamOptions {
  /** A limit of your own, which applies as well: to all calls together, or to each key if `key` is given. */
  limit?: Limit
  /** Where to keep what is learned. With none, the workers and threads of a program share it. */
  store?: Store | null
  /** What the provider counts by. By default the host, the credential and the model. */
  key?: Setting<Key>
  /** A plain number is a call's tokens. By default they are estimated from the body. */
  cost?: Setting<Cost>
  /** How often a refused call is sent again; 2 by default. */
  retries?: number
  /** The longest that a call waits in all. */
  timeout?: Seconds
  /** What sends the requests, if not the global one. */
  fetch?: Fetch
}

export type ScopeOptions = Pick<WaitOptions, 'priority' | 'group' | 'timeout'>

/** Leave to send one request. */
export interface Turn extends Disposable, AsyncDisposable {
  /** Learns from the response, and says whether it is a refusal. */
  observe(status: number, headers: AnyHeaders): boolean
  /** Ends the turn, and frees any slots. Only the first call acts. */
  release(): void
}

const OPTIONS = ['limit', 'store', 'key', 'cost', 'retries', 'timeout', 'fetch']
const SCOPE_OPTIONS = ['priority', 'group', 'timeout']
const TURN_OPTIONS = ['cost', ...SCOPE_OPTIONS, 'signal']

/** By the upstream's name. */
const scopes = new AsyncLocalStorage<ReadonlyMap<string, Scope>>()

// Taken now, since an app's tests may put a fake in its place.
const { setImmediate } = timers

const readTurn = () => ({ handle: numbers[Field.Handle], hasSlots: numbers[Field.HasEnd] === 1 })

/** Somebody else's API. It learns the provider's limits from its answers, and paces calls to them. */
export class Upstream {
  /** What it goes by in the store and the metrics. Upstreams of one name share what they learn, in any language. */
  readonly name: string
  /** As the global `fetch`, with each request sent in its turn. Give it to an SDK, or call it. */
  readonly fetch: Fetch
  readonly #handle: Handle
  readonly #options: UpstreamOptions
  #bodiesRead?: Promise<void>

  constructor(name: string, options?: UpstreamOptions) {
    this.name = text('name', name)
    this.#options = { ...convert.options(options, OPTIONS) }
    const { limit, store, key, retries, timeout, fetch } = this.#options
    const make = () =>
      addon.upstream(
        this.name,
        optional(nativeLimit, 'limit', limit),
        optional(storeHandle, 'store', store),
        key !== undefined && key !== null,
        optional(number, 'retries', retries) ?? 2,
        optional(seconds, 'timeout', timeout) ?? Infinity,
      )
    this.#handle = own(this, native(make))
    // An app's tests may replace the global one later, and an app may make this one the global one.
    const original = globalThis.fetch
    const inner = () => fetch ?? (globalThis.fetch === this.fetch ? original : globalThis.fetch)
    this.fetch = (input, init) => this.#fetch(inner(), input, init)
  }

  /** Sets how the calls made in `body` wait, also after an `await`. What it omits stays as it is. */
  scope<T>(options: ScopeOptions, body: () => T): T {
    const scope = this.#within(convert.options(options, SCOPE_OPTIONS))
    native(() => addon.checkScope(scope))
    return scopes.run(new Map(scopes.getStore()).set(this.name, scope), body)
  }

  /** Waits until the provider has room for a call with any client. Show the turn its response with `observe`. */
  async turn(key?: Key, options?: WaitOptions | number): Promise<Turn> {
    const given: WaitOptions = typeof options === 'number' ? { cost: options } : convert.options(options, TURN_OPTIONS)
    const fixed = <T>(setting: Setting<T>) => (typeof setting === 'function' ? undefined : setting)
    const name = convert.key(key ?? fixed(this.#options.key) ?? 'default')
    const cost = convert.cost('cost', given.cost ?? fixed(this.#options.cost))
    const begin = () => addon.upstreamTurn(this.#handle, name, cost, this.#within(given))
    // Each function refers to the owner, since it may be kept without its object.
    const owner = await queued(begin, readTurn, given.signal ? signalOf(given.signal) : undefined)
    own(owner, owner.handle)
    const release = () => addon.endTurn(owner.handle)
    return {
      observe: (status, headers) => observe(owner.handle, status, headers) !== Answer.Served,
      release,
      [Symbol.dispose]: release,
      [Symbol.asyncDispose]: async () => release(),
    }
  }

  /** Forgets all that was learned, and ends any pause. */
  async reset(): Promise<void> {
    await pooled(() => addon.resetUpstream(this.#handle))
  }

  #within({ timeout, priority, group }: ScopeOptions): Scope {
    const outer = scopes.getStore()?.get(this.name)
    return {
      timeout: optional(seconds, 'timeout', timeout) ?? outer?.timeout,
      priority: optional(number, 'priority', priority) ?? outer?.priority,
      group: optional(convert.name, 'group', group) ?? outer?.group,
    }
  }

  /** Calls go on together, in order, once the bodies that are in memory have been read. A slow one holds up no other. */
  #afterReading(): Promise<void> {
    this.#bodiesRead ??= new Promise((resolve) => setImmediate(resolve)).then(() => {
      this.#bodiesRead = undefined
    })
    return this.#bodiesRead
  }

  async #fetch(send: Fetch, input: string | URL | Request, given?: RequestInit): Promise<Response> {
    const request = messages.isRequest(input) ? input : undefined
    const reading = request && messages.withJsonRead(request, given)
    const [init] = reading || this.#bodiesRead ? await Promise.all([reading ?? given, this.#afterReading()]) : [given]
    const sent = messages.outgoing(input, init)
    // SDKs fetch a `data:` URL to learn what their `fetch` can do.
    if (!/^https?:/i.test(sent.url)) return send(input, init)
    let { key, cost }: { key?: unknown; cost?: unknown } = this.#options
    if (typeof key === 'function') key = await key(messages.forCallback(input, init, sent))
    if (typeof cost === 'function') cost = await cost(messages.forCallback(input, init, sent))
    const [name, units] = [optional(convert.name, 'key', key), convert.cost('cost', cost)]
    const [scope, signal] = [scopes.getStore()?.get(this.name), init?.signal ?? request?.signal ?? undefined]

    const wait = async (begin: () => Begun) => {
      try {
        return await queued(begin, readTurn, signal)
      } catch (error) {
        // As `fetch` does, which is how an SDK knows its own timeout.
        throw signal?.aborted ? signal.reason : error
      }
    }
    let turn = await wait(() =>
      addon.turnToSend(this.#handle, sent.url, sent.headers, sent.body ?? '', name, units, scope),
    )
    for (;;) {
      const { handle, hasSlots } = turn
      let isKept = false
      try {
        if (!addon.hasMoved(handle)) {
          const response = await send(input, init)
          const answer = observe(handle, response.status, response.headers)
          if (answer !== Answer.Retry || sent.body === undefined) {
            const final = answer === Answer.Refused ? messages.forbidRetry(response) : response
            isKept = hasSlots
            return hasSlots ? keptUntilEnd(final, handle, signal) : final
          }
          await response.body?.cancel().catch(() => {})
        }
        turn = await wait(() => addon.turnAgain(handle))
      } finally {
        if (!isKept) addon.release(handle)
      }
    }
  }
}

function observe(turn: Handle, status: number, headers: AnyHeaders): Answer {
  return native(() => addon.observe(turn, number('status', status), messages.headerLines(headers)))
}

/** A body that is never read frees its slots when its request is aborted, or it is garbage-collected. */
function keptUntilEnd(response: Response, handle: Handle, signal?: AbortSignal): Response {
  const owner = { handle }
  const reference = new WeakRef(owner)
  const end = () => {
    signal?.removeEventListener('abort', end)
    if (reference.deref()) addon.endTurn(handle)
  }
  if (signal?.aborted) end()
  else signal?.addEventListener('abort', end)
  const kept = messages.onEnd(response, end)
  own(owner, handle)
  owners.set(kept.body ?? kept, owner)
  return kept
}

const owners = new WeakMap<object, object>()

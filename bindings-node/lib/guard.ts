/** What both adapters are made of: a gate, and the app's callbacks. */

import type { ServerResponse } from 'node:http'
import type { Server, Socket } from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'
import * as convert from './convert'
import { ConfigError } from './errors'
import { GATE_OPTIONS, Gate, type GateOptions, type Incoming, type Overrides } from './gate'
import type { Limit } from './policy'
import { RateLimitState } from './state'
import type { Verdict } from './verdict'

type Callback<Req, T> = (request: Req) => T | undefined | Promise<T | undefined>

/** One that throws is the app's error, not a free pass. */
export interface Callbacks<Req, Res> {
  /** `true` lifts the limit from the request. */
  skip?: Callback<Req, boolean>
  /** The client, such as the authenticated user. Nothing leaves it to the policy. */
  key?: Callback<Req, Overrides['key']>
  /** The client's plan, in place of the global rule. Nothing keeps that rule. */
  policy?: Callback<Req, Overrides['policy']>
  cost?: Callback<Req, Overrides['cost']> | convert.Cost
  /** Sends the refusal, or returns its body. Its status and the limit's headers are set already. */
  onRefusal?: (request: Req, response: Res, verdict: Verdict) => unknown
}

/** A gate, or what to make one of. `null` sets no limit but those of plans and routes. */
export type Rules = Gate | Limit | object | null

const CALLBACKS = ['skip', 'key', 'policy', 'cost', 'onRefusal']

/** @internal */
export function splitOptions<Req, Res>(given: (Callbacks<Req, Res> & GateOptions) | undefined, hasSettings: boolean) {
  const options = convert.options(given, hasSettings ? [...CALLBACKS, ...GATE_OPTIONS] : CALLBACKS)
  const entries = Object.entries(options).filter(([, value]) => value !== undefined)
  for (const [name, value] of entries) {
    if (CALLBACKS.includes(name) && name !== 'cost' && typeof value !== 'function')
      convert.wrongType(name, 'a function', value)
  }
  const only = (names: string[]) => Object.fromEntries(entries.filter(([name]) => names.includes(name)))
  return { callbacks: only(CALLBACKS) as Callbacks<Req, Res>, settings: only(GATE_OPTIONS) as GateOptions }
}

/** @internal */
export function gateOf(rules: Rules, settings: GateOptions): Gate {
  if (!(rules instanceof Gate)) return new Gate(rules === null ? [] : rules, settings)
  const names = Object.keys(settings).join(', ')
  if (names) throw new ConfigError(`${names} must be given to the Gate, which has settings of its own`)
  return rules
}

/** @internal A route's own limit and callbacks, with those that it takes over from the app's. */
export function ownLimit<Req, Res>(
  { key, skip, onRefusal }: Callbacks<Req, Res>,
  limit?: Limit | null,
  given?: Callbacks<Req, Res>,
) {
  const { callbacks } = splitOptions(given, false)
  if ((limit === undefined || limit === null) && !callbacks.policy) {
    throw new ConfigError("a route's limit needs a policy, a rate or a policy callback")
  }
  return { limit: limit ?? [], callbacks: { key, skip, onRefusal, ...callbacks } }
}

/** @internal Runs `onRefusal`, and sends what it returns unless it has sent something itself. */
export async function refuse<Req, Res extends { send(body: unknown): unknown }>(
  onRefusal: NonNullable<Callbacks<Req, Res>['onRefusal']>,
  request: Req,
  response: Res,
  raw: ServerResponse,
  verdict: Verdict,
): Promise<void> {
  raw.removeHeader('Content-Type')
  const body = await onRefusal(request, response, verdict)
  const isBody =
    typeof body === 'string' || Array.isArray(body) || (body && Object.getPrototypeOf(body) === Object.prototype)
  if (isBody && !raw.headersSent) response.send(body)
}

/** @internal */
export function stateOf(request: { rateLimit?: unknown }): RateLimitState {
  const known = request.rateLimit
  if (known instanceof RateLimitState) return known
  const state = new RateLimitState()
  request.rateLimit = state
  return state
}

/** @internal A socket that its client has closed may show no address, and must not pass for a trusted Unix one. */
export function peerOf(socket: Socket & { server?: Server }, address = socket.remoteAddress): string | undefined {
  return address ?? (typeof socket.server?.address() === 'string' ? undefined : '0.0.0.0')
}

async function ask<Req, Res>(callbacks: Callbacks<Req, Res>, request: Req): Promise<Overrides | undefined> {
  const { skip, key, policy, cost } = callbacks
  if (await skip?.(request)) return undefined
  return {
    key: await key?.(request),
    policy: await policy?.(request),
    cost: typeof cost === 'function' ? await cost(request) : cost,
  }
}

/**
 * @internal Charges a request and holds it for its delay, or gives its refusal. It is a promise only if
 * there is something to wait for.
 */
export function admit<Req extends object, Res>(
  gate: Gate,
  callbacks: Callbacks<Req, Res>,
  request: Req,
  incoming: Incoming,
  response: ServerResponse,
  liftsGlobalRule = false,
): Verdict | undefined | Promise<Verdict | undefined> {
  const state = stateOf(request)
  if (state.gates.includes(gate)) return undefined
  const conclude = (verdict: Verdict) => {
    state.add(verdict, response)
    if (!verdict.allowed) return verdict
    return verdict.delay > 0 ? sleep(Math.ceil(verdict.delay * 1000), undefined) : undefined
  }
  const check = (overrides?: Overrides) => {
    state.gates.push(gate)
    const verdict = gate.checkIncoming(incoming, liftsGlobalRule ? { ...overrides, policy: [] } : overrides)
    return verdict instanceof Promise ? verdict.then(conclude) : conclude(verdict)
  }
  if (!callbacks.skip && !callbacks.key && !callbacks.policy && callbacks.cost === undefined) return check()
  return ask(callbacks, request).then((overrides) => overrides && check(overrides))
}

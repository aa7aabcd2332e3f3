// Generated from src/ by scripts/types.mjs.

/** Stands for a number, a text or a list that is not there. */
export declare const ABSENT: number

export declare function advanceAll(by: number): void

/** Moves the clock, and gives its new time. */
export declare function advanceClock(clock: Handle, seconds: number): number

/** What is to be done with a response. */
export declare const enum Answer {
  Served = 0,
  /** It was refused, and may be sent again. */
  Retry = 1,
  Refused = 2,
}

export declare function areEqual(policy: Handle, other: Handle): boolean

/** The thread's array, which is `candidate` unless an earlier copy of the package brought one. */
export declare function argumentArray(candidate: Uint8Array): Uint8Array

export declare function calendar(limit: number, unit: string, timezone?: string | undefined | null): Handle

/** Takes it out of the queue, and wakes it. */
export declare function cancelWaiter(waiter: Handle): void

export declare function checkApart(gate: Handle, other: Handle): void

/** Fails as an endpoint's gate would. */
export declare function checkLimit(limit: Limit, naming: Naming): void

export declare function checkScope(scope: Scope): void

export declare function claimMetricFamiliesJson(): string

export declare function concurrent(limit: number, lease?: number | undefined | null): Handle

/** A value in a config: one of the three, or null. */
export interface ConfigNode {
  text?: string
  list?: Array<ConfigNode>
  map?: Array<[string, ConfigNode]>
}

export declare const enum Control {
  Usage = 0,
  Reset = 1,
  Block = 2,
  Override = 3,
}

export declare function controlGate(gate: Handle, control: Control, key: Keys, details: Details): string | null

export type Cost = number | Array<NamedCost>

export declare function countHeaders(): Array<string>

/** `ask` is given a reply, to use once and then to release. It does not keep the process alive. */
export declare function credentialsProvider(ask: (arg: Handle) => void): Handle

export declare const DEEPEST_CONFIG: number

export declare function describePolicy(policy: Handle): string

export declare function describeStore(store: Handle): string

/** Which policies a control is for, and the numbers of a block or an override. */
export interface Details {
  policy?: string
  plan?: Limit
  hasPlans: boolean
  limit?: number
  seconds?: number
}

export declare function endTurn(turn: Handle): void

/** The request is in the arguments' array. */
export declare function extractKey(keyType: string, keyHeader?: string | undefined | null, trustedProxies?: number | Array<string> | undefined | null): string

export declare function failCredentials(reply: Handle, reason: string): void

/** Places in the array. */
export declare const enum Field {
  /** Whether the call has to wait, and is to be sent. */
  IsPending = 0,
  /** The number of the call that has been sent or answered, or -1. */
  Call = 1,
  HasLogLines = 2,
  /** -1 if there is no decision. */
  Status = 3,
  Limit = 4,
  Remaining = 5,
  RetryAfter = 6,
  ResetAfter = 7,
  Delay = 8,
  Degraded = 9,
  Shadowed = 10,
  /** Changes when the decision's policy is another than the last one's. */
  PolicySerial = 11,
  /** Of a reservation, a waiter, or a verdict that needs settling. Else -1. */
  Handle = 12,
  /** Seconds to hold a request. */
  Pause = 13,
  StatusCode = 14,
  /** Whether a passage must hear how its response ends. */
  HasEnd = 15,
  /** Whether a check has done nothing, because it needs more headers than it was given. */
  LacksHeaders = 16,
  /** Whether there is another answer to receive. */
  HasAnswers = 17,
  /** Whether a flush is due at the end of the loop's turn. */
  NeedsFlush = 18,
  /** What to do after a step of a schedule. */
  Next = 19,
  /** The values of the usual headers. */
  ShownLimit = 20,
  ShownRemaining = 21,
  ShownReset = 22,
  /** The array's length. */
  Count = 23,
}

export declare function finish(passage: number): string | null

export declare function fixedWindow(limit: number, window: number): Handle

/** Says whether it is due again in the loop's next turn. */
export declare function flush(inbox: Handle): boolean

export declare function gateForEndpoint(gate: Handle, endpoint: string | Place, limit: Limit, naming: Naming): Handle

export declare function gateOfConfig(config: ConfigNode, settings: Settings): Handle

export declare function gateOfFile(path: string, settings: Settings): Handle

export declare function gateOfLimit(limit: Limit, settings: Settings): Handle

export declare function gateOfYaml(text: string, settings: Settings): Handle

export declare function gateTop(gate: Handle, count: number, hasPlans: boolean): string | Promise<string>

export declare function generation(gate: Handle): number

export declare function giveCredentials(reply: Handle, username: string | undefined | null, password: string): void

export type Handle = number

export declare function hasMoved(turn: Handle): boolean

export declare function headerNames(gate: Handle, isOptions: boolean, limit?: Limit | undefined | null): Array<string>

export declare function holdsSlots(passage: number): boolean

export declare function isRemote(user: Handle): boolean

/** One key, or each policy's name and key. */
export type Keys = string | Array<[string, string]>

export declare function lastPolicy(): string

export declare function leakyBucket(limit: number, window: number): Handle

/** Policies and rate strings. */
export type Limit = Array<Handle | string>

export declare function limiter(limit: Limit, store: Handle | undefined | null, name: string | undefined | null, onStoreError: string, place?: Place | undefined | null): Handle

export declare function limiterOverride(limiter: Handle, key: Keys, limit?: number | undefined | null, seconds?: number | undefined | null, policy?: string | undefined | null): string | null

export declare function limiterTop(limiter: Handle, count: number): string | Promise<string>

/** A passage's number is its row's handle times this, plus its place in the row. */
export declare const LONGEST_ROW: number

export declare function manualClock(unixSeconds: number): Handle

export declare function memoryStore(clock?: Handle | undefined | null, maxKeys?: number | undefined | null): Handle

export declare function metricFamiliesJson(): string

export declare function metricsJson(): string

export declare const MOST_CONFIG_BYTES: number

export declare const MOST_CONFIG_VALUES: number

export interface NamedCost {
  policy: string
  units: number
}

export interface Naming {
  name?: string
  methods?: Array<string>
}

export declare const enum Next {
  Step = 0,
  Ask = 1,
  AskSkip = 2,
  Again = 3,
  Pass = 4,
  Fail = 5,
  Refuse = 6,
}

/** The result, or a call that gives no decision when it is time to ask again. */
export declare function nextOfWaiter(waiter: Handle): string | null

export declare function observe(turn: Handle, status: number, headerLines: string): Answer

/** `deliver` runs when there may be answers to [`receive`]. It does not keep the process alive. */
export declare function openInbox(deliver: () => void, hasLibuv: boolean): Handle

export declare function openRow(length: number): Handle

export declare function openSchedule(levels: Array<Array<Step>>): Handle

export declare const enum Operation {
  Take = 0,
  Reserve = 1,
  Refund = 2,
  Peek = 3,
  Usage = 4,
  Reset = 5,
  Block = 6,
  Wait = 7,
  Turn = 8,
  Hold = 9,
}

/** The request is in the arguments' array. */
export declare function overlooksMethod(gate: Handle, method: string): boolean

/**
 * A value that releases the handles in the arguments' array when it is collected. A young collection will do, while a
 * `FinalizationRegistry` would keep all that is registered until a full one.
 */
export declare function owner(): object

export declare function parseRates(text: string): Array<Handle>

export declare function parseSeconds(name: string, text: string): number

export declare function passageDecision(passage: number): string | null

export declare function passageHeaders(passage: number): string | null

export declare const enum PathCase {
  Sensitive = 0,
  Insensitive = 1,
  Either = 2,
}

export declare function periodLimit(period: number, quota: number, store: Handle, keyPrefix: string, align: boolean, timezone?: string | undefined | null): Handle

export declare function periodPeek(limit: Handle, key: string): string | null

export declare function periodReset(limit: Handle, key: string): string | null

export declare function periodTake(limit: Handle, key: string): string | null

export declare function ping(store: Handle): string | null

export interface Place {
  file: string
  line: number
  column: number
  bundle?: string
}

export declare function policyJson(policy: Handle): string

/** `limiter::operate`, `check::check`, `inbox::send` and `inbox::receive`. */
export declare function quickFunctions(): Array<() => string | undefined>

/** It takes the handle of the `credentials` over. */
export declare function redisStore(url: string, prefix?: string | undefined | null, timeout?: number | undefined | null, clock?: Handle | undefined | null, credentials?: Handle | undefined | null): Handle

/** The status to send a refusal with, if the app has written it with `own`. */
export declare function refusalStatus(own: number, usual: number): number

export declare function release(handle: Handle): void

/** A hold that is dropped with its handle is released too. */
export declare function releaseHold(hold: Handle): string | null

export declare function reload(gate: Handle): void

export declare function removeSharedStore(name: string): void

export declare function report(passage: number, success: boolean): void

export declare function resetAll(): void

export declare function resetPassage(passage: number): string | null

export declare function resetUpstream(upstream: Handle): string | Promise<string>

export declare function respond(passage: number, status: number): string | null

/** The thread's array, which is `candidate` unless an earlier copy of the package brought one. */
export declare function resultArray(candidate: Float64Array): Float64Array

/** What a thread or a process is to the program that started it. */
export declare const enum Role {
  Worker = 0,
  WorkerThread = 1,
  TestThread = 2,
}

export declare function runCommand(arguments: Array<string>): number

export interface Scope {
  timeout?: number
  priority?: number
  group?: string
}

export declare function setEnabled(enabled: boolean): void

export declare function setLogLevel(level: number): void

export interface Settings {
  naming: Naming
  store?: Handle
  onStoreError?: string
  trustedProxies?: number | Array<string>
  clientIpHeader?: string
  ipv6Prefix?: number
  headerStyle?: string
  showKeys?: boolean
  place: Place
  watch?: boolean
  identifiedAsLimiter?: boolean
}

/** `charged` is a reservation or a hold. */
export declare function settle(charged: Handle, actual: Cost): string | null

export declare function settlePassage(passage: number, actual: Cost): string | null

export declare function settleUnserved(passage: number): string | null

export declare function settleVerdict(verdict: Handle, status: number, succeeded?: boolean | undefined | null): string | null

export declare function sharedStore(name: string, clock?: Handle | undefined | null, maxKeys?: number | undefined | null): Handle

/** Stands before a value for all policies, where a mapping has its length. */
export declare const SINGLE: number

export declare function slidingLog(limit: number, window: number): Handle

export declare function slidingWindow(limit: number, window: number): Handle

/** Takes the next part of arguments that do not fit in the array. */
export declare function spill(bytes: Uint8Array): void

/** Runs once in each thread that loads the addon. */
export declare function start(role?: Role | undefined | null): void

export interface Step {
  gate: Handle
  awaitsLogin: boolean
  hasCallbacks: boolean
  hasPlans: boolean
  cost?: Cost
  replaces: boolean
}

export declare function storeOf(user: Handle): Handle

export declare function takeLogLines(): string | null

export declare function tokenBucket(limit: number, window: number): Handle

export declare function turnAgain(turn: Handle): string | null

export declare function turnToSend(upstream: Handle, url: string, headerLines: string, body: string | Uint8Array, key?: string | undefined | null, cost?: Cost | undefined | null, scope?: Scope | undefined | null): string | null

export declare function upstream(name: string, limit: Limit | undefined | null, store: Handle | undefined | null, limitsEachKey: boolean, retries: number, timeout: number): Handle

export declare function upstreamTurn(upstream: Handle, key: string, cost?: Cost | undefined | null, scope?: Scope | undefined | null): string | null

export declare function waiting(limiter: Handle, key: Keys): number

export declare function warnings(gate: Handle): Array<string>

export declare function withAddressCeiling(policy: Handle, allowances?: number | undefined | null): Handle

export declare function withAlignment(policy: Handle, timezone?: string | undefined | null): Handle

export declare function withBlockFor(policy: Handle, span: number): Handle

export declare function withBurst(policy: Handle, burst: number): Handle

export declare function withCost(policy: Handle, cost: number): Handle

export declare function withdraw(inbox: Handle, number: number): void

export declare function withdrawPassage(passage: number): string | null

export declare function withExemptNetworks(policy: Handle, networks: Array<string>): Handle

export declare function withHeaders(policy: Handle, headers: Array<[string, string]>): Handle

export declare function withKeyType(policy: Handle, word: string, header?: string | undefined | null): Handle

export declare function withMaxDelay(policy: Handle, longest: number): Handle

export declare function withMessage(policy: Handle, message: string): Handle

export declare function withMethods(policy: Handle, methods: Array<string>): Handle

export declare function withName(policy: Handle, name: string): Handle

export declare function withPrefetch(policy: Handle): Handle

export declare function withShadow(policy: Handle, isOn: boolean): Handle

export declare function withSuccess(policy: Handle, statuses: Array<string>): Handle

// Generated from src/ by scripts/types.mjs.

/** Moves the clock, and gives its new time. */
export declare function advanceClock(clock: Handle, seconds: number): number

export declare function attempt(pacer: Handle): string | null

export declare function block(limiter: Handle, key: string, span: number): string | null

export declare function calendar(limit: number, unit: string, timezone?: string | undefined | null): Handle

export declare function check(gate: Handle, method: string, path: string, query: string | undefined | null, peer: string | undefined | null, headers: Array<string> | undefined | null, pathCase: PathCase, given?: Given | undefined | null): string | null

/** Takes the answers that have arrived, and says how many there are to [`receive`]. */
export declare function collect(inbox: Handle): number

export type Cost = number | Array<NamedCost>

export declare function defaultStore(site: string): Handle

export declare function describeLimit(limit: Limit): string

export declare function describeStore(store: Handle): string

export declare function endpointGate(gate: Handle, endpoint: string, limit: Limit): Handle

export declare function enforces(gate: Handle, method: string): boolean

export declare function extractKey(query: string | undefined | null, peer: string | undefined | null, headers: Array<string> | undefined | null, keyType: string, keyHeader?: string | undefined | null, trustedProxies?: number | Array<string> | undefined | null): string

/** Places in the array. */
export declare const enum Field {
  /** The number of a call that is waiting or has been answered, and 0 for any other. */
  Call = 0,
  HasLogLines = 1,
  /** -1 if there is no decision. */
  Status = 2,
  Limit = 3,
  Remaining = 4,
  RetryAfter = 5,
  ResetAfter = 6,
  Delay = 7,
  Degraded = 8,
  Shadowed = 9,
  /** Changes when the decision's policy is another than the last one's. */
  PolicySerial = 10,
  /** Of a reservation, or of a verdict that needs settling. Else -1. */
  Handle = 11,
  /** Seconds to sleep, or to hold a request. */
  Pause = 12,
  StatusCode = 13,
  Rank = 14,
  /** The array's length. */
  Count = 15,
}

export declare function fixedWindow(limit: number, window: number): Handle

export declare function gateOfConfig(json: string, settings: Settings): Handle

export declare function gateOfFile(path: string, settings: Settings): Handle

export declare function gateOfLimit(limit: Limit, settings: Settings): Handle

export declare function gateOfYaml(text: string, settings: Settings): Handle

export declare function gateStore(gate: Handle): Handle

export declare function generation(gate: Handle): number

export interface Given {
  key?: string
  policy?: Limit
  cost?: Cost
}

export type Handle = number

export declare function headerNames(gate: Handle, isOptions: boolean, limit?: Limit | undefined | null): Array<string>

export declare function isRemote(store: Handle): boolean

export declare function lastPolicy(): string

export declare function leakyBucket(limit: number, window: number): Handle

/** Policies and rate strings. */
export type Limit = Array<Handle | string>

export declare function limiter(limit: Limit, store: Handle | undefined | null, onStoreError: string, site: string): Handle

export declare function limiterStore(limiter: Handle): Handle

export declare function manualClock(unixSeconds: number): Handle

export declare function memoryStore(clock?: Handle | undefined | null, maxKeys?: number | undefined | null): Handle

export declare function metricFamiliesJson(): string

export declare function metricsJson(): string

export interface NamedCost {
  policy: string
  units: number
}

/** `deliver` runs when there are answers to [`receive`]. It does not keep the process alive. */
export declare function openInbox(deliver: () => void): Handle

export declare function pacer(limiter: Handle, key: string, cost?: Cost | undefined | null, timeout?: number | undefined | null): Handle

export declare const enum PathCase {
  Sensitive = 0,
  Insensitive = 1,
  Either = 2,
}

export declare function peek(limiter: Handle, key: string): string | null

export declare function periodLimit(period: number, quota: number, store: Handle, keyPrefix: string, align: boolean, timezone?: string | undefined | null): Handle

export declare function periodPeek(limit: Handle, key: string): string | null

export declare function periodReset(limit: Handle, key: string): string | null

export declare function periodTake(limit: Handle, key: string): string | null

export declare function ping(store: Handle): string | null

/** Queues log lines, from `level` up if one is given. */
export declare function queueLogLines(level?: number | undefined | null): void

/** Writes the next answer with its call's number. That of a withdrawn call is dropped. */
export declare function receive(inbox: Handle): string | null

export declare function redisStore(url: string, prefix?: string | undefined | null, timeout?: number | undefined | null, clock?: Handle | undefined | null): Handle

export declare function refund(limiter: Handle, key: string, cost?: Cost | undefined | null): string | null

export declare function release(handle: Handle): void

export declare function reload(gate: Handle): void

export declare function removeSharedStore(name: string): void

export declare function reserve(limiter: Handle, key: string, cost?: Cost | undefined | null): string | null

export declare function reset(limiter: Handle, key: string): string | null

/** The thread's array, which is `candidate` unless an earlier copy of the package brought one. */
export declare function resultArray(candidate: Float64Array): Float64Array

export declare function runCommand(arguments: Array<string>): number

export declare function send(inbox: Handle): void

export declare function setEnabled(enabled: boolean): void

/** Says that this process is a worker of the server with this pid. */
export declare function setServer(pid: number): void

export interface Settings {
  store?: Handle
  onStoreError?: string
  trustedProxies?: number | Array<string>
  clientIpHeader?: string
  ipv6Prefix?: number
  headerStyle?: string
  watch: boolean
  site?: string
}

export declare function settleReservation(reservation: Handle, actual: Cost): string | null

export declare function settleVerdict(verdict: Handle, status: number, succeeded?: boolean | undefined | null): string | null

export declare function sharedStore(name: string, clock?: Handle | undefined | null, maxKeys?: number | undefined | null): Handle

export declare function slidingWindow(limit: number, window: number): Handle

export declare function take(limiter: Handle, key: string, cost?: Cost | undefined | null): string | null

/** The commonest call, with as little to convert as can be. */
export declare function takeDefault(limiter: Handle, key: string): void

export declare function takeLogLines(): string | null

export declare function tokenBucket(limit: number, window: number): Handle

export declare function warnings(gate: Handle): Array<string>

export declare function withAlignment(policy: Handle, timezone?: string | undefined | null): Handle

export declare function withBlockFor(policy: Handle, span: number): Handle

export declare function withBurst(policy: Handle, burst: number): Handle

export declare function withCost(policy: Handle, cost: number): Handle

export declare function withdraw(inbox: Handle, number: number): void

export declare function withExemptNetworks(policy: Handle, networks: Array<string>): Handle

export declare function withHeaders(policy: Handle, headers: Array<[string, string]>): Handle

export declare function withKeyType(policy: Handle, keyType: string, header?: string | undefined | null): Handle

export declare function withMaxDelay(policy: Handle, longest: number): Handle

export declare function withMessage(policy: Handle, message: string): Handle

export declare function withMethods(policy: Handle, methods: Array<string>): Handle

export declare function withName(policy: Handle, name: string): Handle

export declare function withShadow(policy: Handle, isOn: boolean): Handle

export declare function withSuccess(policy: Handle, statuses: Array<number>): Handle

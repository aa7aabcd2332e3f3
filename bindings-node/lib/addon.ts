/** The functions of `src/`. Those that return `Begun` leave their result for `results.ts` to read. */

import cluster from 'node:cluster'
import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { platform } from './platform'

export type Handle = number
export type Begun = string | null | undefined
export type NativeCost = number | { policy: string; units: number }[] | undefined
export type NativeLimit = (Handle | string)[]
type Proxies = number | readonly string[] | undefined

export interface Given {
  key?: string
  policy?: NativeLimit
  cost?: NativeCost
}

interface Addon {
  release(handle: Handle): void
  resultArray(candidate: Float64Array): Float64Array
  lastPolicy(): string

  openInbox(deliver: () => void): Handle
  send(inbox: Handle): void
  withdraw(inbox: Handle, call: number): void
  collect(inbox: Handle): number
  receive(inbox: Handle): Begun

  setServer(pid: number): void
  queueLogLines(level?: number): void
  takeLogLines(): string | null
  setEnabled(enabled: boolean): void
  metricsJson(): string
  metricFamiliesJson(): string
  runCommand(args: string[]): number

  manualClock(unixSeconds: number): Handle
  advanceClock(clock: Handle, seconds: number): number
  memoryStore(name?: string, clock?: Handle, maxKeys?: number): Handle
  removeSharedStore(name: string): void
  redisStore(url: string, prefix?: string, timeout?: number, clock?: Handle): Handle
  defaultStore(site: string): Handle
  isRemote(store: Handle): boolean
  ping(store: Handle): Begun
  describeStore(store: Handle): string

  policy(algorithm: string, limit: number, window: number): Handle
  calendar(limit: number, unit: string, timezone?: string): Handle
  refinePolicy(policy: Handle, step: string, words: string[], numbers: number[]): Handle
  describeLimit(limit: NativeLimit): string

  limiter(limit: NativeLimit, store: Handle | undefined, onStoreError: string, site: string): Handle
  limiterStore(limiter: Handle): Handle
  takeDefault(limiter: Handle, key: string): void
  runLimiter(limiter: Handle, command: string, key: string, amount?: NativeCost): Begun
  settleReservation(reservation: Handle, actual: NativeCost): Begun
  pacer(limiter: Handle, key: string, cost: NativeCost, timeout?: number): Handle
  attempt(pacer: Handle): Begun
  periodLimit(period: number, quota: number, store: Handle, prefix: string, align: boolean, timezone?: string): Handle
  runPeriodLimit(limit: Handle, command: string, key: string): Begun

  gate(form: string, source: string | NativeLimit, settings: object): Handle
  endpointGate(gate: Handle, endpoint: string, limit: NativeLimit): Handle
  gateStore(gate: Handle): Handle
  warnings(gate: Handle): string[]
  reload(gate: Handle): void
  generation(gate: Handle): number
  enforces(gate: Handle, method: string): boolean
  headerNames(gate: Handle, isOptions: boolean, plan?: NativeLimit): string[]
  check(
    gate: Handle,
    method: string,
    path: string,
    query: string | undefined,
    peer: string | undefined,
    headers: string[] | undefined,
    pathCase: number,
    given: Given | undefined,
  ): Begun
  settleVerdict(verdict: Handle, status: number, succeeded?: boolean): Begun
  extractKey(
    query: string | undefined,
    peer: string | undefined,
    headers: string[],
    keyType: string,
    keyHeader?: string,
    trustedProxies?: Proxies,
  ): string
}

// A build from source puts the addon here. From the registry it comes in a package for the platform.
const built = join(__dirname, `ratewell.${platform}.node`)
export const addon: Addon = require(existsSync(built) ? built : `@ratewell/${platform}`)

addon.queueLogLines()
if (cluster.isWorker) addon.setServer(process.ppid)

const owners = new FinalizationRegistry(addon.release)

/** Keeps the handle's value for as long as `owner` lives. */
export function own(owner: object, handle: Handle): Handle {
  owners.register(owner, handle)
  return handle
}

/** Tells apart the programs that one primary runs, as PM2's does. */
export function appName(): string {
  return `${process.env.pm_id === undefined ? '' : process.env.name} ${process.argv[1]}`
}

/** The line of the app that is making a limiter. It is the same in every worker. */
export function callingSite(): string {
  const frames = String(new Error().stack).split('\n').slice(1)
  return `${appName()} ${frames.find((frame) => !frame.includes(__dirname))}`
}

import type { IncomingHttpHeaders } from 'node:http'
import { fileURLToPath } from 'node:url'
import { addon, callingSite, type Handle, type NativeLimit, own } from './addon'
import * as convert from './convert'
import { type Cost, type Key, number, optional, text } from './convert'
import { ConfigError } from './errors'
import { type Given, PathCase, type Settings } from './native'
import { type KeyType, type Limit, nativeLimit, Policy } from './policy'
import { native, perform } from './results'
import { refuseToBlock, Store, storeHandle } from './store'
import { readVerdict, type Verdict } from './verdict'

/** Settings given in code. Each overrides the config's `cache` or `ratewell` block. */
export interface GateOptions {
  store?: Store
  onStoreError?: 'local' | 'allow' | 'deny'
  /** The networks whose forwarding headers are believed, or a number of hops. */
  trustedProxies?: readonly string[] | number
  /** The header with the client's address, in place of `X-Forwarded-For` and `X-Real-IP`. */
  clientIpHeader?: string
  ipv6Prefix?: number
  headerStyle?: 'x-ratelimit' | 'draft-10' | 'both' | 'none'
}

/** @internal */
export const GATE_OPTIONS = ['store', 'onStoreError', 'trustedProxies', 'clientIpHeader', 'ipv6Prefix', 'headerStyle']

type HeaderValue = string | Uint8Array | readonly string[] | undefined

/** What a gate needs to know of an HTTP request. */
export interface Request {
  method?: string
  /** As the app's router sees it, without the query. */
  path?: string
  query?: string
  headers?: Iterable<readonly [string, HeaderValue]> | Record<string, HeaderValue>
  /** The address that the connection came from. */
  peer?: string | null
}

/** What the app knows of a request that the request itself does not show. */
export interface Overrides {
  /** The client, such as the authenticated user. */
  key?: Key | null
  /** The client's plan, in place of the global rule. */
  policy?: Limit | null
  cost?: Cost | null
}

/** @internal A request as an adapter sees it. */
export interface Incoming {
  method: string
  path: string
  query: string | undefined
  peer: string | undefined
  headers: IncomingHttpHeaders
  pathCase: PathCase
}

/** Stands in for a config, for a gate that is made in another way. */
class Made {
  constructor(readonly make: () => Handle) {}
}

function settings(given: GateOptions | undefined, watch = false): Settings {
  const options = convert.options(given, GATE_OPTIONS)
  return {
    store: optional(storeHandle, 'store', options.store),
    onStoreError: optional(text, 'onStoreError', options.onStoreError),
    trustedProxies: convert.trustedProxies(options.trustedProxies),
    clientIpHeader: optional(text, 'clientIpHeader', options.clientIpHeader),
    ipv6Prefix: optional(number, 'ipv6Prefix', options.ipv6Prefix),
    headerStyle: optional(text, 'headerStyle', options.headerStyle),
    watch,
    site: callingSite(),
  }
}

/** @internal */
export function isMapping(config: unknown): config is object {
  return Object.prototype.toString.call(config) === '[object Object]' && !(config instanceof Policy)
}

function checked(request: Request): Request {
  return typeof request === 'object' && request !== null ? request : convert.wrongType('request', 'an object', request)
}

function asJson(config: object): string {
  try {
    // NaN would become null, which is a field left out.
    return JSON.stringify(config, (_, value) =>
      ['number', 'bigint'].includes(typeof value) && !Number.isFinite(value) ? String(value) : value,
    )
  } catch (error) {
    throw new ConfigError(`the config must be plain data: ${(error as Error).message}`)
  }
}

function nativeOverrides({ key, policy, cost }: Overrides): Given {
  return {
    key: key === undefined || key === null ? undefined : convert.key(key),
    policy: optional(nativeLimit, 'policy', policy),
    cost: convert.cost('cost', cost),
  }
}

/** Each name, then its value, with a byte in each character as in Node's own headers. */
function flatHeaders(headers: Request['headers']): string[] {
  const bytes = (value: unknown) => Buffer.from(value instanceof Uint8Array ? value : text('a header', value))
  return convert
    .pairs('headers', headers ?? [])
    .flatMap(([name, values]) => convert.list(values ?? []).flatMap((value) => [name, bytes(value).toString('latin1')]))
}

/** Decides on HTTP requests, by a config object, or by a `Policy`, a rate or a list of those. */
export class Gate {
  readonly #handle: Handle
  /** The headers that most requests need. Only a gate from a file, or an endpoint's under it, can come to need others. */
  #usual: { generation: number; names: string[] } | undefined
  #canReload = false

  constructor(config: Limit | object, options?: GateOptions) {
    const make = () => {
      if (config instanceof Made) return config.make()
      return isMapping(config)
        ? addon.gateOfConfig(asJson(config), settings(options))
        : addon.gateOfLimit(nativeLimit('limit', config), settings(options))
    }
    this.#handle = own(this, native(make))
  }

  /** A gate from a YAML file. With `watch`, it reloads when the file changes. */
  static fromFile(path: string | URL, given?: GateOptions & { watch?: boolean }): Gate {
    const { watch, ...options } = convert.options(given, [...GATE_OPTIONS, 'watch'])
    const file = path instanceof URL ? fileURLToPath(path) : text('path', path)
    const gate = new Gate(new Made(() => addon.gateOfFile(file, settings(options, Boolean(watch)))))
    gate.#canReload = true
    return gate
  }

  /** A gate from YAML text. */
  static fromYaml(yaml: string, options?: GateOptions): Gate {
    return new Gate(new Made(() => addon.gateOfYaml(text('yaml', yaml), settings(options))))
  }

  /** What is doubtful about the config in force. Each was also logged, once. */
  get warnings(): string[] {
    return addon.warnings(this.#handle)
  }

  /** The store that it counts in. */
  get store(): Store {
    return new Store(() => addon.gateStore(this.#handle))
  }

  /** Reads the file again and swaps the rules in one step, keeping the usage. If it throws, the old rules stay. */
  reload(): void {
    native(() => addon.reload(this.#handle))
  }

  /** Decides on `request`, and charges it. */
  async check(request: Request, overrides?: Overrides): Promise<Verdict> {
    return this.#check(request, overrides)
  }

  /** As `check`, for a store on this host. */
  checkSync(request: Request, overrides?: Overrides): Verdict {
    refuseToBlock(addon.isRemote(this.store.handle), 'check')
    return this.#check(request, overrides) as Verdict
  }

  #check(request: Request, overrides?: Overrides): Verdict | Promise<Verdict> {
    const { method = 'GET', path = '/', query, headers, peer } = checked(request)
    const begin = () =>
      addon.check(
        this.#handle,
        text('method', method),
        text('path', path),
        optional(text, 'query', query),
        optional(text, 'peer', peer),
        flatHeaders(headers),
        PathCase.Sensitive,
        nativeOverrides(convert.options(overrides, ['key', 'policy', 'cost'])),
      )
    return perform(begin, readVerdict)
  }

  /** @internal A check that hands the addon only the headers which the rules read. */
  checkIncoming(request: Incoming, overrides?: Overrides): Verdict | Promise<Verdict> {
    const { method, path, query, peer, pathCase } = request
    const begin = () => {
      const given = overrides && nativeOverrides(overrides)
      let headers: string[] | undefined
      for (const name of this.#headerNames(method === 'OPTIONS', given?.policy)) {
        const value = request.headers[name]
        if (value === undefined) continue
        headers ??= []
        headers.push(name, String(value))
      }
      return addon.check(this.#handle, method, path, query, peer, headers, pathCase, given)
    }
    return perform(begin, readVerdict)
  }

  #headerNames(isOptions: boolean, plan?: NativeLimit): string[] {
    if (isOptions || plan) return addon.headerNames(this.#handle, isOptions, plan)
    const generation = this.#canReload ? addon.generation(this.#handle) : 0
    if (this.#usual?.generation !== generation)
      this.#usual = { generation, names: addon.headerNames(this.#handle, false) }
    return this.#usual.names
  }

  /** @internal A gate for one endpoint, with this gate's store and settings. */
  forEndpoint(endpoint: string, limit: Limit): Gate {
    const gate = new Gate(new Made(() => addon.endpointGate(this.#handle, endpoint, nativeLimit('limit', limit))))
    gate.#canReload = this.#canReload
    return gate
  }

  /** @internal Whether the global rule can refuse a request of this method. */
  enforces(method: string): boolean {
    return addon.enforces(this.#handle, method)
  }
}

/** The key that a policy of this key type counts `request` under, such as `ip:203.0.113.7`. */
export function extractKey(
  request: Request,
  keyType: KeyType,
  options?: { keyHeader?: string; trustedProxies?: readonly string[] | number },
): string {
  const { query, headers, peer } = checked(request)
  const { keyHeader, trustedProxies } = convert.options(options, ['keyHeader', 'trustedProxies'])
  return native(() =>
    addon.extractKey(
      optional(text, 'query', query),
      optional(text, 'peer', peer),
      flatHeaders(headers),
      text('keyType', keyType),
      optional(text, 'keyHeader', keyHeader),
      convert.trustedProxies(trustedProxies),
    ),
  )
}

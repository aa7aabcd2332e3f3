import { fileURLToPath } from 'node:url'
import { addon, type Begun, type Handle, type NativeLimit, own } from './addon'
import { configNode, isMapping } from './config'
import * as convert from './convert'
import { type Cost, type Keys, number, optional, text } from './convert'
import { type Decision, readDecisions } from './decision'
import { ConfigError } from './errors'
import { type Given, GlobalRule, type Naming, PathCase, type Selection, type Settings, type Standing } from './native'
import { type Place, placeOfCall } from './place'
import { type KeyType, type Limit, nativeLimit } from './policy'
import { described, flatHeaders, type Message, pathOf, type Request } from './request'
import { native, perform, pooled } from './results'
import { refuseToBlock, Store, storeHandle } from './store'
import { readVerdict, type Verdict } from './verdict'

/** Settings given in code. Each overrides the config's `cache` or `ratewell` block. */
export interface GateOptions {
  /** Names every policy that has no name. */
  name?: string
  /** The HTTP methods of every policy that lists none. */
  methods?: string | readonly string[]
  store?: Store
  onStoreError?: 'local' | 'allow' | 'deny'
  /** Whose forwarding headers are believed: networks, `'private'`, `'unix'`, or a number of hops. */
  trustedProxies?: string | readonly string[] | number
  /** The header with the client's address, in place of `X-Forwarded-For` and `X-Real-IP`. */
  clientIpHeader?: string
  ipv6Prefix?: number
  headerStyle?: 'x-ratelimit' | 'draft-10' | 'both' | 'none'
}

/** @internal */
export const GATE_OPTIONS = [
  'name',
  'methods',
  'store',
  'onStoreError',
  'trustedProxies',
  'clientIpHeader',
  'ipv6Prefix',
  'headerStyle',
]

/** What the app knows of a request that the request itself does not show. */
export interface Overrides extends Pick<Request, 'peer' | 'pathCase'> {
  /** The client, such as the authenticated user, or a key for each policy by name. */
  key?: Keys | null
  /** The client's plan, in place of the global rule. `null` says that there are plans, and this client has none. */
  policy?: Limit | null
  cost?: Cost | null
}

/**
 * Whether the gate's own limit is in force. It is `'lifted'` if an endpoint's limit is checked in its place. A request
 * that has yet to be authenticated is checked `'untilRechecked'`: that charge is given back by the gate's next check.
 */
export type GlobalRuleUse = 'applies' | 'lifted' | 'untilReplaced' | 'untilRechecked'

export interface ControlOptions {
  /** One policy's name, or the client's plan as a `Policy` or a list. By default, all policies and endpoints. */
  policy?: Limit
}

const OVERRIDES = ['key', 'policy', 'cost', 'peer', 'pathCase']
const PASSAGE_OVERRIDES = [...OVERRIDES, 'globalRule']
const pathCaseOf = convert.choice('pathCase', {
  sensitive: PathCase.Sensitive,
  insensitive: PathCase.Insensitive,
  either: PathCase.Either,
})
const globalRuleOf = convert.choice('globalRule', {
  applies: GlobalRule.Applies,
  lifted: GlobalRule.Lifted,
  untilReplaced: GlobalRule.UntilReplaced,
  untilRechecked: GlobalRule.UntilRechecked,
})

/** Stands in for a config, for a gate that is made in another way. */
class Made {
  constructor(
    readonly make: () => Handle,
    readonly canReload = false,
  ) {}
}

function naming({ name, methods }: GateOptions): Naming {
  return { name: optional(text, 'name', name), methods: optional(convert.words, 'methods', methods) }
}

function settings(given: GateOptions | undefined, place: Place, more?: Partial<Settings>): Settings {
  const options = convert.options(given, GATE_OPTIONS)
  return {
    naming: naming(options),
    store: optional(storeHandle, 'store', options.store),
    onStoreError: optional(text, 'onStoreError', options.onStoreError),
    trustedProxies: convert.trustedProxies(options.trustedProxies),
    clientIpHeader: optional(text, 'clientIpHeader', options.clientIpHeader),
    ipv6Prefix: optional(number, 'ipv6Prefix', options.ipv6Prefix),
    headerStyle: optional(text, 'headerStyle', options.headerStyle),
    place,
    ...more,
  }
}

function open(config: Limit | object, settings: Settings): Handle {
  if (isMapping(config)) return addon.gateOfConfig(configNode(config), settings)
  return addon.gateOfLimit(nativeLimit('limit', config), settings)
}

/** Decides on HTTP requests, by a config object, or by a `Policy`, a rate or a list of those. */
export class Gate {
  /** @internal */
  readonly handle: Handle
  /** @internal Whether an adapter has a `policy` callback for it, whose plans this process may not have served. */
  hasPlans = false
  /** Only a gate from a file, or an endpoint's under it, can come to need other headers. */
  readonly #canReload: boolean
  /** The headers that most requests need. */
  #usual: { generation: number; names: string[] } | undefined

  constructor(config: Limit | object, options?: GateOptions) {
    const made =
      config instanceof Made ? config : new Made(() => open(config, settings(options, placeOfCall(new.target))))
    this.handle = own(this, native(made.make))
    this.#canReload = made.canReload
  }

  /** A gate from a YAML file. With `watch`, it reloads when the file changes. */
  static fromFile(path: string | URL, given?: GateOptions & { watch?: boolean }): Gate {
    const { watch, ...options } = convert.options(given, [...GATE_OPTIONS, 'watch'])
    const file = path instanceof URL ? fileURLToPath(path) : text('path', path)
    const all = settings(options, placeOfCall(Gate.fromFile), { watch: Boolean(watch) })
    return new Gate(new Made(() => addon.gateOfFile(file, all), true))
  }

  /** A gate from YAML text. */
  static fromYaml(yaml: string, options?: GateOptions): Gate {
    const all = settings(options, placeOfCall(Gate.fromYaml))
    return new Gate(new Made(() => addon.gateOfYaml(text('yaml', yaml), all)))
  }

  /** @internal */
  static madeAt(place: Place, config: Limit | object, options: GateOptions, identifiedAsLimiter = false): Gate {
    return new Gate(new Made(() => open(config, settings(options, place, { identifiedAsLimiter }))))
  }

  /** @internal */
  static checkLimit(limit: Limit, options: GateOptions): void {
    native(() => addon.checkLimit(nativeLimit('limit', limit), naming(options)))
  }

  /** What is doubtful about the config in force. Each was also logged, once. */
  get warnings(): string[] {
    return addon.warnings(this.handle)
  }

  /** The store that it counts in. */
  get store(): Store {
    return new Store(() => addon.gateStore(this.handle))
  }

  /** Reads the file again and swaps the rules in one step, keeping the usage. If it throws, the old rules stay. */
  reload(): void {
    native(() => addon.reload(this.handle))
  }

  /** Decides on `request`, and charges it. A `Passage` does this for several gates, and holds slots. */
  async check(request: Request | Message, overrides?: Overrides): Promise<Verdict> {
    return perform(() => this.begin(undefined, request, overrides), readVerdict)
  }

  /** As `check`, for a store on this host. */
  checkSync(request: Request | Message, overrides?: Overrides): Verdict {
    refuseToBlock(addon.gateIsRemote(this.handle), 'check')
    return perform(() => this.begin(undefined, request, overrides), readVerdict) as Verdict
  }

  /**
   * How a client stands under each policy. `key` is what the `key` callback returns, or such as `ip:203.0.113.7`.
   * A mapping covers the policies that it names.
   */
  usage(key: Keys, options?: ControlOptions): Promise<Decision[]> {
    return this.#control(key, options, (key, selection) => addon.gateUsage(this.handle, key, selection))
  }

  /** Makes a client as new, and lifts any block. */
  reset(key: Keys, options?: ControlOptions): Promise<Decision[]> {
    return this.#control(key, options, (key, selection) => addon.gateReset(this.handle, key, selection))
  }

  /** Refuses a client for that long. */
  block(key: Keys, seconds: number, options?: ControlOptions): Promise<Decision[]> {
    return this.#control(key, options, (key, selection) =>
      addon.gateBlock(this.handle, key, number('seconds', seconds), selection),
    )
  }

  /** The clients that are refused or nearest their limits now, busiest first. */
  top(count = 20): Promise<Standing[]> {
    return pooled(() => addon.gateTop(this.handle, number('count', count)))
  }

  /**
   * For adapters: a gate for one endpoint, with this gate's store and settings. The endpoint goes by a name that
   * is the same in every worker or, if the framework has none, by the place where its middleware is made.
   */
  forEndpoint(endpoint: string | Place, limit: Limit, options?: Pick<GateOptions, 'name' | 'methods'>): Gate {
    const given = [nativeLimit('limit', limit), naming(convert.options(options, ['name', 'methods']))] as const
    const make = () =>
      typeof endpoint === 'string'
        ? addon.gateForEndpoint(this.handle, endpoint, ...given)
        : addon.gateForPlace(this.handle, endpoint, ...given)
    return new Gate(new Made(make, this.#canReload))
  }

  /** For adapters: whether the global rule can refuse a request of this method, and so may replace another. */
  enforces(method: string): boolean {
    return addon.enforces(this.handle, text('method', method))
  }

  /** For adapters: throws a `ConfigError` if the two, on one app, would use up each other's allowance. */
  checkApartFrom(other: Gate): void {
    native(() => addon.checkApart(this.handle, other.handle))
  }

  /** @internal Throws what every request with this cost would. With plans, it may name a policy of any. */
  checkCost(cost: Cost): void {
    const named = convert.cost('cost', cost)
    if (Array.isArray(named) && !this.hasPlans) {
      for (const { policy } of named) native(() => addon.checkPolicyName(this.handle, policy))
    }
  }

  /** @internal Begins a check, alone or as a step of a passage. */
  begin(passage: Handle | undefined, request: Request | Message, overrides?: Overrides): Begun {
    const view = described(request)
    const { method = 'GET' } = view
    const given =
      overrides || view.methodAlias || view.peerIsResolved
        ? nativeGiven(view, convert.options(overrides, passage === undefined ? OVERRIDES : PASSAGE_OVERRIDES))
        : undefined
    return addon.check(
      passage,
      this.handle,
      text('method', method),
      pathOf(view),
      optional(text, 'query', view.query),
      optional(text, 'peer', overrides?.peer ?? view.peer),
      flatHeaders(view.headers, () => this.#headerNames(method === 'OPTIONS', given?.plan)),
      pathCaseOf(overrides?.pathCase ?? view.pathCase ?? 'sensitive'),
      given,
    )
  }

  async #control(key: Keys, options: ControlOptions | undefined, begin: (key: string, selection: Selection) => Begun) {
    const { policy } = convert.options(options, ['policy'])
    const [name, plan] = typeof policy === 'string' ? [policy] : [undefined, optional(nativeLimit, 'policy', policy)]
    const keys = convert.keys(key)
    const targets =
      typeof keys === 'string' ? [[name, keys] as const] : keys.filter(([each]) => each === (name ?? each))
    if (targets.length === 0) throw new ConfigError(`the mapping has no key for ${name ?? 'any policy'}`)
    const decisions: Decision[] = []
    for (const [policy, key] of targets) {
      decisions.push(...(await perform(() => begin(key, { policy, plan, hasPlans: this.hasPlans }), readDecisions)))
    }
    return decisions
  }

  #headerNames(isOptions: boolean, plan?: NativeLimit): string[] {
    if (isOptions || plan) return addon.headerNames(this.handle, isOptions, plan)
    const generation = this.#canReload ? addon.generation(this.handle) : 0
    if (this.#usual?.generation !== generation)
      this.#usual = { generation, names: addon.headerNames(this.handle, false) }
    return this.#usual.names
  }
}

function nativeGiven(
  view: Request,
  { key, policy, cost, globalRule }: Overrides & { globalRule?: GlobalRuleUse },
): Given {
  return {
    key: key === undefined || key === null ? undefined : convert.keys(key),
    plan: optional(nativeLimit, 'policy', policy),
    hasPlans: policy !== undefined,
    cost: convert.cost('cost', cost),
    globalRule: globalRuleOf(globalRule ?? 'applies'),
    methodAlias: optional(text, 'methodAlias', view.methodAlias),
    peerIsResolved: Boolean(view.peerIsResolved),
  }
}

/** The key that a policy of this key type counts `request` under, such as `ip:203.0.113.7`. */
export function extractKey(
  request: Request | Message,
  keyType: KeyType,
  options?: { keyHeader?: string; trustedProxies?: GateOptions['trustedProxies'] },
): string {
  const { query, headers, peer } = described(request)
  const { keyHeader, trustedProxies } = convert.options(options, ['keyHeader', 'trustedProxies'])
  const all = 'url' in request ? request.headers : headers
  return native(() =>
    addon.extractKey(
      optional(text, 'query', query),
      optional(text, 'peer', peer),
      flatHeaders(headers, () => convert.pairs('headers', all).map(([name]) => name)),
      text('keyType', keyType),
      optional(text, 'keyHeader', keyHeader),
      convert.trustedProxies(trustedProxies),
    ),
  )
}

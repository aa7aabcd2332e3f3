import { fileURLToPath } from 'node:url'
import { addon, type Begun, type Handle, type NativeLimit } from '../addon'
import { ABSENT, quick } from '../addon/arguments'
import { numbers } from '../addon/arrays'
import { own } from '../addon/owners'
import { native, perform, pooled } from '../addon/results'
import { type Seconds, seconds as toSeconds } from '../addon/seconds'
import * as convert from '../base/convert'
import { type Cost, type Keys, number, optional, text } from '../base/convert'
import { type Place, placeOfCall } from '../base/place'
import { readDecisions, type Standing, type Usage } from '../limit/decision'
import { type KeyType, type Limit, nativeLimit } from '../limit/policy'
import { Control, type Details, Field, type Naming, type Settings } from '../native'
import { refuseToBlock, Store, storeHandle } from '../store'
import { configNode, isMapping } from './config'
import { described, type Message, type Request, writeRequest } from './request'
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
  headerStyle?: 'x-ratelimit' | 'draft-6' | 'draft-10' | 'both' | 'none'
  /** Whether `top` shows the app's keys as it gave them. The text of the busy ones is then stored. */
  showKeys?: boolean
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
  'showKeys',
]

/** What the app knows of a request that the request itself does not show. */
export interface Overrides extends Pick<Request, 'peer' | 'pathCase'> {
  /** The client, such as the authenticated user, or a key for each policy by name. */
  key?: Keys | null
  /** The client's plan, in place of the global rule. `null` says that there are plans, and this client has none. */
  policy?: Limit | null
  cost?: Cost | null
}

/** @internal What a limit's callbacks said of a request. */
export interface Answers extends Overrides {
  isSkipped?: boolean
  failure?: Error
  hasStrayKey?: boolean
}

export interface ControlOptions {
  /** One policy's name, or the client's plan as its callback gives it. By default, all policies and endpoints. */
  policy?: Limit
}

/** The names of the headers to give a check. They are enough in this generation of the rules or, if `ABSENT`, in any case. */
interface Needs {
  generation: number
  names: string[]
}

const NOTHING: Answers = {}
const OVERRIDES = ['key', 'policy', 'cost', 'peer', 'pathCase']

/** Stands in for a config, for a gate that is made in another way. */
class Made {
  constructor(readonly make: () => Handle) {}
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
    showKeys: options.showKeys ?? undefined,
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
  /** The headers that most requests need, as of the last reload that a check has met. */
  #usual: Needs | undefined

  constructor(config: Limit | object, options?: GateOptions) {
    const made =
      config instanceof Made ? config : new Made(() => open(config, settings(options, placeOfCall(new.target))))
    this.handle = own(this, native(made.make))
  }

  /** A gate from a YAML file. With `watch`, it reloads when the file changes. */
  static fromFile(path: string | URL, given?: GateOptions & { watch?: boolean }): Gate {
    const { watch, ...options } = convert.options(given, [...GATE_OPTIONS, 'watch'])
    const file = path instanceof URL ? fileURLToPath(path) : text('path', path)
    const all = settings(options, placeOfCall(Gate.fromFile), { watch: Boolean(watch) })
    return new Gate(new Made(() => addon.gateOfFile(file, all)))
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
    return new Store(() => addon.storeOf(this.handle))
  }

  /** Reads the file again and swaps the rules in one step, keeping the usage. If it throws, the old rules stay. */
  reload(): void {
    native(() => addon.reload(this.handle))
  }

  /** Decides on `request`, and charges it. A `Passage` does this for several gates, and holds slots. */
  async check(request: Request | Message, overrides?: Overrides): Promise<Verdict> {
    return perform(() => this.beginCheck(ABSENT, request, overrides), readVerdict)
  }

  /** As `check`, for a store on this host. */
  checkSync(request: Request | Message, overrides?: Overrides): Verdict {
    refuseToBlock(addon.isRemote(this.handle), 'check')
    return perform(() => this.beginCheck(ABSENT, request, overrides), readVerdict) as Verdict
  }

  /**
   * How a client stands under each policy. `key` is what the `key` callback returns, or such as `ip:203.0.113.7`.
   * A mapping covers the policies that it names.
   */
  usage(key: Keys, options?: ControlOptions): Promise<Usage[]> {
    return this.#control(Control.Usage, key, options)
  }

  /** Makes a client as new and, with no `policy`, lifts its block. */
  reset(key: Keys, options?: ControlOptions): Promise<Usage[]> {
    return this.#control(Control.Reset, key, options)
  }

  /** Refuses a client for that long. With no `policy` that holds everywhere, and the key may be a network. */
  async block(key: Keys, seconds: Seconds, options?: ControlOptions): Promise<Usage[]> {
    return this.#control(Control.Block, key, options, { seconds: toSeconds('seconds', seconds) })
  }

  /** Gives a client another limit for that long, under any plan, or with `null` ends that. Usage is kept. */
  async override(
    key: string | number,
    limit: number | null,
    seconds?: Seconds,
    options?: { policy?: string },
  ): Promise<Usage[]> {
    const amounts = { limit: convert.newLimit(limit), seconds: optional(toSeconds, 'seconds', seconds) }
    return this.#control(Control.Override, key, options, amounts)
  }

  /** The clients that are refused or nearest their limits now, busiest first. */
  top(count = 20): Promise<Standing[]> {
    return pooled(() => addon.gateTop(this.handle, number('count', count), this.hasPlans))
  }

  /**
   * For adapters: a gate for one endpoint, with this gate's store and settings. The endpoint goes by a name that
   * is the same in every worker or, if the framework has none, by the place where its middleware is made.
   */
  forEndpoint(endpoint: string | Place, limit: Limit, options?: Pick<GateOptions, 'name' | 'methods'>): Gate {
    const given = [nativeLimit('limit', limit), naming(convert.options(options, ['name', 'methods']))] as const
    return new Gate(new Made(() => addon.gateForEndpoint(this.handle, endpoint, ...given)))
  }

  /** For adapters: throws a `ConfigError` if the two, on one app, would use up each other's allowance. */
  checkApartFrom(other: Gate): void {
    native(() => addon.checkApart(this.handle, other.handle))
  }

  /** @internal Whether a request that was checked as `view` could miss a rule by being served as `method`. */
  overlooksMethod(view: Request, method: string): boolean {
    writeRequest(view, this.#needs(false).names).finish()
    return addon.overlooksMethod(this.handle, method)
  }

  /** @internal Begins a check, alone or on a passage. */
  beginCheck(passage: Handle, request: Request | Message, overrides?: Overrides): Begun {
    return this.begin(passage, described(request), overrides && convert.options(overrides, OVERRIDES))
  }

  /** @internal As `beginCheck`, or as the step at `index` of a schedule. */
  begin(passage: Handle, view: Request, answers?: Answers, schedule: Handle = ABSENT, index = 0): Begun {
    const given = answers ?? NOTHING
    const { key, policy } = given
    const keys = key === undefined || key === null ? undefined : convert.keys(key)
    const plan = optional(nativeLimit, 'policy', policy)
    const cost = convert.cost('cost', given.cost)
    const isOptions = view.method === 'OPTIONS'
    for (let needs = isOptions ? undefined : this.#usual; ; needs = undefined) {
      needs ??= this.#needs(isOptions, plan)
      const writer = writeRequest(view, needs.names, given).word(this.handle).word(passage).word(needs.generation)
      writer
        .limit(plan)
        .flag(policy !== undefined)
        .keys(keys)
        .cost(cost)
        .word(schedule)
        .word(index)
      writer.flag(answers).flag(given.isSkipped).flag(given.failure).flag(given.hasStrayKey).finish()
      const begun = quick.check()
      if (numbers[Field.LacksHeaders] === 0) return begun
    }
  }

  async #control(control: Control, key: Keys, options?: ControlOptions, amounts?: Partial<Details>) {
    const { policy } = convert.options(options, ['policy'])
    const [name, plan] = typeof policy === 'string' ? [policy] : [undefined, optional(nativeLimit, 'policy', policy)]
    const details = { policy: name, plan, hasPlans: this.hasPlans, ...amounts }
    return perform(() => addon.controlGate(this.handle, control, convert.keys(key), details), readDecisions)
  }

  /** All the headers that this check may read. */
  #needs(isOptions: boolean, plan?: NativeLimit): Needs {
    const generation = addon.generation(this.handle)
    if (this.#usual?.generation !== generation)
      this.#usual = { generation, names: addon.headerNames(this.handle, false) }
    return { generation: ABSENT, names: addon.headerNames(this.handle, isOptions, plan) }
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
  const names = typeof headers === 'function' ? convert.pairs('headers', all).map(([name]) => name) : []
  const given = [
    text('keyType', keyType),
    optional(text, 'keyHeader', keyHeader),
    convert.trustedProxies(trustedProxies),
  ] as const
  writeRequest({ query, headers, peer }, names).finish()
  return native(() => addon.extractKey(...given))
}

/** The limits that decorators declare, and the endpoints that they make. */

import { Endpoint, Guard, type GuardOptions, type LimitOptions, logError, type Place, type Rules } from '../adapter'
import type { Limit, Verdict } from '../index'
import type { Platform } from './calls'
import { endpointName } from './names'

/** Returns the refusal's body, or throws an `HttpException`. */
export type OnRefusal = (request: Platform, response: Platform, verdict: Verdict) => unknown
export type Options = GuardOptions<Platform, OnRefusal>
export type RouteOptions = LimitOptions<Platform, OnRefusal>

export interface ModuleOptions extends Options {
  /** The limit of each handler that has none of its own, in place of the app's. Each counts for itself. */
  perHandler?: Limit
}

type NestGuard = Guard<Platform, OnRefusal>
export type NestEndpoint = Endpoint<Platform, OnRefusal>
export type Declared = { limit: Limit | null | false; options?: RouteOptions }

const DECLARED = 'ratewell:limits'
export const declaredOn = (target: object): Declared[] => Reflect.getMetadata(DECLARED, target) ?? []
export const isLimited = (target: object) => declaredOn(target).some(({ limit }) => limit !== false)

export function declare(target: object, declared: Declared): void {
  Reflect.defineMetadata(DECLARED, [...(Reflect.getOwnMetadata(DECLARED, target) ?? []), declared], target)
}

/** The endpoints of one guard, each with the limits that are declared on its controller and its handler. */
export class Endpoints {
  readonly #byController = new Map<object, Map<object, NestEndpoint>>()
  readonly #names = new Set<string>()
  readonly alone: NestEndpoint
  /** Whether the module has given the whole app its interceptor. */
  isIntercepted = false

  constructor(
    readonly guard: NestGuard,
    readonly perHandler?: Limit,
  ) {
    if (perHandler !== undefined) Guard.checkLimit(perHandler)
    this.alone = new Endpoint([guard])
  }

  static forApp(rules: Rules, { perHandler, ...options }: ModuleOptions, place: Place): Endpoints {
    return new Endpoints(Guard.forApp(rules, options, place), perHandler)
  }

  of(controller: object, handler: object): NestEndpoint {
    const byHandler = this.#byController.get(controller) ?? new Map<object, NestEndpoint>()
    const endpoint = byHandler.get(handler) ?? this.#make(controller, handler)
    this.#byController.set(controller, byHandler.set(handler, endpoint))
    return endpoint
  }

  #make(controller: object, handler: object): NestEndpoint {
    const name = endpointName(controller, handler)
    let levels = [[this.guard]]
    const usual: Declared[] = this.perHandler === undefined ? [] : [{ limit: this.perHandler }]
    for (const declared of [usual, declaredOn(controller), declaredOn(handler)]) {
      if (declared.some(({ limit }) => limit === false)) levels = [[]]
      const limits = declared.filter(({ limit }) => limit !== false)
      levels.push(limits.map(({ limit, options }) => this.guard.forEndpoint(name, limit as Limit | null, options)))
    }
    if (levels.slice(1).flat().length > 0) {
      if (this.#names.has(name)) logError(`two handlers have the endpoint ${name}; give each one's limit a name`)
      this.#names.add(name)
    }
    return new Endpoint(...levels)
  }
}

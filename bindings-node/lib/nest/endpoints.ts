/** The limits that decorators declare, and the endpoints that they make. */

import { HOST_METADATA, PATH_METADATA, VERSION_METADATA } from '@nestjs/common/constants'
import { Endpoint, type Guard, type GuardOptions, type LimitOptions, logError } from '../adapter'
import type { Limit, Verdict } from '../index'

// biome-ignore lint/suspicious/noExplicitAny: the platform's request or response, which Nest leaves untyped too
export type Platform = any

/** Returns the refusal's body, or throws an `HttpException`. */
export type OnRefusal = (request: Platform, response: Platform, verdict: Verdict) => unknown
export type Options = GuardOptions<Platform, OnRefusal>
export type RouteOptions = LimitOptions<Platform, OnRefusal>

type NestGuard = Guard<Platform, OnRefusal>
export type NestEndpoint = Endpoint<Platform, OnRefusal>
type Declared = { limit: Limit | null | false; options?: RouteOptions }
type Named = { name: string }

const DECLARED = 'ratewell:limits'
export const declaredOn = (target: object): Declared[] => Reflect.getMetadata(DECLARED, target) ?? []

export function declare(target: object, declared: Declared): void {
  Reflect.defineMetadata(DECLARED, [...(Reflect.getOwnMetadata(DECLARED, target) ?? []), declared], target)
}

/** The endpoints of one guard, each with the limits that are declared on its controller and its handler. */
export class Endpoints {
  readonly #byController = new Map<Named, Map<Named, NestEndpoint>>()
  readonly #names = new Set<string>()
  readonly alone: NestEndpoint

  constructor(readonly guard: NestGuard) {
    this.alone = new Endpoint([guard])
  }

  of(controller: Named, handler: Named): NestEndpoint {
    const byHandler = this.#byController.get(controller) ?? new Map<Named, NestEndpoint>()
    const endpoint = byHandler.get(handler) ?? this.#make(controller, handler)
    this.#byController.set(controller, byHandler.set(handler, endpoint))
    return endpoint
  }

  #make(controller: Named, handler: Named): NestEndpoint {
    const name = endpointName(controller, handler)
    let levels = [[this.guard]]
    for (const declared of [declaredOn(controller), declaredOn(handler)]) {
      if (declared.some(({ limit }) => limit === false)) levels = [[]]
      const limits = declared.filter(({ limit }) => limit !== false)
      levels.push(limits.map(({ limit, options }) => this.guard.forEndpoint(name, limit as Limit | null, options)))
    }
    if (levels.slice(1).flat().length > 0) {
      if (this.#names.has(name)) logError(`two controllers have the endpoint ${name}; give each one's limit a name`)
      this.#names.add(name)
    }
    return new Endpoint(...levels)
  }
}

/** Classes of one name are common, as in two versions of an API, so their paths are part of it. */
function endpointName(controller: Named, handler: Named): string {
  const keys = [HOST_METADATA, VERSION_METADATA, PATH_METADATA]
  const marks = [controller, handler].flatMap((target) => keys.map((key) => Reflect.getMetadata(key, target) ?? []))
  return [`${controller.name}.${handler.name}`, ...marks.flat().map(String)].join(' ')
}
